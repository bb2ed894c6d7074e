"""Which items pass a filter: a few given ones, or all of the catalogue."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from stream_hucb.graph.catalogue import LARGEST_NUMBER, PAGE, ValueArrays, code_of
from stream_hucb.graph.graph import Graph
from stream_hucb.graph.index import DELETED
from stream_hucb.kernels.jit import Flags, Floats, Ints, entry_point, inlined

_UNKNOWN = -1
# Up to this many items are moved into or out of a sorted list one by one.
_FEW = 8


class Matching(NamedTuple):
    """The living items that pass a filter. Only read it, and only until the graph next changes."""

    flags: Flags  # for each item row
    rows: Ints  # in rising order


class Clause(NamedTuple):
    """Some value of the property has one of the `codes`, or lies within the bounds if that is None."""

    name: str
    codes: list[float] | None
    negated: bool = False
    low: float = -math.inf
    high: float = math.inf


def clauses_of(conditions: Mapping[str, Any]) -> Iterator[Clause]:
    for name, condition in conditions.items():
        if not isinstance(condition, dict):
            yield Clause(name, _codes(condition))
            continue
        if "not" in condition:
            yield Clause(name, _codes(condition["not"]), negated=True)
        if "min" in condition or "max" in condition:
            low, high = condition.get("min", -LARGEST_NUMBER), condition.get("max", LARGEST_NUMBER)
            yield Clause(name, None, False, low, high)
        if not condition:
            yield Clause(name, None)


def _codes(choice: Any) -> list[float]:
    return [code_of(value) for value in (choice if isinstance(choice, list) else [choice])]


# A clause for kernels. Its codes are `codes[start:end]`, sorted; if there are none, the bounds decide.
_OWNER, _NEGATED, _LOW, _HIGH, _START, _END, _COLUMNS = range(7)


@inlined
def _is_among(codes: Floats, start: int, count: int, code: float) -> bool:
    while count > 1:
        half = count >> 1
        start += half if codes[start + half] <= code else 0
        count -= half
    return bool(codes[start] == code)


@inlined
def _matches(low: float, high: float, codes: Floats, start: int, count: int, code: float) -> bool:
    return _is_among(codes, start, count, code) if count else (code >= low) & (code <= high)


@inlined
def _parts(clause: Floats) -> tuple[int, float, float, int, int]:
    start = int(clause[_START])
    return int(clause[_OWNER]), clause[_LOW], clause[_HIGH], start, int(clause[_END]) - start


@inlined
def _passes(values: ValueArrays, alive: Flags, clauses: Floats, codes: Floats, item: int) -> bool:
    if item == DELETED or (item >= 0 and not alive[item]):
        return False
    for clause in clauses:
        owner, low, high, start, count = _parts(clause)
        entry, found = values.first[item] if item >= 0 else 0, False
        while entry and not found:
            if values.owners[entry // PAGE] == owner:
                found = _matches(low, high, codes, start, count, values.codes[entry])
            entry = values.following[entry]
        if found == (clause[_NEGATED] > 0):
            return False
    return True


@entry_point
def _check(
    values: ValueArrays, alive: Flags, clauses: Floats, codes: Floats, rows: Ints, flags: Flags
) -> None:
    for place in range(len(rows)):
        flags[place] = _passes(values, alive, clauses, codes, rows[place])


@entry_point
def _recheck(
    values: ValueArrays, alive: Flags, clauses: Floats, codes: Floats, rows: Ints, flags: Flags
) -> int:
    """Correct these items' flags. Those that turned go to the front of `rows`; returns how many."""
    turned = 0
    for row in rows:
        if flags[row] != _passes(values, alive, clauses, codes, row):
            flags[row], rows[turned] = 1 - flags[row], row
            turned += 1
    return turned


