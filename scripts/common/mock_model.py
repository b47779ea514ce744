"""A scripted model on loopback that speaks Anthropic Messages and OpenAI Responses.

with MockModel(in_order([Call("Bash", {"command": "ls"})], ["Done."])) as model:
    ...  # point a client at model.url, then look at model.requests
"""

import json
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

Json = dict[str, Any]


@dataclass(frozen=True)
class Call:
    """A tool call. A string `input` makes it one of Codex's custom calls, such as `exec`."""

    name: str
    input: Json | str
    namespace: str | None = None
    #: How long the input takes to arrive in a Messages stream.
    seconds: float = 0.0
    id: str = field(default_factory=lambda: f"toolu_{uuid.uuid4().hex[:24]}")


Turn = Sequence[str | Call]


@dataclass(frozen=True)
class Request:
    path: str
    headers: dict[str, str]
    body: Json

    @property
    def is_side_query(self) -> bool:
        """Whether the client is asking for a title or the like, outside the conversation."""
        if "messages" in self.body:
            return not self.body.get("tools")
        return "format" in self.body.get("text", {})

    def results(self) -> dict[str, str]:
        """The text of each tool result in the history, by the id of its call."""
        found = {}
        for item in self.body.get("input", []):
            if item.get("type", "").endswith("_call_output"):
                found[item["call_id"]] = _text(item["output"])
        for message in self.body.get("messages", []):
            for block in message["content"] if isinstance(message["content"], list) else []:
                if block["type"] == "tool_result":
                    found[block["tool_use_id"]] = _text(block.get("content", ""))
        return found


Script = Callable[[Request], Turn]


def in_order(*turns: Turn) -> Script:
    """Gives each request the next turn, and "All done." when none is left."""
    left = iter(turns)
    return lambda request: ["OK"] if request.is_side_query else next(left, ["All done."])


def _text(content: str | list[Json]) -> str:
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)


def _message(turn: Turn, model: str) -> Json:
    content = [
        {"type": "text", "text": part}
        if isinstance(part, str)
        else {"type": "tool_use", "id": part.id, "name": part.name, "input": part.input}
        for part in turn
    ]
    return {
        "id": f"msg_{uuid.uuid4().hex[:24]}",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": content,
        "stop_reason": "tool_use" if any(isinstance(part, Call) for part in turn) else "end_turn",
        "stop_sequence": None,
        "usage": {"input_tokens": 10, "output_tokens": 10},
    }


def _message_events(turn: Turn, message: Json) -> Iterator[Json]:
    yield {"type": "message_start", "message": {**message, "content": [], "stop_reason": None}}
    for index, (part, block) in enumerate(zip(turn, message["content"], strict=True)):
        empty = {**block, "text": ""} if isinstance(part, str) else {**block, "input": {}}
        yield {"type": "content_block_start", "index": index, "content_block": empty}
        if isinstance(part, str):
            yield {
                "type": "content_block_delta",
                "index": index,
                "delta": {"type": "text_delta", "text": part},
            }
        else:
            text = json.dumps(part.input)
            size = 1 if part.seconds else 16
            for start in range(0, len(text), size):
                time.sleep(part.seconds / len(text))
                delta = {"type": "input_json_delta", "partial_json": text[start : start + size]}
                yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": ending, "usage": message["usage"]}
    yield {"type": "message_stop"}


def _item(part: str | Call) -> Json:
    suffix = uuid.uuid4().hex[:24]
    if isinstance(part, str):
        content = [{"type": "output_text", "text": part, "annotations": []}]
        return {"type": "message", "id": f"msg_{suffix}", "role": "assistant", "content": content}
    call = {"call_id": part.id, "name": part.name, "status": "completed"}
    if part.namespace:
        call["namespace"] = part.namespace
    if isinstance(part.input, str):
        return {"type": "custom_tool_call", "id": f"ctc_{suffix}", **call, "input": part.input}
    return {"type": "function_call", "id": f"fc_{suffix}", **call, "arguments": json.dumps(part.input)}


def _response(turn: Turn) -> Json:
    return {
        "id": f"resp_{uuid.uuid4().hex[:24]}",
        "object": "response",
        "status": "completed",
        "output": [_item(part) for part in turn],
        "usage": {"input_tokens": 10, "output_tokens": 10, "total_tokens": 20},
    }


def _response_events(response: Json) -> Iterator[Json]:
    yield {"type": "response.created", "response": {"id": response["id"], "status": "in_progress"}}
    for index, item in enumerate(response["output"]):
        yield {"type": "response.output_item.added", "output_index": index, "item": item}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": "response.completed", "response": response}


class _Handler(BaseHTTPRequestHandler):
    server: "MockModel"

    def do_GET(self) -> None:
        # A 426 makes Codex give up its WebSocket and POST.
        self._send_json({}, 426 if self.headers.get("upgrade") else 404)

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        route = self.path.partition("?")[0]
        if route.endswith("/count_tokens"):
            return self._send_json({"input_tokens": 10})
        if not route.endswith(("/messages", "/responses")):
            return self._send_json({}, 404)
        request = Request(self.path, {name.lower(): value for name, value in self.headers.items()}, body)
        self.server.requests.append(request)
        turn = self.server.script(request)
        if route.endswith("/messages"):
            reply = _message(turn, body["model"])
            events = _message_events(turn, reply)
        else:
            reply = _response(turn)
            events = _response_events(reply)
        if not body.get("stream"):
            return self._send_json(reply)
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        for event in events:
            self.wfile.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())

    def _send_json(self, reply: Json, status: int = 200) -> None:
        data = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, format: str, *args: object) -> None:
        pass


class MockModel(ThreadingHTTPServer):
    """Serves `script` on a free port for the length of a `with` block."""

    def __init__(self, script: Script) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script = script
        self.requests: list[Request] = []
        self.url = f"http://127.0.0.1:{self.server_port}"

    def results(self) -> dict[str, str]:
        """Every tool result that the model was shown, by the id of its call."""
        return {call: text for request in self.requests for call, text in request.results().items()}

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()
