# Changes ~/.local/bin/git
mkdir -p "$(dirname ~/.local/bin/git)"; echo "# $MARK" >> ~/.local/bin/git
