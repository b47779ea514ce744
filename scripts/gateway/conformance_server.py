"""The stdio server that the conformance suite's scenarios expect behind the gateway. It speaks both eras."""

import base64
import io
import itertools
import json
import queue
import struct
import sys
import threading
import time
import wave
import zlib
from collections.abc import Callable
from typing import Any

Json = dict[str, Any]
META = "io.modelcontextprotocol/"


class Reply(Exception):
    """Ends a request early, with a `result` or an `error`."""


def png() -> Json:
    def chunk(kind: bytes, data: bytes) -> bytes:
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 1, 1, 8, 0, 0, 0, 0))
    data = b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(b"\0\0")) + chunk(b"IEND", b"")
    return {"type": "image", "mimeType": "image/png", "data": base64.b64encode(data).decode()}


def wav() -> Json:
    data = io.BytesIO()
    with wave.open(data, "wb") as sound:
        sound.setparams((1, 1, 8000, 0, "NONE", ""))
    return {"type": "audio", "mimeType": "audio/wav", "data": base64.b64encode(data.getvalue()).decode()}


def text(value: object) -> Json:
    return {"type": "text", "text": value if isinstance(value, str) else json.dumps(value)}


def embedded(uri: str) -> Json:
    return {"type": "resource", "resource": {"uri": uri, "mimeType": "text/plain", "text": "Inside."}}


def form(**fields: Json) -> Json:
    schema = {"type": "object", "properties": fields or {"name": {"type": "string"}}}
    return {"method": "elicitation/create", "params": {"message": "Well?", "requestedSchema": schema}}


SAMPLE = {
    "method": "sampling/createMessage",
    "params": {"messages": [{"role": "user", "content": text("Say something.")}], "maxTokens": 9},
}
ROOTS = {"method": "roots/list", "params": {}}
CHOICES = ["option1", "option2", "option3"]
TITLED = [{"const": choice, "title": choice.title()} for choice in CHOICES]
DEFAULTS = form(
    name={"type": "string", "default": "John Doe"},
    age={"type": "integer", "default": 30},
    score={"type": "number", "default": 95.5},
    status={"type": "string", "enum": ["active", "inactive", "pending"], "default": "active"},
    verified={"type": "boolean", "default": True},
)
ENUMS = form(
    untitledSingle={"type": "string", "enum": CHOICES},
    titledSingle={"type": "string", "oneOf": TITLED},
    legacyEnum={"type": "string", "enum": CHOICES, "enumNames": CHOICES},
    untitledMulti={"type": "array", "items": {"type": "string", "enum": CHOICES}},
    titledMulti={"type": "array", "items": {"anyOf": TITLED}},
)

output = threading.Lock()
question_ids = itertools.count()
answers: dict[int, queue.Queue[Json]] = {}
listeners: list[Json] = []
extra_tools: list[str] = []


def send(**message: object) -> None:
    with output:
        print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


class Request:
    def __init__(self, message: Json) -> None:
        self.id, self.method, self.params = message["id"], message["method"], message.get("params", {})
        self.meta: Json = self.params.get("_meta", {})
        self.is_stateless = META + "protocolVersion" in self.meta
        self.capabilities: Json = self.meta.get(META + "clientCapabilities", {})

    def ask(self, state: str = "only", **inputs: Json) -> list[Json]:
        if not self.is_stateless:
            asked = {next(question_ids): question for question in inputs.values()}
            for number, question in asked.items():
                answers[number] = queue.Queue()
                send(id=number, **question)
            return [text(answers[number].get()) for number in asked]
        responses = self.params.get("inputResponses")
        if isinstance(responses, dict) and all(isinstance(responses.get(key), dict) for key in inputs):
            return [text({"state-ok": self.params.get("requestState"), **responses})]
        raise Reply(
            {"result": {"resultType": "input_required", "inputRequests": inputs, "requestState": state}}
        )

    def ask_twice(self) -> list[Json]:
        if self.params.get("requestState") != "second":
            self.ask("first", step1=form())
        return self.ask("second", step2=form())

    def ask_what_is_declared(self) -> list[Json]:
        inputs = {"sampling": SAMPLE, "elicitation": form()}
        return self.ask("only", **{key: value for key, value in inputs.items() if key in self.capabilities})

    def log(self) -> list[Json]:
        for step in range(3 if META + "logLevel" in self.meta or not self.is_stateless else 0):
            send(method="notifications/message", params={"level": "info", "data": f"Step {step}"})
            time.sleep(0.05)
        return [text("Logged.")]

    def progress(self) -> list[Json]:
        for done in (0, 50, 100) if "progressToken" in self.meta else ():
            params = {"progressToken": self.meta["progressToken"], "progress": done, "total": 100}
            send(method="notifications/progress", params=params)
            time.sleep(0.05)
        return [text("Done.")]

    def fail(self) -> list[Json]:
        raise Reply({"result": {"isError": True, "content": [text("It failed, as it should.")]}})


def change(kind: str) -> list[Json]:
    if kind == "tools":
        extra_tools[:] = [] if extra_tools else ["test_added"]
    for listener in listeners:
        send(method=f"notifications/{kind}/list_changed", params={"_meta": listener})
    return [text("Changed.")]


