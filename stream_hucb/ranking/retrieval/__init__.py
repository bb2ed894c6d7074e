"""Candidates for a request that names none, at a cost that does not grow with the catalogue.

A shortlist is what is trending and new, what the visitor had, what most votes point to, and a few items drawn
at random, so that every item has some chance. Only those few differ between two requests for one state.
"""

import numpy as np

from stream_hucb.activity.activity import NO_ROWS, Activity
from stream_hucb.activity.arrays import RELATED
from stream_hucb.config import Config
from stream_hucb.config.meta_paths import ITEM, USER
from stream_hucb.graph.graph import Graph
from stream_hucb.kernels.jit import Ints
from stream_hucb.kernels.pinned import pin
from stream_hucb.ranking.conditions import Matching
from stream_hucb.ranking.retrieval.basket import (
    CHOSEN,
    Sources,
    basket_store,
    mark_taken,
    take_any,
    take_voted,
)
from stream_hucb.ranking.retrieval.kin import vote_by_kin
from stream_hucb.ranking.retrieval.own import take_own
from stream_hucb.ranking.retrieval.paths import vote_by_paths
from stream_hucb.ranking.retrieval.sequence import vote_by_sequence
from stream_hucb.ranking.retrieval.trending import take_newest, take_trending

_VOTERS = (vote_by_sequence, vote_by_kin, vote_by_paths)
# Shares of the shortlist.
_TRENDING, _NEWEST, _RANDOM = 0.25, 0.04, 0.03
# With `related_to`, only this many items for each slot are scored: further down they are hardly related.
_RELATED_PER_SLOT = 3


class Retrieval:
    def __init__(self, config: Config, graph: Graph, activity: Activity) -> None:
        self._items, self._basket = graph.items, basket_store()
        ends = {
            path.types[1] for path in config.policy.paths if len(path.types) == 3 and not path.user_centric
        }
        attributes = np.array(
            [graph.edges.relations[ITEM, end] for end in sorted(ends - {USER, ITEM})], np.int32
        )
        self._sources = pin(
            Sources(activity.arrays, graph.edges.store.pinned, graph.similarity.store.pinned, attributes)
        )
        self._trail_sizes = activity.arrays.trail.sizes
        self.grow()

    def grow(self) -> None:
        self._basket.fit("items", len(self._items) + 1)

    def shortlist(
        self,
        visitor: int,
        size: int,
        key: int,
        k: int = 1,
        excluded: Ints = NO_ROWS,
        matching: Matching | None = None,
    ) -> Ints:
        """The rows of up to `size` items, for the trail that was laid last."""
        sources, basket, items = self._sources, self._basket.pinned, self._items.store.data
        allowed, pool = matching or (items.alive, items.live[: self._items.live_count])
        narrowed = NO_ROWS if matching is None else pool
        self._basket.data.sizes[CHOSEN] = 0
        mark_taken(basket, excluded, 1)
        if self._trail_sizes.item(RELATED):
            for voter in _VOTERS:
                voter(sources, basket, visitor)
            size = max(found := take_voted(sources, basket, allowed, _RELATED_PER_SLOT * max(k, 10)), k)
            take_trending(sources, basket, allowed, narrowed, size - found)
        elif len(pool) > size:
            chosen_on_merit = size - max(int(_RANDOM * size), 1)
            take_trending(sources, basket, allowed, narrowed, int(_TRENDING * size))
            take_newest(sources, basket, allowed, int(_NEWEST * size))
            take_own(sources, basket, allowed, size)
            for voter in _VOTERS:
                voter(sources, basket, visitor)
            found = take_voted(sources, basket, allowed, chosen_on_merit)
            take_trending(sources, basket, allowed, narrowed, chosen_on_merit - found)
        rows = self._basket.data.chosen[: take_any(basket, allowed, pool, size, key)].copy()
        mark_taken(basket, excluded, 0)
        mark_taken(basket, rows, 0)
        return rows
