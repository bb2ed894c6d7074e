"""`status`: how a deployment is doing."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from stream_hucb.cli.deployment import DataFolder
from stream_hucb.cli.options import ConfigFile
from stream_hucb.cli.output import printable
from stream_hucb.cli.remote import ServerUrl, call, server_of


def status(
    config_file: ConfigFile = None,
    url: ServerUrl = None,
    data: DataFolder = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, as GET /v1/status gives it.")] = False,
) -> None:
    """Show a deployment's traffic, its experiment's result, and what is wrong with its data."""
    facts = _facts(config_file, url, data)
    if as_json:
        print(json.dumps(facts, indent=2))
        return
    for line in _lines(facts):
        print(printable(line))


def _facts(config_file: Path | None, url: str | None, data: Path | None) -> dict[str, Any]:
    from stream_hucb.config import load_config

    config = load_config(config_file)
    if server := server_of(config, url, data):
        return call(config, server, "/v1/status")
    if data:
        from stream_hucb.local import history as local

        return local.present_state(data, config if config_file else None).status()
    from stream_hucb.kafka.client.clients import plain_errors
    from stream_hucb.kafka.journal.history import present_state

    with plain_errors():
        return present_state(config).status()


def _lines(facts: dict[str, Any]) -> Iterator[str]:
    sizes = ", ".join(f"{name.replace('_', ' ')} {count:,}" for name, count in facts["sizes"].items())
    yield f"Policy {facts['policy']}, at model_version {facts['model_version']:,}: {sizes}."
    if facts["surfaces"]:
        header = ["surface", "decisions", "slates", "clicks", "clicks per slate"]
        yield from ("", *_table([header, *map(_surface_row, facts["surfaces"])]))
    if experiment := facts["experiment"] or facts["last_experiment"]:
        title = "Experiment" if facts["experiment"] else "Ended experiment"
        yield from ("", f"{title} {experiment['name']}, with the goal {experiment['goal']}:")
        header = ["variant", "policy", "users", "goal per user", "lift", "verdict"]
        variants = experiment["variants"]
        yield from _table([header, *(_variant_row(variant, variants[0]) for variant in variants)])
        yield experiment["summary"]
    rejected = facts["http"]["rejected_events"]["counts"] if "http" in facts else {}
    yield from ("", "Problems:" if facts["problems"] or rejected else "No problems were found in the data.")
    for reason, times in rejected.items():
        yield f"- {reason} ({times:,}): This server rejected posted events. --json shows the latest."
    for problem in facts["problems"]:
        count = "" if problem["count"] is None else f" ({problem['count']:,})"
        yield from (f"- {problem['kind']}{count}: {problem['meaning']}", f"  {problem['advice']}")


def _surface_row(surface: dict[str, Any]) -> list[str]:
    rate = f"{surface['clicks'] / surface['slates']:.4f}" if surface["slates"] else "-"
    counts = (f"{surface[name]:,}" for name in ("decisions", "slates", "clicks"))
    return [surface["surface"] or "(none)", *counts, rate]


def _variant_row(variant: dict[str, Any], control: dict[str, Any]) -> list[str]:
    """With few users an interval or a lift means nothing, so they are left out."""
    from stream_hucb.experiments.statistics import LEAST_USERS

    enough = variant["users"] >= LEAST_USERS
    mean = _interval(variant["mean"] if enough else variant["mean"] | {"low": None}, ".4g")
    lift = _interval(variant["lift"] if enough and control["users"] >= LEAST_USERS else None, "+.1%")
    verdict = variant["verdict"] if variant["lift"] else "(control)"
    return [variant["name"], variant["policy"], f"{variant['users']:,}", mean, lift, verdict]


def _interval(numbers: dict[str, float | None] | None, form: str) -> str:
    if numbers is None or numbers["value"] is None:
        return "-"
    value, low, high = numbers["value"], numbers["low"], numbers["high"]
    return f"{value:{form}}" + ("" if low is None else f" ({low:{form}} to {high:{form}})")


def _table(rows: list[list[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows)
