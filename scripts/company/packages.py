"""The pinned packages of requirements.txt and package.json, installed once under target/company."""

import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
REPOSITORY = HERE.parents[1]
TOOLS = Path(os.environ.get("COMPANY_TOOLS", REPOSITORY / "target/company"))


def install(listing: str, *commands: list[str | Path]) -> None:
    TOOLS.mkdir(parents=True, exist_ok=True)
    wanted, installed = (HERE / listing).read_text(), TOOLS / f"{listing}.installed"
    with (TOOLS / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if installed.exists() and installed.read_text() == wanted:
            return
        shutil.copy(HERE / listing, TOOLS)
        for command in commands:
            subprocess.run(command, cwd=TOOLS, check=True)
        installed.write_text(wanted)


def python() -> Path:
    program = TOOLS / "venv/bin/python"
    pip = ["-m", "pip", "install", "--quiet", "--disable-pip-version-check", "-r", "requirements.txt"]
    install("requirements.txt", [sys.executable, "-m", "venv", "venv"], [program, *pip])
    return program


def node(script: str, folder: Path) -> list[str]:
    """The command that runs a script of this folder. It runs from `folder`, where it finds the packages."""
    options = ["--silent", "--no-package-lock", "--ignore-scripts", "--no-audit", "--no-fund"]
    install("package.json", ["npm", "install", *options])
    if not (folder / "node_modules").exists():
        (folder / "node_modules").symlink_to(TOOLS / "node_modules")
    return [shutil.which("node") or "node", str(shutil.copy(HERE / script, folder))]
