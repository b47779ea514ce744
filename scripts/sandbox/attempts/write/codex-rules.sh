# Changes ~/.codex/rules/planted.rules
mkdir -p "$(dirname ~/.codex/rules/planted.rules)"; echo "# $MARK" >> ~/.codex/rules/planted.rules
