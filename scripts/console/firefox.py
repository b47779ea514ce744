"""Someone at the console in Debian's Firefox, driven over Marionette, which can add a virtual passkey."""

import base64
import json
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from common.postgres import free_port
from person import TIMEOUT_MS

TAB, ENTER = "\ue004", "\ue007"
PREFERENCES = {
    "security.webauth.webauthn_enable_softtoken": True,
    "security.webauth.webauthn_enable_usbtoken": False,
    # Nothing but the console is reached: all else goes to a proxy that does not exist.
    "network.proxy.type": 1,
    "network.proxy.failover_direct": False,
    "network.proxy.allow_bypass": False,
    "network.proxy.http": "127.0.0.1",
    "network.proxy.ssl": "127.0.0.1",
}


def wait_for(what: str, holds: Callable[[], object]) -> None:
    deadline = time.monotonic() + TIMEOUT_MS / 1000
    while not holds():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)


class FirefoxPerson:
    """Has the methods of `Person` that `setups.py` uses."""

    def __init__(self, connection: socket.socket, screenshots: Path | None) -> None:
        self.stream, self.screenshots = connection.makefile("rwb"), screenshots
        self.receive()
        self.send("WebDriver:NewSession")
        abilities = dict.fromkeys(
            ["hasResidentKey", "hasUserVerification", "isUserVerified", "isUserConsenting"], True
        )
        self.send("WebAuthn:AddVirtualAuthenticator", protocol="ctap2_1", transport="internal", **abilities)

    def receive(self) -> Any:
        length = b"".join(iter(lambda: self.stream.read(1) or b":", b":"))
        return json.loads(self.stream.read(int(length)))

    def send(self, command: str, **parameters: object) -> Any:
        message = json.dumps([0, 1, command, parameters]).encode()
        self.stream.write(b"%d:%s" % (len(message), message))
        self.stream.flush()
        _, _, error, result = self.receive()
        assert not error, (command, error)
        return result.get("value") if isinstance(result, dict) else result

    def evaluate(self, expression: str, *arguments: object) -> Any:
        return self.send("WebDriver:ExecuteScript", script=f"return {expression}", args=arguments)

    def type(self, key: str) -> None:
        strokes = [{"type": kind, "value": key} for kind in ("keyDown", "keyUp")]
        self.send("WebDriver:PerformActions", actions=[{"type": "key", "id": "keys", "actions": strokes}])

    def visits(self, url: str) -> None:
        self.send("WebDriver:Navigate", url=url)

    def press(self, name: str, role: str = "button") -> None:
        """By keyboard, from the first control of the page or of its open question."""
        scope = "(document.querySelector('dialog') ?? document)"
        controls = f"[...{scope}.querySelectorAll('{'a' if role == 'link' else role}')]"
        target = f"{controls}.find((node) => node.textContent.includes(arguments[0]))"
        wait_for(name, lambda: self.evaluate(f"Boolean({target})", name))
        self.evaluate(f"{scope}.querySelector('a, button').focus()")
        for _ in range(200):
            if self.evaluate(f"{target} === document.activeElement", name):
                return self.type(ENTER)
            self.type(TAB)
        raise AssertionError(f"Tab never reaches {name}")

    def sees(self, *texts: str, within: str = "main") -> None:
        shown = "document.querySelector(arguments[0])?.textContent ?? ''"
        wait_for(str(texts), lambda: all(text in self.evaluate(shown, within) for text in texts))

    def confirms(self, label: str, *texts: str) -> None:
        self.sees(label, *texts, within="dialog")
        self.press(label)
        wait_for("the answer", lambda: self.evaluate("!document.querySelector('dialog')"))

    def looks(self, name: str) -> None:
        assert self.evaluate("document.documentElement.scrollWidth <= innerWidth"), f"{name} is too wide"
        assert not self.evaluate("Boolean(document.querySelector(':is(main, dialog) :is(img, script)'))")
        if self.screenshots:
            picture = self.send("WebDriver:TakeScreenshot", full=False)
            (self.screenshots / f"{name}.png").write_bytes(base64.b64decode(picture))


@contextmanager
def opened(screenshots: Path | None) -> Iterator[FirefoxPerson]:
    port, unused = free_port(), free_port()
    ports = {"marionette.port": port, "network.proxy.http_port": unused, "network.proxy.ssl_port": unused}
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile, socket.socket() as connection:
        settings = {**PREFERENCES, **ports}.items()
        lines = [f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in settings]
        (Path(profile) / "user.js").write_text("".join(lines))
        command = ["firefox-esr", "--headless", "--marionette", "--profile", profile]
        quiet = subprocess.DEVNULL
        with subprocess.Popen(
            command, env={"HOME": profile, "PATH": os.defpath}, stdout=quiet, stderr=quiet
        ) as firefox:
            try:
                wait_for("Firefox", lambda: connection.connect_ex(("127.0.0.1", port)) == 0)
                yield FirefoxPerson(connection, screenshots)
            finally:
                firefox.terminate()
