"""This worker's share of the input: membership, fetched records, and the offsets to commit.

kafka-python 3.0 throws away a group join that ends between two polls, and then joins again, which a worker
that is busy between polls would do for ever. So `poll` does not return in the middle of a join.
"""

import logging
import time
from collections import deque
from collections.abc import Callable, Collection, Mapping
from typing import Any

from kafka import ConsumerRebalanceListener, OffsetAndMetadata, TopicPartition
from kafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor
from kafka.errors import (
    KafkaTimeoutError,
    NoOffsetForPartitionError,
    OffsetOutOfRangeError,
)
from kafka.structs import MemberState

from stream_hucb.config import Config
from stream_hucb.kafka.client import clients
from stream_hucb.kafka.client.faults import Gap, discard, when_coordinated
from stream_hucb.kafka.client.fetching import POLL_RECORDS, Unreadable
from stream_hucb.kafka.client.topics import name_of
from stream_hucb.kafka.client.transactions import Offsets
from stream_hucb.kafka.journal.records import Input

log = logging.getLogger(__name__)

_FEW_RECORDS, _TOP_UP_MS = 1000, 3
_JOIN_POLL_MS = 250
_JOIN_SECONDS = 60
# Other workers cannot finish a rebalance until we poll.
_MOST_SECONDS_BETWEEN_POLLS = 3


def group_id(config: Config) -> str:
    return f"{config.kafka.prefix}.workers"


def committed_offsets(admin: Any, config: Config) -> Offsets:
    found = when_coordinated(lambda: admin.list_group_offsets(group_id(config)))[group_id(config)]
    return {partition: each for partition, each in found.items() if each.offset >= 0}


def lost_offsets(config: Config, topic: str, cause: str) -> Gap:
    return Gap(
        f"the input {topic} {cause}, so records may be missing. To go on without them, stop the workers, "
        f"and run kafka-consumer-groups --group {group_id(config)} --topic {topic} --reset-offsets "
        "--to-earliest --execute (or --to-latest, if its records were read before)"
    )


class _Rebalances(ConsumerRebalanceListener):  # type: ignore[misc]
    """Runs on the client's I/O thread, where it may only take notes."""

    def __init__(self) -> None:
        self.joining = True
        self.unsettled = True

    def on_partitions_revoked(self, revoked: object) -> None:
        self.joining = self.unsettled = True

    def on_partitions_assigned(self, assigned: object) -> None:
        self.joining = False


