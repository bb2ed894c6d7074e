"""The graph as events change it. Of two changes to one node, property or edge, the later timestamp wins.

A deleted user is erased at once. A deleted item is out at once, but keeps its row and all that it has for a
while, in case it returns. A row is used again in two steps: `expired` names the rows that the graph no longer
needs, and the owner, having cleared its own references to them, calls `release`.
"""

import math
from collections import Counter, OrderedDict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from stream_hucb.config import Config
from stream_hucb.config.meta_paths import ITEM, USER
from stream_hucb.graph.catalogue import Catalogue
from stream_hucb.graph.edges import Pair
from stream_hucb.graph.expiry import Expiry
from stream_hucb.graph.index import DELETED
from stream_hucb.graph.links import ANY_TIME, HISTORIES, PRINCIPALS, Links, pairs_of
from stream_hucb.graph.nodes import Nodes
from stream_hucb.graph.nodes import session_name as session_name
from stream_hucb.graph.properties import Properties, Value, attribute_ids
from stream_hucb.kernels.hashing import text_key
from stream_hucb.kernels.jit import Ints
from stream_hucb.storage.entries import EdgeChanged, NodeChanged

MOST_UNUSED_EDGE_TYPES = 32
_REMEMBERED_EDGE_DELETIONS = 1_000_000
_COUNTED_EDGE_TYPES = 100
_LEAST_WEIGHT = 1e-12


def unit_length(features: Sequence[float]) -> list[float]:
    length = math.hypot(*features) or 1.0
    return [value / length for value in features]


