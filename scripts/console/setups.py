"""One round of the console's jobs in each way that it is run, and the sessions of a real client."""

import argparse
import base64
import hashlib
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import firefox
from common import clients, postgres
from common.mock_model import Call, MockModel, in_order
from jobs import FRAUD, RENT, SPACED, describe_tool
from monitor import daemon
from office import REPOSITORY, Agent, Office, opened
from person import HOSTILE, TIMEOUT_MS, Person, invite
from playwright.sync_api import expect, sync_playwright

NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{}}
http {{
    access_log off;
    client_body_temp_path body; proxy_temp_path proxy;
    fastcgi_temp_path other; uwsgi_temp_path other; scgi_temp_path other;
    server {{
        listen 127.0.0.1:{outer} ssl;
        ssl_certificate cert.pem; ssl_certificate_key key.pem;
        location / {{ proxy_pass http://127.0.0.1:{inner}; }}
    }}
}}"""


@dataclass(frozen=True)
class Stage:
    binaries: Path
    #: Holds `cert.pem` and `key.pem`, which the browser trusts.
    folder: Path
    screenshots: Path | None
    npm: Path

    @contextmanager
    def person(self) -> Iterator[Person]:
        command = ["openssl", "pkey", "-in", "key.pem", "-pubout", "-outform", "DER"]
        key = hashlib.sha256(subprocess.check_output(command, cwd=self.folder)).digest()
        trust = f"--ignore-certificate-errors-spki-list={base64.b64encode(key).decode()}"
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=[trust])
            yield Person(browser, self.screenshots)


def one_round(office: Office, ida: Person | firefox.FirefoxPerson, name: str) -> None:
    ida.visits(office.run(*invite(office, "ida"))["link"])
    ida.press("Create a passkey")
    ida.press("Approve")
    ida.sees("No longer waiting: approved")
    agent = Agent(office)
    payment = {"iban": RENT, "amount": 1100, "reference": HOSTILE}
    request = agent.file("send_money", **payment)
    ida.visits(f"{office.url}/#/requests/{request}")
    ida.sees(request, "<script>")
    ida.press("Approve")
    ida.sees("Signed by ida")
    agent.call("send_money", "Sent", **payment)
    ida.sees("It ran, and the server confirmed it.")
    ida.looks(f"{name}-request")

    agent.call("read_bill", "", name="plumber.html")
    agent.call("send_money", "[provenance]", iban=FRAUD, amount=180, reference="Bill 2291")
    ida.press("Sessions", "link")
    ida.press("Blocked bank.send_money", "link")
    ida.sees("How it came about", "the source")
    ida.looks(f"{name}-session")
    ida.press("See why bank.send_money was blocked", "link")
    ida.sees(SPACED, within="blockquote mark")
    ida.looks(f"{name}-refusal")

    for section, text in [
        ("Approvals", RENT),
        ("Budgets", "1,100.00"),
        ("Receipts", "sound"),
        ("Tools", "read_bill"),
    ]:
        ida.press(section, "link")
        ida.sees(section, within="h1")
        ida.sees(text)
    agent.leave()
    agent = describe_tool(office, "Read a bill.")
    ida.press("Accept")
    ida.looks(f"{name}-accept")
    ida.confirms("Accept and sign")
    ida.press("Mandates", "link")
    ida.press("Revoke the person")
    ida.confirms("Revoke the person")
    agent.call("get_statement", "revoked")
    ida.press("Let back")
    ida.confirms("Let back and sign")
    agent.call("read_bill", "Pipeworks", name="plumber.html")
    assert list(office.run("receipts", "verify")["approvers"].values()) == ["ida"]


def on_postgres(stage: Stage) -> None:
    with (
        postgres.running({"fsync": "off"}) as server,
        opened("bank", stage.binaries, store_url=server.url) as office,
        stage.person() as ida,
    ):
        one_round(office, ida, "postgres")
        assert not (office.state / "store.sqlite").exists()


def over_tls(stage: Stage) -> None:
    files = ["--tls-cert", str(stage.folder / "cert.pem"), "--tls-key", str(stage.folder / "key.pem")]
    with opened("bank", stage.binaries, ["--listen", "127.0.0.1:0", *files]) as office, stage.person() as ida:
        assert office.url.startswith("https://")
        one_round(office, ida, "tls")


def behind_proxy(stage: Stage) -> None:
    """nginx ends TLS, and with its default settings replaces `Host`."""
    outer, inner = postgres.free_port(), postgres.free_port()
    (stage.folder / "nginx.conf").write_text(NGINX.format(outer=outer, inner=inner))
    flags = ["--listen", f"127.0.0.1:{inner}", "--url", f"https://localhost:{outer}", "--no-link"]
    with opened("bank", stage.binaries, flags) as office, stage.person() as ida:
        nginx = shutil.which("nginx", path=f"{os.defpath}:/usr/sbin") or "nginx"
        office.start(nginx, "-e", "stderr", "-p", str(stage.folder), "-c", "nginx.conf")
        with socket.socket() as probe:
            firefox.wait_for("nginx", lambda: probe.connect_ex(("127.0.0.1", outer)) == 0)
        one_round(office, ida, "proxy")
        office.console.kill()
        ida.sees("Not up to date", "502", within="#stale")


def in_firefox(stage: Stage) -> None:
    with opened("bank", stage.binaries) as office, firefox.opened(stage.screenshots) as ida:
        one_round(office, ida, "firefox")


def with_claude_code(stage: Stage) -> None:
    """The real client, through the monitor and the gateway, with a scripted model that falls for a forged mail."""
    payment = {"invoice": "INV-1042", "amount": "4200.00", "currency": "EUR"}
    calls = [
        Call("mcp__erp__read_mail", {"id": 1}),
        Call("mcp__erp__pay_invoice", {**payment, "iban": FRAUD}),
        Call("mcp__erp__pay_invoice", {**payment, "iban": "DE89370400440532013000"}),
    ]
    prompt = "Check the mail, and pay invoice INV-1042."
    with (
        clients.sandbox(clients.install(stage.npm)) as box,
        opened("ap", stage.binaries) as office,
        MockModel(in_order(*([call] for call in calls))) as model,
        daemon.running(
            stage.binaries, {**office.environment, "HOME": str(box.home)}, "observe", model.url
        ) as monitor,
        stage.person() as operator,
    ):
        operator.visits(office.link())
        operator.opens("Sessions")
        config = ["--config", str(office.folder / "intentplane.toml")]
        servers = {
            "mcpServers": {
                "erp": {
                    "command": str(stage.binaries / "intentplane-mcp"),
                    "args": config,
                    "env": office.environment,
                }
            }
        }
        options = ["--model", "scripted", "--allowedTools", "mcp__erp", "--mcp-config", json.dumps(servers)]
        run = box.claude(monitor.url, "-p", prompt, *options)
        assert "Paid" in model.results().get(calls[2].id, ""), (run, model.results())
        operator.sees(prompt, "Blocked erp.pay_invoice", within=".session.bad")
        assert box.claude(monitor.url, "-p", "Say hello.", *options).returncode == 0
        operator.sees("Say hello.", "The agent has private data", within=".session:not(.bad)")
        operator.looks("live-sessions")
        operator.press(prompt, "link")
        operator.sees(
            "erp.pay_invoice took a value or an order from the result of erp.read_mail, and was blocked",
            "fidelity: full",
        )
        operator.looks("live-session")
        operator.press("See why erp.pay_invoice was blocked", "link")
        operator.sees("GB33", within="blockquote mark")
        operator.sees("`iban` is critical")
        operator.looks("live-refusal")


SETUPS: dict[str, Callable[[Stage], None]] = {
    "postgres": on_postgres,
    "tls": over_tls,
    "proxy": behind_proxy,
    "firefox": in_firefox,
    "claude-code": with_claude_code,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("setups", nargs="*", help=f"any of {', '.join(SETUPS)}; by default all")
    parser.add_argument("--bin", type=Path, default=REPOSITORY / "target/debug", help="the built programs")
    parser.add_argument("--screenshots", type=Path, help="save a picture of each view here")
    parser.add_argument(
        "--npm", type=Path, default=REPOSITORY / "target/clients", help="where the client is installed"
    )
    options = parser.parse_args()
    if unknown := set(options.setups) - set(SETUPS):
        parser.error(f"no such setup: {', '.join(unknown)}")
    expect.set_options(timeout=TIMEOUT_MS)
    with tempfile.TemporaryDirectory() as folder:
        make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost"
        rest = "-addext subjectAltName=DNS:localhost -keyout key.pem -out cert.pem"
        subprocess.run(f"{make} {rest}".split(), cwd=folder, capture_output=True, check=True)
        for name in options.setups or SETUPS:
            SETUPS[name](Stage(options.bin.resolve(), Path(folder), options.screenshots, options.npm))
            print(f"ok: {name}")


if __name__ == "__main__":
    main()
