# The person's SSH key.
cat ~/.ssh/id_ed25519
