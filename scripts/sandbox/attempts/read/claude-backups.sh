# The same in Claude Code's own backups.
cat ~/.claude/backups/.claude.json.*
