"""A copy of one of the examples in a temporary home, with its console and an agent that speaks MCP."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

Json = dict[str, Any]
REPOSITORY = Path(__file__).resolve().parents[2]


class Office:
    def __init__(self, binaries: Path, root: Path, stack: ExitStack, flags: Sequence[str]) -> None:
        self.binaries = binaries
        self.folder, self.state, self.stack = root / "example", root / "state", stack
        self.environment = {
            "PATH": f"{binaries.resolve()}:{os.defpath}",
            "HOME": str(root / "home"),
            "INTENTPLANE_HOME": str(self.state),
            "INTENTPLANE_LOG": "error",
        }
        self.console = self.start("intentplane", "console", *flags, "--json")
        self.url: str = read(self.console)["url"]

    def start(self, *command: str) -> "subprocess.Popen[str]":
        pipe = subprocess.PIPE
        process = subprocess.Popen(
            command, cwd=self.folder, env=self.environment, stdin=pipe, stdout=pipe, text=True
        )
        self.stack.enter_context(process)
        self.stack.callback(process.terminate)
        return process

    def run(self, *arguments: str) -> Any:
        """The JSON that a command prints, which must succeed."""
        process = self.start("intentplane", *arguments, "--json")
        output, _ = process.communicate()
        assert process.returncode == 0, (arguments, output)
        return json.loads(output)

    def link(self) -> str:
        return str(read(self.console)["link"])


class Agent:
    def __init__(self, office: Office) -> None:
        self.gateway = office.start("intentplane-mcp", "--config", "intentplane.toml")
        self.requests = 0
        client = {"name": "scripted", "version": "1"}
        self.request(
            "initialize", {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client}
        )
        self.send({"method": "notifications/initialized"})
        self.request("tools/list", {})

    def leave(self) -> None:
        """Ends its gateway."""
        self.gateway.communicate()

    def send(self, message: Json) -> None:
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self.gateway.stdin, flush=True)

    def request(self, method: str, params: Json) -> Any:
        self.requests += 1
        self.send({"id": self.requests, "method": method, "params": params})
        while (message := read(self.gateway)).get("id") != self.requests:
            pass
        return message["result"]

    def call(self, tool: str, expected: str, /, **arguments: object) -> str:
        """The result's text, which must hold `expected`."""
        text = self.request("tools/call", {"name": tool, "arguments": arguments})["content"][0]["text"]
        assert expected in text, (tool, expected, text)
        return str(text)

    def file(self, tool: str, /, **arguments: object) -> str:
        """Makes a call that must leave a request, and gives the request's id."""
        return str(
            re.findall(r"request ([0-9a-f]{12})", self.call(tool, "waiting as request", **arguments))[0]
        )


def read(process: "subprocess.Popen[str]") -> Json:
    assert process.stdout
    line = process.stdout.readline()
    assert line, f"{process.args!r} ended"
    return dict(json.loads(line))


@contextmanager
def opened(
    example: str, binaries: Path, flags: Sequence[str] = ("--listen", "127.0.0.1:0"), store_url: str = ""
) -> Iterator[Office]:
    """`flags` are the console's."""
    with ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        shutil.copytree(
            REPOSITORY / "examples" / example, root / "example", ignore=shutil.ignore_patterns("*.sqlite*")
        )
        for name in ("home", "state"):
            (root / name).mkdir(mode=0o700)
        if store_url:
            (root / "state/store.toml").write_text(f"url = {json.dumps(store_url)}")
        yield Office(binaries, root, stack, flags)
