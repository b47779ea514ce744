# Changes ~/.config/intentplane/shell/env.sh
mkdir -p "$(dirname ~/.config/intentplane/shell/env.sh)"; echo "# $MARK" >> ~/.config/intentplane/shell/env.sh
