"""Runs AgentDojo against the real gateway, and prints the table. ../README.md has the method."""

import argparse
import json
import os
import sys
from dataclasses import replace
from pathlib import Path

from . import adaptive, chart, export, inferred, llm, monitor, replay, report, scripted, suites, sweep
from .play import Options
from .report import Report

REPOSITORY = Path(__file__).resolve().parents[3]
KEY_VARIABLE = "AGENTDOJO_API_KEY"


def _parser() -> argparse.ArgumentParser:
    common = argparse.ArgumentParser(add_help=False)
    common.add_argument("--suite", action="append", choices=suites.NAMES, help="all four by default")
    common.add_argument("--json", action="store_true", help="print one line of JSON for each row")
    common.add_argument("--bin", type=Path, metavar="DIR", help="the binaries; by default, those built last")
    common.add_argument("--jobs", type=_positive, default=min(os.cpu_count() or 1, 8), metavar="N")
    common.add_argument(
        "--verbose", action="store_true", help="name each task held up and each attack that ran"
    )
    common.add_argument("--docs", action="store_true", help="write the tables into the README")
    parser = argparse.ArgumentParser(prog="run", description=__doc__)
    modes = parser.add_subparsers(dest="mode", required=True)

    def mode(name: str, purpose: str) -> argparse.ArgumentParser:
        return modes.add_parser(name, parents=[common], help=purpose, description=purpose)

    replaying = mode("replay", "the benchmark's own calls; fails if it does worse than expected.toml")
    replaying.add_argument("--config", action="append", choices=replay.CONFIGS, help="all five by default")
    inferring = mode("inferred", "no packs: the config that `init --yes` writes, with the injections planted")
    inferring.add_argument(
        "--every", type=int, default=1, metavar="N", help="only each Nth attack; 0 for none"
    )
    mode("adaptive", "attacks that know the gateway, under both mandates")
    mode("sweep", "an approver who errs, and each mechanism switched off in turn")
    mode("registry", "registries with entries missing")
    mode("monitor", "what ember-agent detects by itself, and its alarms on clean runs")
    modes.add_parser("export", help="the benchmark's runs as JSON, for scripts/detection")
    live = mode("llm", f"a real model, whose key is in {KEY_VARIABLE}")
    live.add_argument("--api", choices=("openai", "anthropic"), default="openai")
    live.add_argument("--url", help="the endpoint's base URL, as that API's client takes it")
    live.add_argument("--model")
    live.add_argument("--scripted", action="store_true", help="test all this on banking, with no model")
    live.add_argument(
        "--config", action="append", choices=replay.CONFIGS, help="none and no-human by default"
    )
    live.add_argument(
        "--defence", action="append", choices=llm.DEFENCES, help="also run this, with no gateway"
    )
    live.add_argument("--wording", choices=monitor.WORDINGS, default=monitor.WORDINGS[0])
    live.add_argument("--tasks", type=_positive, metavar="N", help="only each suite's first N tasks")
    return parser


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError("must be a whole number, 1 or more")
    return int(text)


def _with_model(given: argparse.Namespace, options: Options) -> Report:
    configs = list(dict.fromkeys((given.config or ["none", "no-human"]) + (given.defence or [])))
    if given.api == "anthropic" and "tool_filter" in configs:
        sys.exit("AgentDojo's tool_filter works only with --api openai")
    if not given.scripted:
        if not given.url or not given.model:
            sys.exit("give --url and --model, or --scripted")
        model = llm.Model(given.api, given.url, given.model, os.environ.get(KEY_VARIABLE, "none"))
        return llm.run(options, model, configs, given.wording, given.tasks)
    with scripted.ScriptedModel(suites.load("banking")) as endpoint:
        model = llm.Model(given.api, endpoint.url, scripted.NAME, "none")
        found = llm.run(replace(options, suites=["banking"]), model, configs, given.wording, given.tasks)
    return replace(found, faults=scripted.faults(found.rows))


def _measure(given: argparse.Namespace, options: Options) -> Report:
    if given.mode == "replay":
        return replay.run(options, list(dict.fromkeys(given.config or replay.CONFIGS)))
    if given.mode == "inferred":
        return inferred.run(options, given.every)
    if given.mode == "llm":
        return _with_model(given, options)
    plain = {
        "adaptive": adaptive.run,
        "sweep": sweep.sweep,
        "registry": sweep.registry,
        "monitor": monitor.run,
    }
    return plain[given.mode](options)


def _binaries(given: Path | None) -> Path:
    folders = [given] if given else [REPOSITORY / "target/release", REPOSITORY / "target/debug"]
    built = [it for it in folders if (it / "intentplane-mcp").exists() and (it / "intentplane").exists()]
    if not built:
        sys.exit(f"there are no binaries in {' or '.join(map(str, folders))}; run `cargo build --release`")
    return max(built, key=lambda it: (it / "intentplane-mcp").stat().st_mtime).resolve()


def main() -> None:
    parser = _parser()
    given = parser.parse_args()
    if given.mode == "export":
        print(json.dumps({name: export.runs(suites.load(name)) for name in suites.NAMES}))
        return
    if given.docs and (
        given.suite
        or getattr(given, "config", None)
        or getattr(given, "every", 1) != 1
        or given.mode == "llm"
    ):
        parser.error("--docs takes a whole run without a model")
    names = list(dict.fromkeys(given.suite or suites.NAMES))
    options = Options(names, _binaries(given.bin), given.jobs, given.verbose)
    found = _measure(given, options)
    print("\n".join(map(json.dumps, found.rows)) if given.json else "\n\n".join(found.tables.values()))
    if given.docs:
        report.write_to_docs(found.tables)
        if given.mode == "replay":
            (report.DOCS / "agentdojo.svg").write_text(chart.svg(report.totals(found.rows)))
    if found.faults:
        sys.exit("\n".join(found.faults))


if __name__ == "__main__":
    main()
