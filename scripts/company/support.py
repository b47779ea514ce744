"""What every part needs: plain HTTP, a gateway in a folder, and checks."""

import http.client
import json
import os
import socket
import subprocess
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

from common.fleet import PROTOCOL
from common.postgres import free_port

Json = dict[str, Any]

PATIENCE = 90


def expect(holds: object, otherwise: object) -> None:
    if not holds:
        raise AssertionError(otherwise)


def await_that(holds: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + PATIENCE
    while not holds():
        expect(time.monotonic() < deadline, f"waited in vain until {what}")
        time.sleep(0.05)


def await_port(port: int, process: subprocess.Popen[bytes], log: Path) -> None:
    def is_open() -> bool:
        expect(process.poll() is None, f"a process ended as it started:\n{log.read_text()[-3000:]}")
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    await_that(is_open, f"port {port} is open")


def stop(process: subprocess.Popen[bytes] | None) -> None:
    if process:
        process.terminate()
        try:
            process.wait(PATIENCE)
        finally:
            process.kill()


@dataclass(frozen=True)
class Reply:
    status: int
    headers: http.client.HTTPMessage
    text: str

    def json(self) -> Json:
        """The body, or the last event of a stream."""
        return dict(json.loads(self.text.rpartition("\ndata: ")[2].removeprefix("data: ")))


def fetch(url: str, body: str | None = None, headers: Mapping[str, str] | None = None) -> Reply:
    """A GET, or with a body a POST. It follows no redirect and uses no proxy."""
    parts = urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc, timeout=PATIENCE)
    try:
        target = parts._replace(scheme="", netloc="").geturl()
        connection.request("GET" if body is None else "POST", target, body, dict(headers or {}))
        response = connection.getresponse()
        return Reply(response.status, response.headers, response.read().decode())
    finally:
        connection.close()


class Gateway:
    """One `intentplane-mcp --listen` on `folder`/intentplane.toml, and the CLI as run on its host.

    Its address is known before it starts. As a context manager it starts and stops.
    """

    def __init__(self, programs: Path, folder: Path, *flags: str, **variables: str) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.programs, self.folder, self.flags, self.port = programs, folder, flags, free_port()
        self.url = f"http://127.0.0.1:{self.port}/mcp"
        self.config, self.log, self.state = folder / "intentplane.toml", folder / "log", folder / "state"
        self.environment = {"PATH": os.defpath, "HOME": str(folder), "INTENTPLANE_HOME": str(self.state)}
        self.environment |= variables
        self.process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        command = [str(self.programs / "intentplane-mcp"), "--config", self.config.name]
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                [*command, "--listen", f"127.0.0.1:{self.port}", *self.flags],
                cwd=self.folder,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        await_port(self.port, self.process, self.log)

    def stop(self) -> None:
        stop(self.process)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        self.stop()
        if failure:
            print(f"The end of the gateway's log:\n{self.log.read_text()[-3000:]}")

    def request(self, token: str | None, method: str, **params: object) -> Reply:
        """One stateless MCP request."""
        meta = {
            "io.modelcontextprotocol/protocolVersion": PROTOCOL,
            "io.modelcontextprotocol/clientCapabilities": {},
        }
        headers = {
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
            "MCP-Protocol-Version": PROTOCOL,
            "Mcp-Method": method,
        }
        if name := params.get("name") or params.get("uri"):
            headers["Mcp-Name"] = str(name)
        if token is not None:
            headers["Authorization"] = f"Bearer {token}"
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": {"_meta": meta, **params}}
        return fetch(self.url, json.dumps(message), headers)

    def call(self, token: str, tool: str, **arguments: object) -> Reply:
        return self.request(token, "tools/call", name=tool, arguments=arguments)

    def tools(self, token: str) -> list[str]:
        return sorted(tool["name"] for tool in self.request(token, "tools/list").json()["result"]["tools"])

    def cli(self, *arguments: str, stdin: str = "") -> str:
        """What a command of `intentplane` prints. It must succeed."""
        done = subprocess.run(
            [self.programs / "intentplane", *arguments],
            cwd=self.folder,
            env=self.environment,
            input=stdin,
            capture_output=True,
            text=True,
            check=False,
        )
        expect(done.returncode == 0, f"`{' '.join(arguments)}` failed: {done.stdout}{done.stderr}")
        return done.stdout
