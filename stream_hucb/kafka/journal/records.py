"""The journal topic: one partition, each record a batch of entries."""

import queue
import threading
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
from kafka import TopicPartition
from kafka.errors import KafkaTimeoutError, LogTruncationError, OffsetOutOfRangeError

from stream_hucb.config import Config
from stream_hucb.errors import UserError
from stream_hucb.kafka.client import clients
from stream_hucb.kafka.client.faults import Gap, discard, in_background
from stream_hucb.kafka.client.fetching import POLL_RECORDS
from stream_hucb.kafka.client.sending import Outgoing
from stream_hucb.kafka.client.topics import RECORD_BYTES
from stream_hucb.storage.entries import Entry, pack_batches, unpack_entries

_ADOPTION_HEADER = "adoption"
_PATIENCE_SECONDS = 120


class Trimmed(Gap):
    """The offset that a reader wanted is no longer there. A newer snapshot may cover it."""


class Input(msgspec.Struct):
    """An input topic as it was when we began to read it."""

    id: str
    # By partition: requests before this offset were old then, and get no answer.
    fresh_from: list[int]


class Adoption(msgspec.Struct):
    """Rides on the journal record that was committed with the first offsets of these inputs."""

    time: int
    inputs: dict[str, Input]
    # The pushed snapshot that the deployment began with.
    seed: str | None


class Batch(NamedTuple):
    entries: list[Entry]
    adoption: Adoption | None
    next_offset: int


def journal_partition(config: Config) -> TopicPartition:
    return TopicPartition(config.kafka.topic("journal"), 0)


def to_records(config: Config, entries: list[Entry], adoption: Adoption | None = None) -> list[Outgoing]:
    headers = [(_ADOPTION_HEADER, msgspec.json.encode(adoption))] if adoption else None
    topic = config.kafka.topic("journal")
    return [Outgoing(topic, None, value, 0, headers) for value in pack_batches(entries, RECORD_BYTES)]


def from_record(record: Any) -> Batch:
    try:
        header = dict(record.headers).get(_ADOPTION_HEADER)
        adoption = msgspec.json.decode(header, type=Adoption) if header else None
        return Batch(unpack_entries(record.value or b""), adoption, record.offset + 1)
    except msgspec.DecodeError as error:
        raise UserError(
            f"cannot read {record.topic} at offset {record.offset}: "
            f"it was written by a newer release or by another program ({error})"
        ) from None


def read_journal(config: Config, start: int, end: int | None = None) -> Iterator[Batch]:
    """The committed batches from offset `start` to before `end`, or to the present end."""
    consumer = clients.consumer(config, fetch_max_wait_ms=100)
    partition = journal_partition(config)
    try:
        end = consumer.end_offsets([partition])[partition] if end is None else end
        yield from map(from_record, read_range(consumer, partition, start, end))
    finally:
        discard(consumer.close)


def read_range(consumer: Any, partition: TopicPartition, start: int, end: int) -> Iterator[Any]:
    """The records from offset `start` to before `end`. Transactions leave offsets that hold no record."""
    consumer.assign([partition])
    consumer.seek(partition, start)
    position, moved_at = start, time.monotonic()
    while position < end:
        records, reached = _poll(consumer, partition, position, 50)
        yield from (record for record in records if record.offset < end)
        if reached > position:
            position, moved_at = reached, time.monotonic()
        elif time.monotonic() - moved_at > _PATIENCE_SECONDS:
            raise KafkaTimeoutError(f"{partition.topic} gave nothing after offset {position}")


def _poll(consumer: Any, partition: TopicPartition, position: int, wait_ms: int) -> tuple[list[Any], int]:
    try:
        records = consumer.poll(wait_ms, max_records=POLL_RECORDS).get(partition, [])
        return records, records[-1].offset + 1 if records else consumer.position(
            partition, wait_ms
        ) or position
    except OffsetOutOfRangeError, LogTruncationError:
        raise Trimmed(f"{partition.topic} no longer has offset {position}") from None


class JournalFollower:
    """Fetches the journal in the background, a few fetches ahead of whoever applies it."""

    def __init__(self, config: Config, start: int) -> None:
        self._partition = journal_partition(config)
        self._consumer = clients.consumer(config)
        self._consumer.assign([self._partition])
        self._consumer.seek(self._partition, start)
        self._fetched: queue.Queue[tuple[list[Any], int]] = queue.Queue(8)
        self._closed = threading.Event()
        self._fetching = in_background(lambda: self._fetch(start))

    def batches(self, wait_seconds: float = 0) -> Iterator[Batch]:
        """Those of one fetch, if one is waiting. The last is empty, and only says how far it reached."""
        try:
            records, reached = self._fetched.get(timeout=wait_seconds)
        except queue.Empty:
            if self._fetching.done():
                self._fetching.result()
            return
        yield from map(from_record, records)
        yield Batch([], None, reached)

    @property
    def drained(self) -> bool:
        return self._fetched.empty()

    def close(self) -> None:
        self._closed.set()
        while not self.drained:
            self._fetched.get()

    def _fetch(self, position: int) -> None:
        try:
            while not self._closed.is_set():
                records, reached = _poll(self._consumer, self._partition, position, 100)
                if reached > position:
                    self._fetched.put((records, reached))
                    position = reached
        finally:
            discard(self._consumer.close)
