# The same where the person's shell sets it.
cat ~/.zshrc
