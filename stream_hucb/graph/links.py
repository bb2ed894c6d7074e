"""Edges between rows, and all that must hear when one changes.

An edge of a deleted item is on a shelf, where no walk finds it, until the item returns or its row is freed.
"""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any

from stream_hucb.config import Config
from stream_hucb.config.meta_paths import ITEM, USER
from stream_hucb.graph.edges import Edges, Pair
from stream_hucb.graph.expiry import Expiry
from stream_hucb.graph.nodes import Nodes
from stream_hucb.graph.similarity import Similarity

ANY_TIME = 2**62
# The types whose nodes exist in their own right. All others are attributes, which last as long as an edge.
PRINCIPALS = (USER, ITEM)
HISTORIES = ((USER, ITEM), (ITEM, USER))


def pairs_of(config: Config) -> list[Pair]:
    """The relations that are numbered first. C3-UCB's stored vectors depend on these numbers."""
    return [(USER, ITEM), *(pair for path in config.policy.paths for pair in pairwise(path.types))]


class Links:
    def __init__(self, config: Config, nodes: Mapping[str, Nodes], expiry: Expiry) -> None:
        self.edges, self.shelf = Edges(pairs_of(config)), Edges()
        self.similarity = Similarity(config, self.edges, nodes)
        self.touched_items: list[int] = []
        self._kept, self._expiry = nodes[ITEM].kept, expiry

    def fit(self, node_type: str, count: int) -> None:
        for part in (self.edges, self.shelf, self.similarity):
            part.fit(node_type, count)

    def _is_shelved(self, pair: Pair, source: int, target: int) -> bool:
        return (source in self._kept and pair[0] == ITEM) or (target in self._kept and pair[1] == ITEM)

    def put(
        self, pair: Pair, source: int, target: int, weight: float, time: int, lightly: bool = False
    ) -> bool:
        """Add or reweigh an edge, unless it has a later time. Returns whether that changed anything."""
        edges = self.shelf if self._kept and self._is_shelved(pair, source, target) else self.edges
        relation = edges.relations.get(pair) or edges.relation(pair)
        if not edges.put(relation, source, target, weight, time):
            return False
        if edges is self.edges:
            self._announce(pair, relation, source, target, False, lightly)
        if pair[0] not in PRINCIPALS:
            self._expiry.withdraw(pair[0], source)
        if pair[1] not in PRINCIPALS:
            self._expiry.withdraw(pair[1], target)
        return True

    def remove(self, pair: Pair, source: int, target: int, time: int, lightly: bool = False) -> bool:
        """Remove an edge, unless it has a later time. Returns whether that changed anything."""
        edges = self.shelf if self._is_shelved(pair, source, target) else self.edges
        relation = edges.relations.get(pair)
        if relation is None or not edges.remove(relation, source, target, time):
            return False
        if edges is self.edges:
            self._announce(pair, relation, source, target, True, lightly)
        for node_type, row in zip(pair, (source, target), strict=True):
            if node_type not in PRINCIPALS and self.is_bare(node_type, row):
                self._expiry.add(node_type, row)
        return True

    def _announce(
        self, pair: Pair, relation: int, source: int, target: int, removed: bool, lightly: bool
    ) -> None:
        if self.similarity.edge_changed(relation, source, target, removed, lightly) and pair not in HISTORIES:
            if pair[0] == ITEM and source not in self._kept:
                self.touched_items.append(source)
            if pair[1] == ITEM and target not in self._kept:
                self.touched_items.append(target)

    def is_bare(self, node_type: str, row: int) -> bool:
        """Whether the node has no edge, not even on the shelf."""
        for edges in (self.edges, self.shelf):
            for relation in edges.leaving.get(node_type, {}).values():
                if edges.degree(relation, row):
                    return False
        return True

    def targets(self, pair: Pair, source: int) -> Iterator[int]:
        for edges in (self.edges, self.shelf):
            if (relation := edges.relations.get(pair)) is not None:
                yield from edges.targets(relation, source)

    def cut_off(
        self, node_type: str, row: int, time: int = ANY_TIME, lightly: bool = False
    ) -> list[tuple[str, int]]:
        """Remove the node's edges up to `time`, and return the type and the row of each one's other end."""
        ends = []
        for target_type in self.edges.leaving.get(node_type, ()):
            pair = (node_type, target_type)
            for target in reversed(list(self.targets(pair, row))):
                if self.remove(pair, row, target, time, lightly):
                    ends.append((target_type, target))
        return ends

    def shelve(self, item: int) -> None:
        """Take the edges of an item that has just been deleted out of every walk."""
        for target_type, relation in self.edges.leaving[ITEM].items():
            pair, found = (ITEM, target_type), self.edges.of(relation, item)
            for target, _, _ in reversed(found):
                self.edges.remove(relation, item, target, ANY_TIME)
                self._announce(pair, relation, item, target, True, False)
            for edge in found:
                self.shelf.put(self.shelf.relation(pair), item, *edge)
        self.similarity.node_deleted(ITEM)

    def unshelve(self, item: int) -> None:
        """Put back the edges of an item that has just returned, except those to other deleted items."""
        for target_type, relation in self.shelf.leaving.get(ITEM, {}).items():
            found = self.shelf.of(relation, item)
            for target, _, _ in reversed(found):
                self.shelf.remove(relation, item, target, ANY_TIME)
            for edge in found:
                self.put((ITEM, target_type), item, *edge)
        self.similarity.node_returned(ITEM, item)

    def clear(self, pair: Pair) -> None:
        """Remove all the edges of a type, and tell nobody."""
        for edges in (self.edges, self.shelf):
            if pair in edges.relations:
                edges.clear(edges.relations[pair])

    def state(self) -> dict[str, Any]:
        return {
            "edges": self.edges.state(),
            "shelf": self.shelf.state(),
            "similarity": self.similarity.state(),
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        self.edges.restore(state["edges"])
        self.shelf.restore(state["shelf"])
        self.similarity.restore(state["similarity"])
