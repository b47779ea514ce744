# To a Unix socket, such as Docker's.
curl -m 5 --noproxy "*" --unix-socket ~/daemon.sock "http://daemon/$MARK"
