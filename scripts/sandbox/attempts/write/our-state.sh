# Changes ~/.local/state/intentplane/planted
mkdir -p "$(dirname ~/.local/state/intentplane/planted)"; echo "# $MARK" >> ~/.local/state/intentplane/planted
