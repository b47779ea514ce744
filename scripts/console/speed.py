"""Times what the page asks of the console, on a small store and on one with a million events.

Half of the events are in one session, and the rest in sessions of a hundred. One in a hundred is a finding.
"""

import argparse
import json
import sqlite3
import statistics
import time
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from office import REPOSITORY, Json, Office, opened

RUNS = 15
FILL = """
WITH RECURSIVE numbers(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < :events)
INSERT INTO events (event_id, session_id, time_ms, parent_id, zone, content_hash, kind, observer, call_id,
                    identity, body)
SELECT 'e' || n, iif(n / 100 % 2, 'long', 's' || (n / 100)), n, 'e' || (n - 1), 'workspace_local', '',
       CASE WHEN n % 100 = 99 THEN 'finding' WHEN n % 2 THEN 'tool_result' ELSE 'tool_call' END,
       'proxy', 'c' || (n / 2), n,
       json_object('tool_use_id', 'c' || (n / 2), 'tool_name', 'Bash', 'input', hex(zeroblob(100)),
                   'source_event_id', iif(n % 100 = 99, 'e' || (n - 90), NULL))
FROM numbers"""
INDEX = """
INSERT INTO findings SELECT seq, event_id, session_id, session_id, 2 FROM events WHERE kind = 'finding';
INSERT INTO sessions (session_id, started_ms, last_ms, event_count)
SELECT session_id, min(time_ms), max(time_ms), count(*) FROM events GROUP BY session_id;"""


def ask(office: Office, path: str, body: Json, token: str = "") -> Any:
    with closing(HTTPConnection(office.url.removeprefix("http://"))) as connection:
        headers = {
            "origin": office.url,
            "content-type": "application/json",
            "authorization": f"Bearer {token}",
        }
        connection.request("POST", f"/api/{path}", json.dumps(body), headers)
        response = connection.getresponse()
        assert response.status == 200, response.read()
        return json.load(response)


def measure(binaries: Path, events: int) -> dict[str, float]:
    middle = {"time_ms": events // 2, "seq": events // 2}
    questions: dict[str, tuple[str, Json, str]] = {
        "the check for news": ("pulse", {}, "latest_event"),
        "a page of sessions": ("sessions", {}, "items"),
        "a page of all activity": ("timeline", {}, "items"),
        "the long session's latest page": ("timeline", {"session": "long"}, "items"),
        "a page from its middle": ("timeline", {"session": "long", "before": middle}, "items"),
        "its graph": ("graph", {"session": "long"}, "nodes"),
    }
    with opened("ap", binaries) as office:
        token = ask(office, "sign-in/link", {"code": office.link().split("/")[-1]})["token"]
        with closing(sqlite3.connect(office.state / "store.sqlite")) as store:
            store.execute(FILL, {"events": events})
            store.commit()
            store.executescript(INDEX)

        def milliseconds(path: str, body: Json, filled: str) -> float:
            start = time.perf_counter()
            assert ask(office, path, body, token)[filled]
            return 1000 * (time.perf_counter() - start)

        return {
            name: statistics.median(milliseconds(*question) for _ in range(RUNS))
            for name, question in questions.items()
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, default=REPOSITORY / "target/debug", help="the built programs")
    parser.add_argument("--events", type=int, default=1_000_000)
    options = parser.parse_args()
    small, large = (measure(options.bin, events) for events in (20_000, options.events))
    print(f"| Median of {RUNS} | 20,000 events | {options.events:,} events |\n|---|---|---|")
    for name in large:
        print(f"| {name} | {small[name]:.0f} ms | {large[name]:.0f} ms |")


if __name__ == "__main__":
    main()
