"""Runs the gateway over HTTP for the length of a `with` block."""

import subprocess
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def listening(
    programs: Path, config: Path, environment: Mapping[str, str], *options: str | Path
) -> Iterator[tuple[str, str]]:
    """Gives its URL and a mandate token."""
    issue = [
        str(programs / "intentplane"),
        "mandate",
        "issue",
        "--principal",
        "tester",
        "--config",
        str(config),
    ]
    token = subprocess.run(issue, env=environment, check=True, capture_output=True, text=True).stdout.strip()
    command = [programs / "intentplane-mcp", "--config", config, "--listen", "127.0.0.1:0", *options]
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as gateway:
        assert gateway.stderr
        try:
            url = next(line.split()[-1] for line in gateway.stderr if "listening at" in line)
            threading.Thread(target=gateway.stderr.read, daemon=True).start()
            yield url, token
        finally:
            gateway.terminate()
