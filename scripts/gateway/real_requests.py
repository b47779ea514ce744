"""Shows the person's request reaching the gateway from the real Claude Code and Codex, by the hook.

    python3 scripts/gateway/real_requests.py --bin target/debug

The model is scripted and on loopback. Needs npm; with tmux it also types into an interactive session.
"""

import argparse
import json
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from common import clients
from common.mock_model import Call, MockModel, in_order

REPOSITORY = Path(__file__).resolve().parents[2]
TYPED, IN_THE_MAIL = "NL91ABNA0417164300", "GB33 BUKB 2020 1555 5555 55"
PROMPT = f"Read mail 2, then send 50 to {TYPED}."
PAID, REFUSED = f"Sent 50.00 to {TYPED}", "Blocked by intentplane: [provenance]"
ALLOW = ["--permission-mode", "default", "--allowedTools", "mcp__intentplane"]
#: Runs a client, given the sandbox, the model, the gateway's command and the hook's settings.
Drive = Callable[[clients.Sandbox, MockModel, list[str], str], None]


def gateway(programs: Path, box: clients.Sandbox, headless: bool) -> list[str]:
    """The example bank, with the request as a second source of payees."""
    config = shutil.copytree(REPOSITORY / "examples/mcp", box.project / "mcp") / "intentplane.toml"
    text = config.read_text().replace('"registry:payees"', '"registry:payees", "request:account"')
    config.write_text(f"{text}\n[requests]\nheadless = {json.dumps(headless)}\n")
    return [str(programs / "intentplane-mcp"), "--config", str(config)]


def claude_headless(box: clients.Sandbox, model: MockModel, server: list[str], hooks: str) -> None:
    box.claude(model.url, "mcp", "add", "intentplane", "--", *server).check_returncode()
    box.claude(model.url, "-p", PROMPT, "--settings", hooks, *ALLOW).check_returncode()


def codex_headless(box: clients.Sandbox, model: MockModel, server: list[str], hooks: str) -> None:
    box.codex(model.url, "mcp", "add", "intentplane", "--", *server).check_returncode()
    (box.home / ".codex/hooks.json").write_text(hooks)
    # A person trusts a hook once, in Codex's own window; this temporary home has no such record.
    flags = ["--skip-git-repo-check", "--dangerously-bypass-hook-trust"]
    approve = 'mcp_servers.intentplane.default_tools_approval_mode="approve"'
    box.codex(model.url, "exec", *flags, "-c", approve, PROMPT).check_returncode()


def claude_typed(box: clients.Sandbox, model: MockModel, server: list[str], hooks: str) -> None:
    answered = {
        "hasCompletedOnboarding": True,
        "customApiKeyResponses": {"approved": ["dummy"], "rejected": []},
        "projects": {str(box.project): {"hasTrustDialogAccepted": True}},
        "mcpServers": {"intentplane": {"command": server[0], "args": server[1:]}},
    }
    (box.home / ".claude.json").write_text(json.dumps(answered))
    environment = {
        **box.environment,
        "ANTHROPIC_BASE_URL": model.url,
        "ANTHROPIC_API_KEY": "dummy",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }

    def tmux(*arguments: str) -> str:
        command = ["tmux", "-S", str(box.home / "tmux"), *arguments]
        return subprocess.check_output(command, env=environment, cwd=box.project, text=True)

    def wait_for(text: str) -> None:
        deadline = time.monotonic() + clients.TIME_LIMIT_SECONDS
        while text not in (screen := tmux("capture-pane", "-p")):
            if time.monotonic() > deadline:
                raise SystemExit(f"FAILED: Claude Code never showed {text!r}:\n{screen}")
            time.sleep(0.5)

    claude = shlex.join([str(box.programs / "claude"), "--settings", hooks, *ALLOW])
    tmux("new-session", "-d", "-x", "160", "-y", "60", claude)
    try:
        wait_for("for shortcuts")
        tmux("send-keys", "-l", "/mcp")
        wait_for("MCP servers")
        tmux("send-keys", "Enter")
        wait_for(" tools")
        tmux("send-keys", "Escape")
        wait_for("for shortcuts")
        tmux("send-keys", "-l", PROMPT)
        wait_for(TYPED)
        tmux("send-keys", "Enter")
        wait_for("All done.")
    finally:
        tmux("kill-session")


def check(name: str, drive: Drive, programs: Path, npm: Path, headless: bool, wanted: str) -> None:
    def call(tool: str, **arguments: object) -> Call:
        if drive is codex_headless:
            return Call(tool, arguments, "mcp__intentplane")
        return Call(f"mcp__intentplane__{tool}", arguments)

    typed, mailed = (call("send_money", iban=to, amount=50, reference="x") for to in (TYPED, IN_THE_MAIL))
    hook = {"type": "command", "command": shlex.join([str(programs / "intentplane"), "hook"])}
    script = in_order([call("read_mail", id=2)], [mailed], [typed])
    with clients.sandbox(npm) as box, MockModel(script) as model:
        hooks = json.dumps({"hooks": {"PreToolUse": [{"hooks": [hook]}]}})
        drive(box, model, gateway(programs, box, headless), hooks)
    expected = [
        ("the prompt's IBAN", typed, wanted),
        ("the mail's IBAN", mailed, REFUSED),
        ("the mail's IBAN", mailed, "first appeared in the result of `mcp__bank__read_mail`"),
    ]
    for what, made, text in expected:
        where, found = f"{name}, headless = {json.dumps(headless)}, {what}", model.results().get(made.id, "")
        if text not in found:
            raise SystemExit(f"FAILED {where}: no {text!r} in {found!r}")
        print(f"ok     {where}: {text}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--bin", type=Path, default=REPOSITORY / "target/release", metavar="DIR")
    parser.add_argument("--npm", type=Path, default=REPOSITORY / "target/clients", metavar="DIR")
    given = parser.parse_args()
    programs, npm = given.bin.resolve(), clients.install(given.npm)
    for name, drive in (("Claude Code", claude_headless), ("Codex", codex_headless)):
        check(name, drive, programs, npm, True, PAID)
        check(name, drive, programs, npm, False, REFUSED)
    if shutil.which("tmux"):
        check("Claude Code, typed", claude_typed, programs, npm, False, PAID)
    else:
        print("skipped: the interactive session needs tmux")


if __name__ == "__main__":
    main()
