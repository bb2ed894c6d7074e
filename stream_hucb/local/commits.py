"""Group commit: the entries of one turn of the event loop share a write, and all who wait share a sync."""

import asyncio
import sqlite3
import threading
from queue import SimpleQueue

from stream_hucb.local.journal import JournalWriter
from stream_hucb.serving.host import Unavailable
from stream_hucb.storage.entries import Entry

type _Waiters = list[asyncio.Future[None]]


class Commits:
    """After a `failure` it takes nothing more, since the state then holds entries that the journal lacks."""

    def __init__(self, journal: JournalWriter) -> None:
        self._journal, self._loop = journal, asyncio.get_running_loop()
        self.failure: BaseException | None = None
        self._entries: list[Entry] = []
        self._until_written: _Waiters = []
        self._until_synced: _Waiters = []
        self._scheduled = False
        self._to_sync: SimpleQueue[_Waiters | None] = SimpleQueue()
        self._syncer = threading.Thread(target=self._keep_syncing, daemon=True)
        self._syncer.start()

    def add(self, entry: Entry) -> None:
        self._entries.append(entry)
        self._schedule()

    def written(self) -> asyncio.Future[None]:
        """Done when all entries so far would outlive this process."""
        return self._wait(self._until_written)

    def synced(self) -> asyncio.Future[None]:
        """Done when they would outlive a power cut too."""
        return self._wait(self._until_synced)

    def refusal(self) -> Unavailable:
        return Unavailable(f"The journal cannot be written ({self.failure}). Try again later.")

    def write(self) -> None:
        """Write what waits, now."""
        entries, written, synced = self._entries, self._until_written, self._until_synced
        self._entries, self._until_written, self._until_synced, self._scheduled = [], [], [], False
        if entries and self.failure is None:
            try:
                self._journal.append(entries)
            except sqlite3.Error as error:
                self.failure = error
        if self.failure is not None:
            self._release(written + synced, self.failure)
            return
        if synced:
            self._to_sync.put(synced)
        self._release(written, None)

    def close(self) -> None:
        self.write()
        self._to_sync.put(None)
        self._syncer.join()

    def _wait(self, waiters: _Waiters) -> asyncio.Future[None]:
        waiter = self._loop.create_future()
        waiters.append(waiter)
        self._schedule()
        return waiter

    def _schedule(self) -> None:
        if not self._scheduled:
            self._scheduled = True
            self._loop.call_soon(self.write)

    def _release(self, waiters: _Waiters, failure: BaseException | None) -> None:
        self.failure = self.failure or failure
        for waiter in waiters:
            if waiter.done():  # its call was cancelled
                continue
            if failure is None:
                waiter.set_result(None)
            else:
                waiter.set_exception(self.refusal())

    def _keep_syncing(self) -> None:
        while True:
            groups = [self._to_sync.get()]
            while not self._to_sync.empty():
                groups.append(self._to_sync.get())
            failure = None
            try:
                self._journal.sync()
            except OSError as error:
                failure = error
            waiters = [waiter for group in groups for waiter in group or ()]
            self._loop.call_soon_threadsafe(self._release, waiters, failure)
            if None in groups:
                return
