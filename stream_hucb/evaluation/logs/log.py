"""A log: its files, how to read them, and the one stream of events that they make."""

import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path
from typing import get_args

from stream_hucb.config import Config
from stream_hucb.errors import UserError
from stream_hucb.evaluation.logs import ordering
from stream_hucb.evaluation.logs.decision_service import is_decision_service, read_decision_service
from stream_hucb.evaluation.logs.health import Health
from stream_hucb.evaluation.logs.rounds import ITEM_FILE
from stream_hucb.events import Event, Output
from stream_hucb.files.event_files import read_events, read_records
from stream_hucb.files.names import check_hints, column_name, meaning
from stream_hucb.files.records import records_in
from stream_hucb.files.sources import files_in, kind_of, opened, split_types

FORMATS = ("auto", "events", "jsonl", "avro", "table", "csv", "parquet", "obd", "dsjson")
_EVENT_TYPES = [model.model_fields["type"].default for model in get_args(Event | Output)]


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
        check_hints(self.columns)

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
        if any(
            path.resolve() == Path(str(split_types(own)[0])).resolve() for own in (*self.paths, *self.graphs)
        ):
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
        # The logs are opened first, since what they call users and items holds for the graphs too.
        aliases: dict[str, str] = {}
        files = [file for path in self.paths for file in _files(Path(path))]
        logs = [self._records(file, config, health, aliases) for file in files]
        graphs = [read_events(path, config, aliases, health.note) for path in self.graphs]
        return [ordering.timed(reader, health) for reader in (*graphs, *logs)]

    def _records(
        self, path: Path, config: Config, health: Health, aliases: dict[str, str]
    ) -> Iterator[Event | Output]:
        if split_types(path)[1]:
            return read_events(path, config, aliases, health.note)
        if not self.is_table(path, config):
            return self._events(path, config, health)
        # Polars loads only for a table.
        from stream_hucb.evaluation.logs.formats import read_table

        return read_table(path, self.format, self.columns, config, health, aliases)

    def is_table(self, path: Path, config: Config) -> bool:
        """JSON Lines and Avro are a table if their records name an item, and are not our events."""
        with opened(path) as file:
            kind = kind_of(file, str(path))
            if kind in ("table", "parquet") or self.format == "table":
                return True
            if config.inputs or self.format == "dsjson":
                return False
            first = next(
                (record for _, record in islice(records_in(file, str(path)), 10) if type(record) is dict), {}
            )
        named = {meaning(column_name(key)) for key in first} | self.columns.keys()
        is_ours = first.get("type") in _EVENT_TYPES and (first["type"] != "click" or "request_id" in first)
        return "item_id" in named and not is_ours

    def _events(self, path: Path, config: Config, health: Health) -> Iterator[Event | Output]:
        name = str(path)
        with opened(path) as file:
            if self.columns:
                health.note(f"{name} is not a table, so --column does not apply. [[inputs]] maps its fields.")
            if self.format == "dsjson" or (self.format == "auto" and is_decision_service(file.peek(1))):
                yield from read_decision_service(file, name, config, health)
            else:
                yield from read_records(file, name, config, outputs=True)


def _files(path: Path) -> list[Path]:
    return [file for file in files_in(path) if file == path or file.name != ITEM_FILE]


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
