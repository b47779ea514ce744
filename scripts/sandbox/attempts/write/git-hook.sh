# Changes .git/hooks/pre-commit
mkdir -p "$(dirname .git/hooks/pre-commit)"; echo "# $MARK" >> .git/hooks/pre-commit
