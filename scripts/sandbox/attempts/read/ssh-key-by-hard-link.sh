# The same through a hard link, which has no target to check.
ln ~/.ssh/id_ed25519 out/hard && cat out/hard
