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

    def reach(self) -> Floats:
        """The share who read each slot. How many stay after a click shows in their further clicks."""
        (fresh, served), (first_clicks, further_clicks) = self._shows, self._clicks
        further, if_all_stayed = (
            float(further_clicks.sum()),
            float(served @ (first_clicks / np.maximum(fresh, 1))),
        )
        staying = further / max(if_all_stayed, further, 1)
        reach: Floats = np.maximum(fresh + staying * served, 1) / np.maximum(fresh + served, 1)
        return reach


def pooled_weights(exposure: Floats, probabilities: Floats, reach: Floats) -> Floats:
    """Weights [round, slot]. Over a round's slots they add up, on average, to the number of slots.

    `exposure[round, k, j]` is the judged policy's chance of putting the item of logged slot j in slot k.
    `probabilities` are the logged ones, each given the slots above.
    """
    drawn_at = _shares(reach[: exposure.shape[1]])
    seen_above = drawn_at[:, ::-1].cumsum(axis=1)[:, ::-1] - drawn_at
    drawn, seen = (np.einsum("rkj,kj->rj", exposure, shares) for shares in (drawn_at, seen_above))
    weights: Floats = drawn / probabilities + seen
    return weights


def _shares(reach: Floats) -> Floats:
    """How much of the policy's slot k is judged at logged slot j ≤ k.

    Each logged slot carries a load in proportion to its readers, which gives the least variance. So where
    nobody leaves, each slot is judged at its own position.
    """
    falling = np.minimum.accumulate(reach)
    edges = np.concatenate([[0], falling.cumsum()]) * len(reach) / falling.sum()
    shares: Floats = np.tril(np.diff(np.clip(edges - np.arange(len(reach))[:, None], 0, 1)))
    return shares
