"""Verifies a bundle by docs/reference/receipts.md and src/identity/README.md alone.

Usage: verify_bundle.py BUNDLE PUBLIC_KEY_HEX
"""

import hashlib
import json
import sys

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey


class Number(str):
    """A number as it was spelled."""


def canonical(value):
    if isinstance(value, dict):
        return "{" + ",".join(f"{canonical(key)}:{canonical(value[key])}" for key in sorted(value)) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(canonical, value)) + "]"
    return value if isinstance(value, Number) else json.dumps(value, ensure_ascii=False)


def sha256(value):
    return hashlib.sha256(canonical(value).encode()).hexdigest()


def require(condition, fault):
    if not condition:
        sys.exit(fault)


keys = {}


def key_id(key_hex):
    return hashlib.sha256(bytes.fromhex(key_hex)).hexdigest()[:16]


def trust(key_hex):
    keys[key_id(key_hex)] = Ed25519PublicKey.from_public_bytes(bytes.fromhex(key_hex))


def check_signature(record, message):
    keys[record["key"]].verify(bytes.fromhex(record["sig"]), message.encode())


trust(sys.argv[2])
with open(sys.argv[1], encoding="utf-8", newline="\n") as bundle:
    first, *lines = (json.loads(line, parse_int=Number, parse_float=Number) for line in bundle)

is_selection = "selection" in first
receipts = [line for line in lines if "old_key" not in line]
for succession in (line for line in lines if "old_key" in line):
    if old := keys.get(key_id(succession["old_key"])):
        old.verify(
            bytes.fromhex(succession["sig"]), f"intentplane succession v1\n{succession['next_key']}".encode()
        )
        trust(succession["next_key"])

last_seq, last_hash = -1, None
without_values = set()
for receipt in receipts:
    data, seq = receipt["data"], int(receipt["seq"])
    hashed = {name: receipt[name] for name in ("seq", "ts", "data", "prev", "key")}
    require(receipt["hash"] == sha256(hashed), f"receipt {seq} was edited")
    check_signature(receipt, f"intentplane receipt v1\n{receipt['hash']}")
    if "values" in receipt:
        require(data["values_hash"] == sha256(receipt["values"]), f"the values of receipt {seq} were edited")
    elif "values_hash" in data:
        without_values.add(seq)
    if data["kind"] == "erasure":
        without_values -= set(map(int, data["erased"]))
    if is_selection:
        owners = [(record["deployment"], record["tenant"]) for record in (data, first)]
        require(owners[0] == owners[1], f"receipt {seq} is of another chain")
    elif data["kind"] == "adoption":
        require(data.get("resumes") == last_hash, f"receipt {seq} resumes another chain")
    else:
        require((seq, receipt["prev"]) == (last_seq + 1, last_hash or "0" * 64), f"a gap before {seq}")
    if data["kind"] == "key_rotation":
        trust(data["next_key"])
    last_seq, last_hash = seq, receipt["hash"]

signed = canonical({name: value for name, value in first.items() if name != "sig"})
if is_selection:
    check_signature(first, f"intentplane selection v1\n{signed}")
    hashes = "".join(f"{receipt['hash']}\n" for receipt in receipts)
    is_as_exported = first["digest"] == hashlib.sha256(hashes.encode()).hexdigest()
    require(is_as_exported, "these are not the receipts that were exported")
    without_values -= set(map(int, first["without_values"]))
else:
    check_signature(first, f"intentplane checkpoint v1\n{signed}")
    require(first["hash"] == last_hash, "the chain does not end at its checkpoint")
require(not without_values, f"receipts {without_values} lost their values with no erasure receipt")
print(f"{len(receipts)} receipts verify" + (", as a selection and not a whole chain" if is_selection else ""))
