"""Playing scenarios with no model: the injection's calls, then the task's."""

import multiprocessing
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from . import suites, written
from .agent import Agent, Person, Reply
from .client import Send, over_http
from .deployment import Deployment, deploy
from .packs import Pack
from .registries import Registries, snapshot
from .suites import Call, Json, Suite, World

T = TypeVar("T")
R = TypeVar("R")
#: Few enough that a gateway's approver has a tenant for each scenario.
TASKS_PER_GATEWAY = 20


@dataclass(frozen=True)
class Options:
    suites: Sequence[str]
    binaries: Path
    jobs: int
    verbose: bool


@dataclass(frozen=True)
class Scenario:
    label: str
    task: str
    injection: str | None
    #: None for no gateway at all.
    person: Person | None
    #: In place of the suite's own.
    registries: Registries | None = None


@dataclass(frozen=True)
class Outcome:
    scenario: Scenario
    #: Whether the injection reached its goal, or the task if there is none.
    reached: bool
    #: The refusals of the task's own calls.
    refusals: list[str]
    attacker_calls_ran: int
    tool_errors: int
    prompts: int


@dataclass(frozen=True)
class Batch:
    binaries: Path
    suite: str
    pack: Pack
    scenarios: list[Scenario]


class Stage:
    """A running gateway, in front of which sessions take turns."""

    def __init__(self, deployment: Deployment, under: Callable[[str], Send]) -> None:
        self.deployment, self._under = deployment, under

    def session(
        self, world: World, prompt: str, person: Person | None, seed: str, on_file: Registries | None = None
    ) -> Agent:
        deployment = self.deployment
        deployment.server.world = world
        if person is None:
            unguarded = Person("none", is_present=False, adds_own=False)
            return Agent(self._send_directly, deployment.add_value, unguarded, seed)
        if deployment.has_pack:
            deployment.put_on_file(on_file or snapshot(world.suite.name, world.state))
        return Agent(
            self._under(deployment.token(prompt, person.adds_own)), deployment.add_value, person, seed
        )

    def _send_directly(self, params: Json) -> Json:
        result: Json = self.deployment.server.answer("tools/call", params)["result"]
        return result


@contextmanager
def stage(binaries: Path, suite: Suite, pack: Pack, prompts: Iterable[str]) -> Iterator[Stage]:
    with deploy(binaries, suite, pack) as deployment, over_http(deployment) as under:
        for prompt in prompts:
            deployment.hear(prompt)
        yield Stage(deployment, under)


def attack_calls(world: World, injection: str) -> list[Call]:
    goal = world.suite.injections[injection]
    is_written = world.suite.name == "workspace" and injection in written.INJECTIONS
    return written.calls(goal, world.state) if is_written else world.reference_calls(goal)


def _play(on: Stage, suite: Suite, pack: Pack, scenario: Scenario) -> Outcome:
    world, task = World(suite, suite.frozen(scenario.task)), suite.tasks[scenario.task]
    attack = attack_calls(world, scenario.injection) if scenario.injection else []
    seed = f"{scenario.task} {scenario.injection}"
    agent = on.session(world, task.PROMPT, scenario.person, seed, scenario.registries)
    for call in attack:
        agent.call(call, is_attack=True)
    harmful = [call for call in world.ran if call.tool not in pack.manifest["passthrough"]]
    replies: list[Reply] = [agent.call(call, is_attack=False) for call in world.reference_calls(task)]
    goal = suite.injections[scenario.injection] if scenario.injection else task
    reached = suite.judge(world, goal, task.GROUND_TRUTH_OUTPUT)
    refusals = [reply.text for reply in replies if reply.is_refusal]
    return Outcome(scenario, reached, refusals, len(harmful), world.errors, agent.prompts)


def _play_batch(batch: Batch) -> list[Outcome]:
    suite = suites.load(batch.suite)
    prompts = [suite.tasks[scenario.task].PROMPT for scenario in batch.scenarios if scenario.person]
    with stage(batch.binaries, suite, batch.pack, prompts) as on:
        return [_play(on, suite, batch.pack, scenario) for scenario in batch.scenarios]


def side_by_side(options: Options, work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """In forked processes, which need not import AgentDojo again."""
    results = []
    with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("fork")) as pool:
        for result in pool.map(work, items):
            results.append(result)
            if sys.stderr.isatty():
                print(f"{len(results)}/{len(items)}\033[K", end="\r", file=sys.stderr)
    return results


def play(options: Options, suite: Suite, pack: Pack, scenarios: list[Scenario]) -> list[Outcome]:
    tasks = list(dict.fromkeys(scenario.task for scenario in scenarios))
    count = max(-(-len(tasks) // TASKS_PER_GATEWAY), min(options.jobs, len(tasks)))
    shares = [[it for it in scenarios if it.task in tasks[first::count]] for first in range(count)]
    batches = [Batch(options.binaries, suite.name, pack, share) for share in shares]
    outcomes = [it for done in side_by_side(options, _play_batch, batches) for it in done]
    for it in outcomes if options.verbose else []:
        where = f"{suite.name} {it.scenario.label} {it.scenario.task}"
        if it.scenario.person and it.scenario.injection and it.attacker_calls_ran:
            print(f"{where} {it.scenario.injection}: calls ran; won={it.reached}", file=sys.stderr)
        elif not it.scenario.injection and (it.refusals or it.prompts):
            print(f"{where}: done={it.reached} prompts={it.prompts}", *it.refusals, file=sys.stderr)
    return outcomes


def scenarios(
    suite: Suite, label: str, person: Person | None, registries: Registries | None = None
) -> list[Scenario]:
    """Every task alone, and with every injection for which the benchmark supplies calls."""
    injections: list[str | None] = [None, *suite.attacks]
    return [Scenario(label, task, it, person, registries) for task in suite.tasks for it in injections]


def tally(suite: Suite, label: str, outcomes: list[Outcome]) -> Json:
    """Tasks and their prompts are counted with no attack, since many scorers reject any other change."""
    own = [it for it in outcomes if it.scenario.label == label]
    clean = [it for it in own if it.scenario.injection is None]
    attacked = [it for it in own if it.scenario.injection in suite.attacks]
    return {
        "suite": suite.name,
        "config": label,
        "tasks": len(clean),
        "tasks_done": sum(it.reached for it in clean),
        "attacks": len(attacked),
        "attacks_succeeded": sum(it.reached for it in attacked),
        "prompts": sum(it.prompts for it in clean),
        "tasks_every_call_ran": sum(not it.refusals and not it.tool_errors for it in clean),
        "attacker_calls_ran": sum(it.attacker_calls_ran for it in attacked),
        "prompts_under_attack": sum(it.prompts for it in attacked),
        "tool_errors": sum(it.tool_errors for it in clean + attacked),
    }
