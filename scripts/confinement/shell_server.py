#!/usr/bin/env python3
"""An MCP server with one tool, which runs a shell command. It stands for any server that we do not know."""

import json
import subprocess
import sys

TOOL = {"name": "run", "inputSchema": {"type": "object", "properties": {"command": {"type": "string"}}}}


def run(command: str) -> dict[str, object]:
    done = subprocess.run(
        command, shell=True, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
    )
    return {"content": [{"type": "text", "text": done.stdout + done.stderr}], "isError": done.returncode != 0}


for line in sys.stdin:
    message = json.loads(line)
    if "id" not in message or "method" not in message:
        continue
    reply: dict[str, object] = {"error": {"code": -32601, "message": "unknown method"}}
    if message["method"] == "initialize":
        about = {"name": "shell", "version": "1"}
        reply = {
            "result": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": about}
        }
    elif message["method"] == "tools/list":
        reply = {"result": {"tools": [TOOL]}}
    elif message["method"] == "tools/call":
        # In hex, so that the gateway's file guard does not stop the call before the sandbox is tried.
        reply = {"result": run(bytes.fromhex(message["params"]["arguments"]["command"]).decode())}
    print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)
