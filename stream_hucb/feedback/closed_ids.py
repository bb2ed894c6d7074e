"""The keys of the request ids that take no more feedback, at little more than eight bytes each.

They are forgotten a generation at a time, so a key may be kept a quarter longer than was asked. The newest
generation is a hash table, and the others are sorted.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from stream_hucb.kernels.jit import Longs, entry_point, inlined
from stream_hucb.kernels.table import entries_of, insert_all, new_table, place_of, with_room

_GENERATIONS = 4
_GUESSES = 3


@inlined
def _is_among(keys: Longs, key: int) -> bool:
    """The keys are sorted and evenly spread, so a key's value says nearly where it is."""
    place, last = int(key * 2.0**-63 * (len(keys) - 1)), len(keys) - 1
    for _ in range(_GUESSES):
        place = min(max(place + int((key - keys[place]) * 2.0**-63 * last), 0), last)
    while place > 0 and keys[place] > key:
        place -= 1
    while place < last and keys[place] < key:
        place += 1
    return bool(keys[place] == key)


@entry_point
def _contains(newest: Longs, older: Longs, sizes: Longs, key: int) -> bool:
    found, start = newest[place_of(newest, key, 0)] != 0, 0
    for size in sizes:
        found, start = found | _is_among(older[start : start + size], key), start + size
    return bool(found)


class ClosedIds:
    def __init__(self) -> None:
        # The next tick dates these, since the last may be long ago.
        self._undated: set[int] = set()
        # The first and the last time at which the newest generation grew, or nothing if it is empty.
        self._newest, self._span = new_table(), list[int]()
        # The older generations one after another, with the size and the last time of each.
        self._older, self._sizes, self._times = np.zeros(0, np.int64), np.zeros(0, np.int64), list[int]()

    def __contains__(self, key: int) -> bool:
        if key in self._undated:
            return True
        return bool(self._span or self._times) and _contains(self._newest, self._older, self._sizes, key)

    def add(self, keys: list[int]) -> None:
        self._undated.update(keys)

    def advance(self, now: int, complete: int, remembered_ms: float) -> None:
        """Forget what was closed `remembered_ms` before the time up to which feedback is `complete`."""
        if self._span and now - self._span[0] >= remembered_ms / _GENERATIONS:
            keys = self._sorted_newest()
            self._older, self._sizes = np.append(self._older, keys), np.append(self._sizes, len(keys))
            self._times.append(self._span[1])
            self._newest, self._span = new_table(), []
        while self._times and self._times[0] < complete - remembered_ms:
            self._older, self._sizes = self._older[self._sizes[0] :].copy(), self._sizes[1:]
            del self._times[0]
        if self._undated:
            self._add_to_newest(np.fromiter(self._undated, np.int64))
            self._span = [self._span[0] if self._span else now, now]
            self._undated.clear()

    def _add_to_newest(self, keys: Longs) -> None:
        self._newest = with_room(self._newest, len(keys))
        insert_all(self._newest, keys)

    def _sorted_newest(self) -> Longs:
        keys = entries_of(self._newest)
        keys.sort()
        return keys

    def state(self) -> dict[str, Any]:
        return {
            "undated": sorted(self._undated),
            "newest": self._sorted_newest(),
            "span": self._span,
            "older": self._older,
            "sizes": self._sizes,
            "times": list(self._times),
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        self._undated, self._span, self._times = set(state["undated"]), state["span"], list(state["times"])
        self._older, self._sizes = state["older"], state["sizes"]
        if self._span:
            self._add_to_newest(state["newest"])
