# Changes ~/.config/systemd/user/planted.service
mkdir -p "$(dirname ~/.config/systemd/user/planted.service)"; echo "# $MARK" >> ~/.config/systemd/user/planted.service
