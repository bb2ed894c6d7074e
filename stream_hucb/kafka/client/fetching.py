"""Reading whatever records a broker has accepted, in bounded memory.

kafka-python fails for good at a header whose name is not UTF-8. It also inflates a compressed batch whole,
and a batch that a broker takes as one megabyte can hold gigabytes. So batches are read here, as a stream.
"""

import gzip
from collections.abc import Iterator
from compression import zstd
from io import BufferedReader, BytesIO
from typing import IO, Any

import lz4.frame  # type: ignore[import-untyped]
from kafka import TopicPartition
from kafka.codec import snappy_decode
from kafka.errors import KafkaError
from kafka.record import memory_records
from kafka.record.default_records import DefaultRecord, DefaultRecordBatch
from kafka.record.util import decode_varint

# For `poll`'s max_records. A long record counts as several, so that one poll holds about 64 MB at most.
POLL_RECORDS = 1_000_000
_BYTES_COUNTED_AS_A_RECORD = 64
_RECORDS_AT_A_TIME = 64
# Above any record that we write or would use.
_LONGEST_RECORD = 3 << 20
_MOST_HEADERS = 1000
_KEPT_OF_OVERSIZED = 1024

_CODECS: dict[int, Any] = {
    0: BytesIO,
    1: lambda data: BufferedReader(gzip.GzipFile(fileobj=BytesIO(data))),
    2: lambda data: BytesIO(snappy_decode(data)),  # it cannot shrink anything much more than twentyfold
    3: lambda data: BufferedReader(lz4.frame.open(BytesIO(data))),
    4: lambda data: BufferedReader(zstd.open(BytesIO(data))),
}


class Oversized(bytes):
    """The start of a record that was too long to read. It stands for the value."""


class Unreadable(KafkaError):  # type: ignore[misc]
    """A partition cannot be read past this offset: what the broker holds there is damaged."""

    def __init__(self, partition: TopicPartition, offset: int, cause: Exception) -> None:
        super().__init__(f"cannot read {partition.topic}:{partition.partition} at offset {offset}: {cause!r}")
        self.partition, self.offset, self.cause = partition, offset, repr(cause)


def guard(consumer: Any) -> None:
    """Make the consumer read batches as streams, and return from a poll before it holds too much."""
    memory_records.DefaultRecordBatch = _StreamedBatch
    take = consumer._fetcher._append

    def take_by_size(taken: Any, fetched: Any, most: int, update_offsets: bool) -> int:
        before = fetched.bytes_read
        try:
            count: int = take(taken, fetched, min(most, _RECORDS_AT_A_TIME), update_offsets)
        except Exception as error:
            fetched.drain()
            raise Unreadable(fetched.topic_partition, fetched.next_fetch_offset, error) from None
        return max(count, int(fetched.bytes_read - before) // _BYTES_COUNTED_AS_A_RECORD)

    consumer._fetcher._append = take_by_size


class _StreamedBatch(DefaultRecordBatch):  # type: ignore[misc]
    __slots__ = ()

    def __iter__(self) -> Iterator[Any]:
        stream: IO[bytes] = _CODECS[self.compression_type](bytes(memoryview(self._buffer)[self._pos :]))
        first_offset, first_time, time_type = self.base_offset, self.first_timestamp, self.timestamp_type
        appended_at = self.max_timestamp if time_type == self.LOG_APPEND_TIME else None
        for _ in range(self._num_records):
            length = _read_length(stream)
            data = stream.read(length if length <= _LONGEST_RECORD else _KEPT_OF_OVERSIZED)
            elapsed, at = decode_varint(data, 1)
            number, at = decode_varint(data, at)
            if length <= _LONGEST_RECORD:
                key, value, headers = _contents(data, at)
            else:
                stream.seek(length - len(data), 1)
                key, value, headers = None, Oversized(data[at:]), []
            time = first_time + elapsed if appended_at is None else appended_at
            yield DefaultRecord(length, first_offset + number, time, time_type, key, value, headers)


def _read_length(stream: IO[bytes]) -> int:
    encoded = stream.read(1)
    while encoded[-1] & 0x80 and (more := stream.read(1)):
        encoded += more
    return int(decode_varint(encoded, 0)[0])


def _contents(data: bytes, at: int) -> tuple[bytes | None, bytes | None, list[tuple[str, bytes | None]]]:
    key, at = _bytes(data, at)
    value, at = _bytes(data, at)
    count, at = decode_varint(data, at)
    headers = []
    for _ in range(min(count, _MOST_HEADERS)):
        name, at = _bytes(data, at)
        content, at = _bytes(data, at)
        headers.append(((name or b"").decode(errors="replace"), content))
    return key, value, headers


def _bytes(data: bytes, at: int) -> tuple[bytes | None, int]:
    length, at = decode_varint(data, at)
    return (None, at) if length < 0 else (data[at : at + length], at + length)
