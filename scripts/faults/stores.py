"""The two stores, on a small disk of their own that can be filled."""

import json
import os
import sqlite3
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from common import postgres

IN_NAMESPACE = "INTENTPLANE_FAULTS_OWN_MOUNTS"
DISK_BYTES = 2 << 30


def enter_own_mounts() -> bool:
    """Restarts this script where its mounts are private and end with it. That needs root, on Linux."""
    if IN_NAMESPACE in os.environ:
        return True
    with suppress(FileNotFoundError):
        if subprocess.run(["unshare", "--mount", "true"], capture_output=True, check=False).returncode == 0:
            command = ["unshare", "--mount", sys.executable, *sys.argv]
            os.execvpe("unshare", command, {**os.environ, IN_NAMESPACE: "1"})
    return False


@contextmanager
def own_disk(folder: Path) -> Iterator[None]:
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={DISK_BYTES}", "faults", folder], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def full(disk: Path) -> Iterator[None]:
    """Shrinks the disk to little more than is in use, and takes the rest."""
    usage = os.statvfs(disk)
    used = (usage.f_blocks - usage.f_bfree) * usage.f_frsize
    subprocess.run(["mount", "-o", f"remount,size={used + (40 << 20)}", disk], check=True)
    with (disk / "ballast").open("wb", buffering=0) as ballast, suppress(OSError):
        while ballast.write(bytes(1 << 20)):
            pass
    try:
        yield
    finally:
        subprocess.run(["mount", "-o", f"remount,size={DISK_BYTES}", disk], check=True)
        (disk / "ballast").unlink()


def table(store: postgres.Server | Path, name: str) -> list[dict[str, Any]]:
    if isinstance(store, postgres.Server):
        rows = store.query(f"SELECT row_to_json(t) FROM {name} t")
        return [json.loads(row) for row in rows.splitlines()]
    with closing(sqlite3.connect(store / "store.sqlite")) as file:
        if (damage := file.execute(f"PRAGMA integrity_check({name})").fetchall()) != [("ok",)]:
            raise RuntimeError(f"the store is damaged: {damage}")
        file.row_factory = sqlite3.Row
        return [dict(row) for row in file.execute(f"SELECT * FROM {name}")]
