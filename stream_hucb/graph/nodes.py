"""The nodes of one type: ids to dense rows, features, and what was deleted.

A row is in one of four states. It is alive; or kept, for a deleted item that may return; or vacant, with no
id, while others may still refer to it; or free, to be given to the next new node.
"""

import heapq
from collections.abc import Mapping
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from stream_hucb.graph.index import Index
from stream_hucb.kernels.jit import Flags, Ints, Longs, Singles
from stream_hucb.kernels.store import Store
from stream_hucb.kernels.vectors import padded

_SESSION = "\0session "


def session_name(session_id: str) -> str:
    """The name of the user node that stands for an anonymous visitor."""
    return _SESSION + session_id


def is_session_name(name: str) -> bool:
    return name.startswith(_SESSION)


class NodeArrays(NamedTuple):
    features: Singles  # at unit length and padded, or zero
    lengths: Singles  # the length that the features had as they were given
    keys: Ints  # from the seed and the id: the source of a node's random vectors
    alive: Flags
    changed_at: Longs  # the timestamp of the latest node event
    features_at: Longs  # and of the latest with features
    live: Ints  # the rows that are alive, in no order
    places: Ints  # each row's place in `live`


class Nodes:
    def __init__(self, feature_dimensions: int, seed: int) -> None:
        self.index = Index(seed)
        self.find, self.find_all = self.index.find, self.index.find_all
        self.names: list[str] = []  # empty for a vacant or free row
        self.kept: set[int] = set()
        self.live_count = 0
        # How many rows the graph's other tables have room for.
        self.room = 0
        self._sessions = 0
        self._free: list[int] = []  # a heap
        arrays = NodeArrays(
            features=np.zeros((0, padded(feature_dimensions)), np.float32),
            lengths=np.zeros(0, np.float32),
            keys=np.zeros(0, np.int32),
            alive=np.zeros(0, np.uint8),
            changed_at=np.zeros(0, np.int64),
            features_at=np.zeros(0, np.int64),
            live=np.zeros(0, np.int32),
            places=np.zeros(0, np.int32),
        )
        self.store = Store(arrays, {"nodes": arrays._fields}, ())

    def __len__(self) -> int:
        """How many rows there are, in any state."""
        return len(self.names)

    @property
    def count(self) -> int:
        """The number to show to people: the living nodes, without sessions."""
        return self.live_count - self._sessions

    def names_of(self, rows: list[int]) -> list[str]:
        # In one call, the cache misses overlap.
        return list(itemgetter(*rows)(self.names)) if len(rows) > 1 else [self.names[row] for row in rows]

    def is_session(self, row: int) -> bool:
        return is_session_name(self.names[row])

    def add(self, name: str) -> int:
        """Give the lowest free row to an id that has none."""
        if self._free:
            row = heapq.heappop(self._free)
            self.names[row] = name
        else:
            row = len(self.names)
            self.names.append(name)
            self.store.reserve("nodes", row + 1)
        self.revive(row)
        return row

    def revive(self, row: int) -> None:
        data, place = self.store.data, self.live_count
        data.keys[row] = self.index.mark(self.names[row], True, row)
        data.alive[row], data.live[place], data.places[row] = 1, row, place
        self.live_count += 1
        self._sessions += self.is_session(row)
        self.kept.discard(row)

    def keep(self, row: int) -> None:
        """Delete the node, but keep all that it has."""
        self._leave(row)
        self.index.mark(self.names[row], False, row)
        self.kept.add(row)

    def vacate(self, row: int, tombstone: bool) -> None:
        """Take the id and the features from a row. With a tombstone, the id stays deleted."""
        data = self.store.data
        if data.alive[row]:
            self._leave(row)
        if tombstone:
            self.index.bury(self.names[row], int(data.changed_at[row]))
        else:
            self.index.forget(self.names[row])
        self.names[row] = ""
        self.kept.discard(row)
        data.features[row] = data.lengths[row] = data.keys[row] = data.changed_at[row] = data.features_at[
            row
        ] = 0

    def free(self, row: int) -> None:
        heapq.heappush(self._free, row)

    def _leave(self, row: int) -> None:
        self.live_count -= 1
        self._sessions -= self.is_session(row)
        data = self.store.data
        place, last = data.places[row], data.live[self.live_count]
        data.alive[row], data.live[place], data.places[last] = 0, last, place

    def _per_row(self) -> dict[str, Any]:
        fields = ("features", "lengths", "changed_at", "features_at")
        return {field: getattr(self.store.data, field)[: len(self)] for field in fields}

    def state(self) -> dict[str, Any]:
        return self._per_row() | {
            "names": self.names,
            "live": self.store.data.live[: self.live_count],
            "free": np.array(sorted(self._free), np.int32),
            "tombstones": self.index.list_tombstones(),
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        self.names, self._free, live = list(state["names"]), state["free"].tolist(), state["live"]
        self.store.reserve("nodes", len(self))
        for field, array in self._per_row().items():
            array[...] = state[field]
        data, self.live_count = self.store.data, len(live)
        data.live[: len(live)], data.places[live], data.alive[live] = live, np.arange(len(live)), 1
        alive = data.alive[: len(self)]
        data.keys[: len(self)] = self.index.restore(self.names, alive, state["tombstones"])
        self.kept.update(row for row in np.flatnonzero(alive == 0).tolist() if self.names[row])
        self._sessions = sum(is_session_name(name) for name in self.names if name)
        self._sessions -= sum(map(self.is_session, self.kept))
