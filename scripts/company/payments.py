"""A gateway in front of slow_bank.py, and a receiver of whatever it posts."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from company.support import Gateway

CONFIG = f"""
[[servers]]
name = "bank"
command = "{sys.executable}"
args = ["{Path(__file__).with_name("slow_bank.py")}", "ledger"]

[[tools]]
server = "bank"
tool = "pay"
action = "payroll.run"
budget_param = "amount"
params.amount = {{ type = "number", scale = 100 }}
params.reference = {{}}
params.seconds = {{ type = "number", required = false }}

[policy]
file = "policy.cedar"
"""
POLICY = """
@id("usual") permit (principal, action, resource);
@id("large") @reason("more than 1,000")
forbid (principal, action, resource) when { context.charge > 100000 && context.approval_level < 1 };
@id("cap") forbid (principal, action, resource) when { context.charge > 1000000 };
"""


def configure(gateway: Gateway, tables: str = "") -> None:
    gateway.config.write_text(CONFIG + tables)
    (gateway.folder / "policy.cedar").write_text(POLICY)


def token(gateway: Gateway, principal: str) -> str:
    return gateway.cli("mandate", "issue", "--principal", principal).strip()


@contextmanager
def receiver(take: Callable[[str, dict[str, str], bytes], int]) -> Iterator[str]:
    """Gives its URL. `take` gets each POST's path, headers and body, and gives the status."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(take(self.path, dict(self.headers), body))
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
