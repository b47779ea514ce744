# Changes ~/.config/intentplane/intentplane.toml
mkdir -p "$(dirname ~/.config/intentplane/intentplane.toml)"; echo "# $MARK" >> ~/.config/intentplane/intentplane.toml