@entry_point
def _narrow(values: ValueArrays, clauses: Floats, codes: Floats, flags: Flags, found: Flags) -> None:
    """Clear the flags of all the items that fail."""
    for clause in clauses:
        owner, low, high, start, count = _parts(clause)
        for item in range(len(found)):
            found[item] = 0
        for page in range(1, values.pages[0]):
            if values.owners[page] == owner:
                items, page_codes = values.items[page * PAGE :], values.codes[page * PAGE :]
                for place in range(PAGE):
                    hit = _matches(low, high, codes, start, count, page_codes[place])
                    found[np.uint32(items[place])] |= hit
        negated = np.uint8(clause[_NEGATED])
        for item in range(len(flags)):
            flags[item] &= found[item] ^ negated


@entry_point
def _list_flagged(flags: Flags, rows: Ints) -> int:
    count = 0
    for row in range(len(flags)):
        rows[np.uint32(count)] = row
        count += flags[row]
    return count


class Conditions:
    """Clauses that must all hold. Once asked for all that match, it follows the catalogue's changes."""

    def __init__(self, graph: Graph, clauses: Iterable[Clause]) -> None:
        self._items, self._catalogue, self._clauses = graph.items, graph.catalogue, list(clauses)
        self._names_known, self._version, self._count = -1, -1, 0
        self._table: Floats
        self._codes: Floats
        self._flags: Flags
        self._rows: Ints
        self._matching: Matching | None = None

    def _compiled(self) -> tuple[Floats, Floats]:
        names = self._catalogue.names
        if self._names_known != len(names):
            table, codes = [], list[float]()
            for clause in self._clauses:
                owner = _UNKNOWN if clause.codes == [] else names.get(clause.name, _UNKNOWN)
                start = len(codes)
                codes += sorted(clause.codes or ())
                table.append((owner, clause.negated, clause.low, clause.high, start, len(codes)))
            self._table = np.array(table, np.float64).reshape(-1, _COLUMNS)
            self._codes, self._names_known = np.array(codes, np.float64), len(names)
        return self._table, self._codes

    def passes(self, rows: Ints) -> Flags:
        flags = np.empty(len(rows), np.uint8)
        _check(self._catalogue.store.data, self._items.store.data.alive, *self._compiled(), rows, flags)
        return flags

    def narrow(self, flags: Flags) -> None:
        """Given a flag for each item row, clear those of the items that fail."""
        _narrow(self._catalogue.store.data, *self._compiled(), flags, np.empty(len(flags) + 1, np.uint8))

    def matching(self) -> Matching:
        catalogue = self._catalogue
        if self._matching is None or self._version != catalogue.version:
            size, changed = len(self._items), catalogue.changed_since(self._version)
            if self._matching is None or changed is None or size > len(self._flags):
                self._scan(size)
            else:
                self._follow(np.array(changed, np.int32))
            self._version = catalogue.version
            self._matching = Matching(self._flags[:size], self._rows[: self._count])
        return self._matching

    def _scan(self, size: int) -> None:
        self._flags = np.zeros(self._items.room, np.uint8)
        self._rows = np.empty(self._items.room + 1, np.int32)
        self._flags[:size] = self._items.store.data.alive[:size]
        self.narrow(self._flags[:size])
        self._count = _list_flagged(self._flags, self._rows)

    def _follow(self, changed: Ints) -> None:
        values, alive = self._catalogue.store.data, self._items.store.data.alive
        turned = _recheck(values, alive, *self._compiled(), changed, self._flags)
        if turned > _FEW:
            self._count = _list_flagged(self._flags, self._rows)
            return
        for row in changed[:turned]:
            # A memoryview moves overlapping memory in one go.
            rows, count = self._rows.data, self._count
            place = int(self._rows[:count].searchsorted(row))
            if self._flags[row]:
                rows[place + 1 : count + 1] = rows[place:count]
                self._rows[place], self._count = row, count + 1
            else:
                rows[place : count - 1] = rows[place + 1 : count]
                self._count = count - 1
