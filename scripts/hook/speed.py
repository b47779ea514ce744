#!/usr/bin/env python3
"""Times the hook beside /bin/true, and measures idle wrappers, after a real `setup`. See README.md. Linux only."""

import argparse
import itertools
import json
import os
import shlex
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from common import clients
from gateway.stdio_client import Client

ROOT = Path(__file__).resolve().parents[2]
SERVERS = ("ap", "bank", "code", "health", "workspace")
#: A read that each of these wrappers makes before it is left alone.
READS = {"ap": "list_invoices", "bank": "list_standing_orders"}
PROMPT = "Fix the rounding in src/cart.py, then mail the result to dana@shop.example"
#: Tokio keeps a finished worker thread for 10 s.
SETTLING_SECONDS = 12
IDLE_SECONDS = 20

Json = dict[str, Any]


def set_up(box: clients.Sandbox, programs: Path) -> None:
    def run(*command: str | Path) -> None:
        subprocess.run(command, cwd=box.project, env=box.environment, check=True, stdout=subprocess.DEVNULL)

    (box.project / "src").mkdir()
    (box.project / "src/cart.py").write_text("total = 0\n")
    run("git", "init", "-q")
    run("git", "add", ".")
    run("git", "-c", "user.name=Fictional", "-c", "user.email=dev@shop.example", "commit", "-qm", "Start")
    servers = {
        name: {
            "command": str(programs / "intentplane"),
            "args": ["example-server", str(ROOT / "examples" / name / "server.toml")],
        }
        for name in SERVERS
    }
    (box.home / ".claude").mkdir()
    (box.home / ".claude.json").write_text(json.dumps({"mcpServers": servers}))
    run(programs / "intentplane", "setup", "--yes")


def write_transcript(file: Path, session: str, megabytes: float) -> None:
    """The prompt comes last, after earlier turns of that size."""

    def row(prompt: str, content: object) -> str:
        names = {"type": "user", "sessionId": session, "promptId": prompt, "origin": {"kind": "human"}}
        return json.dumps({**names, "message": {"content": content}}) + "\n"

    earlier = row("earlier", [{"type": "tool_result", "content": "Grüße " * 1000}])
    file.write_text(earlier * int(megabytes * 1e6 / len(earlier)) + row("now", PROMPT))


def seconds_to_run(command: list[str], box: clients.Sandbox, payload: Json) -> float:
    text, started = json.dumps(payload).encode(), time.perf_counter()
    done = subprocess.run(command, input=text, env=box.environment, capture_output=True, check=True)
    seconds = time.perf_counter() - started
    if done.stdout or done.stderr:
        sys.exit(f"{payload['tool_name']} was not let through in silence: {done.stdout!r} {done.stderr!r}")
    return seconds


