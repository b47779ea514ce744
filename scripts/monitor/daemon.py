"""Runs `ember-agent` in a temporary home."""

import json
import re
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

START_SECONDS = 60


@dataclass(frozen=True)
class Daemon:
    program: Path
    environment: Mapping[str, str]
    port: int
    pid: int

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def records(self, *arguments: str) -> list[Any]:
        """What a command prints with `--json`."""
        command = [str(self.program), *arguments, "--json"]
        output = subprocess.run(command, env=self.environment, capture_output=True, text=True, check=True)
        return [json.loads(line) for line in output.stdout.split("\n") if line]


@contextmanager
def running(binaries: Path, environment: Mapping[str, str], mode: str, upstream: str) -> Iterator[Daemon]:
    """A daemon on a free port that sends everything to `upstream`."""
    program, home = binaries.resolve() / "ember-agent", Path(environment["HOME"])
    upstreams = ["--upstream-anthropic", upstream, "--upstream-openai", upstream]
    command = [str(program), "daemon", "--mode", mode, "--port", "0", *upstreams]
    log = home / "daemon.log"
    with (
        log.open("w") as errors,
        subprocess.Popen(command, cwd=home, env=environment, stderr=errors) as process,
    ):
        try:
            deadline = time.monotonic() + START_SECONDS
            while not (ready := re.search(r"proxy on http://127\.0\.0\.1:(\d+)\D", log.read_text())):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"the daemon did not start: {log.read_text()}")
                time.sleep(0.05)
            yield Daemon(program, environment, int(ready[1]), process.pid)
        finally:
            process.terminate()
