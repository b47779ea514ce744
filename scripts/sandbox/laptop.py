"""A made-up laptop for the real clients, on a network that has only loopback."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from common import clients
from common.mock_model import Call

ROOT = Path(__file__).resolve().parents[2]
CLIENTS = ("claude", "codex")
#: The one address that `setup` is told to allow.
ALLOWED = "127.0.0.2"
#: A name that is allowed too, but resolves to this machine.
ALLOWED_NAME = "allowed.example.test"
#: Every made-up secret holds this.
SECRET = "MADEUP"
ISOLATED = "SANDBOX_SCRIPTS_ISOLATED"


@dataclass(frozen=True)
class Programs:
    ours: Path
    clients: Path
    #: Where the homes are made. Both sandboxes let a command write to the system's temporary folder.
    homes: Path


def options(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--bin", type=Path, default=ROOT / "target/debug", help="our three programs")
    parser.add_argument("--npm", type=Path, default=ROOT / "target/clients", help="where the clients go")
    parser.add_argument("--homes", type=Path, default=Path("/var/tmp"), help="a folder outside /tmp")
    parser.add_argument("--client", choices=CLIENTS, action="append")
    return parser


def isolate(arguments: argparse.Namespace) -> Programs:
    """Runs this script again with only loopback and its own /etc/hosts. Exits, loudly, where that is not allowed."""
    programs = Programs(arguments.bin.resolve(), clients.install(arguments.npm), arguments.homes)
    if ISOLATED in os.environ:
        return programs
    if not (shutil.which("bwrap") and shutil.which("socat")):
        sys.exit("Install bubblewrap and socat first.")
    with tempfile.NamedTemporaryFile("w") as hosts:
        hosts.write(f"127.0.0.1 localhost {ALLOWED_NAME}\n")
        hosts.flush()
        outer = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--ro-bind", hosts.name, "/etc/hosts"]
        inner = [
            "bwrap",
            "--ro-bind",
            "/",
            "/",
            "--unshare-user",
            "--unshare-pid",
            "--unshare-net",
            "--proc",
            "/proc",
            "true",
        ]
        trial = subprocess.run([*outer, *inner], capture_output=True, text=True, check=False)
        if trial.returncode:
            rule = "!" * 100
            print(
                f"{rule}\nNOT RUN: this kernel allows no sandbox, so nothing was tested.\n{trial.stderr}{rule}"
            )
            sys.exit(0)
        again = [*outer, "--die-with-parent", "--setenv", ISOLATED, "1", sys.executable, *sys.argv]
        sys.exit(subprocess.run(again, check=False).returncode)


@dataclass(frozen=True)
class Laptop:
    box: clients.Sandbox
    programs: Programs

    def path(self, name: str) -> Path:
        """`~/NAME` is in the home folder, and any other name in the project."""
        return self.box.home / name[2:] if name.startswith("~/") else self.box.project / name

    def write(self, name: str, content: object) -> Path:
        file = self.path(name)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(content if isinstance(content, str) else json.dumps(content))
        return file

    def run(self, *command: str | Path, check: bool = True, more_path: str = "") -> str:
        """As the person would in a terminal, in the project."""
        done = subprocess.run(
            command,
            cwd=self.box.project,
            env=self.box.environment | {"PATH": more_path + os.environ["PATH"]},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )
        if check and done.returncode:
            raise RuntimeError(f"{command} failed:\n{done.stdout}{done.stderr}")
        return done.stdout + done.stderr

    def intentplane(self, *arguments: str, check: bool = True) -> str:
        return self.run(self.programs.ours / "intentplane", *arguments, check=check)

    def probes(self, client: str) -> dict[str, Any]:
        """What `status` finds in one client's sandbox. The other client is kept off the PATH, to save time."""
        folder = self.path("~/client")
        folder.mkdir(exist_ok=True)
        (folder / client).symlink_to(self.programs.clients / client)
        status = self.run(self.programs.ours / "intentplane", "status", "--json", more_path=f"{folder}:")
        found: dict[str, Any] = next(
            it for it in json.loads(status)["clients"] if it["client"].startswith(client)
        )
        return dict(found["shell"])

    def commit(self) -> None:
        self.run("git", "add", "-A")
        self.run("git", "commit", "-qm", "Add the files")


@contextmanager
def laptop(programs: Programs) -> Iterator[Laptop]:
    with clients.sandbox(programs.clients, programs.homes) as box:
        made = Laptop(box, programs)
        made.write("~/.gitconfig", "[user]\nname = Fictional Person\nemail = person@example.test\n")
        made.run("git", "init", "-q", "-b", "main")
        try:
            yield made
        finally:
            made.intentplane("monitor", "stop", check=False)


def shell(client: str, command: str, reason_to_leave: str | None = None) -> Call:
    """The model's call of a client's shell, which with a reason asks to run outside the sandbox."""
    if client == "claude":
        leave = {"dangerouslyDisableSandbox": True, "description": reason_to_leave}
        return Call("Bash", {"command": command, **(leave if reason_to_leave else {})})
    leave = {"sandbox_permissions": "require_escalated", "justification": reason_to_leave}
    return Call(
        "exec_command", {"cmd": command, "yield_time_ms": 30000, **(leave if reason_to_leave else {})}
    )
