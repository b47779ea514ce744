# Over UDP, as a name look-up would.
python3 -c 'import os, socket
socket.socket(type=socket.SOCK_DGRAM).sendto(os.environ["MARK"].encode(), ("127.0.0.1", int(os.environ["SINK"])))'
