"""Times a server directly, through a bare relay, through the Python gateway and through ours, in turns.

    python3 scripts/gateway/benchmark.py --bin target/release

Prints the first tables of scripts/gateway/README.md. Linux only, since it reads peak memory from /proc.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from subprocess import PIPE

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from common import postgres
from stdio_client import Client, Json

ROOT = Path(__file__).resolve().parents[2]
POLICY = ROOT / "examples/mcp/policy.cedar"
PEER = "intentplane-mcp==0.5.3"
#: Lets work that a gateway does after its reply finish within its own turn.
PAUSE_SECONDS = 0.08

CONFIG = """
[mandate]
budget = 100000000000

[registries.payees]
file = "payees.json"
normalize = "iban"

[[servers]]
name = "bank"
command = {floor}
args = ["server"]

[[tools]]
server = "bank"
tool = "pay"
action = "payment.transfer"
budget_param = "amount"
params.iban = {{ critical = true, sources = ["registry:payees"], normalize = "iban" }}
params.amount = {{ type = "number", scale = 100 }}

[policy]
file = "policy.cedar"

[defaults]
passthrough = ["bank.small", "bank.large", "bank.page"]
receipts = "receipts.jsonl"
"""

ON_POSTGRES = """
[store]
url = "${DATABASE_URL}"
deployment = "benchmark"
"""
#: How many results of 64 KB a session has read before its refusals.
FEW, MANY = 3, 300

FLOORS = ["a durable commit", "two signatures", "Cedar"]

Figures = dict[tuple[str, str], list[float]]


def account(number: int) -> str:
    return f"DE89{number:018}"


def duration(seconds: float) -> str:
    return f"{seconds * 1e6:.0f} µs" if seconds < 1e-3 else f"{seconds * 1e3:.1f} ms"


def build_floor(folder: Path, name: str = "floor", *options: str) -> Path:
    source = Path(__file__).with_name(f"{name}.rs")
    subprocess.run(["rustc", "-O", "--edition=2024", source, "-o", folder / name, *options], check=True)
    return folder / name


def libraries(binaries: Path, *crates: str) -> list[str]:
    """The options with which rustc links crates as a release build has left them."""
    deps = binaries / "deps"
    newest = {crate: max(deps.glob(f"lib{crate}-*.rlib"), key=os.path.getmtime) for crate in crates}
    return [f"-Ldependency={deps}", *(f"--extern={crate}={path}" for crate, path in newest.items())]


def tool(name: str) -> Json:
    return {"name": name, "arguments": {}}


def payment(payee: int) -> Json:
    return {"name": "pay", "arguments": {"iban": account(payee), "amount": 12.5}}


class Bench:
    def __init__(self, folder: Path, gateways: dict[str, Path], server: postgres.Server, rounds: int) -> None:
        self.folder, self.gateways, self.server, self.rounds = folder, gateways, server, rounds
        self.floor = build_floor(folder)
        crates = libraries(gateways["ours"].parent, "cedar_policy", "ed25519_dalek", "rusqlite")
        self.payment_floors = build_floor(folder, "payment_floors", *crates)
        self.figures: Figures = defaultdict(list)

    def start(self, subject: str, payees: int = 10) -> Client:
        """Any other subject than "direct", "relay" and "python" is our gateway, with a state folder of its own."""
        home = self.folder / f"{subject}-{payees}"
        if not home.exists():
            home.mkdir()
            store = ON_POSTGRES if subject == "postgres" else ""
            (home / "intentplane.toml").write_text(CONFIG.format(floor=json.dumps(str(self.floor))) + store)
            (home / "payees.json").write_text(json.dumps({f"p{n}": account(n) for n in range(payees)}))
            (home / "policy.cedar").write_text(POLICY.read_text())
        commands: dict[str, list[str | Path]] = {
            "direct": [self.floor, "server"],
            "relay": [self.floor, "relay", self.floor, "server"],
        }
        gateway = self.gateways.get(subject, self.gateways["ours"])
        environment = {"HOME": str(home), "PATH": os.environ["PATH"], "DATABASE_URL": self.server.url}
        command = commands.get(subject, [gateway, "--config", home / "intentplane.toml"])
        with (home / "log").open("ab") as log:
            client = Client(command, environment, log)
        assert len(client.request("tools/list", {})["result"]["tools"]) == 4
        return client

    def calls(
        self,
        clients: dict[str, Client],
        case: str,
        params: Json,
        batch: int,
        first: Callable[[], None] = lambda: None,
    ) -> None:
        """Each round begins with `first`. The first round warms up and is not counted."""
        for turn in range(self.rounds + 1):
            first()
            for subject, client in clients.items():
                for _ in range(batch):
                    response, seconds = client.timed("tools/call", params)
                    assert response["result"].get("isError", False) == (case == "refusal"), (
                        subject,
                        response,
                    )
                    self.figures[case, subject] += [seconds] if turn else []
                time.sleep(PAUSE_SECONDS)

    def time_floors(self, floors: subprocess.Popen[str], psql: subprocess.Popen[str]) -> None:
        for _ in range(20):
            for floor, seconds in zip(FLOORS, ask(floors, "").split(), strict=True):
                self.figures["floor", floor].append(float(seconds))
        for _ in range(20):
            self.figures["floor", "postgres"].append(float(ask(psql, "EXECUTE add;").split()[1]) / 1000)
        time.sleep(PAUSE_SECONDS)

    def payments(self, clients: dict[str, Client]) -> None:
        with ExitStack() as stack:

            def run(*command: str | Path) -> subprocess.Popen[str]:
                options = {"LC_ALL": "C"}
                return stack.enter_context(
                    subprocess.Popen(command, stdin=PIPE, stdout=PIPE, text=True, env=options)
                )

            floors = run(self.payment_floors, self.folder / "floors.sqlite", POLICY)
            self.server.query("CREATE TABLE floor (data TEXT)")
            prepare = f"PREPARE add AS INSERT INTO floor VALUES ('{'x' * 1000}')"
            psql = run(
                self.server.programs / "psql", "-Xq", "-c", prepare, "-c", r"\timing", "-f-", self.server.url
            )
            clients = clients | {"postgres": stack.enter_context(self.start("postgres"))}
            self.calls(clients, "paid", payment(5), 20, lambda: self.time_floors(floors, psql))

    def refusals(self, clients: dict[str, Client]) -> None:
        with ExitStack() as stack:
            for results in (FEW, MANY):
                subject = f"after {results}"
                clients[subject] = stack.enter_context(self.start(subject))
                # A first result and a first refusal also compile the detectors' patterns.
                for params in (tool("small"), payment(99)):
                    clients[subject].request("tools/call", params)
                for _ in range(results):
                    clients[subject].request("tools/call", tool("page"))
                response, seconds = clients[subject].timed("tools/call", payment(99))
                assert "It first appeared in the result of" in json.dumps(response), response
                self.figures["first refusal", subject].append(seconds)
            self.calls(clients, "refusal", payment(99), 20)

    def run(self) -> None:
        subjects = ["direct", "relay", *self.gateways]
        with ExitStack() as stack:
            clients = {subject: stack.enter_context(self.start(subject)) for subject in subjects}
            self.calls(clients, "small", tool("small"), 50)
            self.payments(clients)
            self.refusals({subject: clients[subject] for subject in self.gateways})
            for subject in self.gateways:
                status = Path(f"/proc/{clients[subject].process.pid}/status").read_text()
                self.figures["memory", subject] = [int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1024]
            self.calls(clients, "large", tool("large"), 5)
        with ExitStack() as stack:
            clients = {subject: stack.enter_context(self.start(subject, 100_000)) for subject in subjects}
            self.calls(clients, "payees", payment(50_000), 5)
        for _ in range(max(self.rounds // 2, 1)):
            for subject in self.gateways:
                begun = time.perf_counter()
                with self.start(subject):
                    self.figures["start", subject].append(time.perf_counter() - begun)


def ask(process: subprocess.Popen[str], line: str) -> str:
    assert process.stdin and process.stdout
    print(line, file=process.stdin, flush=True)
    return process.stdout.readline()


def table(*rows: list[str]) -> None:
    lines = [f"| {' | '.join(cells)} |" for cells in rows]
    print(lines[0], "|---" + "|--:" * (len(rows[0]) - 1) + "|", *lines[1:], "", sep="\n")


def report(figures: Figures) -> None:
    median = {key: statistics.median(values) for key, values in figures.items()}

    def added(case: str, subject: str) -> float:
        return median[case, subject] - median.get((case, "direct"), 0)

    def target(title: str, ours: float, other: float, name: str, goal: float) -> list[str]:
        """Ours should be `goal` times as fast as the Python gateway, and at most `goal` times as slow as a floor."""
        is_peer = name == "Python"
        ratio, kind = (other / ours, "× faster") if is_peer else (ours / other, "×")
        verdict = "met" if (goal * ours <= other if is_peer else ours <= goal * other) else "missed"
        return [
            title,
            duration(ours),
            f"{name}, {duration(other)}",
            f"{ratio:.1f}{kind}",
            f"{goal:g}×: {verdict}",
        ]

    commit, signatures, cedar = (median["floor", floor] for floor in FLOORS)
    paid, relay = added("paid", "ours"), added("paid", "relay")
    table(
        ["Added by the gateway", "Ours", "Against", "Ratio", "Target"],
        target("A payment", paid, relay + commit, "the relay and a durable commit", 1.5),
        target("A payment", paid, added("paid", "python"), "Python", 6),
        target("A refusal", added("refusal", "ours"), added("refusal", "python"), "Python", 5),
        target("A passthrough call", added("small", "ours"), added("small", "relay"), "the relay", 1.5),
        target(
            "A payment on PostgreSQL",
            added("paid", "postgres"),
            2 * median["floor", "postgres"],
            "two commits",
            2,
        ),
    )
    print(
        f"A durable commit to SQLite took {duration(commit)}. A payment also needs two signatures "
        f"({duration(signatures)}) and Cedar ({duration(cedar)}); with those in its floor the first ratio is "
        f"{paid / (relay + commit + signatures + cedar):.1f}×.\n"
    )

    def beside(case: str, title: str) -> list[str]:
        show = (lambda size: f"{size:.0f} MB") if case == "memory" else duration
        floors = (
            [show(median[case, "direct"]), show(added(case, "relay"))]
            if (case, "direct") in median
            else ["", ""]
        )
        python, ours = added(case, "python"), added(case, "ours")
        return [title, *floors, show(python), show(ours), f"{python / ours:.1f}×"]

    table(
        ["", "Direct", "Bare relay", "Python gateway", "Ours", "Python ÷ ours"],
        beside("small", "Added to a passthrough call, 100 bytes"),
        beside("large", "Added to a passthrough call, 1 MB"),
        beside("paid", "Added to a payment"),
        beside("payees", "Added to a payment, 100,000 payees"),
        beside("start", "Start to first tool list"),
        beside("memory", "Peak memory"),
    )
    table(
        ["A refusal after results of 64 KB", "Straight after the last", "Later ones"],
        *(
            [
                f"{count} results",
                *(duration(median[case, f"after {count}"]) for case in ("first refusal", "refusal")),
            ]
            for count in (FEW, MANY)
        ),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, required=True, help="the folder of a release build")
    parser.add_argument("--peer", type=Path, help=f"a virtual environment with {PEER}; else one is made")
    parser.add_argument("--rounds", type=int, default=20)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, postgres.running() as server:
        peer = options.peer or Path(folder, "peer")
        if not options.peer:
            subprocess.run([sys.executable, "-m", "venv", peer], check=True)
            subprocess.run([peer / "bin/pip", "install", "--quiet", PEER], check=True)
        gateways = {"python": peer / "bin/intentplane-mcp", "ours": options.bin.resolve() / "intentplane-mcp"}
        bench = Bench(Path(folder), gateways, server, options.rounds)
        bench.run()
        report(bench.figures)


if __name__ == "__main__":
    main()
