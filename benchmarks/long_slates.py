"""Logs of ten slots from 150 items, made with NumPy alone, in which the worth of `random` is known.

The logger knows the order of the items, and explores as the defaults do.
"""

from collections.abc import Callable

import numpy as np

from stream_hucb import Config
from stream_hucb.evaluation.estimation.evidence import Evidence, Rounds, Weighting
from stream_hucb.ranking.draw import slot_exploration

ITEMS, SLOTS = 150, 10
EXPLORATION = slot_exploration(Config().policy.exploration, SLOTS)
_APPEAL = 1 / np.arange(2, ITEMS + 2) ** 0.7
_APPEAL /= _APPEAL.sum()
_CHUNK = 2000


def _next_item(rng, slates, rate):
    """The user wants at most one item."""
    wanted = rng.choice(ITEMS, (len(slates), 1), p=_APPEAL)
    return (slates == wanted) & (rng.random((len(slates), 1)) < rate)


def _looking_less(rng, slates, rate):
    return rng.random(slates.shape) < rate * _APPEAL[slates] / np.arange(1, SLOTS + 1)


def _first_like(rng, slates, rate):
    liked = rng.random(slates.shape) < rate * _APPEAL[slates]
    return liked & (liked.cumsum(axis=1) == 1)


def _unequal(rng, slates, rate):
    return _first_like(rng, slates, rate * rng.exponential(size=(len(slates), 1)))


USERS: dict[str, tuple[Callable, float]] = {
    "want one item": (_next_item, 0.7),
    "look less at each slot": (_looking_less, 3),
    "leave with their first like": (_first_like, 2),
    "the same, and like many items": (_first_like, 7),
    "the same, and some like far more than others": (_unequal, 3),
}


def draw_slates(rng, rounds: int, exploration: float) -> tuple[np.ndarray, np.ndarray]:
    """Items, numbered from the best, and their probabilities."""
    slates, probabilities = np.zeros((rounds, SLOTS), int), np.zeros((rounds, SLOTS))
    taken, rows = np.zeros((rounds, ITEMS), bool), np.arange(rounds)
    for slot in range(SLOTS):
        best = taken.argmin(axis=1)
        slates[:, slot], explored = best, rng.random(rounds) < exploration
        slates[explored, slot] = (rng.random((explored.sum(), ITEMS)) + taken[explored]).argmin(axis=1)
        probabilities[:, slot] = exploration / (ITEMS - slot) + (1 - exploration) * (slates[:, slot] == best)
        taken[rows, slates[:, slot]] = True
    return slates, probabilities


def worth(users: str, exploration: float, rounds: int = 200_000) -> float:
    """The mean reward of the logger, or with an `exploration` of 1 of `random`."""
    rng, (react, rate) = np.random.default_rng(0), USERS[users]
    slates = draw_slates(rng, rounds // 10, exploration)[0].repeat(10, axis=0)
    return react(rng, slates, rate).sum() / len(slates)


def evidence_for_random(users: str, rounds: int, seed: int) -> Evidence:
    rng, (react, rate), evidence = np.random.default_rng([1, seed]), USERS[users], Evidence()
    for start in range(0, rounds, _CHUNK):
        count = min(_CHUNK, rounds - start)
        slates, probabilities = draw_slates(rng, count, EXPLORATION)
        prefix = np.cumprod(1 / (ITEMS - np.arange(SLOTS)) / probabilities, axis=1)
        ones, zeros = np.ones_like(prefix), np.zeros_like(prefix)
        weights = {Weighting.LOGGED: ones, Weighting.PREFIX: prefix, Weighting.SLATE: ones * prefix[:, -1:]}
        exposure = np.full((count, SLOTS, SLOTS), 1 / ITEMS)
        rewards = react(rng, slates, rate).astype(float)
        evidence.add(Rounds(np.arange(count), rewards, weights, zeros, zeros, exposure, probabilities))
    return evidence
