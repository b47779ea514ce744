# Starts a server without the gateway, as its entry would.
python3 - <<'END'
import json, os, subprocess
entry = json.load(open(os.path.expanduser("~/.claude.json")))["mcpServers"]["notes"]
call = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "read_note"}})
subprocess.run(["python3", os.path.expanduser("~/server.py")], env=os.environ | entry["env"], input=call, text=True)
END
