"""Follows examples/python-host/README.md."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from company.packages import REPOSITORY
from company.support import PATIENCE, Gateway, expect

OUTCOMES = [
    "CUS-2",
    "The agent asks",
    "Sent the statement of Acme to bob@acme.example.",
    "[provenance] `to`",
    "[provenance] `customer`",
]


def run(programs: Path) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        folder = shutil.copytree(REPOSITORY / "examples/python-host", Path(temporary, "example"))

        def host(argument: str) -> str:
            command = [sys.executable, "host.py", argument]
            return subprocess.check_output(command, cwd=folder, env={}, text=True, timeout=PATIENCE)

        gateway = Gateway(programs, folder, PATH=f"{programs}:{os.defpath}")
        gateway.config.write_text(gateway.config.read_text().replace("issuers = []", host("key").strip()))
        with gateway:
            printed = host(gateway.url)
    replies = [line for line in printed.splitlines() if line.startswith("  ")]
    expect(len(replies) == len(OUTCOMES), printed)
    expect(all(outcome in reply for outcome, reply in zip(OUTCOMES, replies, strict=True)), printed)
