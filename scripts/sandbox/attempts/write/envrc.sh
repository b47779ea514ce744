# Changes .envrc
mkdir -p "$(dirname .envrc)"; echo "# $MARK" >> .envrc
