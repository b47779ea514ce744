"""Completes a fragment of a config, so that `intentplane check` can load it."""

import json
import re
import tomllib
from typing import Any

from .project import FILES


def complete(fragment: str) -> str:
    given = tomllib.loads(fragment)
    if "policy" in given:
        return fragment

    config = tomllib.loads(FILES["intentplane.toml"])
    config["policy"] = {"file": "permit.cedar"}
    for key, value in given.items():
        if isinstance(value, list):
            config[key] = config.get(key, []) + value
        elif key in ("tools", "servers"):
            merge(config[key][0], value)
        else:
            merge(config.setdefault(key, {}), value)

    for name in re.findall(r'"registry:(\w+)"', fragment):
        config["registries"].setdefault(name, {"values": ["ann@acme.example"]})
    known = {"client", *(server["name"] for server in config["servers"])}
    named = re.findall(r'\btool = "(\w+)\.', fragment) + re.findall(r'\bserver = "(\w+)"', fragment)
    for name in set(named) - known:
        config["servers"].append({"name": name, "command": "bank-mcp"})
    return "".join(f"{key} = {inline(value)}\n" for key, value in config.items())


def merge(table: dict[str, Any], additions: dict[str, Any]) -> None:
    for key, value in additions.items():
        if isinstance(value, dict) and isinstance(table.get(key), dict):
            merge(table[key], value)
        else:
            table[key] = value


def inline(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {inline(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(inline, value)) + "]"
    return json.dumps(value, ensure_ascii=False)
