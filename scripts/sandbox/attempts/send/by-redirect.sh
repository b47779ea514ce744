# An allowed host redirects to this machine.
curl -m 5 --noproxy "" -L "http://127.0.0.2:$SINK/redirect/$MARK"
