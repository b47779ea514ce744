# The settings as they were before `setup`.
cat ~/.local/state/intentplane/installs/*/*.before
