"""Periodic snapshots that do not hold up decisions.

A forked child has the state as it was at the fork, at no cost but the pages that change afterwards. It packs
the state into a pipe, and a thread of ours uploads from there.
"""

import gc
import logging
import os
import signal
import time
import traceback
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import suppress
from typing import NoReturn

from stream_hucb.config import Config
from stream_hucb.kafka.clock import now_ms
from stream_hucb.kafka.faults import in_background
from stream_hucb.kafka.replica import Replica
from stream_hucb.kafka.snapshot_topic import Place, SnapshotTopic
from stream_hucb.kafka.topics import RECORD_BYTES
from stream_hucb.processor import Processor

log = logging.getLogger(__name__)

_LOOK_SECONDS = 30


class Snapshotter:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._interval_ms = config.worker.snapshot_seconds * 1000
        # A look at the topic, or an upload. Either gives the newest snapshot's time.
        self._task: Future[int] | None = None
        self._looking = False
        self._next_look = 0.0

    def tend(self, replica: Replica, writer: bool) -> None:
        """Call it between batches. When a snapshot seems due all workers look, and the writer takes it."""
        if self._task is None:
            if self._due(replica) and time.monotonic() >= self._next_look:
                self._task, self._looking = in_background(self._newest), True
        elif self._task.done():
            task, looked = self._task, self._looking
            self._task, self._looking = None, False
            self._next_look = time.monotonic() + min(_LOOK_SECONDS, self._interval_ms / 2000)
            try:
                replica.saved_at = max(replica.saved_at, task.result())
                if looked and writer and self._due(replica):
                    self._task = self._take(replica)
            except Exception as error:
                log.warning("the snapshot failed, and will be tried again", extra={"cause": repr(error)})

    def _due(self, replica: Replica) -> bool:
        return now_ms() - replica.saved_at >= self._interval_ms

    def _newest(self) -> int:
        with SnapshotTopic(self._config) as store:
            return max((each.time for each in store.manifests()), default=0)

    def _take(self, replica: Replica) -> Future[int]:
        place, child = replica.place, _Child(replica.processor)
        return in_background(lambda: self._upload(child, place))

    def _upload(self, child: _Child, place: Place) -> int:
        try:
            with SnapshotTopic(self._config) as store:
                manifest = store.write(child.chunks(), place)
                store.trim()
        finally:
            child.close()
        seconds = (now_ms() - manifest.time) / 1000
        log.info(
            "snapshot written", extra={"offset": place.offset, "bytes": manifest.size, "seconds": seconds}
        )
        return manifest.time


class _Child:
    def __init__(self, processor: Processor) -> None:
        reading, writing = os.pipe()
        self._pipe = os.fdopen(reading, "rb")
        try:
            self._pid = os.fork()
            if self._pid == 0:
                _pack(processor, writing)
        finally:
            os.close(writing)

    def chunks(self) -> Iterator[bytes]:
        while chunk := self._pipe.read(RECORD_BYTES):
            yield chunk
        _, status = os.waitpid(self._pid, 0)
        self._pid = 0
        if status:
            raise OSError(f"packing the state ended with status {os.waitstatus_to_exitcode(status)}")

    def close(self) -> None:
        self._pipe.close()
        if self._pid:
            os.kill(self._pid, signal.SIGKILL)
            os.waitpid(self._pid, 0)


def _pack(processor: Processor, pipe: int) -> NoReturn:
    status = 1
    try:
        gc.disable()
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, signal.SIG_DFL)
        # The worker's sockets must close when it dies, even if we outlive it.
        os.closerange(3, pipe)
        os.closerange(pipe + 1, min(os.sysconf("SC_OPEN_MAX"), 65_536))
        os.nice(10)
        with suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
            score.write("1000")  # if memory runs out, lose a snapshot rather than the worker
        with open(pipe, "wb") as output:
            output.write(processor.snapshot())
        status = 0
    except BrokenPipeError:
        pass
    except Exception:
        os.write(2, traceback.format_exc().encode())
    finally:
        os._exit(status)
