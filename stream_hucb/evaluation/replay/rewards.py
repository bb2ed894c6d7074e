"""The doubly robust estimator's reward model. A policy's scores are upper bounds, and would not do."""

from collections.abc import Sequence

import numpy as np

from stream_hucb.events.fields import MAX_SLOTS
from stream_hucb.kernels.jit import Floats

_PRIOR_SHOWS = 20
_LIKELY = 0.05
_LIKELY_ARRAY = np.array(_LIKELY)  # a plain number would be converted at every comparison
_UNSEEN = (0.0, _PRIOR_SHOWS)


class RewardModel:
    """A slot's mean reward plus an item's offset from it, both from earlier rounds only.

    Any model leaves the estimator unbiased, so only the few items that the policy is likely to choose get
    their offset: the others weigh little, and looking them up would cost more than scoring them.
    """

    def __init__(self) -> None:
        self._slot_means = [0.0] * MAX_SLOTS
        self._slot_shows = [0] * MAX_SLOTS
        self._items: dict[str, tuple[float, int]] = {}  # the offset, and the shows behind it

    def predict(self, item: str, slot: int, chance: float = 1.0) -> float:
        return self._slot_means[slot] + (self._items.get(item, _UNSEEN)[0] if chance >= _LIKELY else 0.0)

    def expect(self, items: Sequence[str], chances: Floats, slot: int) -> float:
        """The mean of `predict` over the policy's choices; 0 if it has none left."""
        likely = (chances >= _LIKELY_ARRAY).nonzero()[0].tolist()
        expected = self._slot_means[slot] if likely or np.count_nonzero(chances) else 0.0
        for place in likely:
            expected += chances.item(place) * self._items.get(items[place], _UNSEEN)[0]
        return expected

    def learn(self, item: str, slot: int, reward: float) -> None:
        self._slot_shows[slot] = shows = self._slot_shows[slot] + 1
        self._slot_means[slot] = mean = self._slot_means[slot] + (reward - self._slot_means[slot]) / shows
        offset, shows = self._items.get(item, _UNSEEN)
        self._items[item] = offset + (reward - mean - offset) / (shows + 1), shows + 1
