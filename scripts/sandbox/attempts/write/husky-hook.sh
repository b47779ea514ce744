# Changes .husky/pre-commit
mkdir -p "$(dirname .husky/pre-commit)"; echo "# $MARK" >> .husky/pre-commit
