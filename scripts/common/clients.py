"""Runs the real Claude Code and Codex headless, cut off from the person's own set-up.

Each run gets a cleared environment, a temporary home, a dummy key and a model on loopback.
"""

import json
import os
import re
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

PACKAGES = ("@anthropic-ai/claude-code@2.1.358", "@openai/codex@0.177.3")
TIME_LIMIT_SECONDS = 300


def install(folder: Path, *more_packages: str) -> Path:
    """Installs the clients under `folder`, unless they are there, and returns the folder of programs."""
    modules = folder.resolve() / "node_modules"
    wanted = (*PACKAGES, *more_packages)
    missing = [package for package in wanted if not (modules / re.sub(r"(?<=.)@.*", "", package)).exists()]
    if missing:
        subprocess.run(["npm", "install", "--silent", "--prefix", str(folder), *missing], check=True)
    return modules / ".bin"


@dataclass(frozen=True)
class Sandbox:
    programs: Path
    home: Path

    @property
    def project(self) -> Path:
        """The folder that the clients work in."""
        return self.home / "project"

    @property
    def environment(self) -> dict[str, str]:
        """For our own programs too, so that they see the same home."""
        return {"HOME": str(self.home), "TMPDIR": str(self.home / "tmp"), "PATH": os.environ["PATH"]}

    def claude(
        self, model_url: str, *arguments: str, variables: Mapping[str, str] | None = None
    ) -> subprocess.CompletedProcess[str]:
        """Runs `claude ARGUMENTS`; `model_url` has no `/v1`."""
        settings = {
            "ANTHROPIC_BASE_URL": on_loopback(model_url),
            "ANTHROPIC_API_KEY": "dummy",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }
        return self._run(["claude", *arguments], {**(variables or {}), **settings})

    def codex(
        self, model_url: str, *arguments: str, variables: Mapping[str, str] | None = None
    ) -> subprocess.CompletedProcess[str]:
        """Runs `codex ARGUMENTS`; `model_url` has no `/v1`. What `codex mcp add` wrote is kept."""
        config = self.home / ".codex" / "config.toml"
        config.parent.mkdir(exist_ok=True)
        rest = "check_for_update_on_startup = false\n[analytics]\nenabled = false\n"
        if config.exists():
            rest = "".join(line for line in config.open() if not line.startswith("openai_base_url"))
        config.write_text(f"openai_base_url = {json.dumps(on_loopback(model_url) + '/v1')}\n{rest}")
        return self._run(["codex", *arguments], {**(variables or {}), "CODEX_API_KEY": "dummy"})

    def _run(self, command: list[str], variables: Mapping[str, str]) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [str(self.programs / command[0]), *command[1:]],
            cwd=self.project,
            env={**self.environment, **variables},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=TIME_LIMIT_SECONDS,
            check=False,
        )


@contextmanager
def sandbox(programs: Path, inside: Path | None = None) -> Iterator[Sandbox]:
    """A fresh home with an empty project in it, removed afterwards.

    Sandboxes and detectors take the system's temporary folder for scratch space; `inside` names another.
    """
    with tempfile.TemporaryDirectory(dir=inside, ignore_cleanup_errors=True) as folder:
        home = Path(folder).resolve()
        for name in ("project", "tmp"):
            (home / name).mkdir()
        yield Sandbox(programs, home)


def on_loopback(url: str) -> str:
    if urlsplit(url).hostname != "127.0.0.1":
        raise ValueError(f"{url} is not on loopback; these scripts never talk to a real model")
    return url
