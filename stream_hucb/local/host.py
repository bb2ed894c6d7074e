"""The processor on the server's own event loop, which is all that keeps two calls from touching it at once.

Each entry is applied at once and written a moment later. No answer leaves until all entries before it are
written, so nobody is told of a state that the journal lacks. If a write fails, that state is thrown away and
made again from the folder.
"""

import asyncio
import gc
import logging
import sqlite3
import time
from collections.abc import AsyncIterable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any

from prometheus_client.core import GaugeMetricFamily, Metric

from stream_hucb.config.loading import config_from
from stream_hucb.events import Decision, Event, Rejected, Request
from stream_hucb.feedback import Refused
from stream_hucb.journal.forked import ForkedSnapshot
from stream_hucb.local.clock import Clock
from stream_hucb.local.commits import Commits
from stream_hucb.local.history import present_state
from stream_hucb.local.journal import JournalWriter
from stream_hucb.local.settings import to_configure
from stream_hucb.local.snapshots import Snapshot, Snapshots
from stream_hucb.processor import Processor
from stream_hucb.processor.rehearsal import warm_up
from stream_hucb.serving.logs import Warnings
from stream_hucb.serving.metrics import PREFIX, ProcessorMetrics
from stream_hucb.serving.traffic import Rejections
from stream_hucb.storage.entries import Entry

log = logging.getLogger(__name__)

# More events than this in one call make an import.
_IMPORT = 100
_RETRY_SECONDS = 30


