"""The journal, in SQLite: a row for each batch of entries. An entry's offset is how many came before it.

A commit hands its batch to the operating system, where it outlives the process. `sync` and `checkpoint` wait
for the disk, so they are for other threads than the one that appends.
"""

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from xxhash import xxh32_intdigest

from stream_hucb.errors import UserError
from stream_hucb.storage.entries import Entry, pack, unpack_entries

_LAYOUT = 1
_TABLES = f"""
BEGIN;
CREATE TABLE batches (start INTEGER PRIMARY KEY, count INTEGER, checksum INTEGER, entries BLOB) STRICT;
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT) STRICT;
PRAGMA user_version = {_LAYOUT};
COMMIT;
"""
# SQLite's own checkpoint stalls a commit. It is left little to copy, and only lets the log start over.
_WRITING = "PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 8000; PRAGMA secure_delete = ON;"
_ROWS_AT_ONCE = 64
_TRIAL_BYTES = 2**20

_sync_file = getattr(os, "fdatasync", os.fsync)


class Gap(UserError):
    """The state cannot be rebuilt from what is stored."""


def create_journal(path: Path) -> None:
    """An empty journal appears whole, or not at all."""
    draft = path.with_suffix(".new")
    draft.unlink(missing_ok=True)
    with closing(sqlite3.connect(draft, autocommit=True)) as database:
        database.executescript(_TABLES + "PRAGMA journal_mode = WAL;")
    draft.replace(path)


class Journal:
    """Reads a journal, which another process may be writing."""

    def __init__(self, path: Path, mode: str = "ro") -> None:
        self._path, self._address = path, f"{path.resolve().as_uri()}?mode={mode}"
        self._database = self._connect()
        [(layout,)] = self._database.execute("PRAGMA user_version")
        if layout > _LAYOUT:
            raise UserError(f"{path} is from a later release: upgrade stream-hucb")
        last = self._database.execute("SELECT start + count FROM batches ORDER BY start DESC").fetchone()
        self.end: int = last[0] if last else 0

    def _connect(self) -> sqlite3.Connection:
        return sqlite3.connect(self._address, uri=True, autocommit=True, check_same_thread=False)

    def close(self) -> None:
        self._database.close()

    def first(self) -> int:
        """The offset of the oldest entry that is kept."""
        [(start,)] = self._database.execute("SELECT min(start) FROM batches")
        return int(start or 0)

    def fact(self, name: str) -> Any:
        rows = self._database.execute("SELECT value FROM facts WHERE name = ?", (name,)).fetchall()
        return json.loads(rows[0][0]) if rows else None

    def entries(self, offset: int) -> Iterator[Entry]:
        """From this offset to `end`. Each read is short, as a long one makes the writer's log grow."""
        query = f"SELECT * FROM batches WHERE start >= ? ORDER BY start LIMIT {_ROWS_AT_ONCE}"
        while offset < self.end:
            rows = self._database.execute(query, (offset,)).fetchall()
            for start, count, checksum, packed in rows or [(None, 0, 0, b"")]:
                if offset == self.end:
                    return
                if start != offset:
                    raise Gap(f"{self._path} lacks entry {offset}; if it was just trimmed, try again")
                if xxh32_intdigest(packed) != checksum:
                    raise Gap(f"{self._path} is damaged at entry {offset}")
                yield from unpack_entries(packed)
                offset += count


class JournalWriter(Journal):
    def __init__(self, path: Path) -> None:
        super().__init__(path, "rw")
        self._database.executescript(_WRITING)
        self._insert = self._database.cursor().execute
        self._background = self._connect()
        # SQLite locks other files than its log, so these cannot release its locks. A disk's error is told
        # once to each descriptor, and `sync` must never miss it.
        self._log, self._log_in_background = (os.open(f"{path}-wal", os.O_RDWR) for _ in range(2))

    def close(self) -> None:
        os.close(self._log)
        os.close(self._log_in_background)
        self._background.close()
        super().close()

    def append(self, entries: list[Entry]) -> None:
        packed = pack(entries)
        row = (self.end, len(entries), xxh32_intdigest(packed), packed)
        self._insert("INSERT INTO batches VALUES (?, ?, ?, ?)", row)
        self.end += len(entries)

    def note(self, name: str, value: Any) -> None:
        self._database.execute("REPLACE INTO facts VALUES (?, ?)", (name, json.dumps(value)))

    def trim_some(self, offset: int) -> bool:
        """Delete a few of the batches before this offset. False if there were none."""
        offset = min(offset, self.end - 1)  # the last batch stays, since it says where the journal ends
        rows = f"SELECT start FROM batches WHERE start + count <= ?1 AND start < ?1 LIMIT {_ROWS_AT_ONCE}"
        return self._database.execute(f"DELETE FROM batches WHERE start IN ({rows})", (offset,)).rowcount > 0

    def sync(self) -> None:
        """Once it returns, all that was appended before it outlives a power cut."""
        _sync_file(self._log)

    def flush(self) -> None:
        """The same, for work that no caller waits for."""
        _sync_file(self._log_in_background)

    def checkpoint(self) -> None:
        """Flush, and copy SQLite's log into the main file, without stopping the appends."""
        self.flush()
        self._background.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()

    def require_room(self) -> None:
        """Raises unless the disk takes writes again. Nothing may be appended meanwhile."""
        empty_log = "PRAGMA wal_checkpoint(TRUNCATE);"
        self._database.executescript(f"""
            {empty_log} REPLACE INTO facts VALUES ('trial', hex(zeroblob({_TRIAL_BYTES // 2})));
            {empty_log} DELETE FROM facts WHERE name = 'trial'; {empty_log}
        """)
        self.sync()
