"""Makes a model to start from, out of a plain history or a log of shown slates, and a catalogue."""

import tempfile
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import polars as pl

from stream_hucb.config import Config
from stream_hucb.errors import UserError
from stream_hucb.evaluation import replay
from stream_hucb.evaluation.logs.health import Health, explain
from stream_hucb.evaluation.logs.log import Log
from stream_hucb.evaluation.playback import Advance, Playback, in_order
from stream_hucb.events import Edge, Event, Node, Rejected
from stream_hucb.files.catalogue import read_catalogue
from stream_hucb.files.edge_lists import is_edge_list
from stream_hucb.files.event_files import read_events
from stream_hucb.files.history import history_of, is_history
from stream_hucb.files.sources import files_in, split_types
from stream_hucb.files.tables import Table
from stream_hucb.processor import Processor
from stream_hucb.storage.entries import EdgeChanged, GraphLoaded, NodeChanged, Restarted

# Is told how many acts there are to go through.
Progress = Callable[[int], Advance]


def unseen(_: int) -> Advance:
    return lambda _: None


def warm(
    log: Log, config: Config, items: str | Path | None = None, progress: Progress = unseen
) -> tuple[Processor, Health]:
    """A processor that has learned the log and the catalogue in `items`, and is ready for new traffic."""
    health = Health()
    config, nodes = with_catalogue(config, items, log, health)
    with ExitStack() as cleanup:
        log = log.rereadable(cleanup)
        if tables := _history_tables(log, config):
            aliases = {name: ours for table in tables for name, ours in table.aliases().items()}
            graph = [*nodes, *read_events(log.graphs, config, aliases, health.note)]
            if all(map(_is_undated, graph)) and (frame := _acts(tables, health)).height:
                return _learn(frame, graph, config, health, progress), health
        if nodes:
            file = Path(cleanup.enter_context(tempfile.TemporaryDirectory()), "catalogue")
            file.write_text("".join(node.model_dump_json() + "\n" for node in nodes), encoding="utf-8")
            log = replace(log, graphs=[file, *log.graphs])
        processor, of_log = replay.warm(log, config)
    of_log.notes = list(dict.fromkeys(health.notes + of_log.notes))
    of_log.problems += health.problems
    of_log.examples += health.examples
    return processor, of_log


def with_catalogue(
    config: Config, items: str | Path | None, log: Log, health: Health
) -> tuple[Config, list[Node]]:
    """The catalogue's items, and the settings with its meta-paths if they name none."""
    if items is None:
        return config, []
    catalogue = read_catalogue(items, log.columns)
    note_reading(health, catalogue.reading, catalogue.rejected)
    if catalogue.meta_paths and not config.policy.meta_paths:
        config = config.changed({"policy.meta_paths": catalogue.meta_paths})
        paths = ", ".join(f'"{path}"' for path in config.policy.meta_paths)
        health.note(f"From the catalogue: policy.meta_paths = [{paths}]")
    return config, catalogue.nodes


def note_reading(health: Health, reading: str, rejected: Iterable[Rejected]) -> None:
    for line in reading.splitlines():
        health.note(line)
    for row in rejected:
        health.reject(row)


def graph_entries(
    events: Iterable[Event | Rejected], processor: Processor, health: Health
) -> Iterable[NodeChanged | EdgeChanged]:
    for event in events:
        output, entry = processor.handle_one(event)
        if isinstance(output, Rejected):
            health.reject(output)
        if isinstance(entry, NodeChanged | EdgeChanged):
            yield entry


def _history_tables(log: Log, config: Config) -> list[Table]:
    """All the log's files, if each is a table of acts. Otherwise none."""
    tables = []
    for file in (file for path in log.paths for file in files_in(path)):
        if log.format not in ("auto", "table", "csv", "parquet"):
            return []
        if split_types(file)[1] or not log.is_table(file, config):
            return []
        table = Table(file, log.columns, by_option=True)
        is_named = log.columns.keys() & {"reward", "user_id", "session_id"}
        if not table.first_row or (not is_named and is_edge_list(table)) or not is_history(table):
            return []
        tables.append(table)
    return tables


def _is_undated(event: Event | Rejected) -> bool:
    return isinstance(event, Rejected) or (isinstance(event, Node | Edge) and not event.timestamp)


def _acts(tables: list[Table], health: Health) -> pl.DataFrame:
    """It empties `tables`, since their text takes much memory."""
    parts = []
    while tables:
        parts.append(history_of(tables.pop(0)))
        note_reading(health, parts[-1].reading, parts[-1].rejected)
    frame = pl.concat(part.frame for part in parts)
    if not frame.height and (bad := [row for part in parts for row in part.rejected]):
        raise UserError(f"every row of the history is bad. The first is {explain(bad[0])}")
    return in_order(frame)


def _learn(
    frame: pl.DataFrame, graph: list[Event | Rejected], config: Config, health: Health, progress: Progress
) -> Processor:
    processor = Processor(config)
    playback = Playback(frame, graph_entries(graph, processor, health))
    # These have been passed over for as long as the history goes back.
    processor.apply([*playback.unused_items(), GraphLoaded()])
    playback.teach(processor, len(playback), progress(len(playback)))
    processor.apply([Restarted()])
    health.counts.update(interactions=len(playback), edges=len(graph))
    for kind, count in processor.unused_edges.items():
        health.note(f"No meta-path uses the {count:,} {kind} edges.")
    return processor
