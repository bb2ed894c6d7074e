"""What time it is, and how far feedback is known to be complete."""

from collections import deque
from collections.abc import Iterator
from operator import itemgetter
from typing import Any

import msgspec

from stream_hucb.storage.entries import Progressed


class Clock(msgspec.Struct):
    """Epoch milliseconds; -1 until first moved. Embedded, the three times are one."""

    now: int = -1
    clicks_complete: int = -1
    impressions_complete: int = -1
    partitions: dict[str, int] = {}

    def tick(self, time: int) -> None:
        if time > self.now:
            self.now = self.clicks_complete = self.impressions_complete = time

    def progress(self, entry: Progressed) -> None:
        for partition in entry.complete:
            self.partitions[partition] = max(self.partitions.get(partition, -1), entry.time)
        self.now = max(self.now, entry.time)
        self.clicks_complete = max(self.clicks_complete, self._slowest(entry.clicks, entry.time))
        self.impressions_complete = max(
            self.impressions_complete, self._slowest(entry.impressions, entry.time)
        )

    def _slowest(self, partitions: tuple[str, ...], listed_at: int) -> int:
        # A partition added after the list was made is not in it, so the list says nothing of later times.
        return min([listed_at, *(self.partitions.get(partition, -1) for partition in partitions)])


class Timeline:
    """Request ids in the order in which they began, to be let go once old enough."""

    def __init__(self) -> None:
        self.fresh: list[tuple[int, str]] = []
        self._settled: deque[tuple[int, str]] = deque()

    def settle(self, earliest: float, latest: float) -> None:
        """Fix the times of what began between two ticks: a timestamp outside them is wrong."""
        fresh = self.fresh
        if not fresh:
            return
        fresh.sort(key=itemgetter(0))
        if fresh[0][0] < earliest or fresh[-1][0] > latest:
            self._settled.extend((int(min(max(time, earliest), latest)), name) for time, name in fresh)
        else:
            self._settled.extend(fresh)
        fresh.clear()

    def until(self, time: float) -> Iterator[str]:
        """Take off the ids that began at or before `time`."""
        settled = self._settled
        while settled and settled[0][0] <= time:
            yield settled.popleft()[1]

    def oldest(self) -> str:
        if not self._settled:
            self.settle(-1, float("inf"))
        return self._settled.popleft()[1]

    def state(self) -> list[Any]:
        return [self.fresh, list(self._settled)]

    def restore(self, state: list[Any]) -> None:
        self.fresh.extend(map(tuple, state[0]))
        self._settled.extend(map(tuple, state[1]))
