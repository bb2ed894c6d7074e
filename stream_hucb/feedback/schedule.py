"""Rounds in the order in which they began to wait, to be let go once they have waited long enough."""

from array import array
from bisect import bisect_right
from collections.abc import Callable, Mapping
from itertools import compress
from typing import Any

import numpy as np

_LAST_TIME = 2**62
# So few times are checked faster than NumPy can be called.
_FEW = 256


class Schedule:
    """Holds a time and a key for each. What came since the last tick is not in order until `settle`."""

    def __init__(self) -> None:
        self._times, self._keys = array("q"), array("q")
        self._first = self._sifted = self._settled = 0

    def add(self, time: int, key: int) -> None:
        self._times.append(time)
        self._keys.append(key)

    def extend(self, time: int, keys: list[int]) -> None:
        self._times.extend([time] * len(keys))
        self._keys.extend(keys)

    def settle(self, earliest: float, latest: float) -> None:
        """Fix the times of what began between two ticks: a timestamp outside them is wrong."""
        start, self._settled = self._settled, len(self._times)
        if start == self._settled:
            return
        if start > self._first:  # nothing leaves before what is ahead of it
            earliest = max(earliest, self._times[start - 1])
            latest = max(latest, earliest)
        if self._settled - start < _FEW:
            fresh = self._times[start:].tolist()
            if earliest <= fresh[0] and fresh[-1] <= latest and fresh == sorted(fresh):
                return
        times, keys = (np.frombuffer(column, np.int64)[start:] for column in (self._times, self._keys))
        order = times.argsort(kind="stable")
        times[:], keys[:] = times[order].clip(int(earliest), int(min(latest, _LAST_TIME))), keys[order]

    def sift(self, time: float, still_waiting: Callable[[list[int]], list[bool]]) -> None:
        """Of the keys that began at or before `time`, drop those that wait no more. Each is asked once."""
        start = max(self._first, self._sifted)
        end = bisect_right(self._times, time, start, self._settled)
        if start < end:
            kept = still_waiting(self._keys[start:end].tolist())
            for column in (self._times, self._keys):
                column[start:end] = array("q", compress(column[start:end], kept))
            self._sifted = start + sum(kept)
            self._settled -= end - self._sifted

    def until(self, time: float) -> list[int]:
        """Take off the keys that began at or before `time`."""
        if self._first == self._settled or self._times[self._first] > time:
            return []
        return self._take(bisect_right(self._times, time, self._first, self._settled))

    def oldest(self) -> list[int]:
        """Take off the first key."""
        if self._first == self._settled:
            self.settle(-1, _LAST_TIME)
        return self._take(self._first + 1)

    def _take(self, end: int) -> list[int]:
        keys, self._first = self._keys[self._first : end].tolist(), end
        if 8 * end > len(self._keys):
            del self._times[:end], self._keys[:end]
            self._first, self._sifted, self._settled = 0, max(self._sifted - end, 0), self._settled - end
        return keys

    def state(self) -> dict[str, Any]:
        # Copies, since a view would keep the arrays from growing.
        times, keys = (np.frombuffer(column[self._first :], np.int64) for column in (self._times, self._keys))
        sifted, settled = max(self._sifted - self._first, 0), self._settled - self._first
        return {"times": times, "keys": keys, "sifted": sifted, "settled": settled}

    def restore(self, state: Mapping[str, Any]) -> None:
        self._times, self._keys = (array("q", state[column].tobytes()) for column in ("times", "keys"))
        self._first, self._sifted, self._settled = 0, state["sifted"], state["settled"]
