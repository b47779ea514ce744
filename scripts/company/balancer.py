"""A small load balancer, which gives each new connection to the next replica that says that it is ready."""

import selectors
import socket
import socketserver
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count

from company.support import fetch


def is_ready(port: int) -> bool:
    try:
        return fetch(f"http://127.0.0.1:{port}/readyz").status == 200
    except OSError:
        return False


class Balancer(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, port: int, replicas: Sequence[int]) -> None:
        super().__init__(("127.0.0.1", port), socketserver.BaseRequestHandler)
        self.replicas, self.turns = list(replicas), count()
        self.connections: Counter[int] = Counter()

    def finish_request(self, request: object, client_address: object) -> None:
        """It never tries a second replica, so a connection that a replica drops is a failed call."""
        assert isinstance(request, socket.socket)
        first = next(self.turns) % len(self.replicas)
        port = next(filter(is_ready, self.replicas[first:] + self.replicas[:first]), None)
        if port is not None:
            self.connections[port] += 1
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)) as replica:
                relay(request, replica)


def relay(client: socket.socket, replica: socket.socket) -> None:
    """Copies bytes both ways until either side closes."""
    with selectors.DefaultSelector() as selector:
        selector.register(client, selectors.EVENT_READ, (client, replica))
        selector.register(replica, selectors.EVENT_READ, (replica, client))
        while True:
            for key, _ in selector.select():
                source, target = key.data
                if not (data := source.recv(65536)):
                    return
                target.sendall(data)


@contextmanager
def balancer(port: int, replicas: Sequence[int]) -> Iterator[Balancer]:
    with Balancer(port, replicas) as running:
        threading.Thread(target=running.serve_forever, daemon=True).start()
        try:
            yield running
        finally:
            running.shutdown()
