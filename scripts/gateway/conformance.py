"""Runs the official MCP conformance suite against the gateway, as a server and as a client.

    python3 scripts/gateway/conformance.py --bin target/debug

Needs Node.js 22 or later on the PATH. Exits with 1 if a required scenario fails.
"""

import argparse
import json
import os
import re
import shlex
import socket
import socketserver
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import conformance_server
from listening import listening

SUITE = "@modelcontextprotocol/conformance@0.2.0-alpha.12"
OLD, NEW = "2025-11-25", "2026-07-28"


class Bearer(socketserver.ThreadingTCPServer):
    """Adds the mandate to each request and changes nothing else, since the suite cannot send a token."""

    daemon_threads = True
    port, token = 0, ""


class Forward(socketserver.StreamRequestHandler):
    server: Bearer

    def handle(self) -> None:
        with socket.create_connection(("127.0.0.1", self.server.port)) as gateway, suppress(OSError):
            threading.Thread(target=self.copy_back, args=[gateway], daemon=True).start()
            while head := self.rfile.readline():
                head += f"Authorization: Bearer {self.server.token}\r\n".encode()
                while line := self.rfile.readline().rstrip(b"\r\n"):
                    head += line + b"\r\n"
                length = re.search(rb"(?i)\ncontent-length: *(\d+)", head)
                gateway.sendall(head + b"\r\n" + self.rfile.read(int(length[1]) if length else 0))
            gateway.shutdown(socket.SHUT_RDWR)

    def copy_back(self, gateway: socket.socket) -> None:
        with suppress(OSError):
            while data := gateway.recv(1 << 16):
                self.connection.sendall(data)
            self.connection.shutdown(socket.SHUT_WR)


def run_suite(suite: Path, title: str, *arguments: str) -> bool:
    done = subprocess.run([suite, *arguments], capture_output=True, text=True, check=False)
    summary, _, unscored = done.stdout.rpartition("SUMMARY ===")[2].partition("Not scored")
    optional = {name for _, name in re.findall(r"([✓✗]) (\S+) \(", unscored)}
    marks = {name: mark for mark, name in re.findall(r"([✓✗]) (\S+):", summary)}
    required = [mark for name, mark in marks.items() if name not in optional]
    passed = done.returncode == 0 and set(required) == {"✓"}
    if not passed:
        print(done.stdout, done.stderr)
    print(f"{title}: {required.count('✓')}/{len(required)} required scenarios pass", flush=True)
    if failing := sorted(name for name in optional if marks.get(name) != "✓"):
        print(f"    optional, and failing: {', '.join(failing)}")
    return passed


def as_server(suite: Path, programs: Path, requirements: str, server_era: str) -> bool:
    with tempfile.TemporaryDirectory() as home, Bearer(("127.0.0.1", 0), Forward) as bearer:
        tools = [f"fixture.{tool}" for tool in [*conformance_server.TOOLS, "test_added"]]
        config = Path(home, "intentplane.toml")
        config.write_text(f"""
            [[servers]]
            name = "fixture"
            command = {json.dumps(sys.executable)}
            args = [{json.dumps(conformance_server.__file__)}]
            protocol = "{server_era}"
            relay = ["resources", "prompts", "completions", "logging", "roots", "sampling"]
            [policy]
            file = "policy.cedar"
            [defaults]
            passthrough = {json.dumps(tools)}
        """)
        Path(home, "policy.cedar").touch()
        origin = f"http://127.0.0.1:{bearer.server_address[1]}"
        environment = {"HOME": home, "PATH": os.environ["PATH"]}
        with listening(programs, config, environment, "--allow-origin", origin) as (url, bearer.token):
            bearer.port = urlsplit(url).port or 0
            threading.Thread(target=bearer.serve_forever, daemon=True).start()
            title = f"server, {requirements}, in front of a {server_era} server"
            passed = run_suite(
                suite, title, "server", "--url", f"{origin}/mcp", "--requirements", requirements
            )
            bearer.shutdown()
            return passed


def as_client(suite: Path, programs: Path, requirements: str) -> bool:
    client = Path(__file__).resolve().with_name("conformance_client.py")
    command = shlex.join([sys.executable, str(client), str(programs)])
    options = ["--command", command, "--requirements", requirements, "--timeout", "180000"]
    return run_suite(suite, f"client, {requirements}", "client", *options)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, required=True, help="the folder of our programs")
    parser.add_argument("--npm", type=Path, default=Path("target/conformance"), help="where the suite goes")
    parser.add_argument("--only", choices=["server", "client"])
    options = parser.parse_args()
    programs, suite = options.bin.resolve(), options.npm.resolve() / "node_modules/.bin/conformance"
    if not suite.exists():
        subprocess.run(["npm", "install", "--silent", "--prefix", options.npm, SUITE], check=True)
    passed = []
    if options.only != "client":
        passed += [as_server(suite, programs, *eras) for eras in [(OLD, OLD), (OLD, NEW), (NEW, NEW)]]
    if options.only != "server":
        passed += [as_client(suite, programs, requirements) for requirements in (OLD, NEW)]
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
