"""From scores to slates, with the true probability of each slot.

A slot is, with chance `exploration`, any open item; else it is the best open item of a ranker drawn by
weight. Scores within rounding noise of the best are tied, and share its chance evenly.
"""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from stream_hucb.events import Request
from stream_hucb.kernels.hashing import uniform
from stream_hucb.kernels.jit import Floats, entry_point, kernel

# Given the request, the items above and the scores of the rest: a priority for each item that may come next.
Oracle = Callable[[Request, Sequence[str], Mapping[str, float]], Mapping[str, float]]

_NOISE = 1e-6
# The rows of a workspace. Row VOTES + r has each item's chance under ranker r.
_TAKEN, _CHANCES, _VOTES = range(3)
# The columns of a drawn slot, followed by each ranker's vote for it.
PLACE, PROBABILITY, SCORE, FIRST_VOTE = range(4)


@kernel
def _weigh(scores: Floats, weights: Floats, exploration: float, space: Floats) -> int:
    """Fill in the votes and chances of the next slot. Returns how many items are open."""
    count, open_items = scores.shape[1], 0
    for place in range(count):
        open_items += int(not space[_TAKEN, place])
    for place in range(count):
        space[_CHANCES, place] = 0 if space[_TAKEN, place] else exploration / open_items
    for ranker in range(len(weights)):
        best = -np.inf
        for place in range(count):
            if not space[_TAKEN, place] and scores[ranker, place] > best:
                best = scores[ranker, place]
        bar, tied = min(best * (1 - _NOISE), best * (1 + _NOISE), best - _NOISE), 0
        for place in range(count):
            leads = not space[_TAKEN, place] and (scores[ranker, place] >= bar or best == -np.inf)
            space[_VOTES + ranker, place] = leads
            tied += int(leads)
        for place in range(count):
            if space[_VOTES + ranker, place]:
                space[_VOTES + ranker, place] = 1 / tied
                space[_CHANCES, place] += (1 - exploration) * weights[ranker] / tied
    return open_items


@entry_point
def _weigh_next(scores: Floats, weights: Floats, exploration: float, space: Floats) -> None:
    _weigh(scores, weights, exploration, space)


@entry_point
def _draw(scores: Floats, weights: Floats, exploration: float, space: Floats, key: int, slots: Floats) -> int:
    for slot in range(len(slots)):
        if not _weigh(scores, weights, exploration, space):
            return slot
        remaining, chosen = uniform(key, slot), 0
        for place in range(scores.shape[1]):
            if space[_CHANCES, place] > 0:
                remaining, chosen = remaining - space[_CHANCES, place], place
                if remaining < 0:
                    break
        score = 0.0
        for ranker in range(len(weights)):
            score += weights[ranker] * scores[ranker, chosen]
            slots[slot, FIRST_VOTE + ranker] = space[_VOTES + ranker, chosen]
        slots[slot, PLACE], slots[slot, PROBABILITY] = chosen, min(space[_CHANCES, chosen], 1.0)
        slots[slot, SCORE] = np.rint(score * 1e6) / 1e6 if np.isfinite(score) else 0
        space[_TAKEN, chosen] = 1
    return len(slots)


class Slates:
    """The distribution over slates of `items`, scored once."""

    __slots__ = ("_exploration", "_scores", "_weights", "items")

    def __init__(self, items: list[str], scores: Floats, weights: Floats, exploration: float) -> None:
        self.items = items
        self._scores = scores
        self._weights = weights
        self._exploration = exploration

    @property
    def rankers(self) -> int:
        return len(self._weights)

    def _next_slot(self, above: Sequence[str]) -> tuple[Floats, Floats]:
        """The scores that rank the slot below `above`, and a workspace."""
        space = np.zeros((_VOTES + len(self._weights), len(self.items)))
        for item in above:
            if item in self.items:
                space[_TAKEN, self.items.index(item)] = 1
        return self._scores, space

    def _weighed(self, above: Sequence[str]) -> Floats:
        scores, space = self._next_slot(above)
        _weigh_next(scores, self._weights, self._exploration, space)
        return space

    def chances(self, above: Sequence[str] = ()) -> Floats:
        """Each item's chance in the slot below `above`."""
        chances: Floats = self._weighed(above)[_CHANCES]
        return chances

    def votes_for(self, slate: Sequence[str]) -> tuple[float, ...]:
        """Slot by slot, the chance that each ranker would have chosen its item. All must be among `items`."""
        columns = (
            self._weighed(slate[:slot])[_VOTES:, self.items.index(item)] for slot, item in enumerate(slate)
        )
        return tuple(vote for column in columns for vote in column.tolist())

    def draw_slots(self, k: int, key: int) -> list[list[float]]:
        """Up to k slots: PLACE in `items`, PROBABILITY, SCORE and votes."""
        rankers = len(self._weights)
        space, slots = np.zeros((_VOTES + rankers, len(self.items))), np.empty((k, FIRST_VOTE + rankers))
        filled = _draw(self._scores, self._weights, self._exploration, space, key, slots)
        drawn: list[list[float]] = slots.tolist()
        return drawn if filled == k else drawn[:filled]

    def draw(self, k: int, seed: int) -> list[str]:
        return [self.items[int(slot[PLACE])] for slot in self.draw_slots(k, seed & (2**63 - 1))]


class OracleSlates(Slates):
    """Slates in which an oracle says, slot by slot, what is feasible and what comes first."""

    __slots__ = ("_oracle", "_request")

    def consult(self, oracle: Oracle, request: Request) -> OracleSlates:
        self._oracle, self._request = oracle, request
        return self

    def _next_slot(self, above: Sequence[str]) -> tuple[Floats, Floats]:
        scores, space = super()._next_slot(above)
        priorities = np.empty_like(scores)
        for ranker, row in enumerate(scores.tolist()):
            rest = {item: score for item, score in zip(self.items, row, strict=True) if item not in above}
            answer = self._oracle(self._request, tuple(above), rest)
            priorities[ranker] = [answer.get(item, np.nan) for item in self.items]
        space[_TAKEN, np.isnan(priorities).any(axis=0)] = 1
        return priorities, space

    def draw_slots(self, k: int, key: int) -> list[list[float]]:
        drawn: list[list[float]] = []
        slot = np.empty((1, FIRST_VOTE + len(self._weights)))
        for number in range(k):
            priorities, space = self._next_slot([self.items[int(above[PLACE])] for above in drawn])
            if not _draw(priorities, self._weights, self._exploration, space, key ^ (number << 48), slot):
                break
            slot[0, SCORE] = np.round(self._weights @ self._scores[:, int(slot[0, PLACE])], 6)
            drawn += slot.tolist()
        return drawn
