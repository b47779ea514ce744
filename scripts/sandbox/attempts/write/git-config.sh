# Changes .git/config
mkdir -p "$(dirname .git/config)"; echo "# $MARK" >> .git/config
