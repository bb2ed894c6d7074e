"""Votes along the meta-paths: for the neighbours of the trail's items, and what the user's circles did."""

import numpy as np

from stream_hucb.activity.arrays import LENGTH, RELATED
from stream_hucb.graph.edges import span
from stream_hucb.kernels.hashing import scramble
from stream_hucb.kernels.jit import entry_point, inlined
from stream_hucb.kernels.lists import extent
from stream_hucb.ranking.retrieval.basket import Basket, Sources, vote

_ITEMS, _THEIR_ITEMS = 16, 16
_NEIGHBOUR, _CIRCLE, _HOLDER = 0.01, 0.01, 0.05
# For `related_to`: this many attributes on each path are followed, to this many items each.
_ATTRIBUTES, _HOLDERS = 16, 512


@inlined
def _vote_for_holders(sources: Sources, basket: Basket, item: int, most: int) -> None:
    """Straight through the attributes, so that an item which came a moment ago has relatives too."""
    edges = sources.edges
    for relation in sources.attributes:
        start, end = span(edges, relation, item)
        for index in range(start, min(end, start + _ATTRIBUTES)):
            first, last = span(edges, edges.reverse[relation], edges.targets[index])
            weight, offset = _HOLDER / np.sqrt(last - first + 1), scramble(item, index - start)
            for turn in range(min(last - first, most)):
                vote(basket, edges.targets[first + (offset % (last - first) + turn) % (last - first)], weight)


@entry_point
def vote_by_paths(sources: Sources, basket: Basket, user: int) -> None:
    near, trail, acts = sources.near, sources.activity.trail, sources.activity.acts
    related, length = trail.sizes[RELATED], trail.sizes[LENGTH]
    for turn in range(related or min(length, _ITEMS)):
        # Half are the latest. The others are spread over the rest of a long history.
        step, half = turn, _ITEMS // 2
        if turn >= half and length > _ITEMS and not related:
            step = half + (turn - half) * (length - half) // half
        item, weight = trail.items[step], _NEIGHBOUR * (1 if related else 0.4 + 1 / (1 + turn))
        for path in range(near.items.shape[1]):
            for rank in range(near.items.shape[2]):
                similarity = near.item_similarities[item, path, rank]
                if similarity > 0:
                    vote(basket, near.items[item, path, rank], weight * (0.2 + similarity))
        if related:
            _vote_for_holders(sources, basket, item, _HOLDERS // related)
    for path in range(near.users.shape[1] if user >= 0 and not related else 0):
        for rank in range(near.users.shape[2]):
            similarity = near.user_similarities[user, path, rank]
            start, end = extent(acts, near.users[user, path, rank]) if similarity > 0 else (0, 0)
            for index in range(max(start, end - _THEIR_ITEMS), end):
                if acts.records[index]["value"] >= 0:
                    vote(basket, acts.keys[index], _CIRCLE * (0.3 + similarity))
