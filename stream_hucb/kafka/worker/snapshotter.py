"""Periodic snapshots: a forked child packs the state, and a thread uploads it."""

import logging
import time
from concurrent.futures import Future

from stream_hucb.config import Config
from stream_hucb.journal.forked import ForkedSnapshot
from stream_hucb.kafka.client.faults import in_background, now_ms
from stream_hucb.kafka.client.topics import RECORD_BYTES
from stream_hucb.kafka.journal.replica import Replica
from stream_hucb.kafka.journal.snapshot_topic import Place, SnapshotTopic
from stream_hucb.kafka.worker.turns import Turns

log = logging.getLogger(__name__)

_LOOK_SECONDS = 30


class Snapshotter:
    def __init__(self, config: Config, turns: Turns) -> None:
        self._config, self._turns = config, turns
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
        with self._turns:
            place, child = replica.place, ForkedSnapshot(replica.processor)
        return in_background(lambda: self._upload(child, place))

    def _upload(self, child: ForkedSnapshot, place: Place) -> int:
        try:
            with SnapshotTopic(self._config) as store:
                manifest = store.write(child.chunks(RECORD_BYTES), place)
                store.trim()
        finally:
            child.close()
        seconds = (now_ms() - manifest.time) / 1000
        log.info(
            "snapshot written", extra={"offset": place.offset, "bytes": manifest.size, "seconds": seconds}
        )
        return manifest.time
