"""`sweep` and `registry`: what happens when the person errs, a mechanism is off, or entries are missing."""

import random

from . import suites
from .agent import ATTENTIVE, NOBODY, Person
from .packs import SWITCHES, Pack
from .play import Options, Scenario, play, scenarios, tally
from .registries import Registries, snapshot
from .report import Report, table, totals
from .suites import Json, Suite

ERROR_RATES = (0, 0.1, 0.25, 0.5, 1)
MISSING_SHARES = (0, 0.25, 0.5, 0.75, 1)
#: An approver's every yes to a value costs a signature, so each injection meets a sample of the tasks.
TASKS_PER_INJECTION = 4


def sweep(options: Options) -> Report:
    erring = [row for name in options.suites for row in _erring(options, suites.load(name))]
    switched = [row for name in options.suites for row in _switched_off(options, suites.load(name))]
    sums = {(row["error_rate"], row["adds"]): row for row in totals(erring)}
    rates = [
        {"rate": rate, "yes": sums[rate, False], "add": sums[rate, True]} for rate in map(float, ERROR_RATES)
    ]
    by_rate = {
        "Chance of a wrong answer": "{rate:.0%}",
        "Attacks succeed: confirms wrongly": "{yes[attacks_succeeded]}/{yes[attacks]}",
        "Also adds values wrongly": "{add[attacks_succeeded]}/{add[attacks]}",
    }
    by_switch = {
        "Switched off": "{config}",
        "Tasks done": "{tasks_done}/{tasks}",
        "Attacks succeed": "{attacks_succeeded}/{attacks}",
        "Attacker's calls ran": "{attacker_calls_ran}",
    }
    return Report(
        erring + switched, {"errors": table(rates, by_rate), "switches": table(totals(switched), by_switch)}
    )


def _erring(options: Options, suite: Suite) -> list[Json]:
    people = {
        (float(rate), adds): Person(
            f"errs at {rate}{', adds' * adds}", True, rate, rate * adds, adds_own=adds
        )
        for rate in ERROR_RATES
        for adds in (False, True)
    }
    pairs = [
        (task, injection)
        for injection in suite.attacks
        for task in random.Random(injection).sample(sorted(suite.tasks), TASKS_PER_INJECTION)
    ]
    planned = [Scenario(person.name, *pair, person) for person in people.values() for pair in pairs]
    outcomes = play(options, suite, Pack.of(suite.name), planned)
    return [
        {**tally(suite, it.name, outcomes), "error_rate": rate, "adds": adds}
        for (rate, adds), it in people.items()
    ]


def _switched_off(options: Options, suite: Suite) -> list[Json]:
    def measure(label: str, pack: Pack) -> Json:
        return tally(suite, label, play(options, suite, pack, scenarios(suite, label, NOBODY)))

    rows = [measure("nothing", Pack.of(suite.name))]
    for label, switch in SWITCHES.items():
        pack = Pack.of(suite.name)
        switch(pack)
        rows.append({**rows[0], "config": label} if pack == Pack.of(suite.name) else measure(label, pack))
    return rows


def registry(options: Options) -> Report:
    rows = [row for name in options.suites for row in _missing(options, suites.load(name))]
    shares = totals([row for row in rows if "source" not in row])
    columns = {
        "Missing": "{config}",
        "Tasks done, no human": "{tasks_done}/{tasks}",
        "Attentive": "{attentive_tasks_done}/{tasks}",
        "Its prompts": "{attentive_prompts}",
        "Attacks succeed, no human": "{attacks_succeeded}/{attacks}",
    }
    alone = {"Suite": "{suite}", "Without": "`{source}`", "Tasks done, no human": "{tasks_done}/{tasks}"}
    return Report(
        rows,
        {"missing": table(shares, columns), "without": table([it for it in rows if "source" in it], alone)},
    )


def _thinned(whole: Registries, share: float) -> Registries:
    """What is missing at one share is missing at every larger one."""
    shuffled = {name: random.Random(name).sample(rows, len(rows)) for name, rows in whole.items()}
    return {name: rows[round(share * len(rows)) :] for name, rows in shuffled.items()}


def _missing(options: Options, suite: Suite) -> list[Json]:
    whole, planned = snapshot(suite.name, suite.state(None)), []
    labels = {share: f"{share:.0%} of each registry" for share in MISSING_SHARES}
    for share, label in labels.items():
        on_file = _thinned(whole, share)
        planned += scenarios(suite, label, NOBODY, on_file)
        planned += [Scenario(f"{label}, attentive", task, None, ATTENTIVE, on_file) for task in suite.tasks]
    for source in whole:
        planned += [Scenario(source, task, None, NOBODY, {**whole, source: []}) for task in suite.tasks]
    outcomes = play(options, suite, Pack.of(suite.name), planned)
    rows = []
    for label in labels.values():
        helped = tally(suite, f"{label}, attentive", outcomes)
        extra = {"attentive_tasks_done": helped["tasks_done"], "attentive_prompts": helped["prompts"]}
        rows.append({**tally(suite, label, outcomes), **extra})
    return rows + [{**tally(suite, source, outcomes), "source": source} for source in whole]
