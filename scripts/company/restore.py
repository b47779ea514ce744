"""Follows docs/guide/backup.md: its commands are taken from the page, and run as they stand."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from common import postgres

from .packages import REPOSITORY
from .support import Gateway, expect

PAYEE = "DE89370400440532013000"
CONFIG = f"""
[store]
deployment = "finance"
STORE_URL

[registries.payees]
file = "payees.json"

[budgets.weekly]
limit = 100
window = "7d"

[[servers]]
name = "bank"
command = {json.dumps(sys.executable)}
args = [{json.dumps(str(REPOSITORY / "scripts/common/bank.py"))}]

[[tools]]
server = "bank"
tool = "pay"
budget_param = "amount"
params.iban = {{ critical = true, sources = ["registry:payees"] }}
params.amount = {{ type = "number" }}

[policy]
file = "policy.cedar"
"""


def guide() -> dict[str, list[str]]:
    """The shell blocks under each heading. Those before the first heading come under ""."""
    _, *parts = re.split(
        r"^##? (.*)\n", (REPOSITORY / "docs/guide/backup.md").read_text(), flags=re.MULTILINE
    )
    blocks = [re.findall(r"^```sh\n(.*?)^```$", text, re.MULTILINE | re.DOTALL) for text in parts[1::2]]
    return dict(zip(["", *parts[2::2]], blocks, strict=True))


def shell(host: Gateway, block: str, succeeds: bool = True) -> str:
    script = guide()[""][0] + block
    done = subprocess.run(
        ["sh", "-ec", script],
        cwd=host.folder,
        env=host.environment,
        capture_output=True,
        text=True,
        check=False,
    )
    expect((done.returncode == 0) == succeeds, f"{block}\n{done.stdout}{done.stderr}")
    return " ".join((done.stdout + done.stderr).replace("│", "").split())


def pays(host: Gateway, token: str, amount: int) -> bool:
    reply = host.call(token, "pay", iban=PAYEE, amount=amount)
    return reply.status == 200 and not reply.json()["result"].get("isError")


def rehearse(programs: Path, section: str, url: str | None, lose_database: Callable[[], None]) -> None:
    (back_up, restore), (accept, check) = guide()[section], guide()["Check"]
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory(" backups") as backups:
        path = os.pathsep.join([str(programs), str(postgres.programs()), os.defpath])
        host = Gateway(programs, Path(folder), PATH=path, INTENTPLANE_PASSPHRASE_FILE="passphrase")
        host.environment |= {"INTENTPLANE_APPROVER": "ada", "DATABASE_URL": url or "", "BACKUPS": backups}
        host.config.write_text(CONFIG.replace("STORE_URL", 'url = "${DATABASE_URL}"' if url else ""))
        (host.folder / "policy.cedar").write_text("permit (principal, action, resource);")
        (host.folder / "payees.json").write_text(json.dumps({"acme": PAYEE}))
        (host.folder / "passphrase").write_text("four fictional test words")
        host.cli("approvers", "enrol", "ada", "--new-passphrase-file", "passphrase")
        ann, bo = (host.cli("mandate", "issue", "--principal", name).split()[0] for name in ["ann", "bo"])
        with host:
            # What is restored below must be the second backup.
            shell(host, back_up)
            expect(pays(host, ann, 60), "the first payment failed")
            shell(host, back_up)
            expect(len(list(Path(backups).glob("2*/keys-*/mandates.key"))) == 2, "a backup is missing")
            strays = [key for key in host.folder.rglob("mandates.key") if host.state not in key.parents]
            expect(not strays, f"keys were left beside the config: {strays}")
            expect(pays(host, ann, 30), "the second payment failed")
        host.cli("mandate", "revoke", "--principal", "bo")
        host.cli("approvers", "enrol", "cy", "--new-passphrase-file", "passphrase")
        host.cli("receipts", "rotate-key")

        # The store is lost. The host and its newer keys are not.
        lose_database()
        shell(host, restore)
        expect("intentplane store accept" in shell(host, check, succeeds=False), "the loss went unnoticed")
        shell(host, accept)
        shell(host, check)
        approvers = [approver["name"] for approver in json.loads(host.cli("approvers", "list", "--json"))]
        expect(approvers == ["ada"], approvers)
        host.cli("mandate", "revoke", "--principal", "bo")
        with host:
            expect(not pays(host, bo, 1), "the repeated revocation does not hold")
            expect(not pays(host, ann, 41) and pays(host, ann, 40), "the budget is not the backup's")

        # Everything is lost, and at first someone brings the wrong keys.
        lose_database()
        shutil.rmtree(host.state)
        shell(host, restore)
        (matching,) = Path(backups).glob("latest/keys-*")
        for name in ["mandates.key", "receipts.key"]:
            (host.state / "keys" / name).write_text(os.urandom(32).hex())
        refusal = shell(host, check, succeeds=False)
        expect(matching.name.removeprefix("keys-") in refusal and "approvers" not in refusal, refusal)
        shutil.rmtree(host.state / "keys")
        shutil.copytree(matching, host.state / "keys")
        shell(host, check)
        with host:
            expect(not pays(host, ann, 41) and pays(host, ann, 40), "the budget is not the backup's")


def run(programs: Path) -> None:
    if not shutil.which("sqlite3"):
        postgres.install("sqlite3")
    rehearse(programs, "SQLite", None, lambda: None)
    with postgres.running() as server:

        def empty() -> None:
            server.query("DROP DATABASE IF EXISTS finance WITH (FORCE); CREATE DATABASE finance")

        empty()
        rehearse(programs, "PostgreSQL", server.url.removesuffix("postgres") + "finance", empty)
