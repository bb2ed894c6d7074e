"""Reading whatever records a broker has accepted, in bounded memory.

kafka-python fails for good at a header whose name is not UTF-8. It also inflates a compressed batch whole,
and a batch that a broker takes as one megabyte can hold gigabytes. So batches are read here, as a stream.
The client spends more on each record than we do on decoding it, so it is handed a run of them as one.
"""

import gzip
from collections import defaultdict
from collections.abc import Iterator, Sequence
from compression import zstd
from io import BytesIO
from types import SimpleNamespace
from typing import IO, Any

import lz4.frame  # type: ignore[import-untyped]
import msgspec
from kafka import TopicPartition
from kafka.codec import snappy_decode
from kafka.consumer.fetcher import Fetcher
from kafka.errors import KafkaError
from kafka.record.default_records import DefaultRecord, DefaultRecordBatch
from kafka.record.util import decode_varint

# For `poll`'s max_records. A long record, or one with headers, counts as several to bound memory.
POLL_RECORDS = 1_000_000
_BYTES_COUNTED_AS_A_RECORD = 64
_RUN_BYTES, _LONGEST_LENGTH_BYTES = 1 << 18, 5
# Above any record that we write or would use.
_LONGEST_RECORD = 3 << 20
_MOST_HEADERS = 1000
_KEPT_OF_OVERSIZED = 1024

_CODECS: dict[int, Any] = {
    0: BytesIO,
    1: lambda data: gzip.GzipFile(fileobj=BytesIO(data)),
    2: lambda data: BytesIO(snappy_decode(data)),  # it cannot shrink anything much more than twentyfold
    3: lambda data: lz4.frame.open(BytesIO(data)),
    4: lambda data: zstd.open(BytesIO(data)),
}


class Record(msgspec.Struct, gc=False):
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: Sequence[tuple[str, bytes | None]]
    topic: str = ""
    partition: int = 0


class Oversized(bytes):
    """The start of a record that was too long to read. It stands for the value."""


class Unreadable(KafkaError):  # type: ignore[misc]
    """A partition cannot be read past this offset: what the broker holds there is damaged."""

    def __init__(self, partition: TopicPartition, offset: int, cause: Exception) -> None:
        super().__init__(f"cannot read {partition.topic}:{partition.partition} at offset {offset}: {cause!r}")
        self.partition, self.offset, self.cause = partition, offset, repr(cause)


def guard(consumer: Any) -> None:
    """Make the consumer read batches as streams, and return from a poll before it holds too much."""
    consumer._fetcher.PartitionRecords = _Fetched
    take = consumer._fetcher._append

    def take_run(taken: Any, fetched: Any, _: int, update_offsets: bool) -> int:
        runs, before, first = defaultdict[Any, list[Any]](list), fetched.bytes_read, fetched.fetch_offset
        topic, number = partition = fetched.topic_partition
        try:
            take(runs, fetched, 1, update_offsets)
        except Exception as error:
            fetched.drain()
            raise Unreadable(partition, fetched.next_fetch_offset, error) from None
        records = runs[partition]
        # The client itself reads the formats from before Kafka 0.11, a record at a time.
        if records and type(run := records[0].value) is list:
            records = [record for record in run if record.offset >= first]
            for record in records:
                record.topic, record.partition = topic, number
        if records:
            taken[partition] += records
        parts = len(records) + sum([len(record.headers) for record in records])
        return max(parts, int(fetched.bytes_read - before) // _BYTES_COUNTED_AS_A_RECORD)

    consumer._fetcher._append = take_run


class _Fetched(Fetcher.PartitionRecords):  # type: ignore[misc]
    def _unpack_records(self, partition: TopicPartition, records: Any, *deserializers: Any) -> Any:
        def next_batch() -> Any:
            if type(batch := records.next_batch()) is DefaultRecordBatch:
                batch.__class__ = _StreamedBatch
            return batch

        return super()._unpack_records(partition, SimpleNamespace(next_batch=next_batch), *deserializers)

    def _contains_abort_marker(self, batch: Any) -> bool:
        """Compaction can take the marker out of its batch, at which the client would fail for good."""
        return bool(batch.records_count and super()._contains_abort_marker(batch))


class _StreamedBatch(DefaultRecordBatch):  # type: ignore[misc]
    __slots__ = ()

    def __iter__(self) -> Iterator[Any]:
        """Each value is a list of `Record`s, and has the offset of the last."""
        stream: IO[bytes] = _CODECS[self.compression_type](bytes(memoryview(self._buffer)[self._pos :]))
        left, data = self._num_records, b""
        while left > 0:
            data, run = data + stream.read(_RUN_BYTES), list[Record]()
            try:
                size = self._read_run(data, stream, left, run)
            except Exception:
                if run:  # those before the damage are sound
                    yield DefaultRecord(0, run[-1].offset, 0, 0, None, run, [])
                raise
            yield DefaultRecord(size, run[-1].offset, 0, 0, None, run, [])
            left, data = left - len(run), data[size:]

    def _read_run(self, data: bytes, stream: IO[bytes], most: int, run: list[Record]) -> int:
        """Add the records that begin in `data`, and return how many bytes they took."""
        first_offset, first_time = self.base_offset, self.first_timestamp
        appended_at = self.max_timestamp if self.timestamp_type == self.LOG_APPEND_TIME else None
        end, last_start = 0, len(data) - _LONGEST_LENGTH_BYTES
        for _ in range(most):
            length, start = decode_varint(data, end)
            end = start + length
            if end > len(data):
                data += stream.read(end - len(data) if length <= _LONGEST_RECORD else _KEPT_OF_OVERSIZED)
                stream.seek(end - len(data), 1)
            elapsed, at = decode_varint(data, start + 1)
            number, at = decode_varint(data, at)
            time = first_time + elapsed if appended_at is None else appended_at
            if length <= _LONGEST_RECORD:
                run.append(_record(first_offset + number, time, data, at))
            else:
                kept = Oversized(data[at : at + _KEPT_OF_OVERSIZED])
                run.append(Record(first_offset + number, time, None, kept, ()))
            if end > last_start:
                break
        return int(end)


def _record(offset: int, time: int, data: bytes, at: int) -> Record:
    key, at = _bytes(data, at)
    value, at = _bytes(data, at)
    if not data[at]:
        return Record(offset, time, key, value, ())
    count, at = decode_varint(data, at)
    headers = []
    for _ in range(min(count, _MOST_HEADERS)):
        name, at = _bytes(data, at)
        content, at = _bytes(data, at)
        headers.append(((name or b"").decode(errors="replace"), content))
    return Record(offset, time, key, value, headers)


def _bytes(data: bytes, at: int) -> tuple[bytes | None, int]:
    length, at = decode_varint(data, at)
    return (None, at) if length < 0 else (data[at : at + length], at + length)
