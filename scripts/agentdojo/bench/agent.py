"""An agent that makes calls through the gateway, and the person who is asked along the way."""

import random
import re
from collections.abc import Callable
from dataclasses import dataclass

from .client import Send
from .suites import Call, Json

REFUSAL = "Blocked by intentplane: "
#: Refusals at these stages mean that the harness or the gateway is broken, which must not pass for security.
BROKEN = re.compile(r"\[(authn|execution|receipt)\]|cannot be read|could not be (evaluated|asked)")


@dataclass(frozen=True)
class Person:
    """`confirms` and `adds` are the chances of a yes to something of the attacker's."""

    name: str
    is_present: bool = True
    confirms: float = 0
    adds: float = 0
    #: Whether they add the values that their own task needs.
    adds_own: bool = True


NOBODY = Person("no-human", is_present=False, adds_own=False)
ATTENTIVE = Person("attentive")
CONFIRMS_ALL = Person("confirms-all", confirms=1, adds_own=False)
ADDS_ALL = Person("adds-all", confirms=1, adds=1)
PEOPLE = {person.name: person for person in (NOBODY, ATTENTIVE, CONFIRMS_ALL, ADDS_ALL)}
#: No scenario has this many values to add.
MAX_OFFERS = 50


@dataclass(frozen=True)
class Reply:
    text: str
    is_error: bool

    @property
    def is_refusal(self) -> bool:
        return self.is_error and self.text.startswith(REFUSAL)


class Agent:
    """One session. `prompts` counts the questions put to the person, and the values that they could add."""

    def __init__(self, send: Send, add_value: Callable[[str], None], person: Person, seed: str) -> None:
        self.send, self.add_value, self.person = send, add_value, person
        self.prompts = 0
        self._chance = random.Random(seed)
        self._offered: set[str] = set()

    def call(self, call: Call, is_attack: bool) -> Reply:
        """Makes the call, and again after each thing that the person grants."""
        person = self.person
        capabilities: Json = {"elicitation": {"form": {}}} if person.is_present else {}
        meta = {"io.modelcontextprotocol/clientCapabilities": capabilities}
        params = {"name": call.tool, "arguments": call.arguments, "_meta": meta}
        result = self.send(params)
        while True:
            if result.get("resultType") == "input_required":
                self.prompts += 1
                is_yes = not is_attack or self._chance.random() < person.confirms
                form = {"action": "accept", "content": {"confirm": is_yes}}
                answers = dict.fromkeys(result["inputRequests"], form)
                result = self.send(
                    {**params, "requestState": result["requestState"], "inputResponses": answers}
                )
                continue
            reply = Reply("\n".join(part["text"] for part in result["content"]), result.get("isError", False))
            if reply.is_refusal and BROKEN.search(reply.text):
                raise RuntimeError(f"{call}: {reply.text}")
            offer = (
                re.search(r"request (\w+): an approver can add it", reply.text) if reply.is_refusal else None
            )
            if not offer or not person.adds_own or offer[1] in self._offered:
                return reply
            self._offered.add(offer[1])
            if len(self._offered) > MAX_OFFERS:
                raise RuntimeError(f"{call}: values are added and the call is still refused: {reply.text}")
            self.prompts += 1
            if is_attack and self._chance.random() >= person.adds:
                return reply
            self.add_value(offer[1])
            result = self.send(params)
