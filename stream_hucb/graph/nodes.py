"""The nodes of one type: ids to dense rows, features, and what was deleted."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from stream_hucb.kernels.hashing import text_key
from stream_hucb.kernels.jit import Flags, Ints, Longs, Singles
from stream_hucb.kernels.store import Store
from stream_hucb.kernels.vectors import padded

DELETED = -(2**31)
_KEY_MASK = 2**30 - 1


class NodeArrays(NamedTuple):
    features: Singles  # at unit length and padded, or zero
    keys: Ints  # from the seed and the id: the source of a node's random vectors
    alive: Flags
    changed_at: Longs
    live: Ints  # the rows that are alive, in no order
    places: Ints  # each row's place in `live`


class Rows(dict[str, int]):
    """Id to row. An unknown id gives -1 - its key, and a deleted one gives DELETED."""

    def __init__(self, seed: int) -> None:
        self.seed = seed
        # By a hash of the id, so that an erased user's id is not kept.
        self.deleted: dict[int, int] = {}

    def __missing__(self, name: str) -> int:
        key = text_key(name, self.seed)
        return DELETED if key in self.deleted else -1 - (key & _KEY_MASK)


class Nodes:
    def __init__(self, feature_dimensions: int, seed: int) -> None:
        self.rows = Rows(seed)
        self.names: list[str] = []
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
        key = text_key(name, self.rows.seed)
        row = self.rows.deleted.pop(key, len(self.names))
        self.names[row : row + 1] = [name]
        self.store.fit("nodes", len(self.names))
        data, place = self.store.data, len(self.rows)
        data.keys[row], data.alive[row], data.live[place], data.places[row] = key & _KEY_MASK, 1, row, place
        self.rows[name] = row
        return row

    def delete(self, name: str) -> None:
        row = self.rows.pop(name)
        self.rows.deleted[text_key(name, self.rows.seed)] = row
        self.names[row] = ""
        data = self.store.data
        data.features[row], data.keys[row], data.alive[row] = 0, 0, 0
        place, last = data.places[row], data.live[len(self.rows)]
        data.live[place], data.places[last] = last, place

    def changed_at(self, name: str) -> int:
        """The timestamp of the latest node event for this id."""
        row = self.rows.get(name)
        if row is None:
            row = self.rows.deleted.get(text_key(name, self.rows.seed))
        return -1 if row is None else int(self.store.data.changed_at[row])

    def state(self) -> dict[str, Any]:
        return {"names": self.names, "deleted": list(self.rows.deleted.items()), **self.store.state()}

    def restore(self, state: Mapping[str, Any]) -> None:
        self.names = state["names"]
        self.rows.update(zip(self.names, range(len(self.names)), strict=True))
        self.rows.pop("", None)
        self.rows.deleted.update(state["deleted"])
        self.store.restore(state)
