"""Adjacency lists that change in constant time.

Each node has a list per relation (a pair of node types, in one direction). All lists live in one pool, in
blocks whose sizes are powers of two. An edge stands in two lists, and each copy knows the other's place, so
it is found by scanning the shorter list and removed without scanning a hub's.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from stream_hucb.kernels.jit import Ints, Longs, Singles, entry_point, inlined, kernel
from stream_hucb.kernels.store import Store

_START, _LENGTH, _CAPACITY = range(3)
_NO_ROOM, _UNCHANGED, _CHANGED = range(3)
_LONGEST_ORDERED = 1024

type Pair = tuple[str, str]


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
def _free_block(edges: EdgeArrays, head: Ints) -> None:
    size_class = _size_class(head[_CAPACITY])
    edges.targets[head[_START]] = edges.free[size_class]
    edges.free[size_class] = head[_START] + 1
    head[_START] = head[_CAPACITY] = 0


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
            _free_block(edges, head)
        head[_START], head[_CAPACITY] = start, capacity
    head[_LENGTH] += 1
    return int(head[_START] + length)


@kernel
def _shorten(edges: EdgeArrays, relation: int, node: int, index: int) -> None:
    start, end = span(edges, relation, node)
    head = edges.heads[edges.offsets[relation] + node]
    head[_LENGTH] -= 1
    if not head[_LENGTH]:
        _free_block(edges, head)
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
def _degree(edges: EdgeArrays, relation: int, node: int) -> int:
    start, end = span(edges, relation, node)
    return end - start


class Edges:
    def __init__(self, pairs: Iterable[Pair] = ()) -> None:
        self.relations: dict[Pair, int] = {}
        # For each node type, the relations that start there, by the type at their other end.
        self.leaving: dict[str, dict[str, int]] = {}
        arrays = EdgeArrays(
            heads=np.zeros((0, 3), np.int32),
            offsets=np.zeros(1, np.int64),
            reverse=np.zeros(0, np.int32),
            targets=np.zeros(0, np.int32),
            weights=np.zeros(0, np.float32),
            times=np.zeros(0, np.int64),
            twins=np.zeros(0, np.int32),
            free=np.zeros(32, np.int64),
            used=np.zeros(1, np.int64),
        )
        self.store = Store(arrays, {"pool": ("targets", "weights", "times", "twins")}, ())
        self._room: Counter[str] = Counter()
        self.arrange(pairs)

    def arrange(self, pairs: Iterable[Pair]) -> None:
        """Number these relations first, each before its reverse. Those not named follow, with their edges."""
        order = dict.fromkeys(way for pair in (*pairs, *self.relations) for way in (pair, (pair[1], pair[0])))
        former, old = self.relations, self.store.data
        self.relations, self.leaving = {pair: number for number, pair in enumerate(order)}, {}
        offsets = np.cumsum([0] + [self._room[source] for source, _ in order])
        heads = np.zeros((offsets[-1], 3), np.int32)
        for (source, target), relation in self.relations.items():
            self.leaving.setdefault(source, {})[target] = relation
            if (was := former.get((source, target))) is not None:
                kept = old.heads[old.offsets[was] : old.offsets[was + 1]]
                heads[offsets[relation] :][: len(kept)] = kept
        reverse = np.array([self.relations[target, source] for source, target in order], np.int32)
        self.store.data = old._replace(heads=heads, offsets=offsets, reverse=reverse)

    def relation(self, pair: Pair) -> int:
        """The relation's number. A new one is added after the others."""
        if pair not in self.relations:
            self.arrange([*self.relations, pair])
        return self.relations[pair]

    def fit(self, node_type: str, count: int) -> None:
        """Have lists for `count` nodes of the type."""
        if count > self._room[node_type]:
            self._room[node_type] = count + count // 2 + 16
            self.arrange(())

    def put(self, relation: int, source: int, target: int, weight: float, time: int) -> bool:
        """Add or reweigh an edge, unless it has a later time. Returns whether any walk changes."""
        while (result := _put(self.store.data, relation, source, target, weight, time)) == _NO_ROOM:
            self.store.reserve("pool", len(self.store.data.targets) + 1)
        return result == _CHANGED

    def remove(self, relation: int, source: int, target: int, time: int) -> bool:
        return _remove(self.store.data, relation, source, target, time)

    def degree(self, relation: int, node: int) -> int:
        """0 for a node that has no row."""
        return _degree(self.store.data, relation, node) if node >= 0 else 0

    def targets(self, relation: int, node: int) -> list[int]:
        return [target for target, _, _ in self.of(relation, node)]

    def of(self, relation: int, node: int) -> list[tuple[int, float, int]]:
        """The target, the weight and the time of each of the node's edges."""
        if not self.degree(relation, node):
            return []
        data = self.store.data
        places = slice(*span(data, relation, node))
        targets, weights, times = data.targets[places], data.weights[places], data.times[places]
        return list(zip(targets.tolist(), weights.tolist(), times.tolist(), strict=True))

    def count(self, relation: int) -> int:
        places = int(self._heads(relation)[:, _LENGTH].sum())
        return places // 2 if self.store.data.reverse[relation] == relation else places

    def clear(self, relation: int) -> None:
        """Remove all the edges of a relation and of its reverse."""
        for way in (relation, self.store.data.reverse[relation]):
            self._heads(way)[:] = 0
        self.restore(self.state())

    def _heads(self, relation: int) -> Ints:
        data = self.store.data
        return data.heads[data.offsets[relation] : data.offsets[relation + 1]]

    def _places(self, relation: int, degrees: Ints) -> Longs:
        """Where the edges of the relation's first nodes are in the pool, list after list."""
        starts = self._heads(relation)[: len(degrees), _START]
        places: Longs = np.repeat(starts - (np.cumsum(degrees) - degrees), degrees)
        places += np.arange(len(places))
        return places

    def state(self) -> list[dict[str, Any]]:
        """Each type of edge in one direction, by source. `ranks` are the places in the targets' lists."""
        data, saved = self.store.data, []
        for pair, relation in self.relations.items():
            if relation <= data.reverse[relation]:
                degrees = np.trim_zeros(self._heads(relation)[:, _LENGTH], "b")
                places = self._places(relation, degrees)
                saved.append(
                    {
                        "types": list(pair),
                        "degrees": degrees.copy(),
                        "targets": data.targets[places],
                        "weights": data.weights[places],
                        "times": data.times[places],
                        "ranks": data.twins[places],
                    }
                )
        return saved

    def restore(self, state: Iterable[Mapping[str, Any]]) -> None:
        """The lists must have been fitted to the nodes."""
        self.store.data.heads[:] = self.store.data.free[:] = self.store.data.used[:] = 0
        for saved in state:
            relation, degrees = self.relation(tuple(saved["types"])), saved["degrees"]
            targets, reverse = saved["targets"], int(self.store.data.reverse[relation])
            self._allocate(relation, degrees)
            if reverse != relation:
                self._allocate(reverse, np.bincount(targets).astype(np.int32))
            data, places = self.store.data, self._places(relation, degrees)
            twins = self._heads(reverse)[targets, _START] + saved["ranks"]
            sources = np.repeat(np.arange(len(degrees), dtype=np.int32), degrees)
            data.targets[places], data.twins[places] = targets, saved["ranks"]
            data.targets[twins], data.twins[twins] = sources, places - self._heads(relation)[sources, _START]
            data.weights[places] = data.weights[twins] = saved["weights"]
            data.times[places] = data.times[twins] = saved["times"]

    def _allocate(self, relation: int, degrees: Ints) -> None:
        capacities = (degrees > 0) * 2 ** np.ceil(np.log2(np.maximum(degrees, 2))).astype(np.int64)
        heads, used = self._heads(relation)[: len(degrees)], self.store.data.used
        heads[:, _START] = used[0] + np.cumsum(capacities) - capacities
        heads[:, _LENGTH], heads[:, _CAPACITY] = degrees, capacities
        used[0] += capacities.sum()
        self.store.reserve("pool", int(used[0]))