def time_hook(box: clients.Sandbox, rounds: int) -> None:
    settings = json.loads((box.home / ".claude/settings.json").read_text())
    hook = shlex.split(settings["hooks"]["PostToolUse"][0]["hooks"][0]["command"])
    file, ids = str(box.project / "src/cart.py"), itertools.count()
    calls: dict[str, Json] = {
        "A wrapped server's tool": {
            "tool_name": "mcp__bank__list_standing_orders",
            "mcp_server": {"name": "bank", "source": "user"},
        },
        "`TodoWrite`, which is only watched": {"tool_name": "TodoWrite", "tool_input": {"todos": []}},
        "`Bash`": {"tool_name": "Bash", "tool_input": {"command": "python3 -m pytest -q | tail -5"}},
        "`Read`": {"tool_name": "Read", "tool_input": {"file_path": file}},
        "`Edit`": {
            "tool_name": "Edit",
            "tool_input": {"file_path": file, "old_string": "0", "new_string": "1"},
        },
    }

    def runner(command: list[str], call: Json, session: str, transcript: str) -> Callable[[], float]:
        common = {"hook_event_name": "PreToolUse", "cwd": str(box.project), "prompt_id": "now"}
        common |= {"session_id": session, "transcript_path": str(box.home / transcript)}
        return lambda: seconds_to_run(command, box, {**common, **call, "tool_use_id": f"call-{next(ids)}"})

    sizes = {"short": 0.1, "long": 50}
    for session, megabytes in sizes.items():
        write_transcript(box.home / session, session, megabytes)
    first = [runner(hook, calls["`Bash`"], session, session)() for session in sizes]
    runs = {
        ("`/bin/true`", session): runner(["/bin/true"], calls["`Bash`"], session, session)
        for session in sizes
    }
    runs |= {(name, it): runner(hook, call, it, it) for name, call in calls.items() for it in sizes}
    times: dict[tuple[str, str], list[float]] = {key: [] for key in runs}
    for _ in range(rounds):
        for key, run in runs.items():
            times[key].append(run())
            # A model takes far longer between two calls.
            time.sleep(0.01)
    print("| Before a call of | 0.1 MB transcript | 50 MB transcript |\n|---|--:|--:|")
    for name in ["`/bin/true`", *calls]:
        print(f"| {name} |", *(f"{statistics.median(times[name, it]) * 1e3:.1f} ms |" for it in sizes))
    print("| A session's first call (`Bash`) |", *(f"{seconds * 1e3:.0f} ms |" for seconds in first))


def field(file: Path, name: str) -> int:
    return next(int(line.split()[1]) for line in file.read_text().splitlines() if line.startswith(name))


def wake_ups(process: int) -> int:
    return sum(field(it, "voluntary_ctxt_switches") for it in Path(f"/proc/{process}/task").glob("*/status"))


def measure_wrappers(box: clients.Sandbox) -> None:
    entries = json.loads((box.home / ".claude.json").read_text())["mcpServers"]
    with ExitStack() as stack:
        wrappers = {}
        for name, entry in entries.items():
            environment = {**box.environment, "INTENTPLANE_LOG": "warn", **entry.get("env", {})}
            wrapper = stack.enter_context(Client([entry["command"], *entry["args"]], environment))
            wrapper.request("tools/list", {})
            for _ in range(20 if name in READS else 0):
                reply = wrapper.request("tools/call", {"name": READS[name], "arguments": {}})
                if "result" not in reply or reply["result"].get("isError"):
                    sys.exit(f"{name} refused a read: {reply}")
            wrappers[name] = wrapper.process.pid
        time.sleep(SETTLING_SECONDS)
        before = {name: wake_ups(process) for name, process in wrappers.items()}
        time.sleep(IDLE_SECONDS)
        print(f"\n| Idle wrapper | Private memory | Wake-ups in {IDLE_SECONDS} s |\n|---|--:|--:|")
        for name, process in wrappers.items():
            memory = Path(f"/proc/{process}/smaps_rollup")
            private = field(memory, "Private_Dirty") + field(memory, "Private_Clean")
            state = "after 20 calls" if name in READS else "never called"
            print(f"| {name}, {state} | {private * 1024 / 1e6:.1f} MB | {wake_ups(process) - before[name]} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, default=ROOT / "target/release", help="our three programs")
    parser.add_argument("--rounds", type=int, default=50)
    parser.add_argument("--only", choices=["hook", "wrappers"])
    arguments = parser.parse_args()
    programs = arguments.bin.resolve()
    with clients.sandbox(programs, Path("/var/tmp")) as box:
        os.chdir(box.project)
        try:
            set_up(box, programs)
            if arguments.only != "wrappers":
                time_hook(box, arguments.rounds)
            if arguments.only != "hook":
                measure_wrappers(box)
        finally:
            stop = [str(programs / "intentplane"), "monitor", "stop"]
            subprocess.run(stop, env=box.environment, capture_output=True, check=False)


if __name__ == "__main__":
    main()
