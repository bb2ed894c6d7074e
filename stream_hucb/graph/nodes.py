"""The nodes of one type: ids to dense rows, features, and what was deleted."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from stream_hucb.graph.index import DELETED, Index
from stream_hucb.kernels.jit import Flags, Ints, Longs, Singles
from stream_hucb.kernels.store import Store
from stream_hucb.kernels.vectors import padded


class NodeArrays(NamedTuple):
    features: Singles  # at unit length and padded, or zero
    keys: Ints  # from the seed and the id: the source of a node's random vectors
    alive: Flags
    changed_at: Longs
    live: Ints  # the rows that are alive, in no order
    places: Ints  # each row's place in `live`


class Nodes:
    def __init__(self, feature_dimensions: int, seed: int) -> None:
        self._index = Index(seed)
        self.find, self.find_all = self._index.find, self._index.find_all
        self.names: list[str] = []  # empty for a deleted node
        self.live_count = 0
        arrays = NodeArrays(
            features=np.zeros((0, padded(feature_dimensions)), np.float32),
            keys=np.zeros(0, np.int32),
            alive=np.zeros(0, np.uint8),
            changed_at=np.zeros(0, np.int64),
            live=np.zeros(0, np.int32),
            places=np.zeros(0, np.int32),
        )
        self.store = Store(arrays, {"nodes": arrays._fields}, arrays._fields)

    def __len__(self) -> int:
        """Rows in use, those of deleted nodes too."""
        return len(self.names)

    def add(self, name: str) -> int:
        """Give a row to an id that has none. A deleted node gets its old row back."""
        key, row = self._index.mark(name, True, len(self.names))
        self.names[row : row + 1] = [name]
        self.store.fit("nodes", len(self.names))
        data, place = self.store.data, self.live_count
        data.keys[row], data.alive[row], data.live[place], data.places[row] = key, 1, row, place
        self.live_count += 1
        return row

    def delete(self, name: str) -> None:
        _, row = self._index.mark(name, False, len(self.names))
        self.names[row] = ""
        self.live_count -= 1
        data = self.store.data
        data.features[row], data.keys[row], data.alive[row] = 0, 0, 0
        place, last = data.places[row], data.live[self.live_count]
        data.live[place], data.places[last] = last, place

    def changed_at(self, name: str) -> int:
        """The timestamp of the latest node event for this id."""
        row = self.find(name)
        if row == DELETED:
            _, row = self._index.mark(name, False, len(self.names))
        return -1 if row < 0 else int(self.store.data.changed_at[row])

    def state(self) -> dict[str, Any]:
        return {"names": self.names, "index": self._index.table, **self.store.state()}

    def restore(self, state: Mapping[str, Any]) -> None:
        self.names, self._index.table = state["names"], state["index"].copy()
        self.store.restore(state)
        self.live_count = int(self.store.data.alive.sum())
