# The same in a copy that the person made.
cat ~/.codex/config.toml.bak
