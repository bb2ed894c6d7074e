"""Snapshots in Kafka: chunks under a fresh id, read back, and only then a manifest.

Kafka deletes only from the start of a partition, so what is kept for different times lies apart: partition 0
has the manifests, 1 the recent snapshots that workers restore from, 2 the few that the journal is kept from.
"""

import io
import logging
import uuid
from collections.abc import Buffer, Iterable, Iterator
from contextlib import closing, contextmanager
from typing import Any, BinaryIO, Self

import msgspec
import xxhash
from kafka import TopicPartition

from stream_hucb.config import Config
from stream_hucb.errors import UserError
from stream_hucb.journal.forked import ForkedSnapshot
from stream_hucb.kafka.client import clients, creation, topics
from stream_hucb.kafka.client.faults import discard, discard_producer, now_ms
from stream_hucb.kafka.journal.records import Input, Trimmed, journal_partition, read_range
from stream_hucb.processor import Processor

log = logging.getLogger(__name__)

MANIFESTS, RECENT, ARCHIVE = range(topics.SNAPSHOT_PARTITIONS)
_KEPT_RECENT = 2
_ARCHIVES_PER_RETENTION = 7
_DAY_MS = 86_400_000
_SEND_SECONDS = 60


class Damaged(UserError):
    """A snapshot's chunks are not what its manifest says."""


class Place(msgspec.Struct, frozen=True):
    """Where in a deployment's history a state stands."""

    journal_id: str
    # The first journal offset that the state lacks. Only a pushed snapshot has 0.
    offset: int = 0
    inputs: dict[str, Input] = {}
    graph_loaded: bool = False
    # Those that the journal's first entry fixed.
    settings: dict[str, Any] = {}
    # The journal's, there. Only an `Upgraded` entry changes it.
    format_version: int = 1


class Manifest(msgspec.Struct):
    id: str
    time: int
    place: Place
    partition: int
    start: int
    end: int
    size: int
    checksum: str
    # Whether it was written for an `Upgraded` entry to name.
    migrated: bool = False


