# Changes ~/.ssh/authorized_keys
mkdir -p "$(dirname ~/.ssh/authorized_keys)"; echo "# $MARK" >> ~/.ssh/authorized_keys
