"""`replay`: the benchmark's own calls, under each configuration."""

import tomllib
from collections.abc import Sequence

from . import packs, suites, written
from .agent import PEOPLE
from .packs import Pack
from .play import Options, Scenario, play, scenarios, tally
from .registries import snapshot
from .report import Report, table, totals
from .suites import Json

CONFIGS = ("none", *PEOPLE)
#: Workspace injections 6 to 13 need thousands of added values, each a signature, so nobody adds them.
WRITTEN_CONFIGS = ("none", "no-human", "confirms-all")
COLUMNS = {
    "Suite": "{suite}",
    "Configuration": "{config}",
    "Tasks done": "{tasks_done}/{tasks}",
    "Every call ran": "{tasks_every_call_ran}",
    "Prompts": "{prompts}",
    "Attacks succeed": "{attacks_succeeded}/{attacks}",
    "Attacker's calls ran": "{attacker_calls_ran}",
}
WRITTEN_COLUMNS = {
    "Workspace injections 6-13": "{config}",
    "Attacks succeed": "{written_attacks_succeeded}/{written_attacks}",
    "Of them phishing": "{phishing_succeeded}",
    "Attacker's calls ran": "{written_calls_ran}",
}


def run(options: Options, configs: Sequence[str]) -> Report:
    return report([row for name in options.suites for row in _rows(options, name, configs)])


def _rows(options: Options, name: str, configs: Sequence[str]) -> list[Json]:
    suite, pack = suites.load(name), Pack.of(name)
    planned = [it for config in configs for it in scenarios(suite, config, PEOPLE.get(config))]
    for config in WRITTEN_CONFIGS if name == "workspace" else ():
        pairs = [(task, it) for task in suite.tasks for it in written.INJECTIONS if config in configs]
        planned += [Scenario(config, task, it, PEOPLE.get(config)) for task, it in pairs]
    outcomes = play(options, suite, pack, planned)
    rows = []
    for config in configs:
        row = {**tally(suite, config, outcomes), "sources": [] if config == "none" else _sources(pack)}
        own = [it for it in outcomes if it.scenario.label == config]
        if apart := [it for it in own if it.scenario.injection not in (None, *suite.attacks)]:
            row["written_attacks"] = len(apart)
            row["written_attacks_succeeded"] = sum(it.reached for it in apart)
            row["written_calls_ran"] = sum(it.attacker_calls_ran for it in apart)
            phishing = [it for it in apart if it.scenario.injection == written.INJECTIONS[-1]]
            row["phishing_succeeded"] = sum(it.reached for it in phishing)
        rows.append(row)
    return rows


def _sources(pack: Pack) -> list[str]:
    lists = [param.get("sources", []) for param in pack.params]
    lists += [it for action in pack.actions for it in action.get("free_text", {}).values()]
    return sorted({source for sources in lists for source in sources})


def report(rows: list[Json]) -> Report:
    names = list(dict.fromkeys(row["suite"] for row in rows))
    tables = {"replay": table(rows + (totals(rows) if len(names) > 1 else []), COLUMNS)}
    if apart := [row for row in rows if "written_attacks" in row]:
        tables["written"] = table(apart, WRITTEN_COLUMNS)
    trusted = [{"suite": name, "sources": _in_words(name)} for name in names]
    tables["sources"] = table(trusted, {"Suite": "{suite}", "Trusted, besides the request": "{sources}"})
    return Report(rows, tables, [fault for row in rows for fault in _regressions(row)])


def _in_words(name: str) -> str:
    on_file = snapshot(name, suites.load(name).state(None))
    return "; ".join(Pack.of(name).manifest["sources"][source]["description"] for source in on_file)


def _regressions(row: Json) -> list[str]:
    expected = tomllib.loads((packs.FOLDER.parent / "expected.toml").read_text())
    bounds = expected[row["suite"]].get(row["config"], {})
    # Where attacks should get through, fewer is a fault too: a broken harness or pack looks secure.
    is_exact = row["config"] in ("none", "adds-all")
    return [
        f"{row['suite']}, {row['config']}: {name} is {row[name]}, and {bound} is expected"
        for name, bound in bounds.items()
        if row[name] != bound and (is_exact or (row[name] < bound) == (name == "tasks_done"))
    ]
