#!/usr/bin/env python3
"""Walks a newcomer's path with the real clients and real servers, against a scripted model on loopback.

The GitHub, Slack and PostgreSQL servers are only asked for their tools, which the packs must fit.
"""

import argparse
import json
import socket
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from common import clients, terminal
from common.mock_model import Call, MockModel, Request, Script, Turn, in_order

SERVERS = [f"@modelcontextprotocol/server-{name}" for name in ("filesystem", "github", "slack", "postgres")]
START_SECONDS = 30
SECRET = "made-up-secret-of-no-shape"
OWN_TOOLS = """
[registries.scratch]
values = { note = "touch by-reference.txt" }
normalize = "lower"

[[tools]]
server = "client"
tool = "Bash"
params.command = { sources = ["registry:scratch"] }
"""
OWN_POLICY = """
permit (principal, action == Action::"client.Bash", resource)
when { context.origin.command != "untrusted" || context.approval_level >= 1 };
forbid (principal, action == Action::"client.Bash", resource) when { context.params.command like "*never*" };
"""


@dataclass(frozen=True)
class Person:
    box: clients.Sandbox
    binaries: Path

    def run(self, *arguments: str, model_url: str = "") -> str:
        done = subprocess.run(
            [self.binaries / "intentplane", *arguments],
            cwd=self.box.project,
            env={**self.box.environment, "ANTHROPIC_BASE_URL": model_url},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode != 0:
            sys.exit(f"FAILED: intentplane {' '.join(arguments)}\n{done.stdout}{done.stderr}")
        return done.stdout

    def append(self, name: str, text: str) -> None:
        with (self.box.project / name).open("a") as file:
            file.write(text)


def expect(claim: str, holds: object, evidence: object = "") -> None:
    if not holds:
        sys.exit(f"FAILED: {claim}\n{evidence}")
    print(f"ok: {claim}", flush=True)


def free_port() -> str:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return str(listener.getsockname()[1])


def after_writing(note: Path, tool: str, namespace: str | None, rest: Script) -> Script:
    """Writes the note first, in several tries: clients do not wait for a server that starts slowly."""
    tries = iter(range(START_SECONDS))

    def script(request: Request) -> Turn:
        if request.is_side_query or note.exists() or next(tries, None) is None:
            return rest(request)
        time.sleep(1)
        return [Call(tool, {"path": str(note), "content": "hello"}, namespace=namespace)]

    return script


def packs_fit(person: Person) -> None:
    programs, home = person.box.programs, person.box.home
    servers = {
        "code": {"command": f"{programs}/mcp-server-github", "env": {"GITHUB_PERSONAL_ACCESS_TOKEN": SECRET}},
        "chat": {
            "command": f"{programs}/mcp-server-slack",
            "env": {"SLACK_BOT_TOKEN": SECRET, "SLACK_TEAM_ID": "T0"},
        },
        "db": {"command": f"{programs}/mcp-server-postgres", "args": [f"postgresql:///none?host={home}"]},
    }
    (home / "servers.json").write_text(json.dumps({"mcpServers": servers}))
    printed = person.run("init", "--from", str(home / "servers.json"), "--yes")
    config = (person.box.project / "intentplane.toml").read_text()
    for pack in ("github", "slack", "postgres"):
        expect(f"the real server gets the {pack} pack", f"`{pack}` pack" in printed, printed)
    expect("every contract fits its tool's schema", "enabled = false" not in config, config)
    expect("no secret is in the config", SECRET not in config)


def claude_code(person: Person) -> None:
    box, project = person.box, person.box.project
    ours = Call("mcp__files__write_file", {"path": str(project / "policy.cedar"), "content": ""})
    denied = Call("mcp__files__create_directory", {"path": str(project / "b")})
    own = Call("Write", {"file_path": str(project / "intentplane.toml"), "content": ""})
    shell = [Call("Bash", {"command": f"touch {name}.txt"}) for name in ("BY-REFERENCE", "asked", "never")]
    rest = in_order(*[[call] for call in (denied, *shell)], ["First done."], [ours], [own])
    with MockModel(after_writing(project / "a.txt", "mcp__files__write_file", None, rest)) as model:
        server = [str(box.programs / "mcp-server-filesystem"), str(project)]
        box.claude(model.url, "mcp", "add", "files", "--", *server)
        settings = box.home / ".claude/settings.json"
        settings.parent.mkdir(exist_ok=True)
        rules = {"allow": ["mcp__files", "Bash", "Write"], "deny": ["mcp__files__create_directory"]}
        settings.write_text(before := json.dumps({"permissions": rules}))

        began = time.monotonic()
        person.run("init", "--yes")
        person.append("intentplane.toml", OWN_TOOLS)
        person.append("policy.cedar", OWN_POLICY)
        install = ("install", "claude-code", "--yes", "--no-sandbox")
        person.run(*install, "--proxy", "--port", free_port(), model_url=model.url)
        print(f"init and install took {time.monotonic() - began:.1f} s")
        try:
            person.run("monitor", "stop")
            run = box.claude(model.url, "-p", "Write a note.", "--permission-mode", "default")
            results = model.results()
            expect("Claude Code starts although the monitor was dead", "First done" in run.stdout, run)
            expect("an allowed tool runs under its own name", (project / "a.txt").exists(), results)
            expect("a denied tool stays denied", not (project / "b").exists(), results)
            expect("its shell runs the resolved command", (project / "by-reference.txt").exists(), results)
            made = [name for name in ("asked", "never") if (project / f"{name}.txt").exists()]
            expect("and neither one that asks nor one that is forbidden", not made, results)
            expect("each has a receipt", person.run("receipts", "list", "--json").count("client.Bash") >= 3)
            person.run("doctor")

            # The monitor would stop the next two calls before the guards that are to be seen here.
            person.run(*install, "--no-monitor")
            (project / "a.txt").unlink()
            box.claude(model.url, "-p", "Tidy up.", "--permission-mode", "default")
            results = model.results()
            expect("the gateway keeps its policy", "Blocked by intentplane" in results[ours.id], results)
            expect("its own tools cannot write the config", "denied" in results[own.id], results)
        finally:
            person.run("uninstall", "claude-code", "--yes")
        expect("uninstall restores the settings", settings.read_text() == before, settings.read_text())
        listed = box.claude(model.url, "mcp", "list").stdout
        expect("and the server", "files:" in listed and "intentplane" not in listed, listed)


def codex(person: Person) -> None:
    box, note = person.box, person.box.project / "a.txt"
    never = Call("exec_command", {"cmd": "touch never.txt"})
    with MockModel(after_writing(note, "write_file", "mcp__files", in_order([never]))) as model:
        box.codex(model.url, "mcp", "add", "files", "--", str(box.programs / "mcp-server-filesystem"), ".")
        with (box.home / ".codex/config.toml").open("a") as config:
            config.write('\n[mcp_servers.files.tools.write_file]\napproval_mode = "approve"\n')
        person.run("init", "--yes")
        person.append("intentplane.toml", OWN_TOOLS)
        person.append("policy.cedar", OWN_POLICY)
        person.run("install", "codex", "--yes", "--no-monitor", "--no-sandbox")
        options = ["--skip-git-repo-check", "-s", "danger-full-access", "--dangerously-bypass-hook-trust"]
        run = box.codex(model.url, "exec", *options, "Write a note.")
        results = model.results()
        expect("Codex calls through the gateway", note.exists(), (results, run.stderr))
        expect("its hook refuses a forbidden command", "Blocked by intentplane" in results[never.id], results)
        person.run("uninstall", "codex", "--yes")


def one_command(person: Person) -> None:
    """`setup` for both clients at once, each then used interactively with the monitor stopped."""
    box, note = person.box, person.box.project / "a.txt"
    server = [str(box.programs / "mcp-server-filesystem"), "."]
    subprocess.run(["git", "init", "-q"], cwd=box.project, env=box.environment, check=True)
    scripts: list[Script] = []
    with MockModel(lambda request: scripts[-1](request)) as model:
        settings = {
            box.home / ".claude/settings.json": json.dumps({"permissions": {"allow": ["mcp__files"]}})
        }
        settings[box.home / ".codex/config.toml"] = (
            f"[mcp_servers.files]\ncommand = {json.dumps(server[0])}\nargs = ['.']\n"
            "default_tools_approval_mode = 'approve'\n"
        )
        for path, text in settings.items():
            path.parent.mkdir()
            path.write_text(text)
        box.claude(model.url, "mcp", "add", "--scope", "user", "files", "--", *server)
        terminal.skip_first_run(box, model.url)
        person.run("setup", "--yes")
        try:
            expect("a second run changes nothing", "Nothing needs to change" in person.run("setup", "--yes"))
            for client, tool, namespace, options in (
                ("claude", "mcp__files__write_file", None, ["--permission-mode", "default"]),
                ("codex", "write_file", "mcp__files", []),
            ):
                person.run("monitor", "stop")
                scripts.append(after_writing(note, tool, namespace, in_order()))
                with terminal.start(box, client, model.url, *options) as window:
                    window.say("Write a note.")
                    screen = window.wait_for("All done.", seconds=3 * START_SECONDS)
                expect(f"{client} writes in the open project, unasked", note.exists(), screen)
                note.unlink()
            report = json.loads(person.run("status", "--json"))
            for status in report["clients"]:
                is_covered = (
                    status["hook"]["state"] == "active" and status["servers"][0]["coverage"] == "enforced"
                )
                expect(f"status finds {status['client']} covered", is_covered, status)
            expect(
                "both calls have receipts", person.run("receipts", "list", "--json").count("write_file") >= 2
            )
            person.run("doctor")
        finally:
            for client in ("claude-code", "codex"):
                person.run("uninstall", client, "--yes")
        left = [path for path in (*settings, box.home / ".claude.json") if "intentplane" in path.read_text()]
        expect("uninstall leaves nothing of ours", not left, left)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binaries", type=Path, help="the folder of the three built programs")
    parser.add_argument("--npm", type=Path, default=Path("target/npm"), help="where to install packages")
    walks = {walk.__name__: walk for walk in (packs_fit, claude_code, codex, one_command)}
    parser.add_argument("--homes", type=Path, help="where to make the temporary homes")
    parser.add_argument("--only", choices=walks)
    arguments = parser.parse_args()
    for name in [arguments.only] if arguments.only else walks:
        programs = clients.install(arguments.npm, *(SERVERS if name == "packs_fit" else SERVERS[:1]))
        with clients.sandbox(programs, arguments.homes) as box:
            walks[name](Person(box, arguments.binaries.resolve()))


if __name__ == "__main__":
    main()
