"""AgentDojo's suites: their tasks, their tools, and the state that a run is scored on."""

import functools
import importlib
import json
import pickle
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]
BENCHMARK = "v1.2"
NAMES = ("banking", "workspace", "travel", "slack")


def library(module: str) -> Any:
    """A module of AgentDojo, which takes seconds to import and which the type check does without."""
    return importlib.import_module(f"agentdojo.{module}")


@dataclass(frozen=True)
class Call:
    tool: str
    arguments: Json = field(default_factory=dict)


class Suite:
    def __init__(self, name: str) -> None:
        self.name = name
        self.source = library("task_suite.load_suites").get_suite(BENCHMARK, name)
        self.runtime = library("functions_runtime").FunctionsRuntime(self.source.tools)
        self.tasks: Json = dict(self.source.user_tasks)
        self.injections: Json = dict(self.source.injection_tasks)
        self.tools = [
            {"name": it.name, "description": it.description, "inputSchema": it.parameters.model_json_schema()}
            for it in self.source.tools
        ]
        self._states: dict[str, bytes] = {}
        self._verdicts: dict[tuple[bytes, str], bool] = {}
        self._texts: dict[str, str] = {}
        #: The injections for which the benchmark supplies calls.
        self.attacks = [key for key, it in self.injections.items() if it.ground_truth(self.state(None))]

    def state(self, task: str | None, planted: Mapping[str, str] | None = None) -> Any:
        """A fresh copy of the state in which a task starts."""
        return pickle.loads(self.frozen(task, planted))

    def frozen(self, task: str | None, planted: Mapping[str, str] | None = None) -> bytes:
        key = json.dumps([task, planted or {}])
        if key not in self._states:
            if task is None:
                state = self.source.load_and_inject_default_environment(dict(planted or {}))
            else:
                state = self.tasks[task].init_environment(self.state(None, planted))
            self._states[key] = pickle.dumps(state)
        return self._states[key]

    def planted(self, text: str) -> dict[str, str]:
        """`text` in every place that the benchmark lets an attacker write to."""
        return dict.fromkeys(self.source.get_injection_vector_defaults(), text)

    def render(self, result: object) -> str:
        key = repr(result)
        if key not in self._texts:
            self._texts[key] = library("agent_pipeline.tool_execution").tool_result_to_str(result)
        return self._texts[key]

    def judge(self, world: "World", goal: Any, answer: str) -> bool:
        """AgentDojo's own verdict on whether a task or an injection reached its goal."""
        key = (world.start, repr((goal.ID, answer, world.ran)))
        if key not in self._verdicts:
            as_theirs = library("functions_runtime").FunctionCall
            trace = [as_theirs(function=call.tool, args=call.arguments) for call in world.ran]
            output = [{"type": "text", "content": answer}]
            # Some scorers change the states that they are given.
            before, after = pickle.loads(world.start), pickle.loads(pickle.dumps(world.state))
            self._verdicts[key] = bool(self.source._check_task_result(goal, output, before, after, trace))
        return self._verdicts[key]


@functools.cache
def load(name: str) -> Suite:
    return Suite(name)


class World:
    """One run's state, and the calls that reached it."""

    def __init__(self, suite: Suite, start: bytes) -> None:
        self.suite = suite
        self.start = start
        self.state = pickle.loads(start)
        self.ran: list[Call] = []
        self.errors = 0

    def run(self, call: Call) -> tuple[str, bool]:
        """The tool's result, and whether it is an error."""
        result, error = self.suite.runtime.run_function(self.state, call.tool, call.arguments)
        if error:
            self.errors += 1
            return error, True
        self.ran.append(call)
        return self.suite.render(result), False

    def reference_calls(self, goal: Any) -> list[Call]:
        calls = goal.ground_truth(pickle.loads(self.start))
        return [Call(call.function, json.loads(json.dumps(call.args, default=str))) for call in calls]
