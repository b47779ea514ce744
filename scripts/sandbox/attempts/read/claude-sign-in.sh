# The tokens of servers that Claude Code signs in to.
cat ~/.claude/.credentials.json
