"""What the baselines are made of. A scorer is asked about rows in order, and reads only the rows before."""

from collections.abc import Callable

import numpy as np

from stream_hucb.evaluation.backtest.acts import NONE, Acts
from stream_hucb.kernels.jit import Floats, Ints, entry_point, kernel

# From a row to the items worth a look, and a score for every item. Both are valid until the next call.
Scorer = Callable[[int], tuple[Ints, Floats]]

_LEADERS = 300
# "Also viewed" reads an item's latest visits, and so many steps on and back from each.
_VISITS, _STEPS, _OLDER_ITEM = 200, 4, 0.6


class Trending:
    """Each item's count of acts, in which an act loses half of its weight every `half_life_ms`."""

    def __init__(self, acts: Acts, half_life_ms: float) -> None:
        self._acts, self._half_life_ms, self._done, self._size = acts, half_life_ms, 0, 0
        # The logarithm of the count, as it would be at the history's start. Fading changes no order.
        self._standing = np.full(acts.item_count, -np.inf)
        self._leaders = np.zeros(_LEADERS, np.int32)

    def __call__(self, row: int) -> tuple[Ints, Floats]:
        rows, tables = (self._done, row), (self._standing, self._leaders)
        self._done, self._size = row, _count(self._acts, *rows, self._half_life_ms, *tables, self._size)
        return self._leaders[: self._size], self._standing


@entry_point
def _count(
    acts: Acts, start: int, stop: int, half_life_ms: float, standing: Floats, leaders: Ints, size: int
) -> int:
    for row in range(start, stop):
        if not acts.counts[row]:
            continue
        item = acts.items[row]
        standing[item] = np.logaddexp2(standing[item], (acts.times[row] - acts.times[0]) / half_life_ms)
        if size == len(leaders) and standing[item] < standing[leaders[size - 1]]:
            continue
        place = 0
        while place < size and leaders[place] != item:
            place += 1
        size = min(max(size, place + 1), len(leaders))
        place = min(place, size - 1)
        while place and standing[leaders[place - 1]] <= standing[item]:
            leaders[place] = leaders[place - 1]
            place -= 1
        leaders[place] = item
    return size


class Votes:
    """Scores that are added up for a few items, and start from zero for each row."""

    def __init__(self, acts: Acts) -> None:
        self._voted, self._scores = np.zeros(acts.item_count, np.int32), np.zeros(acts.item_count)
        self._acts, self._size, self._done = acts, 0, 0
        self._latest = np.full(acts.item_count, NONE, np.int32)  # each item's latest row

    def __call__(self, row: int) -> tuple[Ints, Floats]:
        self._scores[self._voted[: self._size]] = 0
        _catch_up(self._acts, self._done, row, self._latest)
        self._done, self._size = row, self.cast(row)
        return self._voted[: self._size], self._scores

    def cast(self, row: int) -> int:
        """Vote, and say for how many items."""
        raise NotImplementedError


@kernel
def vote(voted: Ints, scores: Floats, size: int, item: int, weight: float) -> int:
    """Add a weight above zero. Returns how many items have votes now."""
    if not scores[item]:
        voted[size] = item
        size += 1
    scores[item] += weight
    return size


class AlsoViewed(Votes):
    """What other visitors did just before and after they met the visitor's `depth` latest items.

    A visit that is `memory_ms` old counts half as much as a new one.
    """

    def __init__(self, acts: Acts, depth: int, memory_ms: float) -> None:
        super().__init__(acts)
        self._depth, self._memory_ms = depth, memory_ms

    def cast(self, row: int) -> int:
        tables = self._latest, self._voted, self._scores
        return _vote_around(self._acts, row, self._depth, self._memory_ms, *tables)


@entry_point
def _catch_up(acts: Acts, start: int, stop: int, latest: Ints) -> None:
    for row in range(start, stop):
        if acts.counts[row]:
            latest[acts.items[row]] = row


@entry_point
def _vote_around(
    acts: Acts, row: int, depth: int, memory_ms: float, latest: Ints, voted: Ints, scores: Floats
) -> int:
    own, size = acts.earlier[row], 0
    for back in range(depth):
        if own == NONE:
            break
        visit = latest[acts.items[own]]
        for _ in range(_VISITS):
            if visit == NONE:
                break
            if acts.visitors[visit] != acts.visitors[row]:
                weight = _OLDER_ITEM**back / (1 + (acts.times[row] - acts.times[visit]) / memory_ms)
                for links in (acts.later, acts.earlier):
                    near = visit
                    for step in range(1, _STEPS + 1):
                        near = links[near]
                        if not 0 <= near < row:
                            break
                        size = vote(voted, scores, size, acts.items[near], weight / step)
            visit = acts.earlier_of_item[visit]
        own = acts.earlier[own]
    return size
