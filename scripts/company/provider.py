"""npm's `oidc-provider` on loopback, with fictional people."""

import base64
import hashlib
import json
import secrets
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from http.cookies import SimpleCookie
from pathlib import Path
from urllib.parse import parse_qs, urlencode, urljoin, urlsplit

from common.postgres import free_port

from company import packages
from company.support import Json, await_port, expect, fetch, stop

# Each one's principal is NAME@example.com.
PEOPLE = {"ana": ["finance", "staff"], "ben": ["finance", "staff"], "cai": ["interns", "staff"], "dev": []}
AUDIENCE = "https://gateway.example.com/mcp"
CALLBACK = "http://127.0.0.1/callback"
CLIENT = {"client_id": "script", "token_endpoint_auth_method": "none", "redirect_uris": [CALLBACK]}
FORM = {"Content-Type": "application/x-www-form-urlencoded"}


class Provider:
    def __init__(self, folder: Path, people: Mapping[str, Sequence[str]], clients: Sequence[Json]) -> None:
        self.folder, self.people, self.clients, self.port = folder, people, clients, free_port()
        self.issuer = f"http://127.0.0.1:{self.port}"
        self.process: subprocess.Popen[bytes] | None = None

    def start(self, **keys: str) -> None:
        """Publishes these keys, each given as its id and algorithm, and signs with the first."""
        self.stop()
        listed = [{"kid": kid, "alg": alg} for kid, alg in (keys or {"first": "RS256"}).items()]
        settings = {"port": self.port, "people": self.people, "keys": listed}
        command = packages.node("provider.mjs", self.folder)
        command.append(json.dumps({**settings, "clients": [CLIENT, *self.clients]}))
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(command, cwd=self.folder, env={}, stdout=log, stderr=log)
        await_port(self.port, self.process, self.folder / "log")

    def stop(self) -> None:
        stop(self.process)

    def identity(self, audience: str = AUDIENCE) -> str:
        """The table of a config that trusts this provider."""
        table = f'[identity]\nissuer = "{self.issuer}"\naudience = "{audience}"\n'
        return table + 'principal_claim = "email"\ngroups_claim = "groups"\nscopes = ["mcp"]\n'

    def log_in(self, name: str, url: str) -> str:
        """Does what this person's browser would with an authorization URL. Gives where it is sent back to."""
        cookies = SimpleCookie()
        while url.startswith(f"{self.issuer}/"):
            headers = {"Cookie": "; ".join(f"{key}={it.value}" for key, it in cookies.items()), **FORM}
            reply = fetch(url, urlencode({"name": name}) if "/interaction/" in url else None, headers)
            expect("Location" in reply.headers, f"the provider answers {reply.status}: {reply.text[-800:]}")
            for cookie in reply.headers.get_all("Set-Cookie", []):
                cookies.load(cookie)
            url = urljoin(url, reply.headers["Location"])
        return url

    def tokens(self, name: str, audience: str = AUDIENCE) -> Json:
        """The token endpoint's reply, after a login with PKCE."""
        verifier = secrets.token_urlsafe(32)
        challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).decode().rstrip("=")
        client = {"client_id": "script", "redirect_uri": CALLBACK, "resource": audience}
        query = {"response_type": "code", "scope": "openid email mcp", "code_challenge_method": "S256"}
        url = f"{self.issuer}/auth?{urlencode({**client, **query, 'code_challenge': challenge})}"
        code = parse_qs(urlsplit(self.log_in(name, url)).query)["code"][0]
        grant = {"grant_type": "authorization_code", "code": code, "code_verifier": verifier}
        return fetch(f"{self.issuer}/token", urlencode({**client, **grant}), FORM).json()

    def sign_in(self, name: str, audience: str = AUDIENCE) -> str:
        """An access token of this person's."""
        return str(self.tokens(name, audience)["access_token"])


@contextmanager
def provider(
    folder: Path, people: Mapping[str, Sequence[str]] = PEOPLE, clients: Sequence[Json] = ()
) -> Iterator[Provider]:
    """A running provider, which keeps its files in a new folder inside `folder`."""
    running = Provider(folder / f"provider-{secrets.token_hex(4)}", people, clients)
    running.folder.mkdir(parents=True)
    try:
        running.start()
        yield running
    finally:
        running.stop()
