"""Times what the page asks of the console, on a small store and on one with a million events.

Half of the events are in one session, and the rest in sessions of a hundred. One in a hundred is a finding.
There is a receipt for every second event. One in a hundred of those is a real refusal, and the others are
payments and outcomes without valid signatures, which only the searches read.
"""

import argparse
import json
import sqlite3
import statistics
import sys
import threading
import time
from collections.abc import Callable
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from common import postgres
from office import REPOSITORY, Agent, Json, Office, opened

RUNS, SEARCH_RUNS, CALLS = 15, 3, 100
FRAUD, RENT = "GB33BUKB20201555555555", "FR1420041010050500013M02606"
NUMBERS = "WITH RECURSIVE numbers(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < {count})"
# Both databases take these. The oldest call and the oldest payment have the rare account.
MEMO = (
    "'Überweisung ' || n || ' für Müller GmbH, the rent for the office on the second floor and the parking "
    "spaces, as agreed by phone ' || CASE WHEN n = 0 THEN 'AT611904300234573201' ELSE 'DE89370400440532013000' END"
)
EVENTS = f"""
INSERT INTO events (event_id, session_id, time_ms, parent_id, zone, content_hash, kind, observer, call_id,
                    identity, principal, body)
{NUMBERS}
SELECT 'e' || n, CASE WHEN n / 100 % 2 = 1 THEN 'long' ELSE 's' || (n / 100) END, n, 'e' || (n - 1),
       'workspace_local', '',
       CASE WHEN n % 100 = 99 THEN 'finding' WHEN n % 2 = 1 THEN 'tool_result' ELSE 'tool_call' END,
       'proxy', 'c' || (n / 2), 'i' || n, 'person' || (n / 100 % 300),
       '{{"tool_use_id":"c' || (n / 2) || '",' ||
       CASE WHEN n % 100 = 99 THEN '"source_event_id":"e' || (n - 90) || '"' WHEN n % 2 = 1 THEN '"is_error":false'
            ELSE '"tool_name":"mcp__bank__note","input":{{"text":"' || {MEMO} || '"}}' END || '}}'
FROM numbers;
INSERT INTO result_bodies SELECT seq, 9000000000000, 'Noted: ' || body || body || body || body || body || body
FROM events WHERE kind = 'tool_result' AND observer = 'proxy';
INSERT INTO findings SELECT seq, event_id, session_id, session_id, 2 FROM events
WHERE kind = 'finding' AND observer = 'proxy';
INSERT INTO sessions (session_id, started_ms, last_ms, event_count)
SELECT session_id, min(time_ms), max(time_ms), count(*) FROM events WHERE observer = 'proxy' GROUP BY session_id;
"""
RECEIPTS = f"""
INSERT INTO receipts (deployment, tenant, seq, ts, prev, key_id, hash, sig, data, erasable)
{NUMBERS}
SELECT deployment, 'generated', n, ts, prev, key_id, hash, sig,
       CASE WHEN n % 2 = 1 THEN '{{"kind":"outcome","outcome":"done","decision_seq":' || (n - 1) || ',"refunded":false}}'
            ELSE replace(data, '"decision":"deny"', '"decision":"allow","charge":1050,"scale":100') END,
       CASE WHEN n % 2 = 0 THEN replace(erasable, 'MEMO', {MEMO}) END
FROM numbers, receipts WHERE tenant = 'default' AND seq = 0;
"""


class Page:
    """Asks what the page asks."""

    def __init__(self, office: Office) -> None:
        self.url, self.token = office.url, ""
        self.token = self.ask("sign-in/link", {"code": office.link().split("/")[-1]})["token"]

    def ask(self, path: str, body: Json) -> Any:
        with closing(HTTPConnection(self.url.removeprefix("http://"))) as connection:
            headers = {
                "origin": self.url,
                "content-type": "application/json",
                "authorization": f"Bearer {self.token}",
            }
            connection.request("POST", f"/api/{path}", json.dumps(body), headers)
            response = connection.getresponse()
            assert response.status == 200, response.read()
            return json.load(response)

    def once(self, path: str, body: Json, filled: str) -> Callable[[], None]:
        def run() -> None:
            assert self.ask(path, body)[filled], (path, body)

        return run

    def to_the_end(self, path: str, body: Json, finds: int, cursor: str = "cursor") -> Callable[[], None]:
        def run() -> None:
            step = self.ask(path, body)
            found = len(step.get("items", []))
            while step["next"] is not None:
                step = self.ask(path, {**body, cursor: step["next"]})
                found += len(step.get("items", []))
            assert found == finds and not step.get("fault"), (path, body, found, step)

        return run


