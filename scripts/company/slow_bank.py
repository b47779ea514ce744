"""Usage: slow_bank.py LEDGER

A fictional bank over MCP that makes payments side by side. Each takes its `seconds`, and is then written to the ledger.
"""

import json
import os
import sys
import threading
import time
from typing import Any

PAYMENT = {"reference": {"type": "string"}, "amount": {"type": "number"}, "seconds": {"type": "number"}}
RESULTS = {
    "initialize": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}},
    "tools/list": {"tools": [{"name": "pay", "inputSchema": {"type": "object", "properties": PAYMENT}}]},
}


def answer(message: dict[str, Any]) -> None:
    reply = {"jsonrpc": "2.0", "id": message["id"]}
    if message["method"] == "tools/call":
        payment = message["params"]["arguments"]
        time.sleep(payment.get("seconds", 0))
        with open(sys.argv[1], "a") as ledger:
            ledger.write(payment["reference"] + "\n")
        reply["result"] = {"content": [{"type": "text", "text": "paid"}]}
    elif message["method"] in RESULTS:
        reply["result"] = RESULTS[message["method"]]
    else:
        reply["error"] = {"code": -32601, "message": "no such method"}
    os.write(1, json.dumps(reply).encode() + b"\n")


if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            threading.Thread(target=answer, args=[request], daemon=True).start()
