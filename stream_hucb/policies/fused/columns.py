"""The evidence table's columns: how a signal declares them, and where each one lies.

Weights are stored by the column's name, so columns can be added, dropped and moved with no migration.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from stream_hucb.config.meta_paths import MetaPath
from stream_hucb.kernels.hashing import text_key
from stream_hucb.kernels.pinned import pin

# Where each of a signal's columns lies, by name: a number, or an array if the column is `per` something.
Places = Any


class Column(NamedTuple):
    # The prior of its weight in the bandit's own layer. With no spread, only the network reads the column.
    mean: float = 0.0
    spread: float = 0.0
    # Whether the network reads it. It must not if the column tells of shows: a show comes before the act that
    # it leads to, so the lesson of that act would see what the request could not.
    network: bool = True
    # With (a, b), the signal writes a count x, and the column is a × ln(1 + b x).
    log: tuple[float, float] | None = None
    # Values are cut to ± this.
    bound: float = 8.0
    # One for each arm-centric path, for each user-centric path (a circle), or for each [path, circle].
    per: Literal["", "path", "circle", "pair"] = ""


class Signal(NamedTuple):
    # What `explain` credits its columns to. A column that is `per` a meta-path is credited to the path.
    reason: str
    columns: Mapping[str, Column]
    # An entry point `(known, work, places)` that writes the columns of `work.table`, which start as zeros.
    fill: Callable[..., None]
    # Whether it is left out while all acts are clicks on slates.
    needs_interactions: bool = False


class Placed(NamedTuple):
    """One column of the table."""

    name: str
    reasons: tuple[str, ...]
    column: Column


class Layout:
    """First the columns that only the bandit reads, then those that both read, then the network's own."""

    def __init__(self, signals: Sequence[Signal], paths: Sequence[MetaPath]) -> None:
        arms = [(path.name,) for path in paths if not path.user_centric]
        circles = [(path.name,) for path in paths if path.user_centric]
        copies: dict[str, Sequence[tuple[str, ...]]] = {
            "": [()],
            "path": arms,
            "circle": circles,
            "pair": [a + c for a in arms for c in circles],
        }
        shapes = {"path": (len(arms),), "circle": (len(circles),), "pair": (len(arms), len(circles))}
        placed = [
            Placed(" ".join((name, *along)), along or (signal.reason,), column)
            for signal in signals
            for name, column in signal.columns.items()
            for along in copies[column.per]
        ]
        self.columns = sorted(placed, key=lambda each: (not each.column.spread, each.column.network))
        self.names = [each.name for each in self.columns]
        self.place = {name: place for place, name in enumerate(self.names)}
        assert len(self.place) == len(self.names), "two signals have a column of one name"
        self.bandit_columns = sum(bool(each.column.spread) for each in self.columns)
        self.first_input = sum(not each.column.network for each in self.columns)
        # Notes that were taken with other columns are not read.
        self.stamp = (
            text_key(repr([(each.name, each.column.bound, each.column.log) for each in self.columns]), 0)
            & 0xFFFF
        )

        def places(name: str, column: Column) -> Any:
            found = [self.place[" ".join((name, *along))] for along in copies[column.per]]
            return np.array(found, np.int64).reshape(shapes[column.per]) if column.per else found[0]

        self.places: list[Places] = [
            pin({name: places(name, column) for name, column in signal.columns.items()}) for signal in signals
        ]