def median_ms(run: Callable[[], object], runs: int) -> float:
    def once() -> float:
        start = time.perf_counter()
        run()
        return 1000 * (time.perf_counter() - start)

    return statistics.median(once() for _ in range(runs))


def calls_beside(agent: Agent, work: Callable[[], None]) -> float:
    """The time of a paid call while `work` is done over and over."""
    is_over = threading.Event()

    def repeat() -> None:
        while not is_over.is_set():
            work()

    amounts = iter(range(1, CALLS + 1))
    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        payment = {"iban": RENT, "reference": str(time.time())}
        return median_ms(
            lambda: agent.call("send_money", "Sent", amount=next(amounts) / 100, **payment), CALLS
        )
    finally:
        is_over.set()
        thread.join()


def measure(office: Office, run_sql: Callable[[str], object], events: int) -> dict[str, float]:
    page, agent = Page(office), Agent(office)
    run_sql(EVENTS.replace("{count}", str(events)))
    for _ in range(events // 200):
        agent.call("send_money", "Blocked", iban=FRAUD, amount=10.5, reference="MEMO")
    run_sql(RECEIPTS.replace("{count}", str(events // 2)) + "ANALYZE;")
    middle, tenant = {"time_ms": events // 2, "seq": events // 2}, {"tenant": "generated"}
    rare, absent = {"text": "at61 1904 3002 3457 3201"}, {"text": "Zürich"}
    pages = {
        "the check for news": page.once("pulse", {}, "sees_all"),
        "a page of sessions": page.once("sessions", {}, "items"),
        "a page of all activity": page.once("timeline", {}, "items"),
        "the long session's latest page": page.once("timeline", {"session": "long"}, "items"),
        "a page from its middle": page.once("timeline", {"session": "long", "before": middle}, "items"),
        "its graph": page.once("graph", {"session": "long"}, "nodes"),
        "budgets": page.once("budgets", {}, "mandates"),
        "a page of receipts": page.once("receipts", tenant, "items"),
        "a page of calls with a common word": page.once("search", {"text": "blocked"}, "items"),
        "one step of a search": page.once("search", absent, "share"),
    }
    verify, search = page.to_the_end("chain", {}, 0, "at"), page.to_the_end("search", absent, 0)
    whole = {
        "all events, for a rare account": page.to_the_end("search", rare, 1),
        "all events, for an absent word": search,
        "all events, for an absent person": page.to_the_end("search", {"person": "nobody"}, 0),
        "all receipts, for a rare account": page.to_the_end("receipts", tenant | rare, 1),
        "all receipts, to total those with a common word": page.to_the_end(
            "receipts", tenant | {"text": "müller", "only_count": True}, 0
        ),
        "interruptions": page.once("interruptions", {}, "ranking"),
    }
    return {
        **{name: median_ms(run, RUNS) for name, run in pages.items()},
        **{name: median_ms(run, SEARCH_RUNS) for name, run in whole.items()},
        "verifying the real receipts, the first time": median_ms(verify, 1),
        "verifying them again": median_ms(verify, SEARCH_RUNS),
        "a gateway's paid call": calls_beside(agent, lambda: time.sleep(0.1)),
        "the same during a search": calls_beside(agent, search),
    }


def on_sqlite(binaries: Path, events: int) -> dict[str, float]:
    with (
        opened("bank", binaries) as office,
        closing(sqlite3.connect(office.state / "store.sqlite", 60)) as store,
    ):
        # SQLite's planner is never given statistics in real use.
        return measure(office, lambda script: store.executescript(script.replace("ANALYZE;", "")), events)


def on_postgres(binaries: Path, events: int) -> dict[str, float]:
    with (
        postgres.running() as server,
        opened("bank", binaries, store_url=f"{server.url}?schema=speed") as office,
    ):
        return measure(office, lambda script: server.query(script, "speed"), events)


def main() -> None:
    stores = {"sqlite": on_sqlite, "postgres": on_postgres}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, default=REPOSITORY / "target/debug", help="the built programs")
    parser.add_argument("--events", type=int, action="append", help="by default 20,000 and 1,000,000")
    parser.add_argument("--store", choices=stores, action="append", help="by default both")
    options = parser.parse_args()
    columns = {
        f"{store}, {events:,} events": stores[store](options.bin, events)
        for store in options.store or stores
        for events in options.events or (20_000, 1_000_000)
    }
    print(f"| Median, in ms | {' | '.join(columns)} |\n|---|{'---|' * len(columns)}")
    for name in next(iter(columns.values())):
        print(f"| {name} | {' | '.join(f'{column[name]:,.1f}' for column in columns.values())} |")


if __name__ == "__main__":
    main()
