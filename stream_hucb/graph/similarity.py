"""The top-K neighbours of every user and item along every meta-path, and the pace of their upkeep."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from stream_hucb.config import Config
from stream_hucb.config.meta_paths import ITEM, USER, MetaPath
from stream_hucb.graph.edges import Edges
from stream_hucb.graph.nodes import Nodes
from stream_hucb.graph.pathsim import PathArrays
from stream_hucb.graph.refresh import (
    drop_deleted,
    list_queues,
    mark_edge,
    mark_nodes,
    path_store,
    restore_queues,
    work,
)
from stream_hucb.kernels.jit import Ints, Singles
from stream_hucb.kernels.store import Store

# An edge counts within three turns.
_TURN_MS = 15_000
_LEAST_SWEPT = 256
_TABLE_TYPES = (np.int32, np.float32)


class NeighbourArrays(NamedTuple):
    """[node, path, rank]: other nodes, most similar first. A similarity of zero ends the row.

    The paths are the user-centric ones for users and the arm-centric ones for items, in the settings' order.
    A row may name a deleted node for a few more seconds of the clock, so check `alive`.
    """

    users: Ints
    user_similarities: Singles
    items: Ints
    item_similarities: Singles


class Similarity:
    def __init__(self, config: Config, edges: Edges, nodes: Mapping[str, Nodes]) -> None:
        self._edges, self._nodes = edges, nodes
        self._settings, self._seed = config.graph, config.seed
        self.paths: list[MetaPath] = []
        self.columns: list[int] = []
        self.store = self._blank_tables()
        self._walkers: list[Store[PathArrays]] = []
        self._crossing: dict[int, list[tuple[Store[PathArrays], str]]] = {}
        self._pending = False
        self._left_ms = _TURN_MS
        # The search for deleted neighbours goes round the rows: the next, how many are left, and of how many.
        self._sweeps = {USER: (0, 0, 0), ITEM: (0, 0, 0)}
        self.set_paths(config.policy.paths)

    def _blank_tables(self) -> Store[NeighbourArrays]:
        ends = [path.types[0] for path in self.paths]
        shapes = ((0, ends.count(end), self._settings.neighbours) for end in (USER, ITEM))
        arrays = NeighbourArrays(*(np.zeros(shape, kind) for shape in shapes for kind in _TABLE_TYPES))  # type: ignore[arg-type]
        return Store(arrays, {USER: arrays._fields[:2], ITEM: arrays._fields[2:]}, ())

    def set_paths(self, paths: list[MetaPath]) -> dict[str, list[int]]:
        """Returns, for users and for items, each column's former number, or -1 if its path is new."""
        former = dict(zip(self.paths, self._walkers, strict=True))
        former_tables = {end: self._tables(end) for end in (USER, ITEM)}
        self.paths, self.columns, self._crossing = paths, [], {}
        self.store = self._blank_tables()
        self._walkers = [
            former.get(path) or path_store(len(path.types) - 1, self._settings, self._seed) for path in paths
        ]
        for node_type, nodes in self._nodes.items():
            self.fit(node_type, nodes.room)
        moves: dict[str, list[int]] = {USER: [], ITEM: []}
        for path, walker in zip(paths, self._walkers, strict=True):
            end, was = path.types[0], walker.data.column if path in former else -1
            nodes, column = self._nodes[end], len(moves[end])
            moves[end].append(was)
            self.columns.append(column)
            hops = np.array([self._edges.relations[pair] for pair in pairwise(path.types)], np.int32)
            walker.data = walker.data._replace(hops=hops, column=column)
            for relation in {*hops.tolist(), *self._edges.store.data.reverse[hops].tolist()}:
                self._crossing.setdefault(relation, []).append((walker, end))
            if was >= 0:
                for table, old in zip(self._tables(end), former_tables[end], strict=True):
                    table[: len(nodes), column] = old[: len(nodes), was]
            elif nodes.live_count:
                mark_nodes(walker.data, nodes.store.data.live[: nodes.live_count])
                self._pending = True
        return moves

    def fit(self, node_type: str, count: int) -> None:
        if node_type in (USER, ITEM):
            self.store.fit(node_type, count)
        for path, walker in zip(self.paths, self._walkers, strict=True):
            if node_type in path.types:
                walker.fit("nodes", count + 1)

    def walks(self, relation: int) -> bool:
        """Whether any path crosses the relation."""
        return relation in self._crossing

    def edge_changed(self, relation: int, source: int, target: int, removed: bool, lightly: bool) -> bool:
        """Returns whether any path crosses the edge."""
        edges, crossing = self._edges.store.data, self._crossing.get(relation, ())
        for walker, end in crossing:
            mark_edge(walker.data, edges, *self._tables(end), relation, source, target, removed, lightly)
            self._pending = True
        return bool(crossing)

    def node_deleted(self, end: str) -> None:
        if self._ending_at(end):
            count = len(self._nodes[end])
            self._sweeps[end] = self._sweeps[end][0], count, count

    def node_returned(self, end: str, node: int) -> None:
        for path in self._ending_at(end):
            mark_nodes(path, np.array([node], np.int32))
            self._pending = True

    def clear(self, end: str, nodes: Ints | int) -> None:
        """Empty the nodes' own rows."""
        for table in self._tables(end):
            table[nodes] = 0
        for path in self._ending_at(end):
            path.norms[nodes] = path.bars[nodes] = 0

    def sweep(self, end: str, share: float = 1.0) -> None:
        """Search this share of the rows for deleted nodes, if there may be any."""
        (start, left, size), nodes = self._sweeps[end], self._nodes[end]
        steps = min(left, int(share * size) + _LEAST_SWEPT)
        while steps:
            count = min(steps, size - start)
            for path in self._ending_at(end):
                drop_deleted(path, *self._tables(end), nodes.store.data.alive, start, start + count)
            start, left, steps = (start + count) % size, left - count, steps - count
            self._sweeps[end], self._pending = (start, left, size), True

    def advance(self, elapsed_ms: int) -> None:
        """Do the share of the backlog that is due after this much of the clock."""
        if elapsed_ms >= _TURN_MS:
            self.finish()
            return
        for end, (_, left, _) in self._sweeps.items():
            if left:
                self.sweep(end, max(elapsed_ms, 0) / _TURN_MS)
        if self._pending:
            share = min(elapsed_ms / self._left_ms, 1.0)
            self._left_ms = (self._left_ms - elapsed_ms) % _TURN_MS or _TURN_MS
            self._work(share)

    def finish(self) -> None:
        for end, (_, left, _) in self._sweeps.items():
            if left:
                self.sweep(end)
        while self._pending:
            self._work(1.0)

    def _work(self, share: float) -> None:
        self._pending = False
        for path, walker in zip(self.paths, self._walkers, strict=True):
            end = path.types[0]
            alive = self._nodes[end].store.data.alive
            self._pending |= work(walker.data, self._edges.store.data, *self._tables(end), alive, share)
        if not self._pending:
            self._left_ms = _TURN_MS

    def _ending_at(self, end: str) -> list[PathArrays]:
        pairs = zip(self.paths, self._walkers, strict=True)
        return [walker.data for path, walker in pairs if path.types[0] == end]

    def _tables(self, end: str) -> tuple[Ints, Singles]:
        data = self.store.data
        return (data.users, data.user_similarities) if end == USER else (data.items, data.item_similarities)

    def neighbours(self, path: int, node: int) -> dict[int, float]:
        nodes, similarities = (
            table[node, self.columns[path]].tolist() for table in self._tables(self.paths[path].types[0])
        )
        return {other: value for other, value in zip(nodes, similarities, strict=True) if value > 0}

    def _per_node(self, path: MetaPath, data: PathArrays) -> dict[str, Any]:
        count = len(self._nodes[path.types[0]])
        neighbours, similarities = self._tables(path.types[0])
        return {
            "neighbours": neighbours[:count, data.column],
            "similarities": similarities[:count, data.column],
            "norms": data.norms[:count],
            "bars": data.bars[:count],
        }

    def state(self) -> dict[str, Any]:
        paths = {}
        for path, walker in zip(self.paths, self._walkers, strict=True):
            data = walker.data
            paths[path.name] = self._per_node(path, data) | {
                "fresh": data.fresh_at[: len(self._nodes[path.types[0]])] == data.changes[0],
                "owed": int(data.owed[0]),
                "queues": list_queues(data),
            }
        sweeps = {end: list(sweep) for end, sweep in self._sweeps.items()}
        return {"pending": self._pending, "left_ms": self._left_ms, "sweeps": sweeps, "paths": paths}

    def restore(self, state: Mapping[str, Any]) -> None:
        """The tables must have been fitted to the nodes."""
        self._pending, self._left_ms = state["pending"], state["left_ms"]
        self._sweeps = {end: tuple(sweep) for end, sweep in state["sweeps"].items()}
        for path, walker in zip(self.paths, self._walkers, strict=True):
            data, saved = walker.data, state["paths"][path.name]
            for name, array in self._per_node(path, data).items():
                array[...] = saved[name]
            data.fresh_at[: len(saved["fresh"])] = saved["fresh"] * data.changes[0]
            data.owed[0] = saved["owed"]
            restore_queues(data, saved["queues"])
