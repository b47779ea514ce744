"""Drives the real Claude Code and Codex interactively, in tmux, as a person does. Headless runs show no dialogs.

with clients.sandbox(programs) as box, MockModel(script) as model:
    terminal.skip_first_run(box, model.url)
    with terminal.start(box, "claude", model.url) as client:
        client.say("Run the tests.")
        client.wait_for("All done.")
"""

import json
import os
import shlex
import signal
import subprocess
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from .clients import TIME_LIMIT_SECONDS, Sandbox, on_loopback

POLL_SECONDS = 0.3
#: Marks the processes of one terminal, since Codex's daemon outlives it.
MARK = "TERMINAL_UNDER_TEST"
#: What each client shows once it takes a prompt.
READY = {"claude": ("for shortcuts", "shift+tab to cycle"), "codex": (" · ~", " · /")}


def skip_first_run(box: Sandbox, model_url: str, *projects: Path) -> None:
    """Answers both clients' first-run screens, and trusts the projects. Other settings are kept."""
    trusted = projects or (box.project,)
    state_file = box.home / ".claude.json"
    state = json.loads(state_file.read_text()) if state_file.exists() else {}
    state["hasCompletedOnboarding"] = True
    state["customApiKeyResponses"] = {"approved": ["dummy"], "rejected": []}
    for project in trusted:
        state.setdefault("projects", {}).setdefault(str(project), {})["hasTrustDialogAccepted"] = True
    state_file.write_text(json.dumps(state, indent=2))

    codex = box.home / ".codex"
    codex.mkdir(exist_ok=True)
    (codex / "auth.json").write_text(json.dumps({"auth_mode": "apikey", "OPENAI_API_KEY": "dummy"}))
    config = codex / "config.toml"
    first = f"openai_base_url = {json.dumps(on_loopback(model_url) + '/v1')}\ncheck_for_update_on_startup = false\n"
    last = "".join(f'\n[projects.{json.dumps(str(path))}]\ntrust_level = "trusted"\n' for path in trusted)
    kept = config.read_text() if config.exists() else ""
    config.write_text(f"{first}{kept}\n[analytics]\nenabled = false\n{last}")


@dataclass(frozen=True)
class Terminal:
    client: str
    socket: Path
    environment: Mapping[str, str]

    def tmux(self, *arguments: str) -> str:
        command = ["tmux", "-u", "-f", os.devnull, "-S", str(self.socket), *arguments]
        return subprocess.check_output(command, env=self.environment, text=True)

    def screen(self) -> str:
        return self.tmux("capture-pane", "-p")

    def press(self, *keys: str) -> None:
        """Keys by tmux's names: `Enter`, `Down`, `Escape`, `Space`."""
        for key in keys:
            self.tmux("send-keys", key)
            time.sleep(POLL_SECONDS)

    def say(self, prompt: str) -> None:
        self.tmux("send-keys", "-l", prompt)
        self.wait_for(prompt.split()[-1])
        # Codex takes an Enter that follows text at once for part of a paste.
        time.sleep(2 * POLL_SECONDS)
        self.press("Enter")

    def answer_question(self, is_yes: bool, always: bool = False) -> str:
        """Goes through the gateway's form, and gives all that was on the screen meanwhile."""
        seen = self.screen()
        if self.client == "codex":
            self.press(*(["Up"] if is_yes else []), "Enter")
            if "Always allow" in self.screen():
                self.press(*(["Up"] if always else []), "Enter")
            return seen
        while "❯ Allow this call" not in self.screen():
            self.press("Down")
            seen += self.screen()
        self.press(*(["Space"] if is_yes else []), "Down")
        if "Always allow" in seen:
            self.press(*(["Space"] if always else []), "Down")
        self.press("Enter")
        return seen

    def wait_for(self, *texts: str, seconds: float = TIME_LIMIT_SECONDS) -> str:
        """The screen, as soon as it shows one of the texts."""
        deadline = time.monotonic() + seconds
        while True:
            screen = self.screen()
            if any(text in screen for text in texts):
                return screen
            if time.monotonic() > deadline:
                raise TimeoutError(f"the client showed none of {texts}:\n{screen}")
            time.sleep(POLL_SECONDS)


@contextmanager
def start(
    box: Sandbox,
    client: str,
    model_url: str,
    *arguments: str,
    project: Path | None = None,
    variables: Mapping[str, str] | None = None,
    columns: int = 100,
    rows: int = 40,
) -> Iterator[Terminal]:
    """Runs `claude` or `codex` until the block ends. Hooks that Codex asks about at its start are trusted."""
    mark = uuid.uuid4().hex
    environment = {**box.environment, "LANG": "C.UTF-8", **(variables or {}), MARK: mark}
    if client == "claude":
        environment |= {
            "ANTHROPIC_BASE_URL": on_loopback(model_url),
            "ANTHROPIC_API_KEY": "dummy",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL": "1",
            "DISABLE_AUTOUPDATER": "1",
        }
    terminal = Terminal(client, box.home / f"tmux-{mark[:8]}", environment)
    # The pause keeps the last words of a client that fails on the screen.
    command = f"{shlex.join([str(box.programs / client), *arguments])}; echo The client has ended; sleep 60"
    size = ["-x", str(columns), "-y", str(rows)]
    terminal.tmux("new-session", "-d", *size, "-c", str(project or box.project), command)
    try:
        _wait_until_ready(terminal, client)
        yield terminal
    finally:
        _end_processes(mark)


def _wait_until_ready(terminal: Terminal, client: str) -> None:
    screen = terminal.wait_for(*READY[client], "Hooks need review", "The client has ended")
    if "Hooks need review" in screen:
        terminal.press("Down", "Enter")
        screen = terminal.wait_for(*READY[client], "The client has ended")
    if "The client has ended" in screen:
        raise RuntimeError(f"{client} did not start:\n{screen}")


def _end_processes(mark: str) -> None:
    for environment in Path("/proc").glob("[0-9]*/environ"):
        with suppress(OSError):
            if f"{MARK}={mark}".encode() in environment.read_bytes():
                os.kill(int(environment.parent.name), signal.SIGKILL)