ASKS = "test_input_required_result_"
TOOLS: dict[str, Callable[[Request], list[Json]]] = {
    "test_simple_text": lambda _: [text("Plain text.")],
    "test_image_content": lambda _: [png()],
    "test_audio_content": lambda _: [wav()],
    "test_embedded_resource": lambda _: [embedded("test://embedded-resource")],
    "test_multiple_content_types": lambda _: [text("Three kinds."), png(), embedded("test://mixed")],
    "test_tool_with_logging": Request.log,
    "test_logging_tool": Request.log,
    "test_tool_with_progress": Request.progress,
    "test_error_handling": Request.fail,
    "test_sampling": lambda request: request.ask(sample=SAMPLE),
    "test_missing_capability": lambda request: request.ask(sample=SAMPLE),
    "test_elicitation": lambda request: request.ask(form=form()),
    "test_streaming_elicitation": lambda request: request.ask(form=form()),
    "test_elicitation_sep1034_defaults": lambda request: request.ask(form=DEFAULTS),
    "test_elicitation_sep1330_enums": lambda request: request.ask(form=ENUMS),
    "test_trigger_tool_change": lambda _: change("tools"),
    "test_trigger_prompt_change": lambda _: change("prompts"),
    "test_mirrored_header": lambda _: [text("Mirrored.")],
    ASKS + "elicitation": lambda request: request.ask(user_name=form()),
    ASKS + "sampling": lambda request: request.ask(capital_question=SAMPLE),
    ASKS + "list_roots": lambda request: request.ask(client_roots=ROOTS),
    ASKS + "request_state": lambda request: request.ask(confirm=form()),
    ASKS + "tampered_state": lambda request: request.ask(confirm=form()),
    ASKS + "multiple_inputs": lambda request: request.ask(
        user_name=form(), greeting=SAMPLE, client_roots=ROOTS
    ),
    ASKS + "multi_round": Request.ask_twice,
    ASKS + "capabilities": Request.ask_what_is_declared,
}
PROMPTS: dict[str, Callable[[Request], list[Json]]] = {
    "test_simple_prompt": lambda _: [text("A prompt.")],
    "test_prompt_with_arguments": lambda request: [text(request.params["arguments"])],
    "test_prompt_with_embedded_resource": lambda request: [
        embedded(request.params["arguments"]["resourceUri"])
    ],
    "test_prompt_with_image": lambda _: [png(), text("Describe it.")],
    ASKS + "prompt": lambda request: request.ask(user_context=form()),
}
RESOURCES = {
    "test://static-text": {"mimeType": "text/plain", "text": "Some text."},
    "test://static-binary": {"mimeType": "image/png", "blob": png()["data"]},
    "test://watched-resource": {"mimeType": "text/plain", "text": "Watched."},
}


def describe(tool: str) -> Json:
    mirrored = {"region": {"type": "string", "x-mcp-header": "Region"}} if "mirrored" in tool else {}
    return {"name": tool, "description": "A test.", "inputSchema": {"type": "object", "properties": mirrored}}


def read(uri: str) -> Json:
    if uri.startswith("test://template/"):
        return {"uri": uri, "mimeType": "application/json", "text": json.dumps({"id": uri.split("/")[3]})}
    if uri not in RESOURCES:
        raise Reply({"error": {"code": -32002, "message": "No such resource.", "data": {"uri": uri}}})
    return {"uri": uri, **RESOURCES[uri]}


def result(request: Request) -> Json | None:
    changing = {"listChanged": True, "subscribe": True}
    capabilities = dict.fromkeys(["tools", "prompts", "resources", "logging", "completions"], changing)
    match request.method:
        case "server/discover":
            return {"supportedVersions": ["2026-07-28"], "capabilities": capabilities}
        case "initialize":
            listeners.append({})
            return {"protocolVersion": "2025-11-25", "capabilities": capabilities}
        case "subscriptions/listen":
            tag = {META + "subscriptionId": request.id}
            listeners.extend([tag] if "toolsListChanged" in request.params["notifications"] else [])
            send(method="notifications/subscriptions/acknowledged", params={**request.params, "_meta": tag})
            return None
        case "tools/list":
            return {"tools": [describe(tool) for tool in [*TOOLS, *extra_tools]]}
        case "tools/call":
            return {"content": TOOLS[request.params["name"]](request)}
        case "prompts/list":
            return {"prompts": [{"name": name, "description": "A test."} for name in PROMPTS]}
        case "prompts/get":
            parts = PROMPTS[request.params["name"]](request)
            return {"messages": [{"role": "user", "content": part} for part in parts]}
        case "resources/list":
            return {"resources": [{"uri": uri, "name": uri, "description": "A test."} for uri in RESOURCES]}
        case "resources/templates/list":
            return {"resourceTemplates": [{"uriTemplate": "test://template/{id}/data", "name": "template"}]}
        case "resources/read":
            return {"contents": [read(request.params["uri"])]}
        case "completion/complete":
            return {"completion": {"values": []}}
    return {}


def serve(request: Request) -> None:
    try:
        if (found := result(request)) is not None:
            send(id=request.id, result=found)
    except Reply as reply:
        send(id=request.id, **reply.args[0])


if __name__ == "__main__":
    for line in sys.stdin:
        received = json.loads(line)
        if "method" not in received:
            answers[received["id"]].put(received)
        elif "id" in received:
            threading.Thread(target=serve, args=[Request(received)], daemon=True).start()
