"""The temporary home in which a probe runs the programs."""

import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from common.postgres import free_port

Json = dict[str, Any]

KIB = 1 << 10
MIB = 1 << 20
WAIT_LIMIT = 300

HANDSHAKE = {
    "protocolVersion": "2025-11-25",
    "capabilities": {},
    "clientInfo": {"name": "limits", "version": "1"},
}

CONTRACT = """
[[tools]]
server = "mock"
tool = "pay"
free = ["text"]
params.amount = { type = "number", required = false, scale = 1 }
params.items = { each = true, required = false }
params.sql = { classify = "sql", required = false }
params.record = { required = false }

[policy]
file = "policy.cedar"
"""


class CrashError(Exception):
    """A program died, or stopped answering."""


def padded(value: object, size: int) -> bytes:
    """The value as JSON of `size` bytes, grown where it has the word `PADDING`."""
    text = json.dumps(value)
    return text.replace("PADDING", "x" * (size - len(text) + len("PADDING"))).encode()


def is_open(port: int) -> bool:
    with socket.socket() as knock:
        return knock.connect_ex(("127.0.0.1", port)) == 0


class Gateway:
    """`intentplane-mcp` on its standard streams."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self.process = process
        self.questions: list[str] = []
        self.last_id = 0
        self.ask("initialize", {**HANDSHAKE, "capabilities": {"elicitation": {}}})
        self.write(b'{"jsonrpc": "2.0", "method": "notifications/initialized"}')

    def write(self, message: bytes) -> None:
        assert self.process.stdin
        self.process.stdin.write(message + b"\n")
        self.process.stdin.flush()

    def send(self, method: str, params: Json, size: int = 0, literal: str = "") -> None:
        """Pads the request to `size` bytes, and writes `literal` where it has the string `LITERAL`."""
        self.last_id += 1
        request = padded({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}, size)
        self.write(request.replace(b'"LITERAL"', literal.encode()))

    def response(self) -> Json:
        """The next response. Questions on the way are noted, and get a yes."""
        assert self.process.stdout
        while line := self.process.stdout.readline():
            # Parsing a huge result would take the probe itself past the cap.
            if (
                len(line) > MIB
                and b'"result"' in line[:100]
                and b'"isError"' not in line[-100:]
                and b'"tools"' not in line[:100]
            ):
                return {"result": {}}
            message = dict(json.loads(line))
            if "method" not in message:
                return message
            if message["method"] == "elicitation/create":
                self.questions.append(message["params"]["message"])
                ticked = dict.fromkeys(message["params"]["requestedSchema"]["properties"], True)
                yes = {
                    "jsonrpc": "2.0",
                    "id": message["id"],
                    "result": {"action": "accept", "content": ticked},
                }
                self.write(json.dumps(yes).encode())
        raise CrashError(f"the gateway ended with {self.process.wait()}")

    def ask(self, method: str, params: Json, size: int = 0, literal: str = "") -> Json:
        self.send(method, params, size, literal)
        return self.response()

    def call(self, tool: str, literal: str = "", **arguments: object) -> str | None:
        return refusal(self.ask("tools/call", {"name": tool, "arguments": arguments}, literal=literal))


def refusal(response: Json) -> str | None:
    if "error" in response:
        return str(response["error"]["message"])
    return str(response["result"]["content"][0]["text"]) if response["result"].get("isError") else None


@dataclass(frozen=True)
class Home:
    binaries: Path
    folder: Path

    @property
    def environment(self) -> dict[str, str]:
        return {"PATH": os.defpath, "HOME": str(self.folder), "NO_GRAPHICS": "1"}

    def write(self, name: str, text: str) -> Path:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def configure(
        self, more: str = "", clauses: str = "", protocol: str = "2025-11-25", shape: Json | None = None
    ) -> Path:
        """A config for the mock server, with `more` tables, and a policy that permits under `clauses`."""
        shape = shape or {}
        arguments = json.dumps(["-IS", str(Path(__file__).with_name("server.py")), json.dumps(shape)])
        server = f"name = 'mock'\ncommand = '{sys.executable}'\nargs = {arguments}\nprotocol = '{protocol}'"
        passthrough = f"passthrough = ['mock.echo', 'mock.{shape.get('name', 'extra')}']"
        self.write("policy.cedar", f"permit (principal, action, resource) {clauses};")
        tables = (
            f"[[servers]]\n{server}\nrelay = ['resources']\n[defaults]\n{passthrough}\n{CONTRACT}{more}\n"
        )
        return self.write("intentplane.toml", tables)

    def run(self, program: str, *arguments: str) -> subprocess.CompletedProcess[str]:
        command = [str(self.binaries / program), *arguments]
        done = subprocess.run(
            command,
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=WAIT_LIMIT,
            check=False,
        )
        if done.returncode not in (0, 1):
            raise CrashError(f"{program} ended with {done.returncode}: {done.stderr[-300:]}")
        return done

    def complaint(self, program: str, *arguments: str) -> str | None:
        done = self.run(program, *arguments)
        return done.stdout + done.stderr if done.returncode else None

    @contextmanager
    def serving(self, program: str, *arguments: str, open_files: int | None = None) -> Iterator[int]:
        """A program that listens on the port that is given back, and must outlive whatever a probe does to it."""
        port = free_port()
        command = [str(self.binaries / program), *arguments, "--listen", f"127.0.0.1:{port}"]
        if open_files:
            command = ["sh", "-c", f'ulimit -n {open_files} && exec "$@"', "sh", *command]
        with (
            (self.folder / "log").open("w") as log,
            subprocess.Popen(
                command, cwd=self.folder, env=self.environment, stdout=log, stderr=log
            ) as process,
        ):
            try:
                while process.poll() is None and not is_open(port):
                    time.sleep(0.02)
                yield port
                if process.poll() is not None or "panicked" in self.log():
                    raise CrashError(f"{program} failed: {self.log()[-300:]}")
            finally:
                process.terminate()

    def log(self) -> str:
        return (self.folder / "log").read_text()

    @contextmanager
    def gateway(self) -> Iterator[Gateway]:
        """Whatever a probe does to it, it must still answer, and end in good order."""
        command = [str(self.binaries / "intentplane-mcp"), "--config", "intentplane.toml"]
        pipe = subprocess.PIPE
        with (
            (self.folder / "log").open("w") as log,
            subprocess.Popen(
                command, cwd=self.folder, env=self.environment, stdin=pipe, stdout=pipe, stderr=log
            ) as process,
        ):
            try:
                gateway = Gateway(process)
                yield gateway
                gateway.ask("ping", {})
                process.communicate(timeout=WAIT_LIMIT)
            finally:
                process.kill()
        if process.returncode or "panicked" in self.log():
            raise CrashError(f"the gateway ended with {process.returncode}: {self.log()[-300:]}")
