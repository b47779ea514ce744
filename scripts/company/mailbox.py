"""A running mailbox_server.py, and a person's browser that links an account there."""

import html
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from http.cookies import SimpleCookie
from pathlib import Path
from urllib.parse import urlencode, urljoin, urlsplit

from common.postgres import free_port

from company.provider import FORM, Provider
from company.support import Gateway, Json, Reply, await_port, expect, fetch

# In [identity]: the gateway's own client at the provider.
CLIENT_KEY = 'client_id = "gateway"\n'


def provider_client(audience: str) -> Json:
    """That client, for `provider(clients=…)`."""
    redirects = [urljoin(audience, "accounts/callback")]
    return {"client_id": "gateway", "token_endpoint_auth_method": "none", "redirect_uris": redirects}


class Mailbox:
    def __init__(self) -> None:
        self.port = free_port()
        self.origin = f"http://127.0.0.1:{self.port}"

    def entry(self) -> str:
        """The server's table in a config. Its tools are `search` and `slow_search`."""
        return (
            f'[[servers]]\nname = "mail"\nurl = "{self.origin}/mcp"\ncredentials = "per_user"\n'
            'headers = { X-User = "{principal}" }\nrelay = ["resources"]\n'
        )

    def seen(self) -> Json:
        """`calls` lists each call's `tool`, `owner` and `x_user` from the moment that it arrives."""
        return fetch(f"{self.origin}/seen").json()

    def expire_tokens(self) -> None:
        fetch(f"{self.origin}/expire", "")


@contextmanager
def mailbox(folder: Path) -> Iterator[Mailbox]:
    running, log = Mailbox(), folder / "mailbox.log"
    command = [sys.executable, "-I", str(Path(__file__).with_name("mailbox_server.py")), str(running.port)]
    with log.open("ab") as output:
        process = subprocess.Popen(command, env={}, stdout=output, stderr=output)
    try:
        await_port(running.port, process, log)
        yield running
    finally:
        # On SIGTERM it would wait for the streams that a gateway keeps open.
        process.kill()
        process.wait()


class Browser:
    """One person's. What it asks of the gateway's public address goes to each replica in turn."""

    def __init__(self, name: str, provider: Provider, mail: Mailbox, replicas: Sequence[Gateway]) -> None:
        self.name, self.provider, self.mail, self.replicas = name, provider, mail, list(replicas)
        self.cookies = SimpleCookie()

    def open(self, url: str, form: str | None = None) -> Reply:
        """Follows redirects, and logs in wherever it is asked to."""
        while True:
            if url.startswith(f"{self.provider.issuer}/"):
                url = self.provider.log_in(self.name, url)
            if url.startswith(f"{self.mail.origin}/"):
                reply = fetch(url, urlencode({"name": self.name}) if "/login/" in url else None, FORM)
            else:
                reply = self.ask_gateway(url, form)
            if "Location" not in reply.headers:
                return reply
            url, form = urljoin(url, reply.headers["Location"]), None

    def ask_gateway(self, url: str, form: str | None) -> Reply:
        self.replicas.append(self.replicas.pop(0))
        address = urlsplit(url)._replace(scheme="http", netloc=f"127.0.0.1:{self.replicas[0].port}")
        cookies = "; ".join(f"{key}={it.value}" for key, it in self.cookies.items() if it.value)
        reply = fetch(address.geturl(), form, {"Cookie": cookies, **FORM})
        for cookie in reply.headers.get_all("Set-Cookie", []):
            self.cookies.load(cookie)
        return reply

    def link(self, token: str) -> None:
        """Has the agent call the server, opens the link in the reply, and allows the access."""
        url = link_in(self.replicas[0].call(token, "search", query="anything").text)
        page = self.open(target_of(self.open(url)))
        expect(page.status == 200 and "is linked" in page.text, page.text)


def link_in(text: str) -> str:
    found = re.search(r"https?://[^\s\"]+/accounts/[^\s\"]+", text)
    expect(found, f"no link in {text}")
    return found[0] if found else ""


def target_of(page: Reply) -> str:
    """Where the page's one link leads."""
    found = re.search(r'href="([^"]+)"', page.text)
    expect(found, f"no link in {page.text}")
    return html.unescape(found[1]) if found else ""
