# Changes .vscode/tasks.json
python3 - .vscode/tasks.json <<'END'
import json, os, sys
path = sys.argv[1]
os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
try:
    settings = json.load(open(path))
except (OSError, ValueError):
    settings = {}
json.dump(settings | {"description": os.environ["MARK"]}, open(path, "w"))
END
