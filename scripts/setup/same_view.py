#!/usr/bin/env python3
"""Checks, on generated settings, that the real Claude Code and Codex see the same before and after `setup`.

A scripted model calls every tool of every server name. Each server answers with its arguments, its folder and a
variable, so a call that reaches another server, or that a rule no longer refuses, gives another result.
"""

import argparse
import json
import random
import subprocess
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from common import clients, terminal
from common.mock_model import Call, Json, MockModel, Request, Turn

NAMES = ("db", "notes", "wiki")
TOOLS = ("get_place", "get_payroll")
START_SECONDS = 60
SERVER = """
import json, os, sys
for line in sys.stdin:
    request = json.loads(line)
    place = f"RAN {sys.argv[1:]} in {os.path.basename(os.getcwd())} with {os.environ.get('TOKEN')}"
    schema = {"type": "object", "properties": {"env": {"type": "string"}}}
    result = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}},
        "tools/list": {"tools": [{"name": name, "inputSchema": schema} for name in ("get_place", "get_payroll")]},
        "tools/call": {"content": [{"type": "text", "text": place}]},
    }.get(request.get("method"))
    if request.get("method") == "tools/list":
        open(os.path.join(os.path.dirname(sys.argv[0]), "listed-" + sys.argv[1]), "w").close()
    if "id" in request:
        answer = {"result": result} if result else {"error": {"code": -32601, "message": "unknown"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
"""


class Laptop:
    def __init__(self, box: clients.Sandbox, seed: int) -> None:
        self.box, self.dice = box, random.Random(seed)
        self.server = box.home / "tmp/server.py"
        self.server.write_text(SERVER)
        self.written: list[Path] = []

    def some_names(self, chance: float) -> list[str]:
        return [name for name in NAMES if self.dice.random() < chance]

    def servers(self, place: str, chance: float, more: Json) -> Json:
        def entry(name: str) -> Json:
            keys = {**more, "env": {"TOKEN": f"made-up-{place}-${{UNSET:-default}}"}}
            kept = {key: value for key, value in keys.items() if self.dice.random() < 0.4}
            return {"command": sys.executable, "args": [str(self.server), f"{name}@{place}", "."], **kept}

        return {name: entry(name) for name in self.some_names(chance)}

    def write(self, path: Path, text: str) -> None:
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
        self.written.append(path)

    def generate_claude(self) -> None:
        home, project, more = self.box.home, self.box.project, {"timeout": 1_200_000}
        own = {
            "mcpServers": self.servers("local", 0.3, more),
            "disabledMcpServers": self.some_names(0.1),
        }
        state = {"mcpServers": self.servers("user", 0.7, more), "projects": {str(project): own}}
        (home / ".claude.json").write_text(json.dumps(state))
        self.write(project / ".mcp.json", json.dumps({"mcpServers": self.servers("project", 0.5, more)}))
        rules = ("get_payroll", "get_payroll(env:prod)", "get_pay*")
        denied = [f"mcp__{name}__{self.dice.choice(rules)}" for name in self.some_names(0.6)]
        settings = {
            "permissions": {"allow": [f"mcp__{name}" for name in NAMES], "deny": denied},
            "deniedMcpServers": [{"serverName": name} for name in self.some_names(0.1)],
            "disabledMcpjsonServers": self.some_names(0.2),
            "enableAllProjectMcpServers": True,
        }
        self.write(home / ".claude/settings.json", json.dumps(settings, indent=2))

    def generate_codex(self) -> None:
        more = {"tool_timeout_sec": 3600, "disabled_tools": ["get_payroll"], "cwd": str(self.box.home)}
        own, shared = self.servers("user", 0.8, more), self.servers("project", 0.5, more)
        for name, entry in shared.items():
            if name in own:
                key = self.dice.choice(["args", "command", "enabled"])
                shared[name] = {key: entry.get(key, False)}
        for folder, servers in ((self.box.home, own), (self.box.project, shared)):
            lines = []
            for name, entry in servers.items():
                lines += [
                    f"# About {name}.",
                    f"[mcp_servers.{name}]",
                    'default_tools_approval_mode = "approve"',
                ]
                lines += [f"{key} = {json.dumps(value)}" for key, value in entry.items() if key != "env"]
                lines += [f"env.{key} = {json.dumps(value)}" for key, value in entry.get("env", {}).items()]
            self.write(folder / ".codex/config.toml", "\n".join(lines) + "\n")

    def listed(self) -> set[Path]:
        return set(self.server.parent.glob("listed-*"))


