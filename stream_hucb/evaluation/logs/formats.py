"""What a table among a log's files is: an edge list, a history, or a log of shown items."""

from collections.abc import Iterator, Mapping
from itertools import chain
from pathlib import Path

from stream_hucb.config import Config
from stream_hucb.evaluation.logs.health import Health
from stream_hucb.evaluation.logs.open_bandit import is_open_bandit, read_open_bandit
from stream_hucb.evaluation.logs.table import read_rounds
from stream_hucb.events import Event, Rejected
from stream_hucb.files.edge_lists import is_edge_list
from stream_hucb.files.event_files import read_events
from stream_hucb.files.history import find_actors, history_of, is_history
from stream_hucb.files.tables import Table

_TABLE_FORMATS = ("auto", "table", "csv", "parquet", "obd")


def read_table(
    path: Path,
    format: str,
    columns: Mapping[str, str],
    config: Config,
    health: Health,
    aliases: dict[str, str],
) -> Iterator[Event | Rejected]:
    """The table's events. What it calls users and items is added to `aliases`."""
    table = Table(path, columns, by_option=True)
    if not table.first_row:
        return iter(())
    if not columns.keys() & {"reward", "user_id", "session_id"} and is_edge_list(table):
        return read_events(path, config, aliases, health.note)
    if format not in _TABLE_FORMATS and table.separator:
        raise table.error(f"this is a table, but the format is {format}")
    if format == "obd" or (format == "auto" and is_open_bandit(table)):
        return read_open_bandit(table, config, health)
    find_actors(table)
    aliases |= table.aliases()
    if not is_history(table):
        return read_rounds(table, health)
    history = history_of(table)
    health.note(history.reading)
    return chain(history.rejected, history.interactions())
