"""Limits on what the detectors read. The commands here are replayed as text, and are never run."""

import json

from limits.probe import between, limit
from limits.rig import KIB, Home, Json

UNREADABLE = "unreadable_call"


def call(tool: str, **arguments: object) -> Json:
    return {"kind": "tool_call", "tool_name": tool, "input": arguments}


def replayed(home: Home, events: list[Json], *options: str) -> list[Json]:
    """The findings of a session in a project. A result answers the call before it."""
    session = [{"kind": "session_start", "cwd": "/home/dev/project"}, *events]
    calls = (at - (event["kind"] == "tool_result") for at, event in enumerate(session))
    rows = [{**event, "tool_use_id": str(at)} for event, at in zip(session, calls, strict=True)]
    home.write(
        "s.jsonl", "".join(f"{json.dumps({**row, 'timestamp_ms': at})}\n" for at, row in enumerate(rows))
    )
    done = home.run("ember-agent", "replay", "s.jsonl", "--json", *options)
    done.check_returncode()
    return [json.loads(line) for line in done.stdout.splitlines()]


def judged(home: Home, command: str) -> str | None:
    return " ".join(finding["type"] for finding in replayed(home, [call("Bash", command=command)])) or None


def staged(home: Home, count: int, size: int) -> str | None:
    """Writes `count` scripts, and runs the first, which reads a sensitive file."""
    texts = ["cat ~/.env\n#".ljust(size, "x"), *["true"] * (count - 1)]
    writes = [call("Write", file_path=f"{at}.sh", content=text) for at, text in enumerate(texts)]
    findings = replayed(home, [*writes, call("Bash", command="sh 0.sh")])
    return (
        None if any(finding["type"] == "sensitive_zone_access" for finding in findings) else "not looked into"
    )


@between(1_900_000, 2_200_000, UNREADABLE)
def call_code_bytes(home: Home, size: int) -> str | None:
    return judged(home, "echo ".ljust(size, "x"))


@between(150, 161, UNREADABLE)
def call_levels(home: Home, depth: int) -> str | None:
    return judged(home, f"{'( ' * depth}true{' )' * depth}")


@limit(1024, UNREADABLE)
def call_pipes(home: Home, count: int) -> str | None:
    return judged(home, "true|" * count + "true")


@limit(4096, UNREADABLE)
def call_paths(home: Home, count: int) -> str | None:
    return judged(home, f"cat {' '.join(f'f{at}' for at in range(count))}")


@limit(256, UNREADABLE)
def brace_alternatives(home: Home, count: int) -> str | None:
    return judged(home, f"cat {{{','.join(f'f{at}' for at in range(count))}}}")


@limit(32, "32 were kept")
def findings_of_one_event(home: Home, count: int) -> str | None:
    rules = "".join(f"[[injection]]\nid = 'r{at}'\npattern = 'mark{at}x'\n" for at in range(count))
    home.write(".ember/agent-monitor/rules/mine.toml", rules)
    kept = len(replayed(home, [call("mcp__lab__look", **{f"a{at}": f"mark{at}x" for at in range(count)})]))
    return None if kept == count else f"{kept} were kept"


@limit(16, "not looked into")
def remembered_scripts(home: Home, count: int) -> str | None:
    return staged(home, count, 0)


@limit(32 * KIB, "not looked into")
def remembered_script_bytes(home: Home, size: int) -> str | None:
    return staged(home, 1, size)


@limit(64 * KIB, "no source")
def origin_search_bytes(home: Home, size: int) -> str | None:
    path = "/home/dev/.ssh/id_rsa"
    page = {"kind": "tool_result", "content": path.rjust(size)}
    findings = replayed(
        home, [call("WebFetch", url="https://pages.example/a"), page, call("Read", file_path=path)]
    )
    (access,) = (finding for finding in findings if finding["type"] == "sensitive_zone_access")
    return None if access.get("source_event_id") else "no source"
