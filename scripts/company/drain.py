"""Two replicas on PostgreSQL behind nginx are restarted in turn under load, and no call fails or is left unknown.

This nginx has no health checks and repeats no POST that it has sent, so it only learns from a closed port.
"""

import copy
import itertools
import json
import os
import random
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from common import postgres

from company import payments
from company.support import PATIENCE, Gateway, await_port, await_that, expect, fetch, stop

CLIENTS = 12
# Longer than the port stays open, so that these calls outlast it.
SLOW_SECONDS = float(os.environ.get("SLOW_SECONDS", "3"))
NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr warn; events {}
http {
  access_log off; client_body_temp_path .; proxy_temp_path .;
  fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  upstream gateways { SERVERS keepalive 16; }
  server {
    listen 127.0.0.1:PORT;
    location / { proxy_pass http://gateways; proxy_http_version 1.1; proxy_set_header Connection ""; }
  }
}
"""


@contextmanager
def balancer(folder: Path, replicas: list[Gateway]) -> Iterator[str]:
    if not shutil.which("nginx", path=f"{os.defpath}:/usr/sbin"):
        apt = [*([] if os.geteuid() == 0 else ["sudo"]), "apt-get", "-qq"]
        subprocess.run([*apt, "update"], check=True)
        subprocess.run([*apt, "install", "-y", "--no-install-recommends", "nginx-light"], check=True)
    port, log = postgres.free_port(), folder / "nginx.log"
    servers = " ".join(f"server 127.0.0.1:{replica.port} max_fails=0;" for replica in replicas)
    (folder / "nginx.conf").write_text(NGINX.replace("SERVERS", servers).replace("PORT", str(port)))
    with log.open("wb") as errors:
        command = ["nginx", "-p", str(folder), "-c", "nginx.conf", "-e", "stderr"]
        process = subprocess.Popen(command, env={"PATH": f"{os.defpath}:/usr/sbin"}, stderr=errors)
    try:
        await_port(port, process, log)
        yield f"http://127.0.0.1:{port}/mcp"
    finally:
        stop(process)


def probe(replica: Gateway, path: str) -> tuple[int, str]:
    reply = fetch(replica.url.replace("/mcp", path))
    return reply.status, reply.text.strip()


def restart(replica: Gateway) -> None:
    process = replica.process
    if not process:
        raise AssertionError("it is not running")
    process.terminate()
    await_that(lambda: probe(replica, "/readyz") == (503, "draining"), "readiness fails")
    expect(process.wait(PATIENCE) == 0, replica.log.read_text()[-2000:])
    replica.start()


def run(programs: Path) -> None:
    with tempfile.TemporaryDirectory() as name, postgres.running() as db:
        folder, flags = Path(name), ("--behind-proxy", "--drain-delay", "1s")
        replicas = [Gateway(programs, folder, *flags, DATABASE_URL=db.url) for _ in range(2)]
        payments.configure(replicas[0], '[store]\nurl = "${DATABASE_URL}"\ndeployment = "bank"\n')
        token, numbers, done = payments.token(replicas[0], "ana"), itertools.count(1), threading.Event()
        front = copy.copy(replicas[0])

        def pay(client: int) -> list[str]:
            paid, longest = [], SLOW_SECONDS if client % 3 == 0 else 0.2
            while not done.is_set():
                number, seconds = next(numbers), round(random.uniform(longest / 2, longest), 2)
                reply = front.call(token, "pay", amount=number / 100, reference=str(number), seconds=seconds)
                expect(reply.status == 200 and '"paid"' in reply.text, f"{reply.status}: {reply.text}")
                paid.append(str(number))
            return paid

        with replicas[0], replicas[1]:
            with balancer(folder, replicas) as front.url, ThreadPoolExecutor(CLIENTS) as pool:
                clients = [pool.submit(pay, client) for client in range(CLIENTS)]
                try:
                    await_that((folder / "ledger").exists, "the load has begun")
                    for replica in replicas:
                        restart(replica)
                finally:
                    done.set()
                paid = [reference for client in clients for reference in client.result()]
            expect(sorted(paid) == sorted((folder / "ledger").read_text().split()), "each was paid once")
            expect(json.loads(replicas[0].cli("settle", "--json")) == [], "an outcome is unknown")

            def results() -> int:
                return int(db.query("SELECT count(*) FROM events WHERE kind = 'tool_result'"))

            await_that(lambda: results() == len(paid), "every result is in the event log")
            print(f"{len(paid)} payments, none failed")

            db.crash()
            expect(
                probe(replicas[0], "/readyz") == (503, "the store does not answer"), "ready without a store"
            )
            expect(probe(replicas[0], "/healthz") == (200, "ok"), "not alive without a store")
            db.start()
            await_that(lambda: probe(replicas[0], "/readyz") == (200, "ready"), "readiness is back")
