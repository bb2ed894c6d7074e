"""Some of a topic's records, read without joining a group."""

import time
from collections.abc import Iterator
from typing import Any

from stream_hucb.kafka.client.topics import Topic

_SECONDS = 10
_SPREAD_STRETCHES = 10
_SHORTEST_STRETCH = 20


def sample(consumer: Any, topic: Topic, size: int, spread: bool = False) -> list[Any]:
    """About `size` records: the newest or, with `spread`, from all through the topic."""
    firsts, ends = consumer.beginning_offsets(topic.partitions), consumer.end_offsets(topic.partitions)
    filled = [each for each in topic.partitions if firsts[each] < ends[each]]
    stretches = _SPREAD_STRETCHES if spread else 1
    length = max(size // stretches // max(len(filled), 1), _SHORTEST_STRETCH)
    records: list[Any] = []
    deadline, starts = time.monotonic() + _SECONDS, ends
    for number in range(stretches, 0, -1):
        stops = {
            each: min(starts[each], firsts[each] + (ends[each] - firsts[each]) * number // stretches)
            for each in filled
        }
        starts = {each: max(firsts[each], stop - length) for each, stop in stops.items()}
        records[:0] = _read(consumer, starts, stops, deadline)
    return records


def _read(consumer: Any, starts: dict[Any, int], stops: dict[Any, int], deadline: float) -> Iterator[Any]:
    unread = [each for each in starts if starts[each] < stops[each]]
    if unread:
        consumer.assign(unread)
        consumer.resume(*unread)
    for partition in unread:
        consumer.seek(partition, starts[partition])
    while unread and time.monotonic() < deadline:
        for partition, fetched in consumer.poll(50).items():
            yield from (record for record in fetched if record.offset < stops[partition])
        done = [each for each in unread if (consumer.position(each, 1000) or 0) >= stops[each]]
        consumer.pause(*done)
        unread = [each for each in unread if each not in done]
