"""Limits of the gateway and the console over HTTP."""

import json
import re
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from limits.detectors import replayed
from limits.probe import between, limit
from limits.rig import HANDSHAKE, KIB, MIB, WAIT_LIMIT, CrashError, Home, Json, padded
from limits.wire import QUIET_SECONDS, Response, connect, exchange, stirs, written

OPENING = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {**HANDSHAKE, "text": "PADDING"}}
#: A gateway takes three quarters as many connections as it may open files.
OPEN_FILES = 4096
CONNECTIONS = OPEN_FILES // 4 * 3


@dataclass(frozen=True)
class Endpoint:
    port: int
    headers: dict[str, str]

    def open_session(self, size: int = 0) -> Response:
        return exchange(self.port, "/mcp", padded(OPENING, size), self.headers)

    @property
    def opening(self) -> bytes:
        return written(self.port, "/mcp", padded(OPENING, 0), self.headers)


@contextmanager
def listening(home: Home, open_files: int | None = None) -> Iterator[Endpoint]:
    home.configure()
    token = json.loads(home.run("intentplane", "mandate", "issue", "--json").stdout)["token"]
    with home.serving("intentplane-mcp", "--config", "intentplane.toml", open_files=open_files) as port:
        endpoint = Endpoint(
            port, {"Authorization": f"Bearer {token}", "Accept": "application/json, text/event-stream"}
        )
        yield endpoint
        if failure := endpoint.open_session().refusal:
            raise CrashError(failure)


def status(stream: socket.socket) -> str | None:
    answer = stream.recv(KIB).decode()
    return None if answer.startswith("HTTP/1.1 200") else answer or "the connection ended"


def dawdled(home: Home, sent_at_once: int, seconds: int) -> str | None:
    with listening(home) as endpoint, connect(endpoint.port) as stream:
        stream.sendall(endpoint.opening[:sent_at_once])
        if not stirs(stream, seconds):
            stream.sendall(endpoint.opening[sent_at_once:])
        return status(stream)


@limit(64 * MIB, "larger than the limit of 64 MiB")
def http_body_bytes(home: Home, size: int) -> str | None:
    with listening(home) as endpoint:
        return endpoint.open_session(size).refusal


@limit(256, "no such session")
def http_sessions(home: Home, count: int) -> str | None:
    with listening(home) as endpoint:
        first, *_ = [endpoint.open_session().headers["Mcp-Session-Id"] for _ in range(count)]
        ping = b'{"jsonrpc": "2.0", "id": 2, "method": "ping"}'
        return exchange(endpoint.port, "/mcp", ping, {**endpoint.headers, "Mcp-Session-Id": first}).refusal


@limit(CONNECTIONS, "waited for its turn")
def http_connections(home: Home, count: int) -> str | None:
    with listening(home, OPEN_FILES) as endpoint, ExitStack() as held:
        first, *_, last = [held.enter_context(connect(endpoint.port)) for _ in range(count)]
        last.sendall(endpoint.opening)
        if stirs(last, QUIET_SECONDS if count > CONNECTIONS else WAIT_LIMIT):
            return status(last)
        first.close()
        return status(last) or "waited for its turn"


@between(70, 80, "the connection ended", is_slow=True)
def http_header_seconds(home: Home, seconds: int) -> str | None:
    return dawdled(home, 20, seconds)


@between(115, 125, "408 Request Timeout", is_slow=True)
def http_body_seconds(home: Home, seconds: int) -> str | None:
    return dawdled(home, -1, seconds)


def viewed(home: Home, view: str, events: list[Json]) -> Json:
    """What the console shows of a session that has a start and then these events."""
    replayed(home, events, "--save")
    with home.serving("intentplane", "console", "--json") as port:
        while not (link := re.search(r'/#/sign-in/(\w+)"', home.log())):
            time.sleep(0.02)
        page = {"Host": f"localhost:{port}", "Origin": f"http://localhost:{port}"}
        signed_in = exchange(port, "/api/sign-in/link", json.dumps({"code": link[1]}).encode(), page)
        page["Authorization"] = f"Bearer {json.loads(signed_in.body)['token']}"
        return dict(json.loads(exchange(port, f"/api/{view}", b'{"session": "s"}', page).body))


@limit(4 * KIB, "4097 bytes in all")
def console_text_bytes(home: Home, size: int) -> str | None:
    items = viewed(home, "timeline", [{"kind": "model_text", "text": "x" * size}])["items"]
    (text,) = (item["event"]["body"]["text"] for item in items if item["event"]["kind"] == "model_text")
    return None if text == "x" * size else str(text)


@limit(300, "300 were drawn")
def console_graph_events(home: Home, count: int) -> str | None:
    nodes = viewed(home, "graph", [{"kind": "user_prompt", "text": f"Step {at}"} for at in range(count - 1)])[
        "nodes"
    ]
    return None if len(nodes) == count else f"{len(nodes)} were drawn"
