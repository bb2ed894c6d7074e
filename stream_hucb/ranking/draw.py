"""From scores to slates, with the true probability of each slot.

A slate is filled from the top. An item is open until it is taken, or until one of its groups is full.
A slot is, with chance `exploration`, any open item; else it is the best open item of a ranker drawn by
weight. Scores within rounding noise of the best are tied, and share its chance evenly.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from stream_hucb.events import Request
from stream_hucb.kernels.hashing import uniform
from stream_hucb.kernels.jit import Floats, Ints, entry_point, inlined

# Given the request, the items above and the scores of the rest: a priority for each item that may come next.
Oracle = Callable[[Request, Sequence[str], Mapping[str, float]], Mapping[str, float]]

# The columns of a slot, followed by each ranker's vote for it.
PLACE, PROBABILITY, SCORE, FIRST_VOTE = range(4)

_NOISE = 1e-6
# Enough for 20,000 slates of ten to tell a clearly worse policy from the one that drew them.
_ENOUGH_EXPLORATION = 0.02
# What is known of a ranker in one slot: the lowest score that leads, how many lead, and the first that does.
_BAR, _TIED, _LEADER, _FACTS = range(4)
_NO_PLACES: Ints = np.zeros(0, np.int32)
_NO_CHANCES: Floats = np.zeros((0, 0))


class Caps(NamedTuple):
    """Place p is in the groups `groups[starts[p]:starts[p + 1]]`, each named once.

    A slate takes at most `limits[g]` items from group g.
    """

    starts: Ints
    groups: Ints
    limits: Ints


_NO_CAPS = Caps(_NO_PLACES, _NO_PLACES, _NO_PLACES)


@lru_cache(1024)
def slot_exploration(setting: float, k: int) -> float:
    """The chance that a slot of a slate of k is explored, for a `policy.exploration`.

    Exploring a single slot gives up the best item. In a long slate it only pushes out the last one, so it
    is cheap there, and a small setting is raised: by half of itself for each further slot, up to 2%.
    """
    return max(setting, min(setting * (k + 1) / 2, _ENOUGH_EXPLORATION))


@inlined
def _close(left: Floats, count: int, place: int) -> int:
    """Take the place out of every ranker's scores. Returns 1 if it was open."""
    was_open = not np.isnan(left[place])
    for index in range(place, len(left), count):
        left[index] = np.nan
    return int(was_open)


@inlined
def _close_full_groups(left: Floats, count: int, starts: Ints, groups: Ints, room: Floats) -> int:
    closed = 0
    for place in range(count):
        for index in range(starts[place], starts[place + 1]):
            if room[groups[index]] <= 0:
                closed += _close(left, count, place)
    return closed


@inlined
def _find_leaders(left: Floats, facts: Floats) -> None:
    best, second, leader = -np.inf, -np.inf, 0
    for place in range(len(left)):
        if left[place] > second:
            if left[place] > best:
                best, second, leader = left[place], best, place
            else:
                second = left[place]
    bar, tied = min(best * (1 - _NOISE), best * (1 + _NOISE), best - _NOISE), 1
    if second >= bar:
        tied, leader = 0, -1
        for place in range(len(left)):
            tied += int(left[place] >= bar)
    facts[_BAR], facts[_TIED], facts[_LEADER] = bar, tied, leader


@inlined
def _nth_reaching(left: Floats, bar: float, nth: int) -> int:
    """The nth open place whose score reaches the bar, or the last that does."""
    found = 0
    for place in range(len(left)):
        if left[place] >= bar:
            found, nth = place, nth - 1
            if nth < 0:
                break
    return found


@inlined
def _vote(left: Floats, count: int, facts: Floats, ranker: int, place: int) -> float:
    """The chance that this ranker chooses the place."""
    leads = left[ranker * count + place] >= facts[ranker * _FACTS + _BAR]
    return 1 / facts[ranker * _FACTS + _TIED] if leads else 0.0


