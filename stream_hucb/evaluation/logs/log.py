"""A log: its files, how to read them, and the one stream of events that they make."""

import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

from stream_hucb.config import Config
from stream_hucb.errors import UserError
from stream_hucb.evaluation.logs import ordering
from stream_hucb.evaluation.logs.decision_service import is_decision_service, read_decision_service
from stream_hucb.evaluation.logs.health import Health
from stream_hucb.evaluation.logs.open_bandit import ITEM_FILE, OpenBanditTable, is_open_bandit
from stream_hucb.evaluation.logs.table import COLUMNS, RoundTable
from stream_hucb.events import Event, Output
from stream_hucb.files.edge_lists import is_edge_list, read_edges, split_types
from stream_hucb.files.event_files import read_events, read_records
from stream_hucb.files.old_tables import TableFile
from stream_hucb.files.sources import kind_of, opened

FORMATS = ("auto", "events", "jsonl", "avro", "table", "csv", "parquet", "obd", "dsjson")
_TABLE_FORMATS = ("table", "csv", "parquet", "obd")


@dataclass(frozen=True)
class Log:
    """`paths` are files or folders, and `graphs` edge lists. `columns` maps our names to a table's."""

    paths: Sequence[str | Path]
    graphs: Sequence[str | Path] = ()
    format: str = "auto"
    columns: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in ("paths", "graphs"):
            if isinstance(lone := getattr(self, name), str | Path):
                object.__setattr__(self, name, [lone])
        if self.format not in FORMATS:
            raise UserError(f"no such format, {self.format!r}: use {', '.join(FORMATS)}")
        if unknown := sorted(self.columns.keys() - {*COLUMNS, "context"}):
            raise UserError(f"no such column, {unknown[0]!r}: use {', '.join(COLUMNS)} or context")

    @classmethod
    def from_arguments(
        cls, paths: list[str], graphs: list[str] | None, format: str, columns: list[str] | None
    ) -> Log:
        names = dict(text.partition("=")[::2] for text in columns or [])
        if "" in names.values():
            raise UserError("write --column OURS=THEIRS, as in --column reward=purchased")
        return cls(paths, graphs or [], format.lower(), names)

    def size(self) -> int:
        """Bytes on disk, as far as they can be known before reading."""
        return sum(
            file.stat().st_size for path in self.paths for file in _files(Path(path)) if file.is_file()
        )

    def check_output(self, path: Path) -> None:
        """Refuse, before any long work, a place that cannot be written or that holds the log itself."""
        if not path.parent.is_dir():
            raise UserError(f"{path}: its folder does not exist")
        if any(path.resolve() == Path(own).resolve() for own in (*self.paths, *self.graphs)):
            raise UserError(f"{path} is part of the log, and would be overwritten")

    def rereadable(self, cleanup: ExitStack) -> Log:
        """The same log, with standard input (-) and pipes copied to files that last as long as `cleanup`."""
        return replace(
            self,
            paths=[_kept(path, cleanup) for path in self.paths],
            graphs=[_kept(path, cleanup) for path in self.graphs],
        )

    def read[T](self, config: Config, use: Callable[[Iterator[ordering.Timed], Health], T]) -> T:
        """Call `use` with the events in order of time; and again, afresh, if they need a full sort."""
        try:
            health = Health()
            streams = [ordering.nearly_sorted(stream) for stream in self._streams(config, health)]
            return use(ordering.merged(streams), health)
        except ordering.FarOutOfOrder:
            pass
        health = Health()
        return use(ordering.fully_sorted(chain.from_iterable(self._streams(config, health))), health)

    def _streams(self, config: Config, health: Health) -> list[Iterator[ordering.Timed]]:
        readers: list[Iterator[Event | Output]] = [read_events(path, config) for path in self.graphs]
        readers += [self._records(file, config, health) for path in self.paths for file in _files(Path(path))]
        return [ordering.timed(reader, health) for reader in readers]

    def _records(self, path: Path, config: Config, health: Health) -> Iterator[Event | Output]:
        if split_types(path)[1]:
            yield from read_events(path, config)
            return
        name = str(path)
        with opened(path) as file:
            if kind_of(file, name) in ("table", "parquet"):
                yield from self._table_records(TableFile(file, name), config, health)
                return
            if self.columns:
                health.note(f"{name} is not a table, so --column does not apply. [[inputs]] maps its fields.")
            if self.format == "dsjson" or (self.format == "auto" and is_decision_service(file.peek(1))):
                yield from read_decision_service(file, name, config, health)
            else:
                yield from read_records(file, name, config, outputs=True)

    def _table_records(self, table: TableFile, config: Config, health: Health) -> Iterator[Event | Output]:
        if not table.header:
            return iter(())
        if is_edge_list(table) and table.find(*COLUMNS["reward"]) is None and "reward" not in self.columns:
            return read_edges(table)
        if self.format not in ("auto", *_TABLE_FORMATS):
            raise table.error(f"this is a table, but the format is {self.format}")
        if self.format == "obd" or (self.format == "auto" and is_open_bandit(table)):
            return OpenBanditTable(table, config, health).events()
        rounds = RoundTable(table, self.columns, health)
        rounds.note_columns()
        return rounds.events()


def _files(path: Path) -> list[Path]:
    """A folder stands for its files, but for hidden ones, notes and the markers that export jobs leave."""
    if not path.is_dir():
        return [path]
    return sorted(
        file
        for file in path.rglob("*")
        if file.is_file() and not file.name.startswith((".", "_", "README", "LICENSE", ITEM_FILE))
    )


def _kept(path: str | Path, cleanup: ExitStack) -> str | Path:
    path = Path(path)
    if str(path) != "-" and (path.is_file() or path.is_dir() or not path.exists()):
        return path
    copy = Path(
        cleanup.enter_context(tempfile.TemporaryDirectory()), "stdin" if str(path) == "-" else path.name
    )
    with copy.open("wb") as target:
        shutil.copyfileobj(
            sys.stdin.buffer if str(path) == "-" else cleanup.enter_context(path.open("rb")), target
        )
    return copy
