"""The graph as events change it. Of two changes to one node or edge, the later timestamp wins.

It keeps the edge types that a meta-path uses, and always user–item edges: they are each user's history, and
learned clicks join them.
"""

import math
from collections import Counter, OrderedDict
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

from stream_hucb.config import Config
from stream_hucb.config.meta_paths import ITEM, USER
from stream_hucb.graph.edges import Edges
from stream_hucb.graph.index import DELETED
from stream_hucb.graph.nodes import Nodes
from stream_hucb.graph.similarity import Similarity
from stream_hucb.kernels.hashing import text_key
from stream_hucb.storage.entries import EdgeChanged, NodeChanged

USER_TO_ITEM, ITEM_TO_USER = range(2)
_REMEMBERED_EDGE_DELETIONS = 1_000_000
_COUNTED_EDGE_TYPES = 100
_LEAST_WEIGHT = 1e-12
_ANY_TIME = 2**62


def unit_length(features: Sequence[float]) -> list[float]:
    length = math.hypot(*features) or 1.0
    return [value / length for value in features]


class Graph:
    def __init__(self, config: Config) -> None:
        pairs = [(USER, ITEM)] + [pair for path in config.policy.paths for pair in pairwise(path.types)]
        self.edges = Edges(list(dict.fromkeys(way for pair in pairs for way in (pair, pair[::-1]))))
        self.nodes = {
            node_type: Nodes(
                config.policy.feature_dimensions if node_type in (USER, ITEM) else 0, config.seed
            )
            for node_type, _ in self.edges.relations
        }
        self.users, self.items = self.nodes[USER], self.nodes[ITEM]
        self.similarity = Similarity(config, self.edges)
        self.unused_edges: Counter[str] = Counter()
        # For the owner to act on and clear: whether rows were added, and which items are new or changed.
        self.grew = False
        self.touched_items: list[int] = []
        self._history = config.graph.history
        self._deleted_edges: OrderedDict[int, int] = OrderedDict()

    def row(self, node_type: str, name: str) -> int:
        """The node's row, added if it is new; DELETED if it was deleted."""
        row = self.nodes[node_type].find(name)
        return row if row >= 0 or row == DELETED else self._add(node_type, name)

    def _add(self, node_type: str, name: str) -> int:
        nodes = self.nodes[node_type]
        row = nodes.add(name)
        self.edges.fit(node_type, len(nodes))
        self.similarity.fit(node_type, len(nodes))
        self.grew = True
        if node_type == ITEM:
            self.touched_items.append(row)
        return row

    def change_node(self, change: NodeChanged) -> int | None:
        """Returns the node's row, or None if nothing changed."""
        nodes, name = self.nodes.get(change.node_type), change.node_id
        if nodes is None:
            return None
        row = nodes.find(name)
        # To undo a deletion takes a strictly later timestamp.
        if change.timestamp < nodes.changed_at(name) + (row == DELETED):
            return None
        if row < 0:
            row = self._add(change.node_type, name)
        nodes.store.data.changed_at[row] = change.timestamp
        if change.deleted:
            # Later edges would have brought back a node of another type, so they keep it.
            if self._cut_off(
                change.node_type, row, _ANY_TIME if change.node_type in (USER, ITEM) else change.timestamp
            ):
                nodes.delete(name)
        elif change.features is not None:
            nodes.store.data.features[row, : len(change.features)] = unit_length(change.features)
            if nodes is self.items:
                self.touched_items.append(row)
        return row

    def _cut_off(self, node_type: str, row: int, time: int) -> bool:
        """Remove the node's edges up to `time`. Returns whether that was all of them."""
        removed = True
        for (source_type, target_type), relation in self.edges.relations.items():
            if source_type == node_type:
                for target in reversed(self.edges.targets(relation, row)):
                    removed &= self._remove(relation, row, target, time)
                    if target_type == ITEM and relation > ITEM_TO_USER:
                        self.touched_items.append(target)
        return removed

    def change_edge(self, change: EdgeChanged) -> bool:
        """Returns whether the graph changed."""
        relation = self.edges.relations.get((change.source_type, change.target_type))
        if relation is None:
            self._pass_over(change)
            return False
        if (change.deleted or self._deleted_edges) and self._outdated(change):
            return False
        source = self._end(change.source_type, change.source_id, change)
        target = self._end(change.target_type, change.target_id, change)
        if source < 0 or target < 0 or (source == target and change.source_type == change.target_type):
            return False
        if change.deleted:
            changed = self._remove(relation, source, target, change.timestamp)
        else:
            changed = self._put(relation, source, target, max(change.weight, _LEAST_WEIGHT), change.timestamp)
        if changed and relation > ITEM_TO_USER:
            if change.source_type == ITEM:
                self.touched_items.append(source)
            if change.target_type == ITEM:
                self.touched_items.append(target)
        return changed

    def _end(self, node_type: str, name: str, change: EdgeChanged) -> int:
        nodes = self.nodes[node_type]
        row = nodes.find(name)
        if row >= 0 or change.deleted:
            return row
        # Only a node event brings back a user or an item: a straggling edge must not.
        if row == DELETED and (node_type in (USER, ITEM) or change.timestamp <= nodes.changed_at(name)):
            return row
        return self._add(node_type, name)

    def _outdated(self, change: EdgeChanged) -> bool:
        """Whether a later deletion was seen already. Remembers the change if it is a deletion itself."""
        ends = sorted([(change.source_type, change.source_id), (change.target_type, change.target_id)])
        key = text_key(repr(ends), 0)
        if change.timestamp < self._deleted_edges.get(key, 0):
            return True
        if change.deleted:
            self._deleted_edges[key] = change.timestamp
            if len(self._deleted_edges) > _REMEMBERED_EDGE_DELETIONS:
                self._deleted_edges.popitem(last=False)
        return False

    def _pass_over(self, change: EdgeChanged) -> None:
        """Count an edge that no path uses. It still announces its user or item."""
        for node_type, node_id in (
            (change.source_type, change.source_id),
            (change.target_type, change.target_id),
        ):
            if node_type in (USER, ITEM):
                self._end(node_type, node_id, change)
        name = "-".join(sorted((change.source_type, change.target_type)))
        known = name in self.unused_edges or len(self.unused_edges) < _COUNTED_EDGE_TYPES
        self.unused_edges[name if known else "others"] += 1

    def add_click(self, user: int, item: int, time: int) -> None:
        self._put(USER_TO_ITEM, user, item, 1.0, time, lightly=True)

    def _put(
        self, relation: int, source: int, target: int, weight: float, time: int, lightly: bool = False
    ) -> bool:
        if not self.edges.put(relation, source, target, weight, time):
            return False
        self.similarity.edge_changed(relation, source, target, lightly)
        if relation <= ITEM_TO_USER:
            user = source if relation == USER_TO_ITEM else target
            oldest = self.edges.oldest_beyond(USER_TO_ITEM, user, self._history)
            if oldest >= 0:
                self.edges.remove(USER_TO_ITEM, user, oldest, _ANY_TIME)
                self.similarity.edge_changed(USER_TO_ITEM, user, oldest, lightly)
        return True

    def _remove(self, relation: int, source: int, target: int, time: int) -> bool:
        removed = self.edges.remove(relation, source, target, time)
        if removed:
            self.similarity.edge_changed(relation, source, target)
        return removed

    def neighbours(self, node_type: str, name: str) -> dict[str, dict[str, float]]:
        """For each meta-path that relates nodes of this type, the node's neighbours and their PathSim."""
        nodes, found = self.nodes[node_type], {}
        for number, path in enumerate(self.similarity.paths):
            if path.types[0] == node_type and (node := nodes.find(name)) >= 0:
                similar = self.similarity.neighbours(number, node)
                found[path.name] = {
                    nodes.names[row]: value for row, value in similar.items() if nodes.names[row]
                }
        return found

    def history(self, user_id: str) -> list[str]:
        """The items that the user clicked or has an edge to, latest first, mostly."""
        user = self.users.find(user_id)
        rows = self.edges.targets(USER_TO_ITEM, user) if user >= 0 else []
        return [self.items.names[row] for row in reversed(rows)]

    def state(self) -> dict[str, Any]:
        return {
            "nodes": {node_type: nodes.state() for node_type, nodes in self.nodes.items()},
            "edges": self.edges.state(),
            "similarity": self.similarity.state(),
            "unused_edges": dict(self.unused_edges),
            "deleted_edges": list(self._deleted_edges.items()),
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        for node_type, nodes in self.nodes.items():
            nodes.restore(state["nodes"][node_type])
        self.edges.restore(state["edges"])
        self.similarity.restore(state["similarity"])
        self.unused_edges.update(state["unused_edges"])
        self._deleted_edges.update(state["deleted_edges"])
