"""Asking the cluster about topics."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from kafka import TopicPartition
from kafka.admin import OffsetSpec
from kafka.errors import (
    NoError,
    UnknownTopicOrPartitionError,
    for_code,
)

from stream_hucb.errors import UserError

# What we cut journal batches and snapshots to: brokers take 1 MiB by default.
RECORD_BYTES = 900_000
SNAPSHOT_PARTITIONS = 3


class Topic(NamedTuple):
    name: str
    # Changes when a topic is deleted and made again. Empty before Kafka 2.8.
    id: str
    size: int
    replicas: int = 1

    @property
    def partitions(self) -> list[TopicPartition]:
        return [TopicPartition(self.name, number) for number in range(self.size)]


def name_of(partition: TopicPartition) -> str:
    return f"{partition.topic}:{partition.partition}"


def describe(admin: Any, names: Iterable[str]) -> dict[str, Topic]:
    """Fresh metadata of those of the topics that exist."""
    topics = {}
    for found in admin.describe_topics(sorted(names)):
        error = for_code(found["error_code"])
        if error is NoError:
            name, partitions = found["name"], found["partitions"]
            replicas = min((len(each["replica_nodes"]) for each in partitions), default=0)
            topics[name] = Topic(name, str(found["topic_id"] or ""), len(partitions), replicas)
        elif error is not UnknownTopicOrPartitionError:
            raise error(found["name"])
    return topics


def first_offsets(admin: Any, partitions: Iterable[TopicPartition]) -> dict[TopicPartition, int]:
    return _offsets(admin, partitions, OffsetSpec.EARLIEST)


def high_watermarks(admin: Any, partitions: Iterable[TopicPartition]) -> dict[TopicPartition, int]:
    """The ends of the partitions, counting what open transactions still hide."""
    return _offsets(admin, partitions, OffsetSpec.LATEST)


def readable_end(admin: Any, partition: TopicPartition) -> int:
    """Where the first open transaction begins, or else the end."""
    return int(
        admin.list_partition_offsets({partition: OffsetSpec.LATEST}, "read_committed")[partition].offset
    )


def offsets_since(admin: Any, partitions: list[TopicPartition], time_ms: int) -> dict[TopicPartition, int]:
    ends = high_watermarks(admin, partitions)
    found = _offsets(admin, partitions, time_ms)
    return {each: offset if offset >= 0 else ends[each] for each, offset in found.items()}


def _offsets(admin: Any, partitions: Iterable[TopicPartition], which: int) -> dict[TopicPartition, int]:
    found = admin.list_partition_offsets(dict.fromkeys(partitions, which))
    return {partition: answer.offset for partition, answer in found.items()}


def require(admin: Any, names: Iterable[str]) -> dict[str, Topic]:
    wanted = set(names)
    found = describe(admin, wanted)
    if missing := wanted - found.keys():
        raise UserError(f"no such topic: {', '.join(sorted(missing))}")
    return found
