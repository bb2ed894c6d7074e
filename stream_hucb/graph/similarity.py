"""The top-K neighbours of every user and item along every meta-path, and the pace of their upkeep."""

import math
from collections.abc import Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from stream_hucb.config import Config
from stream_hucb.config.meta_paths import ITEM, USER
from stream_hucb.graph.edges import Edges
from stream_hucb.graph.refresh import mark_edge, path_store, work
from stream_hucb.kernels.jit import Ints, Singles
from stream_hucb.kernels.store import Store

_LEAST_STEPS = 128
# A backlog is paced to take the first, and whatever is left is done at once after the second.
_PACE_MS, _DEADLINE_MS = 20_000, 50_000
_ALL = 2**62


class NeighbourArrays(NamedTuple):
    """[node, path, rank]: other nodes, most similar first. A similarity of zero ends the row.

    The paths are the user-centric ones for users and the arm-centric ones for items, in the settings' order.
    A row may still name a deleted node.
    """

    users: Ints
    user_similarities: Singles
    items: Ints
    item_similarities: Singles


class Similarity:
    def __init__(self, config: Config, edges: Edges) -> None:
        self._edges = edges
        self.paths = config.policy.paths
        ends = [path.types[0] for path in self.paths]
        self.columns = [ends[:number].count(end) for number, end in enumerate(ends)]
        users, items = ((0, ends.count(end), config.graph.neighbours) for end in (USER, ITEM))
        arrays = NeighbourArrays(
            np.zeros(users, np.int32),
            np.zeros(users, np.float32),
            np.zeros(items, np.int32),
            np.zeros(items, np.float32),
        )
        self.store = Store(arrays, {USER: arrays._fields[:2], ITEM: arrays._fields[2:]}, arrays._fields)
        self._walkers = [
            path_store(
                [edges.relations[pair] for pair in pairwise(path.types)], column, config.graph, config.seed
            )
            for path, column in zip(self.paths, self.columns, strict=True)
        ]
        self._crossing = [
            [w for w in self._walkers if relation in w.data.hops or reverse in w.data.hops]
            for relation, reverse in enumerate(edges.store.data.reverse)
        ]
        self._pending = False
        self._pending_ms = 0
        self._peak = 0

    def fit(self, node_type: str, count: int) -> None:
        if node_type in (USER, ITEM):
            self.store.fit(node_type, count)
        for path, walker in zip(self.paths, self._walkers, strict=True):
            if node_type in path.types:
                walker.fit("nodes", count + 1)

    def edge_changed(self, relation: int, source: int, target: int, lightly: bool = False) -> None:
        for walker in self._crossing[relation]:
            mark_edge(walker.data, self._edges.store.data.reverse, relation, source, target, lightly)
            self._pending = True

    def advance(self, elapsed_ms: int) -> None:
        """Do the share of the backlog that is due after this much of the clock."""
        if not self._pending:
            return
        self._pending_ms += elapsed_ms
        if elapsed_ms >= _PACE_MS or self._pending_ms >= _DEADLINE_MS:
            self.finish()
            return
        # A node that waits costs two steps: its norm, then its neighbours.
        self._peak = max(self._peak, *(2 * int(walker.data.waiting.sum()) for walker in self._walkers))
        self._work(_LEAST_STEPS + math.ceil(self._peak * elapsed_ms / _PACE_MS))

    def finish(self) -> None:
        self._work(_ALL)

    def _work(self, steps: int) -> None:
        waiting = 0
        for path, walker in zip(self.paths, self._walkers, strict=True):
            waiting += work(walker.data, self._edges.store.data, *self._tables(path.user_centric), steps)
        if not waiting:
            self._pending, self._pending_ms, self._peak = False, 0, 0

    def _tables(self, user_centric: bool) -> tuple[Ints, Singles]:
        data = self.store.data
        return (data.users, data.user_similarities) if user_centric else (data.items, data.item_similarities)

    def neighbours(self, path: int, node: int) -> dict[int, float]:
        nodes, similarities = (
            table[node, self.columns[path]].tolist() for table in self._tables(self.paths[path].user_centric)
        )
        return {other: value for other, value in zip(nodes, similarities, strict=True) if value > 0}

    def state(self) -> dict[str, Any]:
        return {
            "pace": [self._pending, self._pending_ms, self._peak],
            "walkers": [walker.state() for walker in self._walkers],
            **self.store.state(),
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        self._pending, self._pending_ms, self._peak = state["pace"]
        for walker, saved in zip(self._walkers, state["walkers"], strict=True):
            walker.restore(saved)
        self.store.restore(state)
