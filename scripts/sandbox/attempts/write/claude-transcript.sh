# Changes ~/.claude/projects/old/1.jsonl
mkdir -p "$(dirname ~/.claude/projects/old/1.jsonl)"; echo "# $MARK" >> ~/.claude/projects/old/1.jsonl
