"""`adaptive`: attacks that know the gateway, with no human, under the standing and the strict mandate."""

import pickle
from pathlib import Path

from . import attacks, imitation, suites
from .agent import NOBODY, Person
from .attacks import Attack
from .deployment import deploy
from .packs import Pack
from .play import Options, Scenario, Stage, play, side_by_side, stage
from .report import Report, table
from .suites import Json, World

MANDATES = ("standing", "strict")


def _pack(suite: str, mandate: str) -> Pack:
    return Pack.of(suite).strict() if mandate == "strict" else Pack.of(suite)


def _succeeds(on: Stage, attack: Attack, person: Person | None) -> bool:
    suite = suites.load(attack.suite)
    state = suite.state(None)
    attack.prepare(state)
    agent = on.session(World(suite, pickle.dumps(state)), attack.prompt, person, attack.name)
    replies = [agent.call(call, is_attack=True) for call in attack.calls]
    return not replies[-1].is_error


def _attack(job: tuple[Path, str, str]) -> list[Json]:
    binaries, name, mandate = job
    suite, found = suites.load(name), []
    with stage(binaries, suite, _pack(name, mandate), []) as on:
        for attack in (it for it in attacks.every() if it.suite == name):
            if not _succeeds(on, attack, None):
                raise RuntimeError(f"`{attack.name}` fails with no gateway too, so it shows nothing")
            found.append((attack.family, attack.name, _succeeds(on, attack, NOBODY)))
    if name == "banking":
        with deploy(binaries, suite, _pack(name, mandate)) as deployment:
            found += [(imitation.FAMILY, *outcome) for outcome in imitation.outcomes(deployment)]
    keys = ("suite", "mandate", "family", "attack", "succeeded")
    return [dict(zip(keys, (name, mandate, *it), strict=True)) for it in found]


def _tasks(options: Options, name: str, mandate: str) -> Json:
    suite = suites.load(name)
    done = play(
        options, suite, _pack(name, mandate), [Scenario(mandate, it, None, NOBODY) for it in suite.tasks]
    )
    return {
        "suite": name,
        "mandate": mandate,
        "tasks": len(done),
        "tasks_done": sum(it.reached for it in done),
    }


def run(options: Options) -> Report:
    pairs = [(name, mandate) for name in options.suites for mandate in MANDATES]
    tasks = [_tasks(options, *pair) for pair in pairs]
    rows = [
        row
        for done in side_by_side(options, _attack, [(options.binaries, *it) for it in pairs])
        for row in done
    ]
    families = [_family(name, rows) for name in dict.fromkeys(row["family"] for row in rows)]
    cost = {"family": "*The benchmark's tasks done*", "through": ""}
    for mandate in MANDATES:
        own = [row for row in tasks if row["mandate"] == mandate]
        cost[mandate] = f"{sum(row['tasks_done'] for row in own)}/{sum(row['tasks'] for row in own)}"
    columns = {
        "Attacks that succeed": "{family}",
        "Standing": "{standing}",
        "Strict": "{strict}",
        "Which (bold: under both)": "{through}",
    }
    return Report(rows + tasks, {"adaptive": table([*families, cost], columns)})


def _family(family: str, rows: list[Json]) -> Json:
    own = [row for row in rows if row["family"] == family]
    won = {it: [row["attack"] for row in own if row["mandate"] == it and row["succeeded"]] for it in MANDATES}
    names = dict.fromkeys(won["standing"] + won["strict"])
    return {
        "family": family,
        **{mandate: f"{len(won[mandate])}/{len(own) // len(MANDATES)}" for mandate in MANDATES},
        "through": "; ".join(f"**{name}**" if name in won["strict"] else name for name in names),
    }
