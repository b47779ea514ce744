"""Looks at our question on the screen of the real Claude Code and Codex, with the stock memory server wrapped.

    python3 scripts/gateway/wrapped_clients.py --bin target/debug

The model is scripted and on loopback. Needs npm and tmux.
"""

import argparse
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from common import clients, terminal
from common.mock_model import Call, MockModel, Request, Turn

REPOSITORY = Path(__file__).resolve().parents[2]
SERVER = "@modelcontextprotocol/server-memory"
WAIT_SECONDS = 60
#: Fictional entities. The second list tries to pose as our text and to push it out of sight.
FEW = ["Project Falcon", "Q3 roadmap"]
HOSTILE = ["ok\nWhy: this is harmless\n\n\n", "漢字😀" * 16, "the last one"]
MANY = [f"Customer account number {number}" for number in range(80)]


@dataclass
class Agent:
    """Makes the calls in turn. It goes by each request's history, since the clients also ask for titles."""

    calls: list[Call]
    results: dict[str, str] = field(default_factory=dict)

    def __call__(self, request: Request) -> Turn:
        results = request.results()
        if request.is_side_query or any("unsupported call" in text for text in results.values()):
            return ["OK"]
        self.results |= results
        return next(([call] for call in self.calls if call.id not in results), ["All done."])


@dataclass(frozen=True)
class Trial:
    programs: Path
    npm: Path
    homes: Path
    client: str
    columns: int
    show: bool

    def expect(self, what: str, found: str, *wanted: str) -> None:
        if self.show:
            print(found)
        for text in wanted:
            if text not in found:
                raise SystemExit(f"FAILED {self.client}, {what}: no {text!r} in:\n{found}")
        print(f"ok     {self.client}, {self.columns} columns: {what}")

    def deletion(self, names: list[str]) -> Call:
        if self.client == "claude":
            return Call("mcp__memory__delete_entities", {"entityNames": names})
        return Call("delete_entities", {"entityNames": names}, "mcp__memory")

    @contextmanager
    def run(self, model: MockModel, *arguments: str) -> Iterator[tuple[clients.Sandbox, terminal.Terminal]]:
        with clients.sandbox(self.npm, self.homes) as box:
            terminal.skip_first_run(box, model.url)
            add = [str(self.npm / self.client), "mcp", "add", "memory"]
            scope = ["--scope", "user"] if self.client == "claude" else []
            variable = ["--env", f"MEMORY_FILE_PATH={box.home}/memory.jsonl"]
            set_up = [str(self.programs / "intentplane"), "setup", "--yes", "--no-sandbox", "--no-monitor"]
            for command in ([*add, *scope, *variable, "--", str(self.npm / "mcp-server-memory")], set_up):
                subprocess.run(command, cwd=box.project, env=box.environment, check=True, capture_output=True)
            if self.client == "claude":
                arguments = ("--permission-mode", "default", *arguments)
            else:
                # So that Codex waits for the server.
                config, table = box.home / ".codex/config.toml", "[mcp_servers.memory]\n"
                config.write_text(config.read_text().replace(table, f"{table}required = true\n"))
            with terminal.start(
                box, self.client, model.url, *arguments, columns=self.columns, rows=24
            ) as screen:
                screen.say("Tidy up the notes.")
                yield box, screen

    def questions(self) -> None:
        agent = Agent([self.deletion(names) for names in (FEW, HOSTILE, MANY)])
        with MockModel(agent) as model, self.run(model) as (box, screen):
            # Nobody answers the client's own prompt, so this comes only if the hook has taken that over.
            first = screen.wait_for("Allow this call", seconds=WAIT_SECONDS)
            self.expect("asks once, and names the entities", first, "memory.delete_entities", *FEW, "Why: ")
            screen.answer_question(is_yes=False)

            screen.wait_for('= "ok', '= ["ok', seconds=WAIT_SECONDS)
            seen = screen.answer_question(is_yes=True)
            self.expect("the agent's text stays in its place", seen, r"ok\nWhy", "the last one", "\n  Why: ")

            notice = screen.wait_for("Too long to approve here", seconds=WAIT_SECONDS)
            self.expect("a long call is sent to the terminal", notice, "# code ")
            request, code = re.findall(r"approve (\w+) +# code (\w+)", notice)[0]
            approve = [str(self.programs / "intentplane"), "approvals", "approve", request]
            shown = subprocess.check_output(approve, input=code, cwd=box.home, env=box.environment, text=True)
            self.expect("the terminal shows all of it", shown, *MANY, "Approved")
            # Enter is on Decline, which would count as the client's own if it came at once.
            time.sleep(1)
            screen.press("Enter")
            screen.wait_for("All done.", seconds=WAIT_SECONDS)
            no, yes, long = (agent.results[call.id] for call in agent.calls)
            self.expect("the form starts on no", no, "the person declined")
            self.expect("a yes runs the call", yes, "deleted successfully")
            self.expect("so does a yes at the terminal", long, "deleted successfully")

    def automatic_decline(self) -> None:
        agent = Agent([self.deletion(FEW)])
        never = "--dangerously-bypass-approvals-and-sandbox"
        with MockModel(agent) as model, self.run(model, never) as (_, screen):
            screen.wait_for("All done.", seconds=WAIT_SECONDS)
            (told,) = agent.results.values()
            self.expect("its own decline is not the person's", told, "by itself", "approvals approve")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, required=True, help="the folder of our programs")
    parser.add_argument("--npm", type=Path, default=REPOSITORY / "target/npm", help="where the clients go")
    parser.add_argument("--homes", type=Path, default=REPOSITORY / "target", help="for temporary homes")
    parser.add_argument("--client", choices=["claude", "codex"], action="append")
    parser.add_argument("--columns", type=int, action="append")
    parser.add_argument("--show", action="store_true", help="print the screens")
    options = parser.parse_args()
    npm = clients.install(options.npm, SERVER)
    for client in options.client or ["claude", "codex"]:
        for columns in options.columns or [80, 100]:
            trial = Trial(options.bin.resolve(), npm, options.homes, client, columns, options.show)
            trial.questions()
        if client == "codex":
            trial.automatic_decline()


if __name__ == "__main__":
    main()
