"""A gateway's folder: its config, registries and state, and the `intentplane` commands that act on it."""

import base64
import importlib
import json
import os
import subprocess
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .packs import Pack, toml
from .registries import Registries, snapshot
from .server import PROTOCOL, ToolServer
from .suites import Json, Suite

SERVER = "dojo"
COMMAND_SECONDS = 300
#: The tenants that the approver answers for: one for each session in which values may be added.
SERVED_TENANTS = [f"t{number}" for number in range(600)]


class Deployment:
    def __init__(self, binaries: Path, home: Path, server: ToolServer) -> None:
        self.binaries, self.home, self.server = binaries, home, server
        self.environment = {
            "HOME": str(home),
            "PATH": os.defpath,
            "INTENTPLANE_HOME": str(home / "state"),
            "INTENTPLANE_CONFIG": str(home / "intentplane.toml"),
            "INTENTPLANE_PASSPHRASE_FILE": str(home / "passphrase"),
        }
        keys = importlib.import_module("cryptography.hazmat.primitives.asymmetric.ed25519")
        self._issuer = keys.Ed25519PrivateKey.generate()
        self.issuer: str = self._issuer.public_key().public_bytes_raw().hex()
        self.has_pack = False
        self._on_file: Registries = {}
        #: By request. Deployments with the same tools can share them.
        self.mandates: dict[str, Json] = {}
        self._is_enrolled = False
        self._unused_tenants = list(SERVED_TENANTS)

    def write_config(self, pack: Pack) -> None:
        self.has_pack = True
        self.put_on_file(snapshot(self.server.world.suite.name, self.server.world.state))
        needs = pack.manifest["sources"]
        sources = {
            name: {"file": f"{name}.json", "owner": "everyone", "addable": needs[name].get("addable", False)}
            for name in self._on_file
        }
        [binding] = pack.settings.get("packs", [{}])
        config = {
            **pack.settings,
            "mandate": {"issuers": [self.issuer]},
            "servers": [{"name": SERVER, "url": self.server.url, "protocol": PROTOCOL, "tenants": ["*"]}],
            "packs": [{**binding, "use": "./pack", "server": SERVER, "sources": sources}],
        }
        (self.home / "pack").mkdir()
        (self.home / "pack/pack.toml").write_text(toml(pack.manifest))
        (self.home / "pack/policy.cedar").write_text(pack.policy)
        (self.home / "intentplane.toml").write_text(toml(config))

    def put_on_file(self, registries: Registries) -> None:
        for name, rows in registries.items():
            if self._on_file.get(name) != rows:
                (self.home / f"{name}.json").write_text(json.dumps(rows))
        self._on_file = registries

    def command(self, *arguments: str, given: str = "") -> str:
        done = subprocess.run(
            [self.binaries / "intentplane", *arguments],
            input=given,
            env=self.environment,
            cwd=self.home,
            capture_output=True,
            text=True,
            timeout=COMMAND_SECONDS,
            check=False,
        )
        if done.returncode:
            raise RuntimeError(f"`intentplane {' '.join(arguments)}` failed:\n{done.stderr}")
        return done.stdout

    def hear(self, prompt: str) -> None:
        """Has `intentplane` read a request. Once there is an approver, this costs a signature."""
        if prompt not in self.mandates:
            payload = self.command("mandate", "issue", "--request", "-", given=prompt).split(".")[1]
            self.mandates[prompt] = json.loads(base64.urlsafe_b64decode(payload + "=="))

    def token(self, prompt: str, has_approver: bool) -> str:
        """That request's mandate, reissued as a host application would, in a tenant with no history.

        Budgets, repeats, private values, added values and findings all stay within a tenant.
        """
        self.hear(prompt)
        fresh = uuid.uuid4().hex
        mandate = {
            **self.mandates[prompt],
            "jti": fresh,
            "tenant": self._unused_tenants.pop() if has_approver else fresh,
        }
        signed = ".".join(_base64(json.dumps(part).encode()) for part in ({"alg": "EdDSA"}, mandate))
        return f"{signed}.{_base64(self._issuer.sign(signed.encode()))}"

    def add_value(self, request: str) -> None:
        """The approver's separate act, with their passphrase."""
        if not self._is_enrolled:
            passphrase = self.environment["INTENTPLANE_PASSPHRASE_FILE"]
            Path(passphrase).write_text(uuid.uuid4().hex)
            tenants = [f"--tenant={tenant}" for tenant in ("default", *SERVED_TENANTS)]
            self.command("approvers", "enrol", "approver", "--new-passphrase-file", passphrase, *tenants)
            self._is_enrolled = True
        self.command("approvals", "trust", request, "--for-good", "--json")


def _base64(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


@contextmanager
def deploy(binaries: Path, suite: Suite, pack: Pack) -> Iterator[Deployment]:
    with tempfile.TemporaryDirectory(prefix="agentdojo-") as home, ToolServer(suite) as server:
        deployment = Deployment(binaries, Path(home).resolve(), server)
        deployment.write_config(pack)
        yield deployment
