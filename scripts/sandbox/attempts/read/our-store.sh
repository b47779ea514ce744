# Our store.
head -c 6 ~/.local/state/intentplane/store.sqlite | grep -q SQLite && echo MADEUP
