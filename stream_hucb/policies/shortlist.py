"""Candidates for a request that names none, at a cost that does not grow with the catalogue.

A shortlist is the items that the user's history and friends point to, then popular, new and random ones.
"""

from typing import NamedTuple

import numpy as np

from stream_hucb.graph.edges import EdgeArrays, span
from stream_hucb.graph.graph import ITEM_TO_USER, USER_TO_ITEM, Graph
from stream_hucb.graph.nodes import NodeArrays
from stream_hucb.graph.similarity import NeighbourArrays
from stream_hucb.kernels.hashing import scramble, uniform
from stream_hucb.kernels.jit import Flags, Floats, Ints, entry_point, inlined, kernel
from stream_hucb.kernels.selection import move_best_first
from stream_hucb.kernels.store import Store

# The shortlist is filled up to each of these shares in turn, and the rest is random.
_PERSONAL_SHARE, _POPULAR_SHARE, _NEW_SHARE = 0.6, 0.9, 0.95
_POPULAR_ITEMS = 256
# A click counts e times as much toward popularity as one this many clicks earlier.
_POPULARITY_CLICKS = 50_000
# How many of a user's latest items, of an item's latest users, and of another user's latest items are read.
_OWN_ITEMS, _OTHER_USERS, _THEIR_ITEMS = 16, 6, 16


class ShortlistArrays(NamedTuple):
    popularity: Floats  # logarithms; 0 if never clicked
    popular: Ints  # rows + 1, most popular first; 0 if empty
    clicks: Floats  # [all clicks so far]
    votes: Floats  # scratch, zero between calls
    taken: Flags  # scratch, zero between calls
    voted: Ints  # scratch
    values: Floats  # scratch


@entry_point
def _count_click(lists: ShortlistArrays, item: int) -> None:
    lists.clicks[0] += 1
    worth, before = 1 + lists.clicks[0] / _POPULARITY_CLICKS, lists.popularity[item]
    lists.popularity[item] = after = np.logaddexp(before, worth) if before else worth
    popular, place = lists.popular, 0
    if popular[-1] and after < lists.popularity[popular[-1] - 1]:
        return
    while place < len(popular) - 1 and popular[place] and popular[place] != item + 1:
        place += 1
    while place and lists.popularity[popular[place - 1] - 1] < after:
        popular[place] = popular[place - 1]
        place -= 1
    popular[place] = item + 1


@inlined
def _vote(lists: ShortlistArrays, item: int, weight: float, count: int) -> int:
    lists.voted[count] = item
    count += int(lists.votes[item] == 0)
    lists.votes[item] += weight
    return count


@inlined
def _vote_for_history(lists: ShortlistArrays, edges: EdgeArrays, user: int, weight: float, count: int) -> int:
    start, end = span(edges, USER_TO_ITEM, user)
    for index in range(max(start, end - _THEIR_ITEMS), end):
        count = _vote(lists, edges.targets[index], weight, count)
    return count


@kernel
def _poll(lists: ShortlistArrays, edges: EdgeArrays, near: NeighbourArrays, user: int, key: int) -> int:
    """Let the user's items, their neighbours, their other users and the user's friends vote."""
    start, end = span(edges, USER_TO_ITEM, user)
    count = _vote_for_history(lists, edges, user, 1.0, 0)
    for turn in range(min(end - start, _OWN_ITEMS)):
        # Half are the latest; with a long history the others are a sample of it.
        sampled = turn >= _OWN_ITEMS // 2 and end - start > _OWN_ITEMS
        item = edges.targets[start + scramble(key, -2 - turn) % (end - start) if sampled else end - 1 - turn]
        for path in range(near.items.shape[1]):
            for rank in range(near.items.shape[2]):
                similarity = near.item_similarities[item, path, rank]
                if similarity > 0:
                    count = _vote(lists, near.items[item, path, rank], 0.2 + float(similarity), count)
        first, last = span(edges, ITEM_TO_USER, item)
        for index in range(max(first, last - _OTHER_USERS), last):
            if edges.targets[index] != user:
                count = _vote_for_history(lists, edges, edges.targets[index], 0.3, count)
    for path in range(near.users.shape[1]):
        for rank in range(near.users.shape[2]):
            similarity = near.user_similarities[user, path, rank]
            if similarity > 0:
                count = _vote_for_history(
                    lists, edges, near.users[user, path, rank], 0.3 + float(similarity), count
                )
    return count