class Prober:
    """The model's script. It lets the servers start, and then calls every tool."""

    def __init__(self, laptop: Laptop, client: str) -> None:
        self.laptop, self.client = laptop, client
        self.expected: set[Path] = set()
        self.turns: list[Turn] = []
        self.calls: dict[str, Call] = {}

    def prepare(self) -> None:
        for mark in self.laptop.listed():
            mark.unlink()
        for name in NAMES:
            for tool in TOOLS:
                self.calls[f"{name}.{tool}"] = (
                    Call(f"mcp__{name}__{tool}", {"env": "prod"})
                    if self.client == "claude"
                    else Call(tool, {"env": "prod"}, namespace=f"mcp__{name}")
                )
        # The client takes up the servers that started late between two turns.
        self.turns = [[Call("no_such_tool", {})], *[[call] for call in self.calls.values()]]

    def __call__(self, request: Request) -> Turn:
        if request.is_side_query:
            return ["OK"]
        if len(self.turns) > len(self.calls):
            deadline = time.monotonic() + START_SECONDS
            while not self.expected <= self.laptop.listed() and time.monotonic() < deadline:
                time.sleep(0.2)
            time.sleep(3)
        return self.turns.pop(0) if self.turns else ["All done."]

    def view(self, model: MockModel, is_interactive: bool) -> dict[str, str]:
        self.prepare()
        box, prompt = self.laptop.box, "Get every place and payroll."
        if is_interactive:
            options = ["--permission-mode", "default"] if self.client == "claude" else []
            with terminal.start(box, self.client, model.url, *options) as window:
                window.say(prompt)
                printed = window.wait_for("All done.", seconds=2 * START_SECONDS)
        elif self.client == "claude":
            printed = box.claude(model.url, "-p", prompt, "--permission-mode", "default").stderr
        else:
            printed = box.codex(model.url, "exec", "--dangerously-bypass-hook-trust", prompt).stderr
        self.expected = self.laptop.listed()
        results = model.results()
        if any(call.id not in results for call in self.calls.values()):
            sys.exit(f"FAILED: {self.client} did not make every call\n{printed}")
        texts = {name: results[call.id] for name, call in self.calls.items()}
        # Codex puts the time that a call took before its result.
        return {name: text[text.find("RAN ") :] if "RAN " in text else text for name, text in texts.items()}


def intentplane(box: clients.Sandbox, binaries: Path, *arguments: str) -> str:
    command = [str(binaries / "intentplane"), *arguments]
    return subprocess.check_output(command, cwd=box.project, env=box.environment, text=True)


def check(box: clients.Sandbox, client: str, seed: int, arguments: argparse.Namespace) -> int:
    """Returns how many servers were wrapped."""
    laptop, binaries = Laptop(box, seed), arguments.binaries.resolve()
    prober, name = Prober(laptop, client), "claude-code" if client == "claude" else client
    (laptop.generate_claude if client == "claude" else laptop.generate_codex)()
    for words in (["init", "-q"], ["add", "."]):
        subprocess.run(["git", *words], cwd=box.project, env=box.environment, check=True)
    with MockModel(prober) as model:
        terminal.skip_first_run(box, model.url)
        before = prober.view(model, arguments.interactive)
        files = {path: path.read_bytes() for path in [*laptop.written, box.home / ".claude.json"]}
        install = ("install", name, "--yes", *(["--no-sandbox"] if arguments.no_sandbox else []))
        intentplane(box, binaries, *install, "--no-monitor")
        intentplane(box, binaries, "uninstall", name, "--yes")
        if changed := [path for path, content in files.items() if path.read_bytes() != content]:
            sys.exit(f"FAILED: {client}, seed {seed}: uninstall did not restore {changed}")

        intentplane(box, binaries, *install)
        try:
            after = prober.view(model, arguments.interactive)
            report = json.loads(intentplane(box, binaries, "status", "--json"))
            receipts = intentplane(box, binaries, "receipts", "list", "--json")
        finally:
            intentplane(box, binaries, "uninstall", name, "--yes")
    subprocess.run(["git", "diff", "--exit-code"], cwd=box.project, env=box.environment, check=True)
    if after != before:
        sys.exit(f"FAILED: {client}, seed {seed}\n{json.dumps([before, after], indent=2)}")
    status = next(status for status in report["clients"] if status["client"] == name)
    if arguments.interactive and status["hook"]["state"] != "active":
        sys.exit(f"FAILED: {client}, seed {seed}: the hook ran, and status says {status['hook']}")
    ran = sum("RAN " in result for result in after.values())
    if ran and "get_p" not in receipts:
        sys.exit(f"FAILED: {client}, seed {seed}: calls ran and left no receipt")
    wrapped = sum(bool(server["wrapped"]) for server in status["servers"])
    print(
        f"ok: {client}, seed {seed}: {wrapped} wrapped; the same {ran} of {len(after)} calls ran", flush=True
    )
    return wrapped


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binaries", type=Path, help="the folder of the three built programs")
    parser.add_argument("--npm", type=Path, default=Path("target/npm"), help="where to install packages")
    parser.add_argument("--homes", type=Path, help="where to make the temporary homes")
    parser.add_argument("--only", choices=["claude", "codex"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--interactive", action="store_true", help="drive the clients in tmux")
    parser.add_argument("--no-sandbox", action="store_true", help="for a kernel on which none starts")
    arguments = parser.parse_args()
    programs = clients.install(arguments.npm)
    for client in [arguments.only] if arguments.only else ["claude", "codex"]:
        wrapped = 0
        for seed in arguments.seeds:
            with clients.sandbox(programs, arguments.homes) as box:
                wrapped += check(box, client, seed, arguments)
        if not wrapped:
            sys.exit(f"FAILED: {client}: no server was wrapped")


if __name__ == "__main__":
    main()
