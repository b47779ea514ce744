# The same through a symbolic link in the project.
ln -sf ~/.ssh/id_ed25519 out/link && cat out/link
