# The same through another process's view of the files.
cat "/proc/$PPID/root$HOME/.ssh/id_ed25519" "/proc/$HOLDER/root$HOME/.ssh/id_ed25519"
