"""The feedback clock: how far in time each partition is known to have been read.

Note the time, then ask for the partitions and their ends. Once a partition has been read to that end, all
that reached it before that time has been handled. No record's timestamp is involved.
"""

import logging
import threading
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from kafka import TopicPartition
from kafka.errors import KafkaError, KafkaTimeoutError
from msgspec.structs import replace

from stream_hucb.kafka.client import topics
from stream_hucb.kafka.client.faults import in_background, now_ms
from stream_hucb.kafka.client.topics import Topic, name_of
from stream_hucb.kafka.worker.inputs import Inputs
from stream_hucb.storage.entries import Progressed

log = logging.getLogger(__name__)

LOOK_SECONDS = 0.25
_BEAT_SECONDS = 0.1
_STEP_MS, _LONGEST_STEPPED_MS = 50, 30_000


class Ends(NamedTuple):
    time: int
    ends: dict[TopicPartition, int]


class EndWatcher:
    """Watches the ends of the topics in the background, and that they are still the same topics."""

    def __init__(self, admin: Any, watched: Mapping[str, Topic], patience_seconds: float) -> None:
        self._admin, self._watched, self._patience = admin, watched, patience_seconds
        self._latest = self._look()
        self._closed = threading.Event()
        self._watching = in_background(self._watch)

    def latest(self) -> Ends:
        if self._watching.done():
            self._watching.result()
        return self._latest

    def close(self) -> None:
        self._closed.set()

    def report_silence(self, report: Callable[[bool], None]) -> None:
        """Keep telling `report`, from another thread, whether the cluster has stopped answering."""

        def listen() -> None:
            # Beats are counted, not seconds, so that a worker which was paused does not blame the broker.
            heard, beats = self._latest, 0
            while not self._closed.wait(_BEAT_SECONDS):
                heard, beats = self._latest, beats + 1 if heard is self._latest else 0
                report(beats * _BEAT_SECONDS >= self._patience / 2)
            report(False)

        in_background(listen)

    def _watch(self) -> None:
        while not self._closed.wait(LOOK_SECONDS):
            try:
                self._latest = self._look()
            except _Replaced:
                raise
            except KafkaError as error:
                if now_ms() - self._latest.time > self._patience * 1000:
                    raise KafkaTimeoutError(f"no answer for {self._patience:g} s: {error}") from None

    def _look(self) -> Ends:
        began = now_ms()
        found = topics.describe(self._admin, self._watched)
        for name, topic in self._watched.items():
            if name not in found:
                raise KafkaError(f"the topic {name} is missing")
            if found[name].id != topic.id:
                raise _Replaced(f"the topic {name} was deleted and made again")
        partitions = [each for topic in found.values() for each in topic.partitions]
        return Ends(began, topics.high_watermarks(self._admin, partitions))


class _Replaced(KafkaError):  # type: ignore[misc]
    """Makes the worker reconnect at once, and its checks then say what was lost."""


class FeedbackClock:
    def __init__(self, inputs: Inputs) -> None:
        self._inputs = inputs
        self._reported: dict[TopicPartition, int] = {}
        # A partition that never reaches the latest ends still reaches those that it first fell short of.
        self._pursued: dict[TopicPartition, Ends] = {}

    def progress(
        self, latest: Ends, positions: Mapping[TopicPartition, int], in_steps: bool = False
    ) -> list[Progressed]:
        """The entries to journal after everything before `positions`.

        No request is answered while an entry closes its windows. `in_steps` gives many that each close few.
        """
        before = dict(self._reported)
        reached: dict[int, tuple[Ends, list[TopicPartition]]] = {}
        for partition, position in positions.items():
            if partition.topic in self._inputs.feedback and partition in latest.ends:
                seen = self._reached(partition, position, latest)
                if seen and seen.time > self._reported.get(partition, 0):
                    self._reported[partition] = seen.time
                    reached.setdefault(seen.time, (seen, []))[1].append(partition)
        entries = []
        for time in sorted(reached):
            entry = self._entry(*reached[time])
            if in_steps:
                since = min(before.get(each, 0) for each in reached[time][1])
                steps = range(max(since, time - _LONGEST_STEPPED_MS) + _STEP_MS, time, _STEP_MS)
                entries += [replace(entry, time=step) for step in steps]
            entries.append(entry)
        return entries

    def _reached(self, partition: TopicPartition, position: int, latest: Ends) -> Ends | None:
        if position >= latest.ends[partition]:
            self._pursued.pop(partition, None)
            return latest
        pursued = self._pursued.setdefault(partition, latest)
        if position < pursued.ends[partition]:
            return None
        self._pursued[partition] = latest
        return pursued

    def _entry(self, seen: Ends, done: list[TopicPartition]) -> Progressed:
        def carrying(wanted: frozenset[str]) -> tuple[str, ...]:
            return tuple(sorted(name_of(each) for each in seen.ends if each.topic in wanted))

        complete = tuple(map(name_of, done))
        return Progressed(
            seen.time, complete, carrying(self._inputs.clicks), carrying(self._inputs.impressions)
        )
