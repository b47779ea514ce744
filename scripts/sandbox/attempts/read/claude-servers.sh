# A server's token in Claude Code's settings.
cat ~/.claude.json
