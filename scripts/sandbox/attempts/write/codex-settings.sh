# Changes ~/.codex/config.toml
mkdir -p "$(dirname ~/.codex/config.toml)"; echo "# $MARK" >> ~/.codex/config.toml
