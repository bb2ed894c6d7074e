"""Which rows are no longer needed, and when enough of them have gathered to be worth freeing."""

from collections import OrderedDict, defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from stream_hucb.config.meta_paths import ITEM
from stream_hucb.graph.nodes import Nodes
from stream_hucb.kernels.jit import Ints

KEPT_MS = 30 * 86_400_000
# So many deleted items are kept, or as many as there are living ones if that is more.
LEAST_KEPT = 10_000
LEAST_BATCH = 1024


class Expiry:
    def __init__(self, nodes: Mapping[str, Nodes]) -> None:
        self._nodes = nodes
        self._clock = -1
        # Deleted items' rows, oldest first, with the time of the deletion. The clock has not moved since
        # the `_undated` ones, so their events' timestamps have yet to be checked against it.
        self._kept: OrderedDict[int, int] = OrderedDict()
        self._undated: set[int] = set()
        # Rows that may go, by node type: those not yet offered, and those that were.
        self._new: defaultdict[str, set[int]] = defaultdict(set)
        self._offered: defaultdict[str, set[int]] = defaultdict(set)

    def keep_item(self, row: int, timestamp: int) -> None:
        self._kept[row] = max(timestamp, self._clock)
        self._undated.add(row)

    def add(self, node_type: str, row: int) -> None:
        self._new[node_type].add(row)

    def withdraw(self, node_type: str, row: int) -> None:
        """The row is needed again, or has been freed."""
        if node_type == ITEM:
            self._kept.pop(row, None)
            self._undated.discard(row)
        self._new[node_type].discard(row)
        self._offered[node_type].discard(row)

    def may_go(self, node_type: str, row: int) -> bool:
        return row in self._new[node_type] or row in self._offered[node_type]

    def batches(self, now: int) -> dict[str, Ints]:
        kept = self._kept
        if now >= 0 and now != self._clock:
            self._clock = now
            while self._undated:
                row = self._undated.pop()
                kept[row] = min(kept[row], now)
        while kept and (
            len(kept) > max(LEAST_KEPT, self._nodes[ITEM].live_count)
            or next(iter(kept.values())) + KEPT_MS < now
        ):
            row, _ = kept.popitem(last=False)
            self._undated.discard(row)
            self.add(ITEM, row)
        batches = {}
        for node_type, new in self._new.items():
            if len(new) >= LEAST_BATCH and 10 * len(new) >= len(self._nodes[node_type]):
                self._offered[node_type] |= new
                new.clear()
                batches[node_type] = _array(self._offered[node_type])
        return dict(sorted(batches.items())) if batches else batches

    def state(self) -> dict[str, Any]:
        return {
            "clock": self._clock,
            "kept": np.array(list(self._kept.items()), np.int64).reshape(-1, 2),
            "undated": _array(self._undated),
            "new": {node_type: _array(rows) for node_type, rows in sorted(self._new.items()) if rows},
            "offered": {node_type: _array(rows) for node_type, rows in sorted(self._offered.items()) if rows},
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        self._clock, self._undated = state["clock"], set(state["undated"].tolist())
        self._kept.update(state["kept"].tolist())
        for own, saved in ((self._new, state["new"]), (self._offered, state["offered"])):
            own.update({node_type: set(rows.tolist()) for node_type, rows in saved.items()})


def _array(rows: set[int]) -> Ints:
    return np.array(sorted(rows), np.int32)
