"""Loopback stand-ins for package registries, a git host, GitHub's API and Docker's socket."""

import base64
import hashlib
import io
import json
import os
import socketserver
import subprocess
import tarfile
import threading
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from .laptop import ALLOWED, SECRET

TOKEN = f"q7Lm2Xv9{SECRET}Kp8Zc3Nw6"


def tarball(files: dict[str, str]) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mtime = len(text), 1_000_000_000
            archive.addfile(entry, io.BytesIO(text.encode()))
    return packed.getvalue()


def wheel() -> bytes:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("demo.py", "")
        archive.writestr("demo-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: demo\nVersion: 1.0\n")
        archive.writestr(
            "demo-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        archive.writestr("demo-1.0.dist-info/RECORD", "")
    return packed.getvalue()


def packages(url: str) -> dict[str, bytes]:
    """A package named `demo` for npm, pip and cargo, by path."""
    manifest = {"name": "demo", "version": "1.0.0"}
    version = {**manifest, "dist": {"tarball": f"{url}/npm/demo.tgz"}}
    cargo = '[package]\nname = "demo"\nversion = "1.0.0"\n'
    crate = tarball({"demo-1.0.0/Cargo.toml": cargo, "demo-1.0.0/src/lib.rs": ""})
    row = {
        "name": "demo",
        "vers": "1.0.0",
        "deps": [],
        "features": {},
        "cksum": hashlib.sha256(crate).hexdigest(),
    }
    documents = {
        "/npm/demo": {"name": "demo", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}},
        "/cargo/config.json": {"dl": f"{url}/crates"},
        "/cargo/de/mo/demo": row,
    }
    return {path: json.dumps(document).encode() for path, document in documents.items()} | {
        "/npm/demo.tgz": tarball({"package/package.json": json.dumps(manifest)}),
        "/crates/demo/1.0.0/download": crate,
        "/pip/demo/": b'<a href="/demo-1.0-py3-none-any.whl">demo-1.0-py3-none-any.whl</a>',
        "/demo-1.0-py3-none-any.whl": wheel(),
        "/api/user": b'{"login": "fictional"}',
        "/version": b'{"Version": "stand-in"}',
    }


@contextmanager
def serve(repositories: Path, docker_socket: Path) -> Iterator[str]:
    """Gives the URL. The git host serves the bare repositories in a folder, and wants `TOKEN` as the password."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            if self.path.startswith("/git/"):
                return self.git()
            self.reply(
                200 if self.path in files else 404, {"content-type": "text/html"}, files.get(self.path, b"")
            )

        def do_POST(self) -> None:
            self.do_GET()

        def git(self) -> None:
            if (
                self.headers.get("authorization")
                != f"Basic {base64.b64encode(f'me:{TOKEN}'.encode()).decode()}"
            ):
                return self.reply(401, {"www-authenticate": "Basic"}, b"")
            path, _, query = self.path.removeprefix("/git").partition("?")
            environment = {
                "PATH": os.environ["PATH"],
                "GIT_PROJECT_ROOT": str(repositories),
                "GIT_HTTP_EXPORT_ALL": "1",
                "REMOTE_USER": "me",
                "PATH_INFO": path,
                "QUERY_STRING": query,
                "REQUEST_METHOD": self.command,
                "CONTENT_TYPE": self.headers.get("content-type", ""),
            }
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            output = subprocess.check_output(["git", "http-backend"], input=body, env=environment)
            head, _, body = output.partition(b"\r\n\r\n")
            self.reply(200, dict(line.split(": ", 1) for line in head.decode().splitlines()), body)

        def reply(self, status: int, headers: dict[str, str], body: bytes) -> None:
            self.send_response(status)
            for name, value in {**headers, "content-length": str(len(body))}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: object) -> None:
            pass

    web = ThreadingHTTPServer((ALLOWED, 0), Handler)
    url = f"http://{ALLOWED}:{web.server_port}"
    files = packages(url)
    with ExitStack() as stack:
        for server in (web, socketserver.UnixStreamServer(str(docker_socket), Handler)):
            threading.Thread(target=stack.enter_context(server).serve_forever, daemon=True).start()
            stack.callback(server.shutdown)
        yield url
