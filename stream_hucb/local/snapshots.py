"""The snapshot files of a data folder, and which of them to keep."""

import os
import re
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

_NAME = re.compile(r"(\d{16})-(\d+)\.snapshot")
_KEPT_RECENT = 2
_ARCHIVES_PER_RETENTION = 7


class Snapshot(NamedTuple):
    # How many of the journal's entries it has applied.
    offset: int
    # Epoch milliseconds.
    time: int
    path: Path


class Snapshots:
    """Each is an ordinary snapshot file. Its name gives its place in the journal, and its time."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder / "snapshots"

    def listed(self) -> list[Snapshot]:
        """Oldest first."""
        names = ((_NAME.fullmatch(path.name), path) for path in self._folder.glob("*.snapshot"))
        return sorted(Snapshot(int(name[1]), int(name[2]), path) for name, path in names if name)

    def add(self, offset: int, chunks: Iterable[bytes]) -> Snapshot:
        """The file appears whole or not at all. What a crash leaves is overwritten by the next."""
        now = time.time_ns() // 1_000_000
        draft, path = self._folder / "unfinished", self._folder / f"{offset:016}-{now}.snapshot"
        self._folder.mkdir(exist_ok=True)
        try:
            with draft.open("wb") as file:
                file.writelines(chunks)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
        for folder in (self._folder, self._folder.parent):
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
        return Snapshot(offset, now, path)

    def thin(self, journal_days: float) -> int:
        """Delete those that are no longer needed, and give the offset from which the journal is.

        The oldest that stays is the newest one past the retention, but never the newest of all, which may
        prove damaged. After it stay a few that are spread over the retention, and the latest two.
        """
        listed, retention_ms = self.listed(), journal_days * 86_400_000
        horizon = time.time() * 1000 - retention_ms
        kept = [max((each for each in listed[:-1] if each.time <= horizon), default=listed[0])]
        for each in listed[listed.index(kept[0]) + 1 :]:
            if each.time - kept[-1].time >= retention_ms / _ARCHIVES_PER_RETENTION:
                kept.append(each)
        for each in set(listed[:-_KEPT_RECENT]) - set(kept):
            each.path.unlink()
        return kept[0].offset
