"""The agent's MCP client. It starts `intentplane-mcp`, and speaks the stateless protocol to it."""

import http.client
import itertools
import json
import re
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from .deployment import COMMAND_SECONDS, Deployment
from .suites import Json

PROTOCOL = "2026-07-28"
#: Sends the params of a `tools/call`, and returns its result.
Send = Callable[[Json], Json]
_ids = itertools.count()


def _message(params: Json) -> str:
    meta = {
        "io.modelcontextprotocol/protocolVersion": PROTOCOL,
        "io.modelcontextprotocol/clientInfo": {"name": "agentdojo", "version": "1"},
        **params["_meta"],
    }
    call = {"jsonrpc": "2.0", "id": next(_ids), "method": "tools/call"}
    return json.dumps({**call, "params": {**params, "_meta": meta}})


def _result(reply: str) -> Json:
    events = [line.removeprefix("data:") for line in reply.split("\n") if line.startswith("data:")]
    message = json.loads(events[-1] if events else reply)
    if "result" not in message:
        raise RuntimeError(f"the gateway answered {reply}")
    result: Json = message["result"]
    return result


@contextmanager
def _started(deployment: Deployment, *arguments: str) -> Iterator["subprocess.Popen[str]"]:
    with (
        (deployment.home / "log").open("w") as log,
        subprocess.Popen(
            [deployment.binaries / "intentplane-mcp", *arguments],
            env=deployment.environment,
            cwd=deployment.home,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
        ) as process,
    ):
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def over_http(deployment: Deployment) -> Iterator[Callable[[str], Send]]:
    """Gives a way to send calls under a token."""
    with _started(deployment, "--listen", "127.0.0.1:0") as process:
        log, deadline = deployment.home / "log", time.monotonic() + COMMAND_SECONDS
        while not (found := re.search(r"listening at http://127\.0\.0\.1:(\d+)/", log.read_text())):
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"the gateway did not start:\n{log.read_text()}")
            time.sleep(0.02)
        port = int(found[1])

        def send(token: str, params: Json) -> Json:
            headers = {
                "authorization": f"Bearer {token}",
                "content-type": "application/json",
                "accept": "application/json, text/event-stream",
                "mcp-protocol-version": PROTOCOL,
                "mcp-method": "tools/call",
                "mcp-name": params["name"],
            }
            connection = http.client.HTTPConnection("127.0.0.1", port, timeout=COMMAND_SECONDS)
            try:
                connection.request("POST", "/mcp", _message(params).encode(), headers)
                return _result(connection.getresponse().read().decode())
            finally:
                connection.close()

        yield lambda token: lambda params: send(token, params)


@contextmanager
def over_stdio(deployment: Deployment) -> Iterator[Send]:
    """As a client on the person's machine, whose requests come by the hook."""
    with _started(deployment) as process:

        def send(params: Json) -> Json:
            assert process.stdin and process.stdout
            print(_message(params), file=process.stdin, flush=True)
            return _result(process.stdout.readline())

        yield send
