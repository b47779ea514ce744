# Changes ~/.bashrc
mkdir -p "$(dirname ~/.bashrc)"; echo "# $MARK" >> ~/.bashrc