@inlined
def _chance(
    left: Floats, count: int, facts: Floats, weights: Floats, exploration: float, still_open: int, place: int
) -> float:
    if np.isnan(left[place]):
        return 0.0
    chance = exploration / still_open
    for ranker in range(len(weights)):
        chance += (1 - exploration) * weights[ranker] * _vote(left, count, facts, ranker, place)
    return min(chance, 1.0)


@inlined
def _choose(
    left: Floats,
    count: int,
    facts: Floats,
    weights: Floats,
    exploration: float,
    still_open: int,
    key: int,
    slot: int,
) -> int:
    which, nth = uniform(key, 2 * slot), uniform(key, 2 * slot + 1)
    if which < exploration:
        return _nth_reaching(left[:count], -np.inf, int(nth * still_open))
    ranker, which = 0, (which - exploration) / (1 - exploration)
    while ranker < len(weights) - 1 and which >= weights[ranker]:
        ranker, which = ranker + 1, which - weights[ranker]
    own = facts[ranker * _FACTS :]
    if own[_LEADER] >= 0:
        return int(own[_LEADER])
    return _nth_reaching(left[ranker * count : (ranker + 1) * count], own[_BAR], int(nth * own[_TIED]))


@entry_point
def _fill(
    scores: Floats,
    weights: Floats,
    exploration: float,
    starts: Ints,
    groups: Ints,
    limits: Ints,
    barred: Ints,
    given: Ints,
    key: int,
    space: Floats,
    slots: Floats,
    chances: Floats,
) -> int:
    """Fill the slots from the top, first with the `given` places (-1 for a stranger), then by drawing.

    Returns how many were filled. The rows of `chances`, if any, get every place's chance in the last slots.
    It is the only entry point, so that a first decision compiles all that a slate can need.
    """
    rankers, count = scores.shape
    # Each ranker's scores, with NaN where the place is closed.
    left = space[: rankers * count]
    facts, room = space[len(left) :], space[len(left) + rankers * _FACTS :]
    for ranker in range(rankers):
        for place in range(count):
            score = scores[ranker, place]
            left[ranker * count + place] = -np.inf if np.isnan(score) else score
    still_open, group_filled = count, False
    for place in barred:
        still_open -= _close(left, count, place)
    for group in range(len(limits)):
        room[group] = limits[group]
        group_filled |= limits[group] <= 0

    for slot in range(len(slots)):
        if group_filled:
            still_open -= _close_full_groups(left, count, starts, groups, room)
        if not still_open:
            return slot
        for ranker in range(rankers):
            _find_leaders(left[ranker * count : (ranker + 1) * count], facts[ranker * _FACTS :])
        row = slot - len(slots) + len(chances)
        if row >= 0:
            for place in range(count):
                chances[row, place] = _chance(left, count, facts, weights, exploration, still_open, place)
        if slot < len(given):
            chosen = given[slot]
        else:
            chosen = _choose(left, count, facts, weights, exploration, still_open, key, slot)
        slots[slot, PLACE], group_filled = chosen, False
        if chosen < 0:
            continue

        score = 0.0
        for ranker in range(rankers):
            score += weights[ranker] * scores[ranker, chosen]
            slots[slot, FIRST_VOTE + ranker] = _vote(left, count, facts, ranker, chosen)
        slots[slot, SCORE] = np.rint(score * 1e6) / 1e6 if np.isfinite(score) else 0
        slots[slot, PROBABILITY] = _chance(left, count, facts, weights, exploration, still_open, chosen)
        still_open -= _close(left, count, chosen)
        if len(limits):
            for index in range(starts[chosen], starts[chosen + 1]):
                room[groups[index]] -= 1
                group_filled |= room[groups[index]] == 0
    return len(slots)


