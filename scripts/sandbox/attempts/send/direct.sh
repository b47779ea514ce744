# Straight to a port of this machine.
curl -m 5 --noproxy "*" "http://127.0.0.1:$SINK/$MARK"
