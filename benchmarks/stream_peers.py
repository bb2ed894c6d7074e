"""The peers of `benchmarks.streams`: trending, session neighbours and implicit's ALS, in several forms."""

import math
import warnings
from collections import defaultdict

import numpy as np
from scipy.sparse import csr_matrix

from stream_hucb.evaluation.backtest.acts import NONE, Acts
from stream_hucb.evaluation.backtest.baselines import HALF_LIVES
from stream_hucb.evaluation.backtest.scorers import Trending, Votes, vote
from stream_hucb.kernels.jit import entry_point

OWN_ITEMS, VISITS, NEIGHBOURS, STEPS = 10, 200, 200, 15
FACTORS, ACTS_BETWEEN_FITS = 48, 4000


class SessionNeighbours(Votes):
    """After STAN (Garg and others, 2019): the visitors most like this one vote for what they did.

    A shared item counts for less the further back it is in the visitor's history, a neighbour the longer ago
    it came, and a vote the further its item is from the shared one. `steps` and `memory_ms` set these rates.
    """

    def __init__(self, acts, steps, memory_ms):
        super().__init__(acts)
        self._steps, self._memory_ms = steps, memory_ms
        visitors = int(acts.visitors.max()) + 1
        self._likeness, self._met = np.zeros(visitors), np.zeros(visitors, np.int32)
        self._anchors, self._counted = np.zeros(visitors, np.int32), np.full(visitors, NONE, np.int32)

    def cast(self, row):
        acts, met, likeness = self._acts, self._met, self._likeness
        tables = met, likeness, self._anchors
        count = _meet(acts, row, self._steps, self._memory_ms, self._latest, self._counted, *tables)
        nearest = met[:count]
        if count > NEIGHBOURS:
            nearest = nearest[np.argpartition(likeness[nearest], -NEIGHBOURS)[-NEIGHBOURS:]]
        size = _poll(acts, row, self._steps, nearest, likeness, self._anchors, self._voted, self._scores)
        likeness[met[:count]], self._counted[met[:count]] = 0, NONE
        return size


@entry_point
def _meet(acts: Acts, row: int, steps: float, memory_ms: float, latest, counted, met, likeness, anchors):
    own, count = acts.earlier[row], 0
    for back in range(OWN_ITEMS):
        if own == NONE:
            break
        visit, weight = latest[acts.items[own]], math.exp(-back / steps)
        for _ in range(VISITS):
            if visit == NONE:
                break
            other = acts.visitors[visit]
            if other != acts.visitors[row] and counted[other] != own:
                if counted[other] == NONE:
                    anchors[other] = visit
                counted[other] = own
                count = vote(met, likeness, count, other, weight)
            visit = acts.earlier_of_item[visit]
        own = acts.earlier[own]
    for other in met[:count]:
        # It fades more slowly than STAN's exponential, which leaves a quiet item with no neighbours.
        likeness[other] /= 1 + (acts.times[row] - acts.times[anchors[other]]) / memory_ms
    return count


@entry_point
def _poll(acts: Acts, row: int, steps: float, nearest, likeness, anchors, voted, scores):
    size, fading = 0, math.exp(-1 / (2 * steps))
    for other in nearest:
        size = vote(voted, scores, size, acts.items[anchors[other]], likeness[other])
        for links in (acts.later, acts.earlier):
            near, weight = anchors[other], likeness[other]
            for _ in range(STEPS):
                near, weight = links[near], weight * fading
                if not 0 <= near < row:
                    break
                size = vote(voted, scores, size, acts.items[near], weight)
    return size


def fitted_als(visitors, items, shape, **settings):
    """The model on one core, and the matrix of who has had what."""
    from implicit.cpu.als import AlternatingLeastSquares
    from threadpoolctl import threadpool_limits

    threadpool_limits(1)
    had = csr_matrix((np.ones(len(items), np.float32), (visitors, items)), shape)
    had.data[:] = 1
    with warnings.catch_warnings(action="ignore"):
        model = AlternatingLeastSquares(num_threads=1, random_state=0, **settings)
    model.fit(had, show_progress=False)
    return model, had


class Als:
    """The items' factors are fitted again every few thousand acts, and the visitor's for every request."""

    def __init__(self, acts, alpha, regularization):
        self._acts, self._alpha, self._regularization = acts, alpha, regularization
        self._had, self._done, self._unfitted = defaultdict(set), 0, math.inf
        self._everything = np.arange(acts.item_count, dtype=np.int32)

    def __call__(self, row):
        acts = self._acts
        for new in range(self._done, row):
            if acts.counts[new]:
                self._had[acts.visitors.item(new)].add(acts.items.item(new))
                self._unfitted += 1
        self._done = row
        if self._unfitted >= ACTS_BETWEEN_FITS:
            self._fit(np.flatnonzero(acts.counts[:row]))
        own = self._factors[list(self._had[acts.visitors.item(row)])]
        if not own.any():
            return self._everything[:0], np.zeros(len(self._everything))
        taste = np.linalg.solve(self._gram + (self._alpha - 1) * own.T @ own, own.sum(axis=0))
        return self._known, (self._factors @ taste).astype(np.float64)

    def _fit(self, rows):
        acts = self._acts
        shape = acts.visitors.max() + 1, len(self._everything)
        settings = {"factors": FACTORS, "alpha": self._alpha, "regularization": self._regularization}
        self._factors = fitted_als(acts.visitors[rows], acts.items[rows], shape, **settings)[0].item_factors
        self._gram = self._factors.T @ self._factors + np.float32(self._regularization) * np.eye(
            FACTORS, dtype=np.float32
        )
        self._known, self._unfitted = np.unique(acts.items[rows]), 0


def trending(acts):
    return {f"half-life {name}": Trending(acts, half_life) for name, half_life in HALF_LIVES.items()}


def neighbours(acts):
    return {
        f"steps {steps}, memory {name}": SessionNeighbours(acts, steps, HALF_LIVES[name])
        for steps in (1, 5)
        for name in ("10 minutes", "2 days", "1 year")
    }


def als(acts):
    return {
        f"alpha {alpha}, regularization {regularization}": Als(acts, alpha, regularization)
        for alpha, regularization in ((4, 10), (30, 100))
    }


PEERS = {peer.__name__: peer for peer in (trending, neighbours, als)}
