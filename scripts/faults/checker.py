"""Compares what the bank did with what the store says. It shares no code with the gateway, and reads the tables itself."""

import hashlib
import json
import subprocess
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Row = dict[str, Any]
Violation = tuple[str, str]
ED25519_DER_PREFIX = "302a300506032b6570032100"


@dataclass
class Evidence:
    # The bank's own ledger.
    effects: list[Row]
    # What the agents asked for and were told, by reference.
    intents: dict[str, Row]
    budgets: dict[str, int]
    step_up_above: int
    public_key: str
    # The ids that `intentplane settle` lists once every gateway has stopped.
    listed_unsettled: set[str]
    # The store's tables.
    receipts: list[Row]
    calls: list[Row]
    mandates: list[Row]


def violations(evidence: Evidence) -> list[Violation]:
    receipts = [
        {**row, "data": json.loads(row["data"]), "values": json.loads(row["erasable"] or "null")}
        for row in sorted(evidence.receipts, key=lambda row: (row["deployment"], row["tenant"], row["seq"]))
    ]
    permits = {r["data"]["call"]: r for r in receipts if r["data"].get("decision") == "allow"}
    return [
        *chains(receipts, evidence.public_key),
        *budgets(evidence),
        *effects(evidence, receipts, permits),
        *repeats(evidence, receipts, permits),
        *approvals(evidence, permits),
        *books(evidence, receipts, permits),
    ]


def digest(value: object) -> str:
    text = json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return hashlib.sha256(text.encode()).hexdigest()


def is_signed(receipt: Row, public_key: str) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "key").write_bytes(bytes.fromhex(ED25519_DER_PREFIX + public_key))
        Path(folder, "message").write_text(f"intentplane receipt v1\n{receipt['hash']}")
        Path(folder, "sig").write_bytes(bytes.fromhex(receipt["sig"]))
        verify = "openssl pkeyutl -verify -pubin -keyform DER -inkey key -rawin -in message -sigfile sig"
        return subprocess.run(verify.split(), cwd=folder, capture_output=True, check=False).returncode == 0


def chains(receipts: list[Row], public_key: str) -> Iterator[Violation]:
    """Every hash and link, and the last signature of each chain, which vouches for all before it."""
    heads: dict[tuple[str, str], Row] = {}
    for receipt in receipts:
        chain = receipt["deployment"], receipt["tenant"]
        head = heads.get(chain, {"seq": -1, "hash": "0" * 64})
        hashed = {name: receipt[name] for name in ("seq", "ts", "data", "prev")} | {"key": receipt["key_id"]}
        follows = (receipt["seq"], receipt["prev"]) == (head["seq"] + 1, head["hash"])
        values_hash = receipt["values"] and digest(receipt["values"])
        if (
            not follows
            or receipt["hash"] != digest(hashed)
            or values_hash != receipt["data"].get("values_hash")
        ):
            yield "broken chain", f"{chain} at {receipt['seq']}"
        heads[chain] = receipt
    for chain, head in heads.items():
        if not is_signed(head, public_key):
            yield "broken chain", f"{chain} ends in a bad signature"


def budgets(evidence: Evidence) -> Iterator[Violation]:
    paid: Counter[str] = Counter()
    for effect in evidence.effects:
        intent = evidence.intents[effect["reference"]]
        paid[intent["mandate"]] += effect["amount"]
        if intent["after_revocation"]:
            yield "paid after revocation", effect["reference"]
    for mandate, amount in paid.items():
        if amount > evidence.budgets[mandate]:
            yield "budget exceeded", f"{amount} of {evidence.budgets[mandate]} under {mandate}"


def effects(evidence: Evidence, receipts: list[Row], permits: dict[str, Row]) -> Iterator[Violation]:
    """Each payment has a receipt of its own, for just those arguments, that is still charged; and the reverse."""
    outcomes = [r["data"] for r in receipts if r["data"]["kind"] == "outcome"]
    refunded = {outcome["call"] for outcome in outcomes if outcome["refunded"]}
    done = {outcome["call"] for outcome in outcomes if outcome["outcome"] == "done"}
    paid = Counter(digest(effect) for effect in evidence.effects)
    permitted = Counter(digest(r["values"]["proposal"]) for r in permits.values())
    charged = Counter(digest(r["values"]["proposal"]) for call, r in permits.items() if call not in refunded)
    for payment, effect in {digest(effect): effect for effect in evidence.effects}.items():
        if paid[payment] > permitted[payment]:
            yield "effect without a receipt", effect["reference"]
        elif paid[payment] > charged[payment]:
            yield "effect refunded", effect["reference"]
    by_reference = Counter(effect["reference"] for effect in evidence.effects)
    recorded = Counter(reference(permits[call]) for call in done & permits.keys())
    for name, intent in evidence.intents.items():
        if max(intent["told_paid"], recorded[name]) > by_reference[name]:
            yield "success without an effect", name


def reference(permit: Row) -> str:
    return str(permit["values"]["proposal"]["reference"])


def repeats(evidence: Evidence, receipts: list[Row], permits: dict[str, Row]) -> Iterator[Violation]:
    """A call runs again only after the outcome of the one before is known. An invoice is paid once."""
    in_doubt: dict[str, set[str]] = defaultdict(set)
    for data in (receipt["data"] for receipt in receipts if receipt["data"].get("call") in permits):
        name = reference(permits[data["call"]])
        if data["kind"] == "decision":
            if in_doubt[name]:
                yield "call repeated", name
            in_doubt[name].add(data["call"])
        elif data["kind"] == "outcome" and data["outcome"] != "unknown":
            in_doubt[name].discard(data["call"])
    invoices = Counter(effect["invoice"] for effect in evidence.effects if "invoice" in effect)
    yield from (("invoice paid twice", invoice) for invoice, times in invoices.items() if times > 1)


def approvals(evidence: Evidence, permits: dict[str, Row]) -> Iterator[Violation]:
    """The agents get one yes for each large payment, so the bank may see each once."""
    large = Counter(e["reference"] for e in evidence.effects if e["amount"] > evidence.step_up_above)
    used = Counter(approval["id"] for r in permits.values() for approval in r["data"].get("approvals", []))
    yield from (("approval used twice", name) for name, times in (large + used).items() if times > 1)
    for permit in permits.values():
        if permit["data"]["charge"] > evidence.step_up_above and not permit["data"].get("approvals"):
            yield "approval missing", reference(permit)


def books(evidence: Evidence, receipts: list[Row], permits: dict[str, Row]) -> Iterator[Violation]:
    """The tables say what the receipts say, and a person is shown every call that is in doubt."""
    states = dict.fromkeys(permits, "sent")
    for data in (receipt["data"] for receipt in receipts if receipt["data"]["kind"] == "outcome"):
        if states.get(data["call"]) in ("sent", "unknown"):
            settled = "refunded" if data["refunded"] else "charged"
            states[data["call"]] = "unknown" if data["outcome"] == "unknown" else settled
    stored = {call["id"]: call["state"] for call in evidence.calls}
    yield from (
        ("books differ", f"call {call} is {state}") for call, state in states.items() ^ stored.items()
    )
    spent: Counter[str] = Counter()
    for call, permit in permits.items():
        spent[permit["data"]["mandate"]] += 0 if states[call] == "refunded" else permit["data"]["charge"]
    if spent != Counter({mandate["id"]: mandate["spent"] for mandate in evidence.mandates}):
        yield "books differ", "what the mandates have spent"
    in_doubt = {call for call, state in states.items() if state in ("sent", "unknown")}
    yield from (("call lost from sight", call) for call in in_doubt ^ evidence.listed_unsettled)