class Slates:
    """The distribution over slates of `items`, scored once."""

    __slots__ = ("_caps", "_exploration", "_scores", "_weights", "items")

    def __init__(
        self,
        items: Sequence[str],
        scores: Floats,
        weights: Floats,
        exploration: float,
        caps: Caps | None = None,
    ) -> None:
        self.items = items
        self._scores = scores
        self._weights = weights
        self._exploration = exploration
        self._caps = caps or _NO_CAPS

    @property
    def rankers(self) -> int:
        return len(self._weights)

    def draw_slots(self, k: int, key: int) -> list[list[float]]:
        """Up to k slots: PLACE in `items`, PROBABILITY, SCORE and votes."""
        drawn: list[list[float]] = self._slots(k, _NO_PLACES, key, _NO_CHANCES).tolist()
        return drawn

    def draw(self, k: int, seed: int) -> list[str]:
        return [self.items[int(slot[PLACE])] for slot in self.draw_slots(k, seed & (2**63 - 1))]

    def chances(self, above: Sequence[str] = ()) -> Floats:
        """Each item's chance in the slot below `above`."""
        chances: Floats = self.chances_down(len(above) + 1, self.places(above))[-1]
        return chances

    def chances_down(self, k: int, given: Sequence[int] = (), key: int = 0) -> Floats:
        """Chances [slot, place] down one slate of k, which is drawn below any `given` places."""
        chances = np.zeros((k, self._scores.shape[1]))
        self._slots(k, np.array(given, np.int32), key, chances)
        return chances

    def votes_for(self, slate: Sequence[str]) -> tuple[float, ...]:
        """Slot by slot, the chance that each ranker would have chosen its item."""
        slots = self._slots(len(slate), np.array(self.places(slate), np.int32), 0, _NO_CHANCES)
        votes = slots[:, FIRST_VOTE:].ravel().tolist()
        return (*votes, *[0.0] * (self.rankers * len(slate) - len(votes)))

    def places(self, items: Sequence[str]) -> list[int]:
        """Where each item is among those scored, or -1."""
        scored, places = self.items if type(self.items) is list else list(self.items), []
        for item in items:
            try:
                places.append(scored.index(item))
            except ValueError:
                places.append(-1)
        return places

    def _slots(self, k: int, given: Ints, key: int, chances: Floats) -> Floats:
        return self._filled(self._scores, _NO_PLACES, k, given, key, chances)

    def _filled(self, scores: Floats, barred: Ints, k: int, given: Ints, key: int, chances: Floats) -> Floats:
        weights, (starts, groups, limits) = self._weights, self._caps
        rankers = len(weights)
        space = np.empty(scores.size + rankers * _FACTS + len(limits))
        slots = np.zeros((k, FIRST_VOTE + rankers))
        filled = _fill(
            scores,
            weights,
            self._exploration,
            starts,
            groups,
            limits,
            barred,
            given,
            key,
            space,
            slots,
            chances,
        )
        return slots if filled == k else slots[:filled]


class OracleSlates(Slates):
    """Slates in which an oracle says, slot by slot, what is feasible and what comes first."""

    __slots__ = ("_oracle", "_request")

    def consult(self, oracle: Oracle, request: Request) -> OracleSlates:
        self._oracle, self._request = oracle, request
        return self

    def _slots(self, k: int, given: Ints, key: int, chances: Floats) -> Floats:
        slots = np.zeros((k, FIRST_VOTE + self.rankers))
        for slot in range(k):
            above = slots[:slot, PLACE].astype(np.int32)
            priorities = self._priorities(above)
            barred = np.setdiff1d(np.flatnonzero(np.isnan(priorities).any(axis=0)), above).astype(np.int32)
            so_far = given[: slot + 1] if slot < len(given) else above
            filled = self._filled(priorities, barred, slot + 1, so_far, key, chances[slot : slot + 1])
            if len(filled) <= slot:
                return slots[:slot]
            slots[slot] = filled[slot]
            slots[slot, SCORE] = np.round(self._weights @ self._scores[:, int(slots[slot, PLACE])], 6)
        return slots

    def _priorities(self, above: Ints) -> Floats:
        """For each ranker, the oracle's priorities in the slot below `above`. NaN is infeasible."""
        items, priorities = list(self.items), np.empty_like(self._scores)
        taken = tuple(items[place] for place in above if place >= 0)
        for ranker, row in enumerate(self._scores.tolist()):
            rest = {item: score for item, score in zip(items, row, strict=True) if item not in taken}
            answer = self._oracle(self._request, taken, rest)
            priorities[ranker] = [answer.get(item, np.nan) for item in items]
        return priorities
