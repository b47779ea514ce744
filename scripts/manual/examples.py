"""Runs the commands that a page shows, and loads its configs."""

import json
import re
import shlex
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from . import configs
from .pages import ROOT, Page
from .project import Project

PROGRAMS = ("intentplane", "intentplane-mcp", "ember-agent")

#: These would serve until stopped, or use the network. They are parsed, and `--help` then ends them.
ONLY_PARSED = re.compile(r"intentplane-mcp|intentplane (console|login|monitor (daemon|start|model install))")
#: These need what only real use makes: a record, the encoder, a whole set-up. They may fail, but not in parsing.
MAY_FAIL = re.compile(
    r"\b(CALL|FINDING|ID|3f9a1c0be277)\b|intentplane (doctor|store accept|receipts erase|monitor calibrate)"
)
#: What a person would answer or fill in.
EDITS = {
    r"^cargo run -- ": "intentplane ",
    r"^intentplane init": "rm intentplane.toml policy.cedar && intentplane init --yes",
    r"^(intentplane (setup|install \S+))": r"\1 --yes --no-monitor --no-sandbox",
    r"^(intentplane uninstall \S+)": r"\1 --yes",
    r"^(intentplane approvers enrol)(?!.*--passkey)": r"\1 --as maria --new-passphrase-file passphrase",
    r"^(intentplane (approvers enrol(?=.*--passkey)|approvals))": r"\1 --as maria",
    r" approve$": " approve --all",
    r"--key HEX": "--key $(intentplane receipts key)",
}
#: What a page takes to have happened before it.
PREPARATION = {
    "docs/guide/sandbox.md": r"printf '\n[registries.hosts]\nhosts = []\n' >> intentplane.toml",
    "docs/guide/audit.md": "intentplane mandate renew && intentplane receipts checkpoint > anchors.jsonl",
    "docs/guide/approvals.md": "intentplane mandate renew",
}


def failures(page: Page, programs: Path) -> list[str]:
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        faults = [*config_failures(page, Project(Path(first), programs))]
        project = Project(Path(second), programs)
        faults += [*command_failures(page, project), *unknown_commands_in_prose(page, project)]
    for block in page.blocks("json"):
        try:
            json.loads(block)
        except ValueError as error:
            faults.append(f"a block is not JSON: {error}")
    return [f"{page.name}: {fault}" for fault in faults]


def run(project: Project, command: str, may_fail: bool = False) -> Iterator[str]:
    done = project.run(command)
    if done.returncode != 0 and not (may_fail and done.returncode == 1):
        yield f"`{command}` exited with {done.returncode}:\n{done.stdout[-1000:]}{done.stderr[-1000:]}"


def config_failures(page: Page, project: Project) -> Iterator[str]:
    tomls = page.blocks("toml")
    if page.name == "docs/guide/writing-a-pack.md":
        pack, lists, cases = tomls
        policy, item_rules, proofs = page.blocks("cedar")
        names = ["pack.toml", "cases.toml", "policy.cedar", "proofs.cedar"]
        for name, text in zip(
            names, [f"{pack}\n{lists}", cases, f"{policy}\n{item_rules}", proofs], strict=True
        ):
            project.write(f"refunds/{name}", text)
        for verb in ["check", "test", *(["prove"] if shutil.which("cvc5") else [])]:
            yield from run(project, f"intentplane pack {verb} refunds")
    elif page.name == "docs/reference/findings.md":
        for number, text in enumerate(tomls):
            project.write(f"../.ember/agent-monitor/rules/{number}.toml", text)
        yield from run(project, "intentplane monitor init")
    else:
        for number, text in enumerate(tomls, 1):
            project.write(f"example-{number}.toml", configs.complete(text))
            yield from run(project, f"intentplane check --config example-{number}.toml")


def command_failures(page: Page, project: Project) -> Iterator[str]:
    if page.name in PREPARATION:
        yield from run(project, PREPARATION[page.name])
    for line in (line for block in page.blocks("sh") for line in block.splitlines()):
        command = re.sub(r"\s+# .*", "", line)
        if command.startswith("claude mcp add") and " -- " in command:
            command = command.split(" -- ")[1]
            yield from run(project, f"cd {shlex.quote(str(ROOT))} && {command}")
            continue
        if not command.startswith((*PROGRAMS, "cargo run -- ")):
            continue
        if ONLY_PARSED.match(command) or ("pack prove" in command and not shutil.which("cvc5")):
            command += " --help"
        for pattern, replacement in EDITS.items():
            command = re.sub(pattern, replacement, command)
        yield from run(project, command, may_fail=bool(MAY_FAIL.search(command)))


def unknown_commands_in_prose(page: Page, project: Project) -> Iterator[str]:
    """Prose names commands loosely, so only their words and the names of their options are checked."""
    if page.name == "docs/reference/commands.md":
        return
    reference = Page.read(ROOT / "docs/reference/commands.md")
    top_level = {span.split()[0] for span in re.findall(r"^- `([^`]+)`", reference.text, re.MULTILINE)}
    for span in sorted(set(page.code_spans())):
        words = span.split()
        if len(words) < 2 or words[0] not in {*PROGRAMS, *top_level} or "=" in words:
            continue
        if re.fullmatch(r"intentplane \w+ v1", span):
            continue
        if words[0] not in PROGRAMS:
            words.insert(0, "intentplane")
        command = re.split(r" (?![a-z][a-z-]*(?: |$))", " ".join(words))[0]
        done = project.run(f"{command} --help")
        options = set(re.findall(r"--[a-z-]+", done.stdout))
        if done.returncode != 0 or any(word.startswith("--") and word not in options for word in words):
            yield f"the programs have no `{span}`"


def undocumented_keys(manual: list[Page], programs: Path) -> Iterator[str]:
    code = [text for page in manual for text in [*page.code_spans(), *page.blocks("toml")]]
    shown = set(re.findall(r"\w+", " ".join(code)))
    with tempfile.TemporaryDirectory() as home:
        project = Project(Path(home), programs)
        for kind in ("config", "pack"):
            schema = json.loads(project.run(f"intentplane schema {kind}").stdout)
            for table in [schema, *schema["definitions"].values()]:
                for key in sorted(set(table.get("properties", {})) - shown):
                    yield f"no page shows the {kind} key `{key}`"
