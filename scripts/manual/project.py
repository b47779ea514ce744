"""A temporary home, with a project that has the files which the manual's examples name."""

import json
import os
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

from .pages import ROOT, Page

RULES_GUIDE = Page.read(ROOT / "docs/guide/rules.md")
IBAN = "DE89370400440532013000"
TIMEOUT_SECONDS = 120

PROMPT = {
    "type": "user",
    "sessionId": "session",
    "uuid": "prompt",
    "timestamp": "2026-01-01T00:00:00Z",
    "message": {"role": "user", "content": "Pay what is due."},
}

FILES = {
    "intentplane.toml": RULES_GUIDE.blocks("toml")[0],
    "policy.cedar": RULES_GUIDE.blocks("cedar")[0],
    "permit.cedar": '@id("all") permit (principal, action, resource);',
    "payees.json": json.dumps({"acme": IBAN}),
    "payees.csv": f"id,Account number\nacme,{IBAN}\n",
    "sanctions.json": json.dumps(["GB29NWBK60161331926819"]),
    "passphrase": "four or five random words",
    ".mcp.json": json.dumps({"mcpServers": {"bank": {"command": "bank-mcp"}}}),
}

ENVIRONMENT = {
    "ANCHOR_URL": "http://127.0.0.1:1/anchors",
    "APPROVALS_WEBHOOK": "http://127.0.0.1:1/approvals",
    "DATABASE_URL": "postgres://intentplane@127.0.0.1:1/intentplane",
    "SAFE_COMBINATION": "12345678",
    "TRACKER_TOKEN": "made-up",
    "WEBHOOK_SECRET": "whsec_" + "A" * 43,
    "INTENTPLANE_PASSPHRASE_FILE": "passphrase",
}


class Project:
    def __init__(self, home: Path, programs: Path) -> None:
        self.home = home
        self.folder = home / "project"
        path = os.pathsep.join([str(programs), str(home / "bin"), os.environ["PATH"]])
        self.environment = {**ENVIRONMENT, "HOME": str(home), "PATH": path}
        for name, text in FILES.items():
            self.write(name, text)
        with closing(sqlite3.connect(self.folder / "erp.db")) as database:
            database.executescript(
                f"CREATE TABLE vendors AS SELECT 'acme' AS id, '{IBAN}' AS iban, 'default' AS company"
            )
        shutil.copy(ROOT / "examples/mcp/bank.toml", home)
        self.write("../bin/bank-mcp", '#!/bin/sh\nexec intentplane example-server "$HOME/bank.toml"\n')
        (home / "bin/bank-mcp").chmod(0o700)
        self.write("../.claude/projects/project/session.jsonl", json.dumps(PROMPT) + "\n")

    def write(self, name: str, text: str) -> None:
        path = (self.folder / name).resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")

    def run(self, command: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            ["bash", "-c", command],
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            timeout=TIMEOUT_SECONDS,
            check=False,
        )