class LocalHost:
    """Make it on the event loop, keep `run` going there, and `close` it."""

    live = True

    def __init__(self, folder: Path, processor: Processor, journal: JournalWriter) -> None:
        self._folder, self._journal, self._config = folder, journal, processor.config
        self._snapshots = Snapshots(folder)
        self._saved = self._snapshots.listed()[-1]
        # One thread, so that the last snapshot waits for any that is still being written.
        self._saver = ThreadPoolExecutor(1)
        self._metrics, self._warnings, self._later = ProcessorMetrics(), Warnings(log), Rejections()
        self._resume(processor)

    def _resume(self, processor: Processor) -> None:
        self._processor: Processor | None = processor
        # After a failed write: the state as the journal has it, to show until the disk takes writes again.
        self._rebuilt: Processor | None = None
        processor.expect_traffic()
        self._commits = Commits(self._journal)
        self._clock = Clock(processor.clock, processor.config.feedback.window_seconds)
        self._step()
        self._metrics.observe(processor)
        gc.freeze()  # or each full collection would walk the whole model, and stall every call

    @property
    def phase(self) -> str:
        return "ready" if self._commits.failure is None else "unable to write its journal"

    async def recommend(self, request: Request) -> Decision | Rejected:
        commits = self._commits
        answer, entry = self._state(commits).handle_one(request, self._clock.now())
        if entry is not None:
            self._apply(entry)
        await commits.written()
        assert answer is not None
        return answer

    async def accept(self, events: AsyncIterable[tuple[int, Event]]) -> list[tuple[int, Rejected]]:
        commits, refused = self._commits, []
        async for index, event in events:
            answer, entry = self._state(commits).handle_one(event, self._clock.now())
            if entry is not None:
                answer = self._apply(entry)
            if isinstance(answer, Rejected):
                refused.append((index, answer))
            if index > _IMPORT:
                self._clock.expect_work()
        await commits.synced()
        return refused

    async def configure(self, settings: dict[str, Any], dry_run: bool) -> dict[str, Any]:
        """Answers {"changes": [{"setting", "before", "after"}], "applied"}, once they are durable."""
        commits, given = self._commits, config_from(settings)
        wanted = to_configure(self._state(commits).config, given)
        changes, entry = self._state(commits).plan(wanted)
        if entry is not None and not dry_run:
            # A new variant or meta-path may need new kernels. Calls go on meanwhile, so plan again after it.
            await asyncio.to_thread(warm_up, wanted)
            changes, entry = self._state(commits).plan(to_configure(self._state(commits).config, given))
        if entry is not None and not dry_run:
            self._apply(entry)
            self._clock.set_window(self._state(commits).config.feedback.window_seconds)
            self._clock.expect_work()
            await commits.synced()
            log.info("the settings have changed", extra={"settings": ", ".join(entry.settings)})
        return {"changes": [change._asdict() for change in changes], "applied": not dry_run}

    async def read[T](self, function: Callable[[Processor], T]) -> T:
        return function(self._rebuilt or self._state(self._commits))

    async def status(self) -> dict[str, Any]:
        self._commits.write()
        processor = self._rebuilt or self._state(self._commits)
        host = {
            "kind": "serve",
            "phase": self.phase,
            "snapshot_age_seconds": round(self._snapshot_age(), 3),
            "rejected_later": self._later.status(),
        }
        return processor.status() | {"host": host}

    def collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily(PREFIX + "ready", "1 while it takes input.", self.phase == "ready")
        yield GaugeMetricFamily(
            PREFIX + "snapshot_age_seconds", "Time since the newest snapshot.", self._snapshot_age()
        )
        yield from self._metrics.collect()

    def _state(self, commits: Commits) -> Processor:
        if commits.failure is not None or self._processor is None:
            raise commits.refusal()
        return self._processor

    def _apply(self, entry: Entry) -> Rejected | None:
        """Gives the entry's own rejection, if it has one."""
        assert self._processor is not None
        try:
            results = self._processor.apply((entry,))
        except Exception as error:
            self._commits.failure = error  # half of it may have been applied
            raise
        self._commits.add(entry)
        own = None
        for result in results:
            if type(result) is Refused:
                rejected = result.rejected()
                if result.entry is entry:
                    own = rejected
                else:
                    self._later.add(rejected.reason, rejected.detail, original=rejected.original[:1000])
        return own

    async def run(self) -> None:
        """The work that no call asks for. It ends only by an error, after which the process must stop."""
        async with asyncio.TaskGroup() as tasks:
            for job in (self._keep_time, self._keep_flushing, self._keep_snapshots):
                tasks.create_task(job())

    async def close(self) -> None:
        """Saves a snapshot, so that the next start has no journal to go through."""
        self._commits.close()
        if self._commits.failure is None:
            await self._save()
        self._saver.shutdown()

    def _step(self) -> float:
        began = time.thread_time()
        for entry in self._clock.step():
            self._apply(entry)
        return self._clock.rest(time.thread_time() - began, self._state(self._commits).open_windows)

    async def _keep_time(self) -> None:
        while True:
            if self._commits.failure is not None:
                await self._recover()
            await asyncio.sleep(self._step())

    async def _recover(self) -> None:
        log.error("the journal cannot be written; calls get 503", extra={"cause": str(self._commits.failure)})
        self._commits.close()
        self._processor = None
        gc.unfreeze()
        gc.collect()
        self._rebuilt = await asyncio.to_thread(present_state, self._folder, self._config)
        while True:
            try:
                await asyncio.to_thread(self._journal.require_room)
                break
            except sqlite3.Error, OSError:
                await asyncio.sleep(1)
        self._resume(self._rebuilt)
        log.info("the journal can be written again")

    async def _keep_flushing(self) -> None:
        while True:
            await asyncio.sleep(1)
            if self._commits.failure is None:
                self._metrics.observe(self._state(self._commits))
                try:
                    await asyncio.to_thread(self._journal.checkpoint)
                except (sqlite3.Error, OSError) as error:
                    self._warnings.warn("the journal could not be flushed", cause=str(error))

    async def _keep_snapshots(self) -> None:
        interval = self._config.worker.snapshot_seconds
        while True:
            await asyncio.sleep(min(max(interval - self._snapshot_age(), 0), interval))
            if not await self._save():
                await asyncio.sleep(min(interval, _RETRY_SECONDS))

    async def _save(self) -> bool:
        """Take a snapshot, and trim what that makes needless."""
        commits = self._commits
        commits.write()
        if commits.failure is not None:
            return False
        try:
            child = ForkedSnapshot(self._state(commits))
            storing = self._saver.submit(self._store, child, self._journal.end)
            self._saved, needed = await asyncio.wrap_future(storing)
            while commits.failure is None and self._journal.trim_some(needed):
                await asyncio.sleep(0)
        except (sqlite3.Error, OSError) as error:
            self._warnings.warn("the snapshot failed, and will be tried again", cause=str(error))
            return False
        return True

    def _store(self, child: ForkedSnapshot, offset: int) -> tuple[Snapshot, int]:
        with closing(child):
            self._journal.flush()  # a snapshot must never be ahead of the journal on disk
            saved = self._snapshots.add(offset, child.chunks())
        return saved, self._snapshots.thin(self._config.worker.journal_days)

    def _snapshot_age(self) -> float:
        return time.time() - self._saved.time / 1000
