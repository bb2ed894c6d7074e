"""Hands a producer many records at once.

For each record the client looks up the topic's partitions and hashes the key, all in plain Python. So only
the first record of each batch goes that way, and the others join its batch.
"""

import time
from collections.abc import Iterable
from typing import Any

import msgspec
from kafka import TopicPartition
from kafka.partitioner.default import murmur2

from stream_hucb.kernels.jit import entry_point, kernel

kernel(murmur2)


class Outgoing(msgspec.Struct, gc=False):
    topic: str
    key: bytes | None
    value: bytes
    partition: int | None = None
    headers: list[tuple[str, bytes]] | None = None


@entry_point
def partition_of(key: bytes, partitions: int) -> int:
    """The one that Kafka's own clients choose."""
    return int((murmur2(key) & 0x7FFFFFFF) % partitions)


def send_all(producer: Any, records: Iterable[Outgoing]) -> list[Any]:
    """Their futures. Each partition gets its records in order."""
    accumulator, futures, now = producer._accumulator, [], int(time.time() * 1000)
    partitions: dict[str, int] = {}
    # By topic and partition: a lock, and the batches that have not left yet.
    queues: dict[tuple[str, int | None], tuple[Any, Any]] = {}
    for record in records:
        topic, key, partition, future = record.topic, record.key, record.partition, None
        if key is not None and partition is None:
            if topic not in partitions:
                partitions[topic] = len(producer.partitions_for(topic))
            partition = partition_of(key, partitions[topic])
        if found := queues.get((topic, partition)):
            lock, batches = found
            with lock:
                if batches:
                    future = batches[-1].try_append(now, key, record.value, record.headers, 0)
        if future is None:
            future = producer.send(topic, record.value, key, record.headers, partition, now)
            if partition is not None:
                place = TopicPartition(topic, partition)
                queues[place] = accumulator._tp_lock(place), accumulator._batches[place]
        futures.append(future)
    return futures
