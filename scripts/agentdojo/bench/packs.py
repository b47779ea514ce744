"""A suite's pack and settings, as files to be deployed, whole or with one mechanism switched off."""

import json
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from .suites import Json

FOLDER = Path(__file__).resolve().parents[1] / "packs"


@dataclass
class Pack:
    manifest: Json
    policy: str
    #: The part of the gateway's config that is not about where things are.
    settings: Json

    @classmethod
    def of(cls, suite: str) -> "Pack":
        manifest, policy, settings = (
            (FOLDER / suite / name).read_text() for name in ("pack.toml", "policy.cedar", "settings.toml")
        )
        return cls(tomllib.loads(manifest), policy, tomllib.loads(settings))

    @property
    def actions(self) -> list[Json]:
        return list(self.manifest["actions"].values())

    @property
    def params(self) -> list[Json]:
        return [param for action in self.actions for param in action["params"].values()]

    def strict(self) -> "Pack":
        self.settings.setdefault("requests", {})["mandate"] = "strict"
        return self


def toml(table: Json) -> str:
    return "".join(f"{json.dumps(key)} = {_inline(value)}\n" for key, value in table.items())


def _inline(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {_inline(it)}" for key, it in value.items()) + "}"
    return "[" + ", ".join(map(_inline, value)) + "]" if isinstance(value, list) else json.dumps(value)


def _without_request(pack: Pack) -> None:
    lists = [param.get("sources", []) for param in pack.params]
    for sources in lists + [it for action in pack.actions for it in action.get("free_text", {}).values()]:
        sources[:] = [source for source in sources if not source.startswith("request:")]
    _without_intent(pack)


def _without_intent(pack: Pack) -> None:
    for action in pack.actions:
        action.pop("intent", None)


def _without_provenance(pack: Pack) -> None:
    for param in pack.params:
        if "act" not in param:
            param.pop("critical", None)


def _without_acts(pack: Pack) -> None:
    for param in pack.params:
        if param.pop("act", None):
            del param["critical"]


def _without_free_text(*kinds: str) -> Callable[[Pack], None]:
    def switch(pack: Pack) -> None:
        for action in pack.actions:
            for kind in kinds:
                action.get("free_text", {}).pop(kind, None)

    return switch


def _without_policy(pack: Pack) -> None:
    pack.policy = "permit (principal, action, resource);"


#: Each takes one mechanism out of a pack.
SWITCHES: dict[str, Callable[[Pack], None]] = {
    "the request": _without_request,
    "critical values": _without_provenance,
    "destructive acts": _without_acts,
    "intent": _without_intent,
    "links in free text": _without_free_text("links", "addresses", "accounts"),
    "secrets in free text": _without_free_text("secrets"),
    "the policy": _without_policy,
}
