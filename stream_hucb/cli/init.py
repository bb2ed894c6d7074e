"""`init`: a commented settings file to start from."""

import json
from itertools import chain, islice
from pathlib import Path
from string import Template
from typing import TYPE_CHECKING, Annotated, Any

import typer

from stream_hucb.cli.options import Items
from stream_hucb.errors import UserError

if TYPE_CHECKING:
    from stream_hucb.config import Config

_SAMPLE = 100_000


def init(
    file: Annotated[Path, typer.Argument(help="The file to write.")] = Path("stream-hucb.toml"),
    graph: Annotated[
        list[str] | None,
        typer.Option(
            "--graph",
            "--edges",
            metavar="FILE",
            help="Edge and node events, or an edge list, to suggest meta-paths from. May be repeated.",
        ),
    ] = None,
    items: Items = None,
    bootstrap_servers: Annotated[str, typer.Option(help="Kafka's host:port.")] = "localhost:9092",
    prefix: Annotated[str, typer.Option(help="What the topics' names start with.")] = "stream-hucb",
) -> None:
    """Write a commented settings file."""
    from importlib.resources import files

    from stream_hucb.config import Config

    if file.exists():
        raise UserError(f"{file} exists: name another file, or delete it")
    config = Config().changed({"kafka.bootstrap_servers": bootstrap_servers, "kafka.prefix": prefix})
    if graph:
        config = config.changed(_suggested(graph, config))
    if items:
        paths = dict.fromkeys([*_proposed(items), *config.policy.meta_paths])
        config = config.changed({"policy.meta_paths": list(paths)})
    values = dict(config.policy) | dict(config.feedback) | dict(config.kafka)
    template = Template(files("stream_hucb.config").joinpath("starter.toml").read_text(encoding="utf-8"))
    text = template.substitute({name: _as_toml(values[name]) for name in template.get_identifiers()})
    file.write_text(text, encoding="utf-8")
    print(
        f"Wrote {file}. Give it to warm, serve or run with -c. On Kafka, first: stream-hucb check -c {file}"
    )


def _proposed(items: str) -> list[str]:
    from stream_hucb.files.catalogue import read_catalogue

    catalogue = read_catalogue(items)
    print(catalogue.reading)
    if skipped := catalogue.rejected:
        print(f"Skipped {len(skipped)} bad rows; the first is {skipped[0].source}: {skipped[0].detail!r}")
    if catalogue.meta_paths:
        print(f"Suggested meta-paths: {_as_toml(catalogue.meta_paths)}")
    else:
        print("No meta-path to suggest: that takes a column of text whose values several items share.")
    return catalogue.meta_paths


def _suggested(graph: list[str], config: Config) -> dict[str, Any]:
    from stream_hucb.events import Rejected
    from stream_hucb.files.event_files import read_events
    from stream_hucb.files.survey import GraphSurvey

    events = list(chain.from_iterable(islice(read_events(each, config), _SAMPLE) for each in graph))
    if skipped := [event for event in events if isinstance(event, Rejected)]:
        print(f"Skipped {len(skipped)} bad records; the first is {skipped[0].source}: {skipped[0].detail!r}")
    if events and len(skipped) == len(events):
        print("These are not our events. Map your own feed with [[inputs]]; `check` then suggests paths.")
        return {}
    survey = GraphSurvey(events)
    paths = survey.suggestions()
    if paths:
        print(f"Suggested meta-paths: {_as_toml(paths)}")
    else:
        print(
            "No meta-path to suggest: that takes edges which relate nodes of the types user or item. "
            f"The sample's edges have the types {_as_toml(survey.node_types)}."
        )
    length = max(survey.feature_lengths, key=survey.feature_lengths.__getitem__, default=0)
    return {"policy.meta_paths": paths, "policy.feature_dimensions": length}


def _as_toml(value: object) -> str:
    # JSON's strings, numbers and lists are TOML too, but for its surrogate pairs.
    text = json.dumps(value, ensure_ascii=False)
    return "".join(each if each.isprintable() else f"\\U{ord(each):08x}" for each in text)
