"""All that the estimators need of a log, in memory that does not grow with its length."""

from collections.abc import Mapping
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_hucb.evaluation.estimation.pooling import Floats, Readers, pooled_weights

_MOST_CHECKPOINTS = 128
_REWARDS_THAT_SHOW_THE_SCALE = 30


class Weighting(IntEnum):
    """The ways to weigh a logged slot. π is the judged policy's probability, μ the logged one's."""

    LOGGED = 0  # 1 where a slot was shown
    PREFIX = 1  # the product of π/μ down to this slot; marginal π/μ where the log has no other
    SLATE = 2  # the product of π/μ over all slots
    POSITION = 3  # marginal π/μ
    MATCHED = 4  # where the policy's own draw is kept, one over the chance of keeping it
    POOLED = 5  # see `pooling`


# A slot's terms: each weighting's weight, each weighting's weighted reward, and the doubly robust term.
WEIGHT, EARNED, ROBUST = 0, len(Weighting), 2 * len(Weighting)
TERMS = ROBUST + 1


class Rounds(NamedTuple):
    """A row for each round and a column for each slot, with zeros where a slate is shorter.

    `predicted` is a reward model's figure for the logged item. `expected` is that model's mean over the
    judged policy's choices for the slot, times the prefix weight of the slot above. The last two give the
    POOLED weights, and only logs with conditional probabilities have them.
    """

    timestamps: NDArray[np.int64]
    rewards: Floats
    weights: Mapping[Weighting, Floats]
    predicted: Floats
    expected: Floats
    exposure: Floats | None = None
    probabilities: Floats | None = None


class Checkpoint(NamedTuple):
    rounds: int
    timestamp: int
    sums: Floats


class Evidence:
    """Sums and cross-products of each round's terms. Every estimator is a linear form in them."""

    def __init__(self) -> None:
        self.rounds = 0
        self.rewarded = 0  # slots with a reward other than 0
        self.sums = np.zeros((0, TERMS))
        self.largest_weights = np.zeros((0, len(Weighting)))
        self.largest_correction = 0.0
        self.readers = Readers()
        self.largest_pooled = 0.0  # what one reward counts for, over all the policy's slots
        self.weightings: set[Weighting] = set(Weighting)  # those that every round had
        self._products = np.zeros((0, 0))
        self._least_reward = self._most_reward = 0.0
        self._most_in_a_round = 0.0
        self._checkpoints: list[Checkpoint] = []
        self._stride = 1
        self._timestamp = 0

    @property
    def reward_range(self) -> tuple[float, float]:
        """What one slot can earn: the range seen, and up to 1 while few rewards have been."""
        known = self.rewarded >= _REWARDS_THAT_SHOW_THE_SCALE
        return self._least_reward, self._most_reward if known else max(self._most_reward, 1.0)

    @property
    def most_in_a_round(self) -> float:
        """What a whole slate can earn, once enough rewards have been seen. Users may stop at one click."""
        return self._most_in_a_round if self.rewarded >= _REWARDS_THAT_SHOW_THE_SCALE else np.inf

    @property
    def checkpoints(self) -> list[Checkpoint]:
        """The sums so far at evenly spaced rounds, and at the last."""
        earlier = [point for point in self._checkpoints if point.rounds < self.rounds]
        return [*earlier, Checkpoint(self.rounds, self._timestamp, self.sums)]

    def add(self, rounds: Rounds) -> None:
        count, slots = rounds.rewards.shape
        self._widen(slots)
        terms = np.zeros((count, *self.sums.shape))
        for weighting, weights in rounds.weights.items():
            terms[:, :slots, WEIGHT + weighting] = weights
            terms[:, :slots, EARNED + weighting] = weights * rounds.rewards
        self._pool(rounds, terms[:, :slots])
        correction = rounds.weights[Weighting.PREFIX] * rounds.predicted
        terms[:, :slots, ROBUST] = terms[:, :slots, EARNED + Weighting.PREFIX] - correction + rounds.expected
        running = self.sums + terms.cumsum(axis=0)
        self._note_checkpoints(rounds.timestamps, running)

        flat = terms.reshape(count, -1)
        self._products += flat.T @ flat
        self.sums = running[-1].copy()
        self.rounds += count
        self.rewarded += int(np.count_nonzero(rounds.rewards))
        self.weightings &= {*rounds.weights, *([] if rounds.exposure is None else [Weighting.POOLED])}
        self.largest_weights = np.maximum(self.largest_weights, terms[:, :, :EARNED].max(axis=0))
        self.largest_correction = max(self.largest_correction, float(correction.max()))
        self._least_reward = min(self._least_reward, float(rounds.rewards.min()))
        self._most_reward = max(self._most_reward, float(rounds.rewards.max()))
        self._most_in_a_round = max(self._most_in_a_round, float(rounds.rewards.clip(0).sum(axis=1).max()))
        self._timestamp = int(rounds.timestamps[-1])

    def total(self, form: Floats) -> float:
        """The sum over rounds of a linear form, which has the shape of `sums`."""
        return float((form * self.sums).sum())

    def squares(self, form: Floats) -> float:
        """The sum over rounds of the form's squared deviation from its mean."""
        flat = form.ravel()
        return max(float(flat @ self._products @ flat) - self.total(form) ** 2 / self.rounds, 0.0)

    def _pool(self, rounds: Rounds, terms: Floats) -> None:
        """Fill in the POOLED terms, with each reward raised to what it would be had nobody left above it."""
        self.readers.add(rounds.weights[Weighting.LOGGED] > 0, rounds.rewards > 0)
        if rounds.exposure is None or rounds.probabilities is None:
            return
        interest = self.readers.interest()[: rounds.rewards.shape[1]]
        weights = pooled_weights(rounds.exposure, rounds.probabilities, interest)
        terms[:, :, WEIGHT + Weighting.POOLED] = weights.sum(axis=2)
        terms[:, :, EARNED + Weighting.POOLED] = np.einsum("rkj,rj->rk", weights, rounds.rewards / interest)
        self.largest_pooled = max(self.largest_pooled, float((weights.sum(axis=1) / interest).max()))

    def _widen(self, slots: int) -> None:
        if (more := slots - len(self.sums)) > 0:
            self.sums = np.pad(self.sums, ((0, more), (0, 0)))
            self.largest_weights = np.pad(self.largest_weights, ((0, more), (0, 0)))
            self._products = np.pad(self._products, (0, more * TERMS))

    def _note_checkpoints(self, timestamps: NDArray[np.int64], running: Floats) -> None:
        while self.rounds + len(timestamps) > self._stride * _MOST_CHECKPOINTS:
            self._stride *= 2
        self._checkpoints = [point for point in self._checkpoints if point.rounds % self._stride == 0]
        for row in range(-(self.rounds + 1) % self._stride, len(timestamps), self._stride):
            point = Checkpoint(self.rounds + row + 1, int(timestamps[row]), running[row].copy())
            self._checkpoints.append(point)
