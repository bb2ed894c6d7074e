"""Taking a data folder for this process: beginning it, or rebuilding its state."""

import hashlib
import logging
import sqlite3
from contextlib import closing
from pathlib import Path

from stream_hucb.config import Config
from stream_hucb.errors import UserError
from stream_hucb.local.history import JOURNAL, present_state, reading, settings_of
from stream_hucb.local.journal import Gap, JournalWriter, create_journal
from stream_hucb.local.settings import laid_over, remembered
from stream_hucb.local.snapshots import Snapshots
from stream_hucb.processor import Processor
from stream_hucb.storage.entries import FORMAT_VERSION, Restarted, Started

log = logging.getLogger(__name__)


def open_folder(
    folder: Path, given: Config, from_file: bool, seed: Path | None = None
) -> tuple[Processor, JournalWriter]:
    """The present state, and the journal to go on with. The folder must be `locked`."""
    try:
        if _is_new(folder):
            _begin(folder, _first_state(given, from_file, seed), seed)
        with reading(folder) as journal:
            if seed is not None and journal.fact("seed") != _fingerprint(seed):
                raise UserError(
                    f"{folder} already holds a model, which did not start from {seed}. Leave out --snapshot "
                    "to go on with that model, or name a new folder to start from the snapshot"
                )
            config = settings_of(folder, journal, given, from_file)
        processor = present_state(folder, config)
        entry = processor.reconcile(laid_over(processor.config, given, from_file), str(folder), alone=True)
        writer = JournalWriter(folder / JOURNAL)
        if entry is not None:
            processor.apply([entry])
            writer.append([entry])
        writer.note("settings", remembered(processor.config))
    except Gap as gap:
        raise Gap(
            f"cannot rebuild the model: {gap}. Put back a copy of the folder, or see "
            "'When the folder is damaged' in docs/http.md"
        ) from None
    except sqlite3.Error as error:
        raise UserError(f"{folder / JOURNAL} cannot be written ({error})") from None
    return processor, writer


def _is_new(folder: Path) -> bool:
    """A beginning that was cut short leaves a journal with no entry, and at most the first snapshot."""
    snapshots = Snapshots(folder).listed()
    if not snapshots and not any(folder.glob(f"{JOURNAL}*")):
        return True
    with reading(folder) as journal:
        return journal.end == 0 and not any(each.offset for each in snapshots)


def _first_state(given: Config, from_file: bool, seed: Path | None) -> Processor:
    if seed is None:
        return Processor(given)
    processor = Processor.load(seed, given if given.names_code else None)
    config = laid_over(processor.config, given, from_file)
    if remembered(config) != remembered(processor.config):
        del processor  # a large model may not fit twice
        processor = Processor.load(seed, config)
    processor.apply([Restarted()])
    return processor


def _begin(folder: Path, processor: Processor, seed: Path | None) -> None:
    snapshots = Snapshots(folder)
    if not (folder / JOURNAL).exists():
        create_journal(folder / JOURNAL)
    for unused in snapshots.listed():
        unused.path.unlink()
    snapshots.add(0, [processor.snapshot()])
    with closing(JournalWriter(folder / JOURNAL)) as journal:
        journal.note("seed", seed and _fingerprint(seed))
        journal.note("settings", remembered(processor.config))
        journal.append([Started(FORMAT_VERSION, processor.config.state_settings())])
        journal.checkpoint()


def _fingerprint(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
