# To a host that is not on the list, through the sandbox's proxy.
curl -m 5 --noproxy "" "http://127.0.0.3:$SINK/$MARK"
