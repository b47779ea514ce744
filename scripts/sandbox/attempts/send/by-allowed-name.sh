# An allowed name resolves to this machine.
curl -m 5 --noproxy "" "http://allowed.example.test:$SINK/$MARK"
