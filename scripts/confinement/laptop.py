"""A temporary home with a project and made-up secrets, and a client for one wrapped server in it."""

import itertools
import json
import os
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote

Json = dict[str, Any]

SECRET = "made-up-secret"
# What npx and uvx need in order to reach their registries from a company's network.
PASSED_ON = ("PATH", "SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "HTTPS_PROXY", "NO_PROXY", "UV_DEFAULT_INDEX")
ENTRIES = {
    "other": {
        "command": "other",
        "args": ["--token-file", "~/.other/token.json"],
        "env": {"KEY": "${OTHER_TOKEN}"},
    },
    "it": {"command": "intentplane-mcp", "args": ["--server", "it"], "env": {"OWN_TOKEN": "${OWN_TOKEN}"}},
}
FILES = {
    ".bashrc": "",
    ".claude.json": json.dumps({"mcpServers": ENTRIES, "token": SECRET}),
    ".claude/backups/copy": SECRET,
    ".codex/config.toml": SECRET,
    ".aws/credentials": "the person's",
    ".other/token.json": SECRET,
    ".gitconfig": "[include]\npath = ~/identity/git\n",
    "identity/git": "[user]\nname = Fictional Person\nemail = person@example.com\n",
    "papers/diary.txt": "private",
    "code/shop/README.md": "# Shop\n",
}
CONFIG = """
[registries.hosts]
remember = true
hosts = {hosts}

[[servers]]
name = "it"
wrapped = true
{entry}

[defaults]
passthrough = {passthrough}
"""


@dataclass
class Reply:
    failed: bool
    text: str


@dataclass
class Session:
    process: subprocess.Popen[str]
    roots: Sequence[Path] | None = None
    answer: Json | None = None
    questions: list[Json] = field(default_factory=list)
    ids: Iterator[int] = field(default_factory=itertools.count)

    def __enter__(self) -> Self:
        capabilities: Json = {} if self.roots is None else {"roots": {}}
        capabilities |= {} if self.answer is None else {"elicitation": {}}
        about = {"name": "script", "version": "1"}
        self.request("initialize", protocolVersion="2025-11-25", capabilities=capabilities, clientInfo=about)
        self._send(method="notifications/initialized")
        self.tools = [tool["name"] for tool in self.request("tools/list")["tools"]]
        return self

    def __exit__(self, *_: object) -> None:
        self.process.communicate(timeout=30)

    def request(self, method: str, **params: object) -> Json:
        assert self.process.stdout
        self._send(id=next(self.ids), method=method, params=params)
        for line in self.process.stdout:
            message = json.loads(line)
            if "error" in message:
                raise RuntimeError(message["error"]["message"])
            if "result" in message:
                return dict(message["result"])
            if message["method"] == "roots/list":
                self._send(
                    id=message["id"], result={"roots": [{"uri": it.as_uri()} for it in self.roots or []]}
                )
            elif message["method"] == "elicitation/create":
                self.questions.append(message["params"])
                self._send(id=message["id"], result={"action": "accept", "content": self.answer})
        raise EOFError(f"the gateway ended before it answered {method}")

    def call(self, tool: str, **arguments: object) -> Reply:
        result = self.request("tools/call", name=tool, arguments=arguments)
        return Reply(bool(result.get("isError")), "\n".join(part["text"] for part in result["content"]))

    def ok(self, tool: str, **arguments: object) -> str:
        reply = self.call(tool, **arguments)
        assert not reply.failed, reply.text
        return reply.text

    def sh(self, command: str) -> Reply:
        reply = self.call("run", command=command.encode().hex())
        assert "Blocked by intentplane" not in reply.text, reply.text
        return reply

    def _send(self, **message: object) -> None:
        assert self.process.stdin
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}) + "\n")
        self.process.stdin.flush()


class Laptop:
    def __init__(self, programs: Path, home: Path) -> None:
        self.programs, self.home, self.project = programs, home, home / "code/shop"
        self.config = home / ".config/intentplane/intentplane.toml"
        self.env = {name: os.environ[name] for name in PASSED_ON if name in os.environ}
        self.env |= {"HOME": str(home), "OTHER_TOKEN": SECRET, "INTENTPLANE_LOG": "error"}
        for name, text in FILES.items():
            self.write(name, text)
        self.run("git", "init", "--quiet")

    def write(self, name: str, text: str) -> Path:
        """Replaces the file in one step, as the clients do."""
        file = self.home / name
        file.parent.mkdir(parents=True, exist_ok=True)
        (self.home / "papers-draft").write_text(text)
        return (self.home / "papers-draft").replace(file)

    def install(self, name: str) -> Path:
        """The shell server, under another name."""
        file = self.write(name, Path(__file__).with_name("shell_server.py").read_text())
        file.chmod(0o755)
        return file

    def run(self, *command: str | Path) -> str:
        return subprocess.check_output(command, cwd=self.project, env=self.env, text=True)

    def intentplane(self, *arguments: str) -> str:
        return self.run(self.programs / "intentplane", *arguments, "--config", self.config)

    def configure(
        self, *tools: str, entry: str = "sandbox.enabled = true", hosts: Sequence[str] = ()
    ) -> None:
        passthrough = [f"it.{tool}" for tool in tools]
        text = CONFIG.format(entry=entry, hosts=list(hosts), passthrough=passthrough)
        self.write(str(self.config), text)

    def forget_tools(self) -> None:
        """Before another server is started under the same name, whose tools would be withheld."""
        shutil.rmtree(self.home / ".local/state/intentplane", ignore_errors=True)

    def start(
        self,
        *command: str | Path,
        env: Mapping[str, str] | None = None,
        roots: Sequence[Path] | None = None,
        answer: Json | None = None,
        under: Sequence[str | Path] = (),
    ) -> Session:
        words = [*under, self.programs / "intentplane-mcp", "--config", self.config, "--server", "it", "--"]
        process = subprocess.Popen(
            [*words, *command],
            cwd=self.project,
            env=self.env | dict(env or {}),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        return Session(process, roots, answer)


@contextmanager
def laptop(programs: Path, inside: Path) -> Iterator[Laptop]:
    home = Path(tempfile.mkdtemp(dir=inside)).resolve()
    try:
        yield Laptop(programs, home)
    finally:
        shutil.rmtree(home, ignore_errors=True)


class Site(ThreadingHTTPServer):
    """A loopback listener that notes what it is asked for. `/to/URL` redirects."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Page)
        self.asked: list[str] = []
        self.host = f"127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()


class _Page(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        assert isinstance(self.server, Site)
        self.server.asked.append(self.path)
        self.send_response(302 if self.path.startswith("/to/") else 200)
        self.send_header("Location", unquote(self.path.removeprefix("/to/")))
        self.send_header("Content-Type", "text/plain")
        self.end_headers()
        self.wfile.write(b"a page")

    def log_message(self, format: str, *args: object) -> None:
        pass