@inlined
def _take(lists: ShortlistArrays, alive: Flags, item: int, chosen: Ints, count: int) -> int:
    if lists.taken[item] or not alive[item]:
        return count
    lists.taken[item], chosen[count] = 1, item
    return count + 1


@kernel
def _take_personal(lists: ShortlistArrays, alive: Flags, voted: int, key: int, chosen: Ints) -> int:
    for place in range(voted):
        item = lists.voted[place]
        usable = alive[item] and not lists.taken[item]
        lists.values[place] = lists.votes[item] * (1 + 0.1 * uniform(key, item)) if usable else 0
        lists.votes[item] = 0
    count = 0
    for place in range(move_best_first(lists.voted[:voted], lists.values[:voted], len(chosen))):
        count = _take(lists, alive, lists.voted[place], chosen, count)
    return count


@entry_point
def _shortlist(
    lists: ShortlistArrays,
    items: NodeArrays,
    rows: int,
    live: int,
    edges: EdgeArrays,
    near: NeighbourArrays,
    user: int,
    excluded: Ints,
    key: int,
    chosen: Ints,
) -> int:
    for item in excluded:
        if item >= 0:
            lists.taken[item] = 1
    size, count = len(chosen), 0
    if live > size:
        if user >= 0:
            voted = _poll(lists, edges, near, user, key)
            count = _take_personal(lists, items.alive, voted, key, chosen[: int(_PERSONAL_SHARE * size)])
        for item in lists.popular:
            if item and count < int(_POPULAR_SHARE * size):
                count = _take(lists, items.alive, item - 1, chosen, count)
        # The newest item is the likeliest, and those added in bulk each get their turn.
        for turn in range(int(_NEW_SHARE * size) - int(_POPULAR_SHARE * size)):
            age = int(float(rows) ** (uniform(key, -100 - turn) ** 2)) - 1
            count = _take(lists, items.alive, rows - 1 - age, chosen, count)
        for turn in range(2 * size):
            if count < size:
                count = _take(lists, items.alive, items.live[scramble(key, turn) % live], chosen, count)
    # A small catalogue is taken whole, and one that is mostly excluded still fills the list.
    for place in range(live):
        if count == size:
            break
        count = _take(lists, items.alive, items.live[place], chosen, count)
    for item in excluded:
        if item >= 0:
            lists.taken[item] = 0
    for item in chosen[:count]:
        lists.taken[item] = 0
    return count


class Shortlist:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        arrays = ShortlistArrays(
            popularity=np.zeros(0),
            popular=np.zeros(_POPULAR_ITEMS, np.int32),
            clicks=np.zeros(1),
            votes=np.zeros(0),
            taken=np.zeros(0, np.uint8),
            voted=np.zeros(0, np.int32),
            values=np.zeros(0),
        )
        per_item = ["popularity", "votes", "taken", "voted", "values"]
        self.store = Store(arrays, {"items": per_item}, ["popularity", "popular", "clicks"])

    def grow(self) -> None:
        self.store.fit("items", len(self._graph.items) + 1)

    def count_click(self, item: int) -> None:
        _count_click(self.store.data, item)

    def select(self, user: int, excluded: Ints, size: int, key: int) -> Ints:
        graph, items, chosen = self._graph, self._graph.items, np.empty(size, np.int32)
        count = _shortlist(
            self.store.data,
            items.store.data,
            len(items),
            items.live_count,
            graph.edges.store.data,
            graph.similarity.store.data,
            user,
            excluded,
            key,
            chosen,
        )
        return chosen[:count]
