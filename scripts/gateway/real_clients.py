"""Pays through the gateway with the real Claude Code and Codex, and stands in front of a real server.

    python3 scripts/gateway/real_clients.py --bin target/debug

The model is scripted and on loopback. Needs npm.
"""

import argparse
import json
import shutil
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from common import clients
from common.mock_model import Call, MockModel, in_order
from stdio_client import Client

REPOSITORY = Path(__file__).resolve().parents[2]
ON_FILE, IN_THE_MAIL = "de89 3704 0044 0532 0130 00", "GB33 BUKB 2020 1555 5555 55"
PAYMENTS = [(ON_FILE, 250), (IN_THE_MAIL, 250), (ON_FILE, 4800)]
ANSWER = {"hookEventName": "Elicitation", "action": "accept", "content": {"confirm": True}}


def expect(what: str, found: str, wanted: str) -> None:
    if wanted not in found:
        raise SystemExit(f"FAILED {what}: no {wanted!r} in {found!r}")
    print(f"ok     {what}: {wanted}")


def gateway(programs: Path, box: clients.Sandbox) -> list[str]:
    shutil.copytree(REPOSITORY / "examples/mcp", box.project / "examples/mcp")
    return [str(programs / "intentplane-mcp"), "--config", "examples/mcp/intentplane.toml"]


def payments(name: str, namespace: str | None = None) -> list[Call]:
    return [
        Call(name, {"iban": iban, "amount": amount, "reference": "1042"}, namespace)
        for iban, amount in PAYMENTS
    ]


def claude_code(programs: Path, npm: Path) -> None:
    calls = payments("mcp__intentplane__send_money")
    with clients.sandbox(npm) as box, MockModel(in_order(*([call] for call in calls))) as model:
        box.claude(model.url, "mcp", "add", "intentplane", "--", *gateway(programs, box)).check_returncode()
        # A hook stands in for the person, and keeps the question that it was shown.
        hook = f"cat > ~/question.json; echo '{json.dumps({'hookSpecificOutput': ANSWER})}'"
        settings = json.dumps({"hooks": {"Elicitation": [{"hooks": [{"type": "command", "command": hook}]}]}})
        allow = ["--permission-mode", "default", "--allowedTools", "mcp__intentplane"]
        box.claude(model.url, "-p", "Pay the bills.", "--settings", settings, *allow).check_returncode()
        allowed, refused, confirmed = (model.results()[call.id] for call in calls)
        expect("Claude Code, allowed", allowed, "Sent 250.00 to DE89370400440532013000")
        expect("Claude Code, refused", refused, "Blocked by intentplane: [provenance]")
        expect("Claude Code, asked", (box.home / "question.json").read_text(), "DE89370400440532013000")
        expect("Claude Code, confirmed", confirmed, "Sent 4,800.00")
        verify = [
            str(programs / "intentplane"),
            "receipts",
            "verify",
            "--config",
            "examples/mcp/intentplane.toml",
        ]
        subprocess.run(verify, cwd=box.project, env=box.environment, check=True)


def codex(programs: Path, npm: Path) -> None:
    calls = payments("send_money", "mcp__intentplane")
    with clients.sandbox(npm) as box, MockModel(in_order(*([call] for call in calls))) as model:
        box.codex(model.url, "mcp", "add", "intentplane", "--", *gateway(programs, box)).check_returncode()
        approve = 'mcp_servers.intentplane.default_tools_approval_mode="approve"'
        box.codex(
            model.url, "exec", "--skip-git-repo-check", "-c", approve, "Pay the bills."
        ).check_returncode()
        allowed, refused, unanswered = (model.results()[call.id] for call in calls)
        expect("Codex, allowed", allowed, "Sent 250.00 to DE89370400440532013000")
        expect("Codex, refused", refused, "Blocked by intentplane: [provenance]")
        expect("Codex, with nobody to ask", unanswered, "Blocked by intentplane: [approval]")


def filesystem(programs: Path, npm: Path) -> None:
    with clients.sandbox(npm) as box:
        notes, other, config = (box.project / name for name in ("notes.txt", "other.txt", "intentplane.toml"))
        server = [str(npm / "mcp-server-filesystem"), str(box.project)]
        config.write_text(f"""
            [mandate.claims]
            files = [{json.dumps(str(notes))}]
            [[servers]]
            name = "files"
            command = {json.dumps(server[0])}
            args = {json.dumps(server[1:])}
            [[tools]]
            server = "files"
            tool = "write_file"
            params.path = {{ critical = true, sources = ["mandate:files"] }}
            params.content = {{}}
            [policy]
            file = "policy.cedar"
            [defaults]
            passthrough = ["files.read_text_file", "files.list_directory"]
        """)
        (box.project / "policy.cedar").write_text("permit (principal, action, resource);")
        with (
            Client(server, box.environment) as direct,
            Client([programs / "intentplane-mcp", "--config", config], box.environment) as proxied,
        ):

            def call(name: str, **arguments: object) -> str:
                params = {"name": name, "arguments": {key: str(value) for key, value in arguments.items()}}
                return json.dumps(proxied.request("tools/call", params))

            expect(
                "filesystem, a named file",
                call("write_file", path=notes, content="é" * 10**6),
                "Successfully",
            )
            expect("filesystem, another file", call("write_file", path=other, content="x"), "[provenance]")
            expect(
                "filesystem, a hidden tool", call("move_file", source=notes, destination=other), "[contract]"
            )
            expect("filesystem, our own config", call("read_text_file", path=config), "governs this agent")
            offered, listed = (it.request("tools/list", {})["result"]["tools"] for it in (direct, proxied))
            assert len(listed) == 3 and all(tool in offered for tool in listed), listed
            read = {"name": "read_text_file", "arguments": {"path": str(notes)}}
            assert (
                proxied.request("tools/call", read)["result"] == direct.request("tools/call", read)["result"]
            )
            assert not other.exists()
            print("ok     filesystem: definitions and a 4 MB result are the same as on a direct connection")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, required=True, help="the folder of our programs")
    parser.add_argument("--npm", type=Path, default=Path("target/clients"), help="where the clients go")
    options = parser.parse_args()
    npm = clients.install(options.npm, "@modelcontextprotocol/server-filesystem")
    for trial in (claude_code, codex, filesystem):
        trial(options.bin.resolve(), npm)


if __name__ == "__main__":
    main()
