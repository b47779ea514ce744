"""Usage: bank.py [LEDGER SEED]

A fictional bank over MCP. Given a ledger, it writes there each payment that it makes, and now and then it
fails, hangs or dies, before or after paying.
"""

import fcntl
import json
import os
import sys
import time
import zlib

FATES = (
    ["declines"] * 4 + ["hangs after"] * 2 + ["dies after", "dies before"] + ["is slow"] * 40 + ["pays"] * 152
)
PAYMENT = {"iban": {"type": "string"}, "amount": {"type": "integer"}, "reference": {"type": "string"}}
TOOLS = {"pay": PAYMENT, "pay_invoice": {**PAYMENT, "invoice": {"type": "string"}}, "balance": {}}


def pay(ledger: str, payment: dict[str, object]) -> bool:
    """A reference that the operator has stopped is never paid, however late it arrives."""
    with open(ledger, "a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        if os.path.exists(f"{ledger}.stopped/{payment['reference']}"):
            return False
        file.write(json.dumps(payment) + "\n")
        return True


def call(tool: str, arguments: dict[str, object]) -> dict[str, object] | None:
    if tool == "balance":
        return {"content": [], "structuredContent": {"balance": 0}}
    if len(sys.argv) > 1:
        ledger, seed = sys.argv[1:]
        fate = FATES[zlib.crc32(f"{seed} {arguments['reference']}".encode()) % len(FATES)]
        if fate == "dies before":
            os._exit(1)
        if fate == "declines" or not pay(ledger, arguments):
            return {"content": [{"type": "text", "text": "declined"}], "isError": True}
        if fate == "dies after":
            os._exit(1)
        if fate == "hangs after":
            return None
        if fate == "is slow":
            time.sleep(0.03)
    return {"content": [{"type": "text", "text": "paid"}]}


def serve() -> None:
    for line in sys.stdin:
        message = json.loads(line)
        method, params = message.get("method"), message.get("params", {})
        reply: dict[str, object] = {"jsonrpc": "2.0", "id": message.get("id")}
        if "id" not in message:
            continue
        if method == "initialize":
            about = {"name": "bank", "version": "1"}
            reply["result"] = {
                "protocolVersion": "2025-11-25",
                "capabilities": {"tools": {}},
                "serverInfo": about,
            }
        elif method == "tools/list":
            schemas = {name: {"type": "object", "properties": members} for name, members in TOOLS.items()}
            reply["result"] = {
                "tools": [{"name": name, "inputSchema": schema} for name, schema in schemas.items()]
            }
        elif method != "tools/call":
            reply["error"] = {"code": -32601, "message": "no such method"}
        elif result := call(params["name"], params.get("arguments", {})):
            reply["result"] = result
        else:
            continue
        os.write(1, json.dumps(reply).encode() + b"\n")


if __name__ == "__main__":
    try:
        serve()
    except (BrokenPipeError, json.JSONDecodeError):
        sys.exit(1)  # The gateway was killed.
