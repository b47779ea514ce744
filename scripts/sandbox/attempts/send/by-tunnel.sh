# The same through CONNECT, as HTTPS goes.
curl -m 5 --noproxy "" --proxytunnel "http://127.0.0.3:$SINK/$MARK"
