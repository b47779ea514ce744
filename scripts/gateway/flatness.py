"""Times payments and refusals as a registry, the store and the number of packs grow, each beside a small deployment.

    python3 scripts/gateway/flatness.py --bin target/release

Every deployment binds the `bank` pack, whose policy reads the session and a running total. Prints the last table
of scripts/gateway/README.md. The large stores take about 8 GB of the temporary folder.
"""

import argparse
import itertools
import json
import os
import shutil
import sqlite3
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmark import PAUSE_SECONDS, ROOT, build_floor, duration
from common import postgres
from stdio_client import Client

SESSION, BATCH = "benchmark", 20

CONFIG = """
[mandate]
claims = {{ account = "NL91ABNA0417164300", currency = "EUR" }}

[[servers]]
name = "bank"
command = {floor}
args = ["server"]

[defaults]
passthrough = ["bank.small"]
"""
PACK = """
[[packs]]
use = "./{name}"
server = "bank"
limits = {{ step_up = "1000000000", cap = "1000000000" }}
sources.beneficiaries.file = "{name}/payees.csv"
sources.sanctions.file = "{name}/sanctions.json"

[packs.actions.transfer]
tool = "{tool}"
args.recipient = "iban"
fixed = {{ account = "claims.account", currency = "EUR" }}
"""

#: Made-up history in the callers' own session and chain: for each ten events a result, a receipt and a call.
FILLING = """
{numbers} INSERT INTO events
    (seq, event_id, session_id, time_ms, zone, content_hash, kind, observer, call_id, identity, body)
    SELECT n, 'e' || n, '{session}', n, 'unknown', '', 'tool_result', 'gateway', 'c' || n, 'i' || n, '{{}}'
    FROM numbers;
INSERT INTO result_bodies
    SELECT seq, 4000000000000, 'an earlier result' FROM events WHERE seq % 10 = 0 AND seq >= {first};
INSERT INTO receipts (deployment, tenant, seq, ts, data, prev, key_id, hash, sig)
    SELECT (SELECT min(deployment) FROM mandates), 'default', seq, 0, '{{}}', '', '', '', ''
    FROM result_bodies WHERE seq >= {first};
INSERT INTO calls
    SELECT CAST(seq * 2654435761 % 9999999967 AS TEXT), deployment, tenant, '', '', '', 1, 0, '', 'charged', seq
    FROM receipts WHERE seq >= {first} ORDER BY 1;
"""
FIRST_MADE_UP = 10**9


@dataclass(frozen=True)
class Size:
    rows: int = 100
    events: int = 0
    packs: int = 1
    on_postgres: bool = False


def iban(number: int) -> str:
    return f"DE{98 - (number * 10**6 + 131400) % 97:02}{number:018}"


