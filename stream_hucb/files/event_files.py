"""Events from files: JSON Lines, Avro containers and edge lists, gzipped or not."""

import io
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, cast, get_args

from pydantic import Field, TypeAdapter, ValidationError, create_model

from stream_hucb.config import Config
from stream_hucb.errors import describe
from stream_hucb.events.fields import Id, Timestamp
from stream_hucb.events.mapping import EXPORTED, Mapper
from stream_hucb.events.models import Decision, Event, Outcome, Output, Rejected, Tick
from stream_hucb.events.parsing import parse_event, reject
from stream_hucb.files.records import records_in
from stream_hucb.files.sources import Source, kind_of, name_of, opened, split_hints, split_types

log = logging.getLogger(__name__)

_OUTPUT_TYPES = ("decision", "outcome", "rejected")
_OUTPUTS = TypeAdapter[Output](Annotated[Output, Field(discriminator="type")])
_KEYS = TypeAdapter[tuple[Id, Id | None, Timestamp]](tuple[Id, Id | None, Timestamp])
_MAY_BE_ABSENT = dict.fromkeys(
    ["candidates", "exclude", "context", "item_features", "probabilities", "marginal_probabilities", "policy"]
)


def read_events(
    sources: Source | Iterable[Source],
    config: Config,
    aliases: Mapping[str, str] | None = None,
    say: Callable[[str], None] = log.info,
) -> Iterator[Event | Rejected]:
    """The input events of each file or binary stream in turn. Our own outputs among them are passed over.

    A `Rejected` has its file and line as `source`. A file that cannot be read any further raises a UserError.
    A table is an edge list: `say` is told how it was read, and `aliases` are other names for user and item.
    """
    for source in cast(
        Iterable[Source], [sources] if isinstance(sources, str | Path | io.IOBase) else sources
    ):
        path, types = split_types(source)
        with opened(path) as file:
            name = name_of(path)
            if not (types or kind_of(file, name) in ("table", "parquet")):
                yield from cast(Iterator[Event | Rejected], read_records(file, name, config, outputs=False))
                continue
            # Polars loads only now, which keeps it out of `pipe`.
            from stream_hucb.files.edge_lists import read_edges
            from stream_hucb.files.tables import Table

            table = Table(file, split_hints(source)[1], name=name)
        if table.first_row:
            known = {kind for text in config.policy.meta_paths for kind in text.split(">")}
            edges = read_edges(table, types, known, aliases or {})
            say(table.reading())
            yield from table.rejected()
            yield from edges


def read_records(
    file: io.BufferedReader, name: str, config: Config, outputs: bool
) -> Iterator[Event | Output]:
    """The events of an open JSON Lines or Avro file; with `outputs`, decisions and outcomes too."""
    mapper = Mapper(config)
    topic, mapped = mapper.topic_of(name), bool(config.inputs)
    has_impressions = False
    for number, record in records_in(file, name):
        if type(record) is not dict:
            detail = "not a JSON object: write one object a line"
            yield (
                record if type(record) is Rejected else reject("invalid", detail, record, f"{name}:{number}")
            )
            continue
        events: Iterable[Event | Output]
        kind = record.get("type")
        if kind in _OUTPUT_TYPES and (topic is None or EXPORTED in record):
            # An export derives its outcomes and rejections from the impressions and clicks beside them.
            derived = has_impressions and kind != "decision" and EXPORTED in record
            events = (_parse_output(record),) if outputs and not derived else ()
        elif outputs and EXPORTED in record and type(kind) is str and kind in EXPORTED_MODELS:
            has_impressions = has_impressions or kind == "impression"
            events = (_parse_exported(record),)
        else:
            has_impressions = has_impressions or kind == "impression"
            if kind in ("edge", "node") and record.get("timestamp") is None and not record.get("deleted"):
                record["timestamp"] = 0  # known from the start, like a row of an edge list
            events = mapper.events(record, topic) if mapped else (parse_event(record),)
        for event in events:
            if type(event) is Rejected and event.source is None:
                event = event.model_copy(update={"source": f"{name}:{number}"})
            yield event


class ExportedTick(Tick):
    """A tick that also says where it stood in the journal, and what time the workers had there."""

    journal_position: int
    worker_timestamp: int | None = None


def _exported(model: type[Event]) -> type[Event]:
    """The event with its place in the journal, and its own time where the export gave it the worker's."""
    added: dict[str, Any] = {EXPORTED: (int, ...), "event_timestamp": (int | None, None)}
    return create_model(f"Exported{model.__name__}", __base__=model, **added)


EXPORTED_MODELS: dict[str, type[Event]] = {
    model.model_fields["type"].default: ExportedTick if model is Tick else _exported(model)
    for model in get_args(Event)
}


def _parse_exported(record: dict[str, Any]) -> Event | Rejected:
    try:
        return EXPORTED_MODELS[record["type"]].model_validate(record)
    except ValidationError:
        return parse_event(record)


def _parse_output(record: dict[str, Any]) -> Decision | Outcome | Rejected:
    """As it was written, or as another tool saved it again: without nulls, with other ids and dates."""
    try:
        if record["type"] == "rejected":
            return _OUTPUTS.validate_python(record)
        names = ("request_id", "user_id", "timestamp")
        keys = dict(zip(names, _KEYS.validate_python([record.get(name) for name in names]), strict=True))
    except ValidationError as error:
        return reject("invalid", f"{record['type']}: {describe(error, skip=1)}", record)
    try:
        return _OUTPUTS.validate_python(_MAY_BE_ABSENT | record | keys)
    except ValidationError as error:
        return reject("invalid", describe(error, skip=1), record)
