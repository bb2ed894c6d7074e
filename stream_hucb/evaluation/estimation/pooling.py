"""Weights that let every slot of a log speak for a policy, however little the whole slates agree.

Take the item that the judged policy would put in slot k, and any logged slot j at or above k. The item is
either higher up in the logged slate, where its reward was seen, or one that slot j could have drawn, with a
known chance. Together these give an unbiased estimate of what it earns at j or above (Des Raj's estimator for
draws without replacement), and no weight in it is a product. If an item earns no more lower down, that is at
least what it would earn in slot k.
"""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


class Readers:
    """How far down the logged slates users read, given that some leave after a click."""

    def __init__(self) -> None:
        # For each slot, with no click above it and with one.
        self._shows, self._clicks = np.zeros((2, 0)), np.zeros((2, 0))

    def add(self, shown: NDArray[np.bool], clicked: NDArray[np.bool]) -> None:
        """Each has a row for each round, and a column for each slot."""
        slots = shown.shape[1]
        if (more := slots - self._shows.shape[1]) > 0:
            self._shows, self._clicks = np.pad([self._shows, self._clicks], ((0, 0), (0, 0), (0, more)))
        click_above = clicked.cumsum(axis=1) > clicked
        cases = np.array([~click_above, click_above])
        self._shows[:, :slots] += (cases & shown).sum(axis=1)
        self._clicks[:, :slots] += (cases & clicked).sum(axis=1)

    def staying(self) -> float:
        """The share who read on after a click. It shows in their further clicks."""
        (fresh, served), (first_clicks, further_clicks) = self._shows, self._clicks
        further, if_all_stayed = (
            float(further_clicks.sum()),
            float(served @ (first_clicks / np.maximum(fresh, 1))),
        )
        return further / max(if_all_stayed, further, 1)

    def reach(self) -> Floats:
        """The share who read each slot."""
        fresh, served = self._shows
        reach: Floats = np.maximum(fresh + self.staying() * served, 1) / np.maximum(fresh + served, 1)
        return reach

    def interest(self) -> Floats:
        """The share of all users' interest that is left at each slot.

        Keen users click, and so leave, first. If keenness is spread exponentially, which is widely, it is
        the square of the reach.
        """
        return self.reach() ** 2

    def clicks_on(self, rates: Floats) -> float:
        """The clicks on a slate whose slots would get these `rates` if everyone read them.

        Users are taken to read it at least as far as the logged slates, or the slots of a slate that holds
        the one wanted item would seem to hide each other.
        """
        reading = np.cumprod(np.append(1, 1 - (1 - self.staying()) * np.minimum(rates[:-1], 1)))
        return float(rates @ np.maximum(reading, self.reach()))


def pooled_weights(exposure: Floats, probabilities: Floats, interest: Floats) -> Floats:
    """Weights [round, k, j] of logged slot j for the policy's slot k. Their sum over j averages 1.

    `exposure[round, k, j]` is the policy's chance of putting the item of logged slot j in slot k.
    `probabilities` are the logged ones, each given the slots above.
    """
    drawn_at = _shares(interest)
    seen_above = drawn_at[:, ::-1].cumsum(axis=1)[:, ::-1] - drawn_at
    weights: Floats = exposure * (drawn_at / probabilities[:, None] + seen_above)
    return weights


def _shares(interest: Floats) -> Floats:
    """How much of the policy's slot k is judged at logged slot j ≤ k.

    Each logged slot carries a load in proportion to the interest left there, which gives the least variance.
    So where nobody leaves, each slot is judged at its own position.
    """
    slots, falling = len(interest), np.minimum.accumulate(interest)
    edges = np.append(0, falling.cumsum()) * slots / falling.sum()
    shares: Floats = np.tril(np.diff(np.clip(edges - np.arange(slots)[:, None], 0, 1)))
    return shares