class Graph:
    def __init__(self, config: Config) -> None:
        self._seed = config.seed
        self.nodes = {name: Nodes(config.policy.feature_dimensions, config.seed) for name in PRINCIPALS}
        self.users, self.items = self.nodes[USER], self.nodes[ITEM]
        self._add_types(*pairs_of(config))
        self._expiry = Expiry(self.nodes)
        self._links = Links(config, self.nodes, self._expiry)
        self.edges, self.similarity = self._links.edges, self._links.similarity
        self.records = {node_type: Properties() for node_type in PRINCIPALS}
        self.catalogue = Catalogue()
        self.unused_edges: Counter[str] = Counter()
        # For the owner to act on and clear: whether rows were added, and which items are new or changed.
        self.grew = False
        self.touched_items = self._links.touched_items
        self._deleted_edges: OrderedDict[int, int] = OrderedDict()
        self._note_paths()

    # Meta-paths

    def _add_types(self, *pairs: Pair) -> None:
        for pair in pairs:
            for node_type in pair:
                if node_type not in self.nodes:
                    self.nodes[node_type] = Nodes(0, self._seed)

    def _note_paths(self) -> None:
        relations = self.edges.relations
        self._walked = {pair for pair, relation in relations.items() if self.similarity.walks(relation)}
        self.walks_histories = (USER, ITEM) in self._walked
        # For users and for items, the properties that are edges too.
        self._attributes = {
            owner: sorted(name for source, name in self._walked if source == owner and name not in PRINCIPALS)
            for owner in PRINCIPALS
        }

    def set_paths(self, config: Config) -> dict[str, list[int]]:
        """Change to these settings' meta-paths. A new path's neighbours are found as the clock advances.

        Relations and the columns of NeighbourArrays are then numbered as in a new graph with these settings.
        Returns, for users and for items, each column's former number, or -1 if its path is new. If this
        turns `walks_histories` on, the owner must `link` every history.
        """
        former, walked_histories = self._attributes, self.walks_histories
        self._add_types(*pairs_of(config))
        self.edges.arrange(pairs_of(config))
        moves = self.similarity.set_paths(config.policy.paths)
        self._note_paths()
        if walked_histories != self.walks_histories:
            self._links.clear((USER, ITEM))
        for owner, names in self._attributes.items():
            changed = sorted({*names} ^ {*former[owner]})
            for row in range(len(self.records[owner]) if changed else 0):
                record = self.records[owner].record(row)
                for name in changed:
                    if name in record:
                        value, time = record[name]
                        self._set_attributes(owner, row, name, value if name in names else None, time)
        for pair in self._walked:
            del self.unused_edges[_type_name(pair)]
        self.grew = True
        self.touched_items += self.items.store.data.live[: self.items.live_count].tolist()
        return moves

    # Nodes

    def row(self, node_type: str, name: str) -> int:
        """The node's row, added if it is new; DELETED if it was deleted."""
        row = self.nodes[node_type].find(name)
        return row if row >= 0 or row == DELETED else self._add(node_type, name)

    def is_erased(self, user_id: str | None) -> bool:
        return self.users.index.tombstones > 0 and user_id is not None and self.users.find(user_id) == DELETED

    def was_erased_since(self, user: int, time: int) -> bool:
        """For a user who may have been added again. The time 0 is that of arrival."""
        records = self.records[USER]
        return records.any_erased and 0 < time <= records.erased_at(user)

    def changed_at(self, node_type: str, name: str) -> int:
        """The timestamp of a living node's latest event, or 0."""
        nodes = self.nodes.get(node_type)
        return nodes.store.data.changed_at.item(row) if nodes and (row := nodes.find(name)) >= 0 else 0

    def _add(self, node_type: str, name: str, deleted_at: int = -1) -> int:
        nodes = self.nodes[node_type]
        row = nodes.add(name)
        if row >= nodes.room:
            self._fit(node_type)
        self.grew = True
        if deleted_at >= 0:
            nodes.store.data.changed_at[row] = nodes.store.data.features_at[row] = deleted_at + 1
            if node_type == USER:
                self.records[USER].refuse_up_to(row, deleted_at)
        if node_type == ITEM:
            self.touched_items.append(row)
            self.catalogue.note_change(row)
        elif node_type != USER:
            self._expiry.add(node_type, row)  # until it gets an edge
        return row

    def _fit(self, node_type: str) -> None:
        nodes = self.nodes[node_type]
        nodes.room = len(nodes) + len(nodes) // 16 + 16
        self._links.fit(node_type, nodes.room)
        if node_type == ITEM:
            self.catalogue.store.reserve("items", nodes.room)

    def change_node(self, change: NodeChanged) -> int | None:
        """Returns the node's row if the event is its latest and it has one, else None."""
        node_type, name, time = change.node_type, change.node_id, change.timestamp
        if (nodes := self.nodes.get(node_type)) is None:
            return None
        row, deleted_at = nodes.index.look_up(name)
        if row < 0:
            if time <= deleted_at:  # to undo a deletion takes a strictly later timestamp
                return None
            if change.deleted and deleted_at >= 0:
                nodes.index.bury(name, time)
                return None
            row = self._add(node_type, name, deleted_at)
        kept, changed_at = row in nodes.kept, nodes.store.data.changed_at
        if latest := time >= changed_at.item(row) + kept:
            changed_at[row] = time
            if change.deleted and not kept:
                self._delete(node_type, row, time)
            elif kept and not change.deleted:
                self._bring_back(row)
        if not change.deleted and node_type in PRINCIPALS:
            self._describe(node_type, row, change)
        return row if latest else None

    def _delete(self, node_type: str, row: int, time: int) -> None:
        if node_type == ITEM:
            self.items.keep(row)
            self._links.shelve(row)
            self._expiry.keep_item(row, time)
            self.catalogue.note_change(row)
            return
        # Later edges would have brought back an attribute, so they keep it.
        for other_type, other in self._links.cut_off(node_type, row, ANY_TIME if node_type == USER else time):
            if node_type == USER and other_type not in PRINCIPALS and self._links.is_bare(other_type, other):
                self._vacate(other_type, other, tombstone=False)  # its id may say who the user was
        if self._links.is_bare(node_type, row):
            self._vacate(node_type, row, tombstone=True)

    def _bring_back(self, item: int) -> None:
        self.items.revive(item)
        self._expiry.withdraw(ITEM, item)
        self._links.unshelve(item)
        self.catalogue.note_change(item)
        self.touched_items.append(item)

    def drop_user(self, row: int) -> None:
        """Remove a user or a session, and leave nothing to say that it was deleted."""
        if self.users.names[row]:
            self._links.cut_off(USER, row, lightly=True)
            self._vacate(USER, row, tombstone=False)

    def _vacate(self, node_type: str, row: int, tombstone: bool) -> None:
        self.nodes[node_type].vacate(row, tombstone)
        self._expiry.add(node_type, row)
        if node_type in PRINCIPALS:
            self.records[node_type].clear(row)
            self.similarity.clear(node_type, row)
            self.similarity.node_deleted(node_type)
        if node_type == ITEM:
            self.catalogue.put(row, {})

    def expired(self, now: int) -> dict[str, Ints]:
        """By node type, rows that may be released: none, until there are enough to be worth a sweep.

        `now` is the clock. Rows that are then not released come again with their type's next batch.
        """
        return self._expiry.batches(now)

    def release(self, node_type: str, rows: Ints) -> None:
        """Free these expired rows, to which the owner no longer refers. One that is in use again stays."""
        nodes = self.nodes[node_type]
        for row in np.asarray(rows).tolist():
            if self._expiry.may_go(node_type, row):
                if nodes.names[row]:
                    self._links.cut_off(node_type, row)
                    self._vacate(node_type, row, tombstone=node_type == ITEM)
                self._expiry.withdraw(node_type, row)
                nodes.free(row)
        if node_type in PRINCIPALS:
            self.similarity.sweep(node_type)

    # Features and properties

    def _describe(self, node_type: str, row: int, change: NodeChanged) -> None:
        nodes, time = self.nodes[node_type], change.timestamp
        data = nodes.store.data
        if change.features is not None and time >= data.features_at[row]:
            data.features[row, : len(change.features)] = unit_length(change.features)
            data.lengths[row], data.features_at[row] = math.hypot(*change.features), time
            if node_type == ITEM and row not in nodes.kept:
                self.touched_items.append(row)
        if change.properties:
            record = self.records[node_type].change(row, change.properties, time)
            if node_type == ITEM:
                self.catalogue.put(row, record)
            for name in self._attributes[node_type]:
                if name in change.properties and name in record and record[name][1] == time:
                    self._set_attributes(node_type, row, name, record[name][0], time)

    def _set_attributes(self, owner: str, row: int, name: str, value: Value | None, time: int) -> None:
        """Give the node exactly the value's edges, apart from what later events have said of single ones."""
        pair, owner_id = (owner, name), self.nodes[owner].names[row]
        unwanted = dict.fromkeys(self._links.targets(pair, row))
        for text in attribute_ids(value):
            if self._deleted_edges and time < self._deleted_edges.get(_edge_key(pair, owner_id, text), 0):
                continue
            if (target := self._end(name, text, time, create=True)) >= 0:
                unwanted.pop(target, None)
                self._links.put(pair, row, target, 1.0, time)
        for target in unwanted:
            self._links.remove(pair, row, target, time)

    def properties(self, node_type: str, name: str) -> dict[str, Value]:
        """A living user's or item's properties."""
        row = self.nodes[node_type].find(name) if node_type in PRINCIPALS else -1
        return self.records[node_type].values(row) if row >= 0 else {}

    # Edges

    def change_edge(self, change: EdgeChanged) -> bool:
        """Returns whether the graph changed. An edge between a user and an item goes to `edge_ends`."""
        pair = (change.source_type, change.target_type)
        if pair not in self._walked and not self._admit_unused(pair, change):
            return False
        if (ends := self._ends(change)) is None:
            return False
        if change.deleted:
            return self._links.remove(pair, *ends, change.timestamp)
        if self._overruled(pair, *ends, change.timestamp):
            return False
        return self._links.put(pair, *ends, max(change.weight, _LEAST_WEIGHT), change.timestamp)

    def _overruled(self, pair: Pair, source: int, target: int, time: int) -> bool:
        """Whether a later property has said which edges of this type the node has."""
        (owner, name), row = (pair, source) if pair[0] in PRINCIPALS else (pair[::-1], target)
        return owner in PRINCIPALS and name not in PRINCIPALS and time < self.records[owner].time(row, name)

    def _ends(self, change: EdgeChanged) -> tuple[int, int] | None:
        if (change.deleted or self._deleted_edges) and self._outdated(change):
            return None
        source_type, target_type = change.source_type, change.target_type
        source = self.nodes[source_type].find(change.source_id)
        target = self.nodes[target_type].find(change.target_id)
        if source < 0 or target < 0:
            # An erased user's attribute, such as an address, must not be left behind as a node.
            erased = (USER, DELETED) in ((source_type, source), (target_type, target))
            create = not change.deleted and (not erased or {source_type, target_type} <= {*PRINCIPALS})
            if source < 0:
                source = self._end(source_type, change.source_id, change.timestamp, create)
            if target < 0:
                target = self._end(target_type, change.target_id, change.timestamp, create)
        if source < 0 or target < 0 or (source == target and source_type == target_type):
            return None
        return source, target

    def _end(self, node_type: str, name: str, time: int, create: bool) -> int:
        """The row of an edge's end, be it a deleted item's; or -1."""
        row, deleted_at = self.nodes[node_type].index.look_up(name)
        # Only a node event brings back a user or an item: a straggling edge must not.
        if row >= 0 or not create or (deleted_at >= 0 and (node_type in PRINCIPALS or time <= deleted_at)):
            return row
        return self._add(node_type, name, deleted_at)

    def _outdated(self, change: EdgeChanged) -> bool:
        """Whether a later deletion was seen already. Remembers the change if it is a deletion itself."""
        key = _edge_key((change.source_type, change.target_type), change.source_id, change.target_id)
        if change.timestamp < self._deleted_edges.get(key, 0):
            return True
        if change.deleted:
            self._deleted_edges[key] = change.timestamp
            if len(self._deleted_edges) > _REMEMBERED_EDGE_DELETIONS:
                self._deleted_edges.popitem(last=False)
        return False

    def _admit_unused(self, pair: Pair, change: EdgeChanged) -> bool:
        """Count an edge that no path uses, and say whether its type is kept."""
        name = _type_name(pair)
        known = name in self.unused_edges or len(self.unused_edges) < _COUNTED_EDGE_TYPES
        self.unused_edges[name if known else "others"] += 1
        if pair in self.edges.relations:
            return True
        unused = {frozenset(pair) for pair in self.edges.relations.keys() - self._walked - {*HISTORIES}}
        if len(unused) < MOST_UNUSED_EDGE_TYPES:
            self._add_types(pair)
            self.edges.relation(pair)
            return True
        for node_type, node_id in zip(pair, (change.source_id, change.target_id), strict=True):
            if node_type in PRINCIPALS:  # it still announces its user or item
                self._end(node_type, node_id, change.timestamp, not change.deleted)
        return False

    # Histories

    def edge_ends(self, change: EdgeChanged) -> tuple[int, int] | None:
        """The rows of a user–item edge's user and item, or None if the change counts for nothing.

        It stores no edge. A deletion also reaches a deleted item, which must not return with that edge.
        """
        if (ends := self._ends(change)) is None:
            return None
        user, item = ends if change.source_type == USER else ends[::-1]
        return (user, item) if change.deleted or item not in self.items.kept else None

    def edge_deleted_at(self, user: int, item: int) -> int:
        """The timestamp of the latest deletion of the edge between these two, or -1."""
        if not self._deleted_edges:
            return -1
        return self._deleted_edges.get(
            _edge_key((USER, ITEM), self.users.names[user], self.items.names[item]), -1
        )

    def link(self, user: int, item: int, weight: float, time: int, lightly: bool = True) -> None:
        """Note that the item is in the user's history, if any path walks histories.

        Clicks and interactions are many, so they go `lightly`, and refresh fewer nodes than an edge does.
        """
        if self.walks_histories:
            self._links.put((USER, ITEM), user, item, max(weight, _LEAST_WEIGHT), time, lightly)

    def unlink(self, user: int, item: int, lightly: bool = True) -> None:
        if self.walks_histories:
            self._links.remove((USER, ITEM), user, item, ANY_TIME, lightly)

    # Reading and saving

    def neighbours(self, node_type: str, name: str) -> dict[str, dict[str, float]]:
        """For each meta-path that relates nodes of this type, the node's neighbours and their PathSim."""
        nodes, found = self.nodes[node_type], {}
        for number, path in enumerate(self.similarity.paths):
            if path.types[0] == node_type and (node := nodes.find(name)) >= 0:
                found[path.name] = {
                    nodes.names[row]: value
                    for row, value in self.similarity.neighbours(number, node).items()
                    if nodes.store.data.alive[row] and not nodes.is_session(row)
                }
        return found

    def state(self) -> dict[str, Any]:
        return self._links.state() | {
            "nodes": {node_type: self.nodes[node_type].state() for node_type in sorted(self.nodes)},
            "properties": {node_type: records.state() for node_type, records in self.records.items()},
            "property_names": list(self.catalogue.names),
            "expiry": self._expiry.state(),
            "unused_edges": dict(self.unused_edges),
            "deleted_edges": np.array(list(self._deleted_edges.items()), np.int64).reshape(-1, 2),
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        """Fill a blank graph that has the same meta-paths."""
        for node_type, saved in state["nodes"].items():
            self._add_types((node_type, node_type))
            self.nodes[node_type].restore(saved)
            self._fit(node_type)
        self._links.restore(state)
        for node_type, records in self.records.items():
            records.restore(state["properties"][node_type])
        items = self.records[ITEM]
        self.catalogue.restore(state["property_names"], map(items.record, range(len(items))))
        self._expiry.restore(state["expiry"])
        self.unused_edges.update(state["unused_edges"])
        self._deleted_edges.update(state["deleted_edges"].tolist())


def _type_name(pair: Pair) -> str:
    return "-".join(sorted(pair))


def _edge_key(pair: Pair, source_id: str, target_id: str) -> int:
    return text_key(repr(sorted([(pair[0], source_id), (pair[1], target_id)])), 0)
