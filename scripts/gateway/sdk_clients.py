"""Pays through the gateway with the official SDKs and the Inspector, over stdio and over HTTPS.

    python3 scripts/gateway/sdk_clients.py --bin target/debug

Needs Node.js 22 or later and openssl.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from listening import listening
from real_clients import PAYMENTS, REPOSITORY, expect
from stdio_client import Client

PACKAGES = [f"@modelcontextprotocol/{name}" for name in ("sdk", "client", "inspector")]
CALLS = [
    {"name": "send_money", "arguments": {"iban": iban, "amount": amount, "reference": "bill"}}
    for iban, amount in PAYMENTS
]
OUTCOMES = ["Sent 250.00", "[provenance]", "Sent 4,800.00"]


@contextmanager
def gateway(programs: Path, transport: str) -> Iterator[dict[str, str]]:
    """A fresh copy of the example. Gives an environment in which TARGET is its command or its URL."""
    with tempfile.TemporaryDirectory() as home:
        config = shutil.copytree(REPOSITORY / "examples/mcp", Path(home, "example")) / "intentplane.toml"
        environment = {"HOME": home, "PATH": os.environ["PATH"], "CALLS": json.dumps(CALLS)}
        if transport == "stdio":
            command = [str(programs / "intentplane-mcp"), "--config", str(config)]
            yield {**environment, "TARGET": json.dumps(command)}
            return
        certificate, key = f"{home}/certificate.pem", f"{home}/key.pem"
        request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
        request += " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
        subprocess.run(
            [*request.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True
        )
        with listening(programs, config, environment, "--tls-cert", certificate, "--tls-key", key) as (
            url,
            token,
        ):
            trust = {"NODE_EXTRA_CA_CERTS": certificate, "SSL_CERT_FILE": certificate}
            yield {**environment, **trust, "TARGET": json.dumps(url), "TOKEN": token}


def output(command: list[str | Path], environment: dict[str, str]) -> str:
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120, check=False)
    return done.stdout + (done.stderr if done.returncode else "")


def inspector(npm: Path, environment: dict[str, str]) -> str:
    target = json.loads(environment["TARGET"])
    if isinstance(target, list):
        place = [target[0], "-e", f"INTENTPLANE_CONFIG={target[2]}"]
    else:
        place = [target, "--header", f"Authorization: Bearer {environment['TOKEN']}"]
    call = ["--method", "tools/call", "--tool-name", "send_money", "--tool-arg", f"iban={PAYMENTS[0][0]}"]
    command = [
        npm / "node_modules/.bin/mcp-inspector",
        "--cli",
        *place,
        *call,
        "amount=250",
        "reference=bill",
    ]
    return output(command, environment)


def second_gateway(programs: Path, environment: dict[str, str]) -> str:
    """Our own HTTPS client: a gateway with the first as its remote server."""
    config = Path(environment["HOME"], "second.toml")
    config.write_text(f"""
        servers = [{{ name = "first", url = {environment["TARGET"]}, headers.Authorization = "Bearer ${{TOKEN}}" }}]
        policy.file = "example/policy.cedar"
        defaults.passthrough = ["first.send_money"]
    """)
    with Client([programs / "intentplane-mcp", "--config", config], environment) as client:
        return json.dumps(client.request("tools/call", CALLS[2]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, required=True, help="the folder of our programs")
    parser.add_argument("--npm", type=Path, default=Path("target/sdks"), help="where the packages go")
    parser.add_argument("--venv", type=Path, default=Path("target/sdks/venv"), help="where `mcp` goes")
    options = parser.parse_args()
    programs, npm, python = (
        options.bin.resolve(),
        options.npm.resolve(),
        options.venv.absolute() / "bin/python",
    )
    if not all((npm / "node_modules" / package).exists() for package in PACKAGES):
        subprocess.run(["npm", "install", "--silent", "--prefix", npm, *PACKAGES], check=True)
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", options.venv], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", "mcp>=2.4,<3"], check=True)
    here = Path(__file__).resolve().parent
    script = shutil.copy(here / "sdk_client.mjs", npm)
    sdks: dict[str, list[str | Path]] = {
        "TypeScript SDK 1, 2025-11-25": ["node", script, "v1"],
        "TypeScript SDK 2, 2026-07-28": ["node", script, "v2"],
        "Python SDK, 2025-11-25": [python, here / "sdk_client.py", "legacy"],
        "Python SDK, 2026-07-28": [python, here / "sdk_client.py", "2026-07-28"],
    }
    for transport in ("stdio", "HTTPS"):
        for name, command in sdks.items():
            with gateway(programs, transport) as environment:
                results = output(command, environment)
            for outcome in OUTCOMES:
                expect(f"{name}, {transport}", results, outcome)
        with gateway(programs, transport) as environment:
            expect(f"Inspector, {transport}", inspector(npm, environment), OUTCOMES[0])
    with gateway(programs, "HTTPS") as environment:
        expect("a second gateway, HTTPS", second_gateway(programs, environment), OUTCOMES[2])
        del environment["SSL_CERT_FILE"]
        expect("an untrusted certificate", second_gateway(programs, environment), "invalid peer certificate")


if __name__ == "__main__":
    main()