class Group:
    def __init__(self, config: Config, known: Mapping[str, Input], keep_waiting: Callable[[], bool]) -> None:
        """`keep_waiting` is asked during a join, and must be quick."""
        self._config, self._known, self._keep_waiting = config, known, keep_waiting
        session_ms = int(config.worker.failover_seconds * 1000)
        self._consumer = clients.consumer(
            config,
            group_id=group_id(config),
            session_timeout_ms=session_ms,
            heartbeat_interval_ms=session_ms // 10,
            partition_assignment_strategy=[RoundRobinPartitionAssignor],
            metadata_max_age_ms=3000,  # how soon added partitions are noticed
            fetch_max_wait_ms=100,  # how soon a resumed partition is fetched again
            max_partition_fetch_bytes=512_000,
        )
        self._rebalances = _Rebalances()
        self._consumer.subscribe(sorted(known), listener=self._rebalances)
        self._polled_at = 0.0
        self._paused: set[TopicPartition] = set()
        self._committed: dict[TopicPartition, int] = {}
        # The group's generation when the waiting records were polled.
        self.metadata: Any = None
        # Fetched records, for the caller to pop. Then `advance` says how far it got.
        self.waiting: dict[TopicPartition, deque[Any]] = {}
        # What could not be fetched, for the caller to pop.
        self.unreadable: list[Unreadable] = []
        # For each partition that we own, the first offset that has not been handled.
        self.positions: dict[TopicPartition, int] = {}

    @property
    def settled(self) -> bool:
        return not self._rebalances.unsettled

    def poll(self, wait_ms: int, held: Collection[str | TopicPartition]) -> None:
        """Fill `waiting`, unless it still has records. What is `held` stays in Kafka."""
        overdue = time.monotonic() - self._polled_at > _MOST_SECONDS_BETWEEN_POLLS
        holding = {each for each in self.positions if each.topic in held or each in held}
        for partition in [each for each in self.waiting if overdue or each in holding]:
            self._consumer.seek(partition, self.waiting.pop(partition)[0].offset)
        if self.waiting:
            return
        self._pause(holding if self.settled else set())
        fetched = self._fetch_fresh(wait_ms) if self.settled else self._fetch(0)
        self._finish_join()
        self._polled_at = time.monotonic()
        self.metadata = self._consumer.group_metadata()
        if self.metadata.state != MemberState.STABLE:
            # Offsets sent without a generation would not be fenced.
            self._rebalances.joining = self._rebalances.unsettled = True
        elif not self.settled:
            if not self._rebalances.joining:
                self._settle()
        else:
            self.waiting = {partition: deque(records) for partition, records in fetched.items()}
        if not self.settled:
            self.positions = {}

    def advance(self) -> None:
        for partition in self.positions:
            if records := self.waiting.get(partition):
                self.positions[partition] = records[0].offset
            else:
                self.waiting.pop(partition, None)
                # Not the last record's offset: the client has also passed transaction markers.
                position = self._consumer.position(partition, 1000)
                if position is None:
                    raise KafkaTimeoutError(f"no position in {name_of(partition)}")
                self.positions[partition] = position

    @property
    def moved(self) -> bool:
        return self.positions != self._committed

    def take_offsets(self) -> Offsets:
        """What to commit next. Never empty, since a transaction without offsets fences no zombie."""
        moved = {each: at for each, at in self.positions.items() if at != self._committed.get(each)}
        moved = moved or dict([next(iter(self.positions.items()))])
        self._committed |= moved
        return {each: OffsetAndMetadata(at, self._known[each.topic].id) for each, at in moved.items()}

    def close(self) -> None:
        discard(lambda: self._consumer.close(timeout_ms=1000))

    def _finish_join(self) -> None:
        deadline = time.monotonic() + self._config.worker.failover_seconds + _JOIN_SECONDS
        while self._rebalances.joining and self._keep_waiting():
            if time.monotonic() > deadline:
                raise KafkaTimeoutError("the group did not finish its rebalance")
            # Or the client forgets a join that added partitions began, and stays unassigned for ever.
            self._consumer._coordinator.request_rejoin()
            self._fetch(_JOIN_POLL_MS)

    def _pause(self, wanted: set[TopicPartition]) -> None:
        if wanted != self._paused:
            self._consumer.resume(*self._consumer.paused())
            self._consumer.pause(*wanted)
            self._paused = wanted

    def _fetch_fresh(self, wait_ms: int) -> dict[TopicPartition, list[Any]]:
        """What the client fetched ahead is a batch old. Top it up, or later records wait a batch more."""
        if not (fetched := self._fetch(0)):
            return self._fetch(wait_ms)
        if sum(map(len, fetched.values())) < _FEW_RECORDS:
            for partition, records in self._fetch(_TOP_UP_MS).items():
                fetched.setdefault(partition, []).extend(records)
        return fetched

    def _fetch(self, wait_ms: int) -> dict[TopicPartition, list[Any]]:
        try:
            return dict(self._consumer.poll(wait_ms, max_records=POLL_RECORDS))
        except Unreadable as error:
            self.unreadable.append(error)
            return {}
        except NoOffsetForPartitionError:
            return {}  # settling decides where it begins
        except OffsetOutOfRangeError as error:
            [(partition, offset)] = error.args[0].items()
            first = self._consumer.beginning_offsets([partition])[partition]
            cause = f"has lost offsets {offset} to {first - 1}" if offset < first else f"ends before {offset}"
            raise lost_offsets(
                self._config, partition.topic, f"{cause} in partition {partition.partition}"
            ) from None

    def _settle(self) -> None:
        """Start from what Kafka holds: the client's own positions may predate another owner's work."""
        try:
            starts = {each: self._start_of(each) for each in sorted(self._consumer.assignment())}
        except KafkaTimeoutError:
            return  # the last owner's transaction is still open
        for partition, start in starts.items():
            self._consumer.seek(partition, start)
        self.positions, self._committed = starts, dict(starts)
        self._rebalances.unsettled = False
        log.info("partitions assigned", extra={"partitions": [name_of(each) for each in starts]})

    def _start_of(self, partition: TopicPartition) -> int:
        for _ in range(2):  # the first answer may be the client's leftover from a call that timed out
            committed = self._consumer.committed(partition, metadata=True, timeout_ms=500)
        known = self._known[partition.topic]
        if committed is None and partition.partition >= len(known.fresh_from):
            return 0  # added since
        if committed is None:
            raise lost_offsets(
                self._config,
                partition.topic,
                "has lost its offsets (it was made again, or the group expired)",
            )
        if committed.metadata not in ("", None, known.id):
            raise lost_offsets(self._config, partition.topic, "was deleted and made again")
        return int(committed.offset)