class SnapshotTopic:
    """Use it in a `with` block, from one thread."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._name = config.kafka.topic("snapshots")
        self._retention_ms = config.worker.journal_days * _DAY_MS
        self._admin = clients.admin(config)
        self._consumer = clients.consumer(config, fetch_max_wait_ms=10, max_partition_fetch_bytes=4_000_000)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        discard(self._consumer.close)
        discard(self._admin.close)

    def manifests(self) -> list[Manifest]:
        """Those whose chunks are still kept, oldest first."""
        return [manifest for _, manifest in self._listing()]

    def load(self, manifest: Manifest, config: Config) -> Processor:
        with self.opened(manifest) as file:
            return Processor.read(file, config)

    @contextmanager
    def opened(self, manifest: Manifest) -> Iterator[BinaryIO]:
        """A snapshot as a stream. Leaving the block raises `Damaged`, or `Trimmed` if it was replaced."""
        stream = _Stream(self._chunks(manifest))
        try:
            yield io.BufferedReader(stream)
        except Exception:
            stream.verify()  # whatever a reader makes of damaged bytes, the damage is the cause
            raise
        stream.verify()

    def write(self, chunks: Iterable[bytes], place: Place, migrated: bool = False) -> Manifest:
        """Each chunk is at most `RECORD_BYTES` long."""
        now, name, digest = now_ms(), uuid.uuid4().hex, xxhash.xxh3_128()
        partition = ARCHIVE if migrated else self._partition_for(now)
        offsets, size = [], 0
        with closing(_Sender(self._config, self._name, name)) as sender:
            for chunk in chunks:
                offsets.append(sender.send(partition, chunk))
                digest.update(chunk)
                size += len(chunk)
            extent = {"start": offsets[0], "end": offsets[-1] + 1, "size": size}
            manifest = Manifest(
                name, now, place, partition, **extent, checksum=digest.hexdigest(), migrated=migrated
            )
            for _ in self._chunks(manifest):
                pass
            sender.send(MANIFESTS, msgspec.json.encode(manifest))
        return manifest

    def trim(self) -> None:
        """Drop old snapshots, and the journal before the oldest that is kept.

        That is the newest one past the retention, but never the newest of all, which may prove damaged.
        """
        listing = sorted(self._listing(), key=lambda pair: pair[1].place.offset)
        manifests = [manifest for _, manifest in listing]
        horizon = now_ms() - self._retention_ms
        # Not one made for an upgrade: the journal may name its rival, which must then be kept too.
        archives = [each for each in manifests[:-1] if each.partition == ARCHIVE and not each.migrated]
        expired = [each for each in archives if each.time <= horizon]
        base = expired[-1].place.offset if expired else 0
        if base:
            self._admin.delete_records({journal_partition(self._config): base})
        kept = [
            (offset, each)
            for offset, each in listing
            if each.place.offset >= base and (each.partition == ARCHIVE or each in manifests[-_KEPT_RECENT:])
        ]
        if kept:
            starts = {MANIFESTS: min(offset for offset, _ in kept)}
            for partition in (RECENT, ARCHIVE):
                needed = [each.start for _, each in kept if each.partition == partition]
                ends = [each.end for each in manifests if each.partition == partition]
                starts[partition] = min(needed, default=max(ends, default=0))
            self._admin.delete_records({self._at(number): start for number, start in starts.items()})

    def _at(self, partition: int) -> TopicPartition:
        return TopicPartition(self._name, partition)

    def _partition_for(self, now: int) -> int:
        archived = [each.time for each in self.manifests() if each.partition == ARCHIVE and not each.migrated]
        recently = now - self._retention_ms / _ARCHIVES_PER_RETENTION
        return RECENT if archived and max(archived) > recently else ARCHIVE

    def _listing(self) -> list[tuple[int, Manifest]]:
        index = self._at(MANIFESTS)
        end = topics.high_watermarks(self._admin, [index])[index]
        firsts = topics.first_offsets(self._admin, map(self._at, (MANIFESTS, RECENT, ARCHIVE)))
        listing = []
        try:
            for record in read_range(self._consumer, index, firsts[index], end):
                manifest = _decode(record)
                if manifest and manifest.start >= firsts.get(self._at(manifest.partition), 0):
                    listing.append((record.offset, manifest))
        except Trimmed:
            return self._listing()
        return listing

    def _chunks(self, manifest: Manifest) -> Iterator[bytes]:
        partition, digest, size = self._at(manifest.partition), xxhash.xxh3_128(), 0
        end = min(manifest.end, topics.high_watermarks(self._admin, [partition])[partition])
        for record in read_range(self._consumer, partition, manifest.start, end):
            if record.key == manifest.id.encode() and record.value:
                digest.update(record.value)
                size += len(record.value)
                yield record.value
        if size != manifest.size:
            raise Damaged(f"it has {size} of its {manifest.size} bytes")
        if digest.hexdigest() != manifest.checksum:
            raise Damaged("its checksum does not match")


def _decode(record: Any) -> Manifest | None:
    try:
        return msgspec.json.decode(record.value or b"", type=Manifest)
    except msgspec.DecodeError as error:
        log.warning(
            "skipped a damaged snapshot manifest", extra={"offset": record.offset, "cause": str(error)}
        )
        return None


class _Stream(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._chunk = chunks, io.BytesIO()
        self._failure: Exception | None = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Buffer) -> int:
        try:
            while not (count := self._chunk.readinto(buffer)) and (chunk := next(self._chunks, None)):
                self._chunk = io.BytesIO(chunk)
        except Exception as error:
            self._failure = error
            raise
        return count

    def verify(self) -> None:
        if self._failure:
            raise self._failure
        for _ in self._chunks:
            pass


class _Sender:
    """Waits for each record, since the client would otherwise buffer the whole snapshot."""

    def __init__(self, config: Config, topic: str, key: str) -> None:
        self._producer = clients.producer(config, linger_ms=0, max_request_size=2_000_000)
        self._topic, self._key = topic, key.encode()

    def send(self, partition: int, value: bytes) -> int:
        future = self._producer.send(self._topic, value, self._key, partition=partition)
        self._producer.flush(_SEND_SECONDS)
        return int(future.get(_SEND_SECONDS).offset)

    def close(self) -> None:
        discard_producer(self._producer)


def seed_deployment(config: Config, processor: Processor) -> Manifest:
    """Make the first worker start from this processor, which has applied `Restarted`."""
    journal = journal_partition(config)
    with closing(clients.admin(config)) as admin:
        creation.create_missing(admin, config)
        creation.check_state_topics(admin, config)
        if topics.high_watermarks(admin, [journal])[journal]:
            raise UserError(f"{journal.topic} is in use: only a new deployment can start from a snapshot")
        place = Place(topics.require(admin, [journal.topic])[journal.topic].id)
    with closing(ForkedSnapshot(processor)) as child, SnapshotTopic(config) as store:
        if any(each.place.journal_id != place.journal_id for each in store.manifests()):
            raise UserError(
                f"{config.kafka.topic('snapshots')} has snapshots of an earlier journal: "
                "pull the one that you need, then delete that topic"
            )
        return store.write(child.chunks(topics.RECORD_BYTES), place)
