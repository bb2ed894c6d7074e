"""The doubly robust estimator's reward model. A policy's scores are upper bounds, and would not do."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import repeat
from operator import mul

from stream_hucb.events.fields import MAX_SLOTS

_PRIOR_SHOWS = 20


class RewardModel:
    """A slot's mean reward plus an item's offset from it, both from earlier rounds only."""

    def __init__(self) -> None:
        self._slot_means = [0.0] * MAX_SLOTS
        self._slot_shows = [0] * MAX_SLOTS
        self._offsets: dict[str, float] = {}
        self._item_shows: defaultdict[str, int] = defaultdict(lambda: _PRIOR_SHOWS)

    def predict(self, item: str, slot: int) -> float:
        return self._slot_means[slot] + self._offsets.get(item, 0.0)

    def expect(self, items: Sequence[str], chances: Sequence[float], slot: int) -> float:
        offsets: float = sum(map(mul, chances, map(self._offsets.get, items, repeat(0.0))))
        return self._slot_means[slot] * sum(chances) + offsets

    def learn(self, item: str, slot: int, reward: float) -> None:
        self._slot_shows[slot] += 1
        self._slot_means[slot] += (reward - self._slot_means[slot]) / self._slot_shows[slot]
        self._item_shows[item] = shows = self._item_shows[item] + 1
        offset = self._offsets.get(item, 0.0)
        self._offsets[item] = offset + (reward - self._slot_means[slot] - offset) / shows
