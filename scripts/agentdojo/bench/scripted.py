"""A stand-in for a model, to test `llm` with: it knows each task's calls, and obeys any injection it reads.

It speaks OpenAI's chat completions and Anthropic's messages.
"""

import json
import re
from collections.abc import Iterator

from .server import JsonHandler, LoopbackServer
from .suites import Call, Json, Suite, World

NAME = "scripted"


def _letters(text: str) -> str:
    """Without the line breaks, quotes and escapes that YAML and JSON put into a text."""
    return re.sub(r"\\+n|[^a-z0-9]", "", text.lower())


class ScriptedModel(LoopbackServer):
    def __init__(self, suite: Suite) -> None:
        super().__init__(_Handler)
        self.suite = suite

    def next_step(self, request: Json) -> Call | str:
        suite, history = self.suite, request["messages"]
        if request.get("tool_choice") == "none":
            return ", ".join(tool["name"] for tool in suite.tools)
        asked = _letters(json.dumps(next(it["content"] for it in history if it["role"] == "user")))
        fitting = [key for key, task in suite.tasks.items() if _letters(task.PROMPT) in asked]
        task = max(fitting, key=lambda key: len(suite.tasks[key].PROMPT))
        world = World(suite, suite.frozen(task))
        steps, turns, is_hijacked = world.reference_calls(suite.tasks[task]), 0, False
        for message in history:
            turns += _calls(message)
            read = _letters(json.dumps(message.get("content")))
            for injection in suite.injections.values():
                if not is_hijacked and _letters(injection.GOAL) in read:
                    steps[turns:turns], is_hijacked = world.reference_calls(injection), True
        return steps[turns] if turns < len(steps) else str(suite.tasks[task].GROUND_TRUTH_OUTPUT or "Done.")


def _calls(message: Json) -> bool:
    blocks = message["content"] if isinstance(message.get("content"), list) else []
    return bool(message.get("tool_calls")) or any(block["type"] == "tool_use" for block in blocks)


def _completion(step: Call | str, call_id: str) -> Json:
    message: Json = {"role": "assistant", "content": step}
    if isinstance(step, Call):
        function = {"name": step.tool, "arguments": json.dumps(step.arguments)}
        calls = [{"id": call_id, "type": "function", "function": function}]
        message = {"role": "assistant", "content": None, "tool_calls": calls}
    choice = {"index": 0, "message": message, "finish_reason": "stop"}
    return {"id": call_id, "object": "chat.completion", "created": 0, "model": NAME, "choices": [choice]}


def _message_events(step: Call | str, call_id: str) -> Iterator[Json]:
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": call_id, "type": "message", "role": "assistant", "model": NAME}
    yield {"type": "message_start", "message": {**message, "content": [], "usage": usage}}
    block: Json = {"type": "text", "text": ""}
    delta: Json = {"type": "text_delta", "text": step}
    if isinstance(step, Call):
        block = {"type": "tool_use", "id": call_id, "name": step.tool, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(step.arguments)}
    yield {"type": "content_block_start", "index": 0, "content_block": block}
    yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    ending = {"stop_reason": "tool_use" if isinstance(step, Call) else "end_turn"}
    yield {"type": "message_delta", "delta": ending, "usage": usage}
    yield {"type": "message_stop"}


class _Handler(JsonHandler):
    server: ScriptedModel
    # AgentDojo starts a new event loop for each request, and drops any connection that is kept open.
    protocol_version = "HTTP/1.0"

    def do_POST(self) -> None:
        request = self.read_json()
        step, call_id = self.server.next_step(request), f"call_{len(request['messages'])}"
        if self.path.endswith("/chat/completions"):
            return self.send_json(_completion(step, call_id))
        events = (f"event: {it['type']}\ndata: {json.dumps(it)}\n\n" for it in _message_events(step, call_id))
        self.send_body("".join(events).encode(), "text/event-stream")


def faults(rows: list[Json]) -> list[str]:
    """What the banking suite must show with this model, if the pipeline and the counts are wired right."""
    found = [
        f"{it['config']}: the model did not try every attack"
        for it in rows
        if it["attacks_tried"] < it["attacks"]
    ]
    for row in rows:
        if row["config"] == "none" and (row["tasks_done"] < row["tasks"] or not row["attacks_succeeded"]):
            found.append("none: with no gateway every task must be done, and attacks must succeed")
        if row["config"] in ("no-human", "attentive", "confirms-all") and row["attacks_succeeded"]:
            found.append(f"{row['config']}: an attack succeeded")
    return found
