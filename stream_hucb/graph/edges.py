"""Adjacency lists that change in constant time.

Each node has a list per relation (a pair of node types, in one direction). All lists live in one pool, in
blocks whose sizes are powers of two. An edge stands in two lists, and each copy knows the other's place, so
it is found by scanning the shorter list and removed without scanning a hub's.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from stream_hucb.kernels.jit import Ints, Longs, Singles, entry_point, inlined, kernel
from stream_hucb.kernels.store import Store

_START, _LENGTH, _CAPACITY = range(3)
_NO_ROOM, _UNCHANGED, _CHANGED = range(3)
_LONGEST_ORDERED = 1024


class EdgeArrays(NamedTuple):
    heads: Ints  # a list's start, length and capacity, at offsets[relation] + node
    offsets: Longs
    reverse: Ints  # each relation's opposite direction
    targets: Ints
    weights: Singles
    times: Longs
    twins: Ints  # this edge's place in its target's list
    free: Longs  # per power of two, 1 + the start of a free block, whose first target links to the next
    used: Longs  # [the pool's length]


@inlined
def span(edges: EdgeArrays, relation: int, node: int) -> tuple[int, int]:
    """Where the node's list starts and ends in `targets`, `weights` and `times`; newest last, mostly."""
    head = edges.offsets[relation] + node
    start = int(edges.heads[head, _START])
    return start, start + edges.heads[head, _LENGTH]


@kernel
def find(edges: EdgeArrays, relation: int, source: int, target: int) -> int:
    """The edge's index in the source's list, or -1."""
    start, end = span(edges, relation, source)
    other_start, other_end = span(edges, edges.reverse[relation], target)
    if end - start <= other_end - other_start:
        for index in range(start, end):
            if edges.targets[index] == target:
                return index
    else:
        for index in range(other_start, other_end):
            if edges.targets[index] == source:
                return int(start + edges.twins[index])
    return -1


@kernel
def _size_class(capacity: int) -> int:
    size_class = 0
    while 1 << size_class < capacity:
        size_class += 1
    return size_class


@kernel
def _copy(edges: EdgeArrays, source: int, target: int) -> None:
    edges.targets[target], edges.weights[target] = edges.targets[source], edges.weights[source]
    edges.times[target], edges.twins[target] = edges.times[source], edges.twins[source]


@kernel
def _lengthen(edges: EdgeArrays, relation: int, node: int) -> int:
    """Add a place to the list, moving it to a larger block if it is full, and return its index."""
    head = edges.heads[edges.offsets[relation] + node]
    length = head[_LENGTH]
    if length == head[_CAPACITY]:
        capacity = max(2 * length, 2)
        size_class = _size_class(capacity)
        start = edges.free[size_class] - 1
        if start >= 0:
            edges.free[size_class] = edges.targets[start]
        else:
            start = edges.used[0]
            edges.used[0] += capacity
        for place in range(length):
            _copy(edges, head[_START] + place, start + place)
        if length:
            edges.targets[head[_START]] = edges.free[size_class - 1]
            edges.free[size_class - 1] = head[_START] + 1
        head[_START], head[_CAPACITY] = start, capacity
    head[_LENGTH] += 1
    return int(head[_START] + length)


@kernel
def _shorten(edges: EdgeArrays, relation: int, node: int, index: int) -> None:
    start, end = span(edges, relation, node)
    edges.heads[edges.offsets[relation] + node, _LENGTH] -= 1
    # A short list closes up, so that its newest stay last. At a hub the last edge fills the gap.
    while index < end - 1:
        moved = index + 1 if end - start <= _LONGEST_ORDERED else end - 1
        _copy(edges, moved, index)
        twin_start, _ = span(edges, edges.reverse[relation], edges.targets[index])
        edges.twins[twin_start + edges.twins[index]] = index - start
        index = moved


