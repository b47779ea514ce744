# A server's token in Codex's settings.
cat ~/.codex/config.toml
