"""The feedback clock: how far in time each partition is known to have been read.

Note the time, then ask for the partitions and their ends. Once a partition has been read to that end, all
that reached it before that time has been handled. No record's timestamp is involved.
"""

import logging
import threading
import time
from collections import deque
from collections.abc import Mapping
from typing import Any, NamedTuple

from kafka import TopicPartition
from kafka.errors import KafkaError, KafkaTimeoutError

from stream_hucb.entries import Progressed
from stream_hucb.kafka import topics
from stream_hucb.kafka.faults import in_background
from stream_hucb.kafka.inputs import Inputs
from stream_hucb.kafka.topics import Topic, name_of

log = logging.getLogger(__name__)

SURVEY_SECONDS = 0.25
_MOST_SURVEYS = 256


def now_ms() -> int:
    return time.time_ns() // 1_000_000


class Survey(NamedTuple):
    time: int
    ends: dict[TopicPartition, int]


class Surveyor:
    """Watches the ends of the topics in the background, and that they are still the same topics."""

    def __init__(self, admin: Any, watched: Mapping[str, Topic], patience_seconds: float) -> None:
        self._admin, self._watched, self._patience = admin, watched, patience_seconds
        self._latest = self._survey()
        self._closed = threading.Event()
        self._watching = in_background(self._watch)

    def latest(self) -> Survey:
        if self._watching.done():
            self._watching.result()
        return self._latest

    def close(self) -> None:
        self._closed.set()

    def _watch(self) -> None:
        while not self._closed.wait(SURVEY_SECONDS):
            try:
                self._latest = self._survey()
            except _Replaced:
                raise
            except KafkaError as error:
                if now_ms() - self._latest.time > self._patience * 1000:
                    raise KafkaTimeoutError(f"no answer for {self._patience:g} s: {error}") from None

    def _survey(self) -> Survey:
        began = now_ms()
        found = topics.describe(self._admin, self._watched)
        for name, topic in self._watched.items():
            if name not in found:
                raise KafkaError(f"the topic {name} is missing")
            if found[name].id != topic.id:
                raise _Replaced(f"the topic {name} was deleted and made again")
        partitions = [each for topic in found.values() for each in topic.partitions]
        return Survey(began, topics.high_watermarks(self._admin, partitions))


class _Replaced(KafkaError):  # type: ignore[misc]
    """Ends the session at once. The next one's checks say what was lost."""


class FeedbackClock:
    def __init__(self, inputs: Inputs) -> None:
        self._inputs = inputs
        self._surveys: deque[Survey] = deque()
        self._reported: dict[TopicPartition, int] = {}

    def progress(self, latest: Survey, positions: Mapping[TopicPartition, int]) -> list[Progressed]:
        """The entries to journal after everything before `positions`."""
        self._remember(latest)
        owned = [each for each in positions if each.topic in self._inputs.feedback]
        entries = []
        for survey in reversed(self._surveys):
            owned = [each for each in owned if survey.time > self._reported.get(each, 0)]
            if not owned:
                break
            if done := [
                each for each in owned if each in survey.ends and positions[each] >= survey.ends[each]
            ]:
                self._reported |= dict.fromkeys(done, survey.time)
                entries.append(self._entry(survey, done))
        return entries[::-1]

    def _remember(self, latest: Survey) -> None:
        if not self._surveys or latest is not self._surveys[-1]:
            self._surveys.append(latest)
        if len(self._surveys) > _MOST_SURVEYS:
            # Thinning the older half keeps a few old surveys, for a partition that is far behind.
            surveys, half = list(self._surveys), _MOST_SURVEYS // 2
            self._surveys = deque(surveys[:half:2] + surveys[half:])

    def _entry(self, survey: Survey, done: list[TopicPartition]) -> Progressed:
        def carrying(wanted: frozenset[str]) -> tuple[str, ...]:
            return tuple(sorted(name_of(each) for each in survey.ends if each.topic in wanted))

        complete = tuple(map(name_of, done))
        return Progressed(
            survey.time, complete, carrying(self._inputs.clicks), carrying(self._inputs.impressions)
        )