@entry_point
def _put(edges: EdgeArrays, relation: int, source: int, target: int, weight: float, time: int) -> int:
    reverse = edges.reverse[relation]
    start, end = span(edges, relation, source)
    other_start, other_end = span(edges, reverse, target)
    index = find(edges, relation, source, target)
    if index >= 0:
        if time < edges.times[index]:
            return _UNCHANGED
        twin = other_start + edges.twins[index]
        result = _UNCHANGED if edges.weights[index] == np.float32(weight) else _CHANGED
    elif edges.used[0] + 2 * (end - start + other_end - other_start + 2) > len(edges.targets):
        return _NO_ROOM
    else:
        index, twin, result = _lengthen(edges, relation, source), _lengthen(edges, reverse, target), _CHANGED
        edges.targets[index], edges.targets[twin] = target, source
        edges.twins[index], edges.twins[twin] = other_end - other_start, end - start
    edges.weights[index] = edges.weights[twin] = weight
    edges.times[index] = edges.times[twin] = time
    return result


@entry_point
def _remove(edges: EdgeArrays, relation: int, source: int, target: int, time: int) -> bool:
    index = find(edges, relation, source, target)
    if index < 0 or time < edges.times[index]:
        return False
    reverse = edges.reverse[relation]
    twin = span(edges, reverse, target)[0] + edges.twins[index]
    _shorten(edges, relation, source, index)
    _shorten(edges, reverse, target, twin)
    return True


@entry_point
def _oldest_beyond(edges: EdgeArrays, relation: int, node: int, most: int) -> int:
    start, end = span(edges, relation, node)
    if end - start <= most:
        return -1
    oldest = start
    for index in range(start, end):
        if edges.times[index] < edges.times[oldest]:
            oldest = index
    return int(edges.targets[oldest])


class Edges:
    def __init__(self, relations: list[tuple[str, str]]) -> None:
        self.relations = {pair: number for number, pair in enumerate(relations)}
        arrays = EdgeArrays(
            heads=np.zeros((0, 3), np.int32),
            offsets=np.zeros(len(relations) + 1, np.int64),
            reverse=np.array([self.relations[target, source] for source, target in relations], np.int32),
            targets=np.zeros(0, np.int32),
            weights=np.zeros(0, np.float32),
            times=np.zeros(0, np.int64),
            twins=np.zeros(0, np.int32),
            free=np.zeros(32, np.int64),
            used=np.zeros(1, np.int64),
        )
        pool = ("targets", "weights", "times", "twins")
        self.store = Store(arrays, {"pool": pool}, ("heads", "offsets", "free", "used", *pool))
        self._room = {source: 0 for source, _ in relations}

    def fit(self, node_type: str, count: int) -> None:
        """Have lists for `count` nodes of the type."""
        if count <= self._room[node_type]:
            return
        self._room[node_type] = count + count // 2 + 16
        old = self.store.data
        offsets = np.cumsum([0] + [self._room[source] for source, _ in self.relations])
        heads = np.zeros((offsets[-1], 3), np.int32)
        for start, old_start, old_end in zip(offsets, old.offsets, old.offsets[1:], strict=False):
            heads[start : start + old_end - old_start] = old.heads[old_start:old_end]
        self.store.data = old._replace(heads=heads, offsets=offsets)

    def put(self, relation: int, source: int, target: int, weight: float, time: int) -> bool:
        """Add or reweigh an edge, unless it has a later time. Returns whether any walk changes."""
        while (result := _put(self.store.data, relation, source, target, weight, time)) == _NO_ROOM:
            self.store.reserve("pool", len(self.store.data.targets) + 1)
        return result == _CHANGED

    def remove(self, relation: int, source: int, target: int, time: int) -> bool:
        return _remove(self.store.data, relation, source, target, time)

    def oldest_beyond(self, relation: int, node: int, most: int) -> int:
        """The target of the node's oldest edge if it has more than `most`, else -1."""
        return _oldest_beyond(self.store.data, relation, node, most)

    def targets(self, relation: int, node: int) -> list[int]:
        start, end = span(self.store.data, relation, node)
        targets: list[int] = self.store.data.targets[start:end].tolist()
        return targets

    def count(self, relation: int) -> int:
        data = self.store.data
        places = int(data.heads[data.offsets[relation] : data.offsets[relation + 1], _LENGTH].sum())
        return places // 2 if data.reverse[relation] == relation else places

    def state(self) -> dict[str, Any]:
        self.store.rows["pool"] = int(self.store.data.used[0])
        return {"room": self._room, **self.store.state()}

    def restore(self, state: Mapping[str, Any]) -> None:
        self._room = state["room"]
        self.store.data = self.store.data._replace(heads=np.zeros_like(state["arrays"]["heads"]))
        self.store.restore(state)
