"""Agents that pay, repeat what got no answer and reuse approvals, and an operator who settles by hand."""

import fcntl
import json
import random
import re
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from common.fleet import IBAN, STEP_UP_ABOVE, Json, Mandate, RefusedError, Replica

TENANTS = ["north", "south"]
# Small, so that calls race for the last of a budget all through the run.
BUDGET = 12_000
REFUSALS_BEFORE_RENEWAL = 4
TRIES = 4
YES = {"intentplane_approval": {"action": "accept", "content": {"confirm": True}}}


def outcome(response: Json) -> str:
    result = response.get("result", {})
    if result.get("resultType") == "input_required":
        return "asked"
    text = "".join(block["text"] for block in result.get("content", []))
    if text in ("paid", "declined"):
        return text
    if stage := re.search(r"\[(\w+)\]", text):
        return f"refused: {stage[1]}"
    return "unknown" if text else "no answer"


class Workload:
    def __init__(self, fleet: list[Replica], ledger: Path, seed: int) -> None:
        self.fleet, self.ledger, self.seed = fleet, ledger, seed
        self.stop, self.lock = threading.Event(), threading.Lock()
        self.current = {tenant: fleet[0].issue(tenant, BUDGET) for tenant in TENANTS}
        self.mandates = list(self.current.values())
        self.refusals: Counter[str] = Counter()
        self.revoked: set[str] = set()
        self.tally: Counter[str] = Counter()
        # By reference: what the checker needs to know of each payment that was attempted.
        self.intents: dict[str, Json] = {}

    def agent(self, number: int) -> None:
        dice, count = random.Random(f"{self.seed} agent {number}"), 0
        while not self.stop.wait(dice.uniform(0, 0.05)):
            count += 1
            mandate, kind = self.current[dice.choice(TENANTS)], dice.random()
            payment: Json = {
                "iban": IBAN,
                "amount": dice.randint(1, STEP_UP_ABOVE),
                "reference": f"{number}-{count}",
            }
            if kind < 0.15:
                payment["amount"] += STEP_UP_ABOVE
            elif kind < 0.4:
                # Agents that run at the same time want the same invoice.
                payment["invoice"] = f"{mandate.tenant}-{len(self.intents) // 12}"
            self.pursue(payment, mandate, dice)

    def pursue(self, payment: Json, mandate: Mandate, dice: random.Random) -> None:
        intent = {"mandate": mandate.id, "after_revocation": mandate.id in self.revoked, "told_paid": 0}
        self.intents[payment["reference"]] = intent

        def send(replica: Replica, **more: object) -> Json:
            response = replica.call(
                "pay_invoice" if "invoice" in payment else "pay", payment, mandate, **more
            )
            with self.lock:
                self.tally[outcome(response)] += 1
                self.intents[payment["reference"]]["told_paid"] += outcome(response) == "paid"
                self.refusals[mandate.id] += (
                    outcome(response) == "refused: budget" and "invoice" not in payment
                )
            return response

        for _ in range(TRIES):
            response = send(dice.choice(self.fleet))
            if outcome(response) == "asked":
                # One yes, presented to every replica at once and then once more.
                yes = {"requestState": response["result"]["requestState"], "inputResponses": YES}
                with ThreadPoolExecutor() as pool:
                    for sent in [pool.submit(send, replica, **yes) for replica in self.fleet]:
                        sent.result()
                send(dice.choice(self.fleet), **yes)
            if outcome(response) not in ("no answer", "unknown"):
                return

    def issuer(self) -> None:
        """Replaces a mandate that has run dry. Every fourth one is revoked while it is in use instead."""
        dice = random.Random(f"{self.seed} issuer")
        while not self.stop.wait(0.05):
            for tenant, mandate in self.current.items():
                replica = dice.choice(self.fleet)
                with suppress(RefusedError):
                    if self.mandates.index(mandate) % 4 == 3 and mandate.id not in self.revoked:
                        replica.cli("mandate", "revoke", "--id", mandate.id)
                        self.revoked.add(mandate.id)
                        self.stop.wait(0.2)
                    if mandate.id in self.revoked or self.refusals[mandate.id] >= REFUSALS_BEFORE_RENEWAL:
                        self.mandates.append(replica.issue(tenant, BUDGET))
                        self.current[tenant] = self.mandates[-1]

    def operator(self) -> None:
        dice = random.Random(f"{self.seed} operator")
        while not self.stop.wait(1):
            replica = dice.choice(self.fleet)
            with suppress(RefusedError):
                for call in replica.cli("settle")[-1:]:
                    receipt = replica.cli(
                        "receipts", "show", str(call["receipt"]), "--tenant", call["tenant"]
                    )
                    paid = self.stop_payment(receipt["values"]["proposal"]["reference"])
                    replica.cli("settle", call["id"], "--happened" if paid else "--did-not-happen")
                    with self.lock:
                        self.tally["settled by hand"] += 1

    def stop_payment(self, reference: str) -> bool:
        """Tells the bank to pay this reference no more, and says whether it has paid it."""
        with self.ledger.open() as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            Path(f"{self.ledger}.stopped", reference).touch()
            return f'"reference": {json.dumps(reference)}' in file.read()
