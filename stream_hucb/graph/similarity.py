"""The top-K neighbours of every user and item along every meta-path, and the pace of their upkeep."""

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

# An edge counts within three turns.
_TURN_MS = 15_000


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
        self._left_ms = _TURN_MS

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
        if elapsed_ms >= _TURN_MS:
            self.finish()
            return
        share = min(elapsed_ms / self._left_ms, 1.0)
        self._left_ms = (self._left_ms - elapsed_ms) % _TURN_MS or _TURN_MS
        self._work(share)

    def finish(self) -> None:
        while self._pending:
            self._work(1.0)

    def _work(self, share: float) -> None:
        self._pending = False
        for path, walker in zip(self.paths, self._walkers, strict=True):
            tables = self._tables(path.user_centric)
            self._pending |= work(walker.data, self._edges.store.data, *tables, share)
        if not self._pending:
            self._left_ms = _TURN_MS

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
            "pace": [self._pending, self._left_ms],
            "walkers": [walker.state() for walker in self._walkers],
            **self.store.state(),
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        self._pending, self._left_ms = state["pace"]
        for walker, saved in zip(self._walkers, state["walkers"], strict=True):
            walker.restore(saved)
        self.store.restore(state)
