"""Input partitions on which a worker makes no progress. While there is one, the worker is not ready."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress

from kafka import TopicPartition
from kafka.errors import KafkaError

from stream_hucb.kafka.worker.metrics import Metrics

_RETRY_SECONDS = 1
# Stream processors keep a transaction open from one checkpoint to the next.
_USUAL_TRANSACTION_SECONDS = 120


class BlockedInputs:
    """It outlives a connection, so that reconnecting does not look like progress."""

    def __init__(self, metrics: Metrics, patience_seconds: float) -> None:
        self._metrics, self._patience = metrics, patience_seconds
        self._offsets: dict[TopicPartition, int] = {}
        self._retry_at: dict[TopicPartition, float] = {}
        # For each that is behind: its position, since when it has stood there, and when to ask why.
        self._standing: dict[TopicPartition, tuple[int, float, float]] = {}

    def block(self, partition: TopicPartition, offset: int, cause: str) -> None:
        self._offsets[partition] = offset
        self._retry_at[partition] = time.monotonic() + _RETRY_SECONDS
        place = f"{partition.topic}:{partition.partition}"
        self._metrics.troubles[partition] = f"blocked at offset {offset} of {place}: {cause}"
        self._warn("an input is blocked", partition, offset, cause)

    def resting(self) -> set[TopicPartition]:
        """Those that are not to be tried again yet."""
        return {partition for partition, moment in self._retry_at.items() if moment > time.monotonic()}

    def review(
        self,
        positions: Mapping[TopicPartition, int],
        ends: Mapping[TopicPartition, int],
        readable_end: Callable[[TopicPartition], int],
    ) -> None:
        """`positions` has the partitions that the worker owns, and `ends` those that it is trying to read."""
        for partition, offset in list(self._offsets.items()):
            if partition not in positions or positions[partition] > offset:
                del self._offsets[partition], self._retry_at[partition], self._metrics.troubles[partition]
        now, before, self._standing = time.monotonic(), self._standing, {}
        for partition, position in positions.items():
            if position >= ends.get(partition, 0) or partition in self._offsets:
                continue
            stood_at, since, look_at = before.get(partition, (-1, 0, 0))
            if stood_at != position:
                since, look_at = now, now + self._patience
            elif now >= look_at:
                look_at = now + self._patience
                with suppress(KafkaError):  # a silent broker is reported as such
                    self._explain(partition, position, now - since, readable_end(partition))
            self._standing[partition] = position, since, look_at

    def _explain(self, partition: TopicPartition, position: int, seconds: float, readable_end: int) -> None:
        if readable_end > position:
            self.block(partition, position, f"no record was taken for {seconds:.0f} s")
            self._retry_at[partition] = 0  # the worker may be overloaded, which a rest would make worse
        elif seconds > _USUAL_TRANSACTION_SECONDS:
            self._warn("an input waits for its producer", partition, position, "a transaction stays open")

    def _warn(self, message: str, partition: TopicPartition, offset: int, cause: str) -> None:
        topic, number = partition
        place = {"topic": topic, "partition": number, "offset": offset}
        self._metrics.warn(message, kind=f"{topic}:{number}", cause=cause, **place)
