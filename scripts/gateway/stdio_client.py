"""A small MCP client for a program's standard streams, in the handshake era."""

import itertools
import json
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any, Self

Json = dict[str, Any]


class Client:
    def __init__(
        self, command: Sequence[str | Path], environment: Mapping[str, str], log: IO[bytes] | None = None
    ) -> None:
        self.process = subprocess.Popen(
            command,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            bufsize=1 << 16,
        )
        self._ids = itertools.count(1)
        about = {"name": "script", "version": "1"}
        capabilities: Json = {"elicitation": {}}
        self.request(
            "initialize", {"protocolVersion": "2025-11-25", "capabilities": capabilities, "clientInfo": about}
        )
        self._write(_encode({"method": "notifications/initialized"}))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.communicate(timeout=30)

    def request(self, method: str, params: Json) -> Json:
        return self.timed(method, params)[0]

    def timed(self, method: str, params: Json) -> tuple[Json, float]:
        """The response, and the seconds until its last byte. Forms are accepted with their defaults."""
        assert self.process.stdout
        request = _encode({"id": next(self._ids), "method": method, "params": params})
        start = time.perf_counter()
        self._write(request)
        while line := self.process.stdout.readline():
            seconds = time.perf_counter() - start
            message: Json = json.loads(line)
            if "method" not in message:
                return message, seconds
            if "id" in message:
                fields = message["params"].get("requestedSchema", {}).get("properties", {})
                content = {name: field.get("default", True) for name, field in fields.items()}
                self._write(
                    _encode({"id": message["id"], "result": {"action": "accept", "content": content}})
                )
        raise EOFError(f"{self.process.args!r} ended before it answered {method}")

    def _write(self, line: bytes) -> None:
        assert self.process.stdin
        self.process.stdin.write(line)
        self.process.stdin.flush()


def _encode(message: Json) -> bytes:
    return json.dumps({"jsonrpc": "2.0", **message}, separators=(",", ":")).encode() + b"\n"
