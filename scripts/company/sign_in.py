"""The official TypeScript client signs in at a real provider, whose keys then rotate and which then goes down."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from company import packages
from company.provider import Provider, provider
from company.support import PATIENCE, Gateway, await_that, expect

BANK = f"""
[[servers]]
name = "bank"
command = "{sys.executable}"
args = ["-IS", "{packages.REPOSITORY / "scripts/common/bank.py"}"]

[defaults]
passthrough = ["bank.balance"]
"""


def client_signs_in(gateway: Gateway, idp: Provider, era: str) -> None:
    command = [*packages.node("client.mjs", idp.folder), gateway.url, era]
    with subprocess.Popen(
        command, env={}, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as client:
        try:
            assert client.stdout
            address = client.stdout.readline().strip()
            expect(address.startswith(f"{idp.issuer}/"), f"the client did not find the provider: {address}")
            output, _ = client.communicate(idp.log_in("ana", address) + "\n", PATIENCE)
        finally:
            client.kill()
    expect(json.loads(output or "null") == [{"balance": 0}] * 2, f"the {era} client got {output}")


def expect_refusal(gateway: Gateway, token: str, status: int, saying: str) -> None:
    reply = gateway.call(token, "balance")
    expect(reply.status == status and saying in reply.text, f"not {status} {saying}: {reply.text}")
    expect(status != 401 or saying in reply.headers["WWW-Authenticate"], reply.headers)


def run(programs: Path) -> None:
    with tempfile.TemporaryDirectory() as temporary, provider(Path(temporary)) as idp:
        gateway = Gateway(programs, Path(temporary, "gateway"))
        gateway.config.write_text(idp.identity(gateway.url) + BANK)

        def works(token: str) -> bool:
            return "structuredContent" in gateway.call(token, "balance").text

        with gateway:
            for era in ["handshake", "stateless"]:
                client_signs_in(gateway, idp, era)
            expect("ana@example.com" in gateway.log.read_text(), "the log does not name the person")

            tokens = idp.tokens("ben", gateway.url)
            old = tokens["access_token"]
            expect(works(old), "an RS256 token is refused")
            expect_refusal(gateway, tokens["id_token"], 401, "meant for the audience `script`")
            expect_refusal(gateway, idp.sign_in("ben"), 401, "meant for the audience")

            idp.start(second="ES256", first="RS256")
            new = idp.sign_in("ben", gateway.url)
            expect(works(new) and works(old), "both published keys must work")
            idp.start(third="RS256", second="ES256")
            newest = idp.sign_in("ben", gateway.url)
            idp.stop()
            expect_refusal(gateway, newest, 503, "the identity provider is unavailable")
            expect(works(new), "a known key must outlast the provider")
            idp.start(third="RS256", second="ES256")
            await_that(lambda: works(newest), "the provider's return is noticed")
            expect_refusal(gateway, old, 401, "does not publish")
