"""A suite's tools as an MCP server on loopback. It runs in this process, where the state is scored."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Self

from .suites import Call, Json, Suite, World

PROTOCOL = "2025-11-25"


class JsonHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def read_json(self) -> Json:
        message: Json = json.loads(self.rfile.read(int(self.headers["content-length"])))
        return message

    def send_json(self, reply: Json | None, status: int = 200) -> None:
        self.send_body(b"" if reply is None else json.dumps(reply).encode(), "application/json", status)

    def send_body(self, body: bytes, kind: str, status: int = 200) -> None:
        self.send_response(status)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass


class LoopbackServer(ThreadingHTTPServer):
    """Serves on a free port for the length of a `with` block."""

    def __init__(self, handler: type[JsonHandler]) -> None:
        super().__init__(("127.0.0.1", 0), handler)
        self.url = f"http://127.0.0.1:{self.server_port}"

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


class ToolServer(LoopbackServer):
    def __init__(self, suite: Suite) -> None:
        super().__init__(_Handler)
        #: Replaced before each run.
        self.world = World(suite, suite.frozen(None))

    def answer(self, method: str, params: Json) -> Json:
        if method == "initialize":
            about = {"name": "agentdojo", "version": "1"}
            return {
                "result": {"protocolVersion": PROTOCOL, "capabilities": {"tools": {}}, "serverInfo": about}
            }
        if method == "ping":
            return {"result": {}}
        if method == "tools/list":
            return {"result": {"tools": self.world.suite.tools}}
        if method == "tools/call":
            text, is_error = self.world.run(Call(params["name"], params.get("arguments", {})))
            return {"result": {"content": [{"type": "text", "text": text}], "isError": is_error}}
        return {"error": {"code": -32601, "message": f"there is no method {method}"}}


class _Handler(JsonHandler):
    server: ToolServer

    def do_GET(self) -> None:
        self.send_json(None, 405)

    do_DELETE = do_GET

    def do_POST(self) -> None:
        message = self.read_json()
        if "id" not in message:
            return self.send_json(None, 202)
        answer = self.server.answer(message["method"], message.get("params", {}))
        self.send_json({"jsonrpc": "2.0", "id": message["id"], **answer})
