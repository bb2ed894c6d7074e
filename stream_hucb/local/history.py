"""A data folder's retained past: a state that can be rebuilt, and the journal from there to now."""

import logging
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import batched
from pathlib import Path

from stream_hucb.config import Config
from stream_hucb.config.live import following
from stream_hucb.local.journal import Gap, Journal
from stream_hucb.local.settings import laid_over
from stream_hucb.local.snapshots import Snapshots
from stream_hucb.processor import Processor
from stream_hucb.storage.entries import Entry
from stream_hucb.storage.snapshot import SnapshotError

log = logging.getLogger(__name__)

JOURNAL = "journal.sqlite"


class FolderHistory:
    """It only reads, so `serve` may be running. `config` is a settings file's; None takes the folder's own.

    `processor` is the oldest state that is kept or, without `oldest`, the newest snapshot's.
    """

    def __init__(self, folder: Path, config: Config | None = None, oldest: bool = True) -> None:
        self._folder = folder
        # Listed first, so that none is ahead of the journal's end as we know it.
        snapshots = Snapshots(folder).listed()
        with reading(folder) as journal:
            self._end, first, seed = journal.end, journal.first(), journal.fact("seed")
            if not self._end:
                raise Gap(f"{folder / JOURNAL} is empty")
            config = settings_of(folder, journal, config or Config(), config is not None)
        if snapshots and snapshots[-1].offset > self._end:
            raise Gap(f"{folder / JOURNAL} ends at entry {self._end}, before {snapshots[-1].path.name}")
        for snapshot in snapshots if oldest else reversed(snapshots):
            try:
                if snapshot.offset >= first:
                    self.processor = Processor.load(snapshot.path, config, as_saved=True)
                    self._start = snapshot.offset
                    # Whether that state holds anything that the retained journal does not.
                    self.from_snapshot = snapshot.offset > 0 or seed is not None
                    return
            except (SnapshotError, FileNotFoundError) as error:
                log.warning("a snapshot cannot be read; trying another", extra={"cause": str(error)})
        raise Gap(f"{folder} has no sound snapshot from which its journal goes on")

    def entries(self) -> Iterator[Entry]:
        """The same ones at each call. The caller applies them."""
        with reading(self._folder) as journal:
            journal.end = self._end
            yield from journal.entries(self._start)


def present_state(folder: Path, config: Config | None = None) -> Processor:
    """The model with all that the folder's journal holds."""
    history = FolderHistory(folder, config, oldest=False)
    for entries in batched(history.entries(), 1000, strict=False):
        history.processor.apply(entries)
    return history.processor


def settings_of(folder: Path, journal: Journal, given: Config, from_file: bool) -> Config:
    """The given settings, laid over the folder's. They must agree in what can never change."""
    stored = Config.model_validate(journal.fact("settings"))
    return following(laid_over(stored, given, from_file), stored.state_settings(), str(folder))


@contextmanager
def reading(folder: Path) -> Iterator[Journal]:
    path = folder / JOURNAL
    if not path.exists():
        raise Gap(f"{path} does not exist")
    try:
        with closing(Journal(path)) as journal:
            yield journal
    except sqlite3.Error as error:
        raise Gap(f"{path} cannot be read ({error})") from None