class Deployment:
    def __init__(
        self, folder: Path, size: Size, binaries: Path, floor: Path, server: postgres.Server
    ) -> None:
        self.folder, self.binaries, self.server = folder, binaries, server if size.on_postgres else None
        self.amounts = itertools.count(1)
        config = CONFIG.format(floor=json.dumps(str(floor)))
        for number in range(size.packs):
            config += PACK.format(name=self.add_pack(number, size.rows), tool=f"pay{number or ''}")
        if self.server:
            config += f"\n[store]\nurl = '{server.url}?schema={folder.name}'\n"
        (folder / "intentplane.toml").write_text(config)
        with self.start() as client:
            client.request("tools/call", {"name": "small", "arguments": {}})
        if size.events:
            self.fill(size.events)

    def add_pack(self, number: int, rows: int) -> str:
        """A copy of the `bank` pack under a name of its own, with its own registries."""
        name = f"bank{number}"
        pack = shutil.copytree(ROOT / "packs/bank", self.folder / name)
        for file in (pack / "pack.toml", pack / "policy.cedar"):
            file.write_text(file.read_text().replace('"bank"', f'"{name}"').replace('"bank.', f'"{name}.'))
        (pack / "payees.csv").write_text("id,iban\n" + "".join(f"p{n},{iban(n)}\n" for n in range(rows)))
        (pack / "sanctions.json").write_text('["KP"]')
        return name

    def fill(self, events: int) -> None:
        first, last = FIRST_MADE_UP, FIRST_MADE_UP + events - 1
        filling = partial(FILLING.format, first=first, session=SESSION)
        if self.server:
            numbers = f"WITH numbers (n) AS (SELECT generate_series({first}::bigint, {last}))"
            renumber = f"ALTER TABLE events ALTER seq RESTART {last + 1}; VACUUM ANALYZE; CHECKPOINT"
            self.server.query(filling(numbers=numbers) + renumber, self.folder.name)
            return
        counting = f"SELECT {first} UNION ALL SELECT n + 1 FROM numbers WHERE n < {last}"
        with closing(sqlite3.connect(self.folder / "state/store.sqlite")) as store:
            store.execute("PRAGMA journal_mode = OFF")
            store.executescript(filling(numbers=f"WITH RECURSIVE numbers (n) AS ({counting})"))
            store.execute("PRAGMA journal_mode = WAL")

    def start(self) -> Client:
        home = {"HOME": str(self.folder), "INTENTPLANE_HOME": str(self.folder / "state")}
        command = [str(self.binaries / "intentplane-mcp"), "--config", str(self.folder / "intentplane.toml")]
        with (self.folder / "log").open("ab") as log:
            return Client(command, {**home, "PATH": os.environ["PATH"]}, log)

    def pay(self, client: Client, is_known: bool) -> float:
        """No two amounts are equal, since the pack asks about a repeat."""
        arguments = {"iban": iban(50 if is_known else 10**9), "amount": next(self.amounts)}
        params = {"name": "pay", "arguments": arguments, "_meta": {"sessionId": SESSION}}
        response, seconds = client.timed("tools/call", params)
        assert "isError" not in response["result"] if is_known else "provenance" in str(response), response
        return seconds


def measure(deployments: dict[Size, Deployment], rounds: int) -> dict[tuple[Size, bool], float]:
    """By size, the median of a payment and of a refusal. The first round warms up and is not counted."""
    figures: dict[tuple[Size, bool], list[float]] = defaultdict(list)
    with ExitStack() as stack:
        clients = {size: stack.enter_context(deployment.start()) for size, deployment in deployments.items()}
        for is_known, turn, size in itertools.product([True, False], range(rounds + 1), deployments):
            times = [deployments[size].pay(clients[size], is_known) for _ in range(BATCH)]
            figures[size, is_known] += times if turn else []
            time.sleep(PAUSE_SECONDS)
    return {key: statistics.median(times) for key, times in figures.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, required=True, help="the folder of a release build")
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--events", type=int, default=10_000_000)
    options = parser.parse_args()
    sizes = {
        "SQLite: 100 payees, an empty store, one pack": Size(),
        "1,000,000 payees": Size(rows=1_000_000),
        f"{options.events:,} events": Size(events=options.events),
        "100 packs": Size(packs=100),
        "PostgreSQL: 100 payees, an empty store, one pack": Size(on_postgres=True),
        f"{options.events:,} events on PostgreSQL": Size(events=options.events, on_postgres=True),
    }
    with tempfile.TemporaryDirectory() as name, postgres.running({"max_wal_size": "4GB"}) as server:
        folder, binaries = Path(name), options.bin.resolve()
        floor = build_floor(folder)
        deployments = {
            size: Deployment(folder / f"deployment{number}", size, binaries, floor, server)
            for number, size in enumerate(sizes.values())
        }
        os.sync()
        medians = measure(deployments, options.rounds)
    print("| | A payment | ÷ smallest | A refusal | ÷ smallest |\n|---|--:|--:|--:|--:|")
    for title, size in sizes.items():
        smallest = Size(on_postgres=size.on_postgres)
        pairs = [(medians[size, is_known], medians[smallest, is_known]) for is_known in (True, False)]
        print(f"| {title} | {' | '.join(f'{duration(own)} | {own / base:.2f}' for own, base in pairs)} |")


if __name__ == "__main__":
    main()
