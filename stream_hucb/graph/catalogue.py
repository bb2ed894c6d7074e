"""The items' property values as numbers, laid out so that filters can be checked quickly.

Each value is an entry in one pool. The pool is cut into pages, and a page holds one property, so all the
values of a property can be scanned. An item's entries are also chained, so one item can be read by itself.
All of this is an index: it is built again from the items' properties on load.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from stream_hucb.graph.properties import Record
from stream_hucb.kernels.jit import Floats, Ints, entry_point
from stream_hucb.kernels.store import Store

PAGE = 64
# Numbers lie within this. Texts are hashed to whole numbers far above it.
LARGEST_NUMBER = 1e13
_FIRST_TEXT = 2**52
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")
_TRUTHS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}
_REMEMBERED_CHANGES = 4096


def code_of(value: bool | float | str) -> float:
    """A number that is equal for equal values: 7, 7.0 and "7"; or true, "TRUE" and 1."""
    if not isinstance(value, str):
        return float(value)
    if _PLAIN_NUMBER.fullmatch(value) and abs(number := float(value)) <= LARGEST_NUMBER:
        return number
    if len(value) <= 5 and (truth := _TRUTHS.get(value.lower())) is not None:
        return truth
    return float(_FIRST_TEXT + (xxh3_64_intdigest(value.encode()) >> 12))


class ValueArrays(NamedTuple):
    """Entry 0 ends a chain, and the first page belongs to no property."""

    codes: Floats  # [entry]: NaN where it is spare
    items: Ints  # [entry]
    following: Ints  # [entry]: the item's next, or the property's next spare one
    first: Ints  # [item]
    owners: Ints  # [page]: the number of its property, from 1
    spare: Ints  # [property]: its first spare entry
    pages: Ints  # [how many are in use]


@entry_point
def _replace(values: ValueArrays, item: int, entries: Floats) -> int:
    """`entries` holds a property's number and a code, in turn. Returns the pages in use."""
    while values.first[item]:
        entry = values.first[item]
        owner = values.owners[entry // PAGE]
        values.first[item], values.codes[entry] = values.following[entry], np.nan
        values.following[entry], values.spare[owner] = values.spare[owner], entry
    for place in range(0, len(entries), 2):
        owner = int(entries[place])
        if not values.spare[owner]:
            page = values.pages[0]
            values.owners[page], values.pages[0] = owner, page + 1
            for fresh in range((page + 1) * PAGE - 1, page * PAGE - 1, -1):
                values.codes[fresh], values.following[fresh] = np.nan, values.spare[owner]
                values.spare[owner] = fresh
        entry = values.spare[owner]
        values.spare[owner] = values.following[entry]
        values.codes[entry], values.items[entry] = entries[place + 1], item
        values.following[entry], values.first[item] = values.first[item], entry
    return int(values.pages[0])


class Catalogue:
    def __init__(self) -> None:
        # Every property that an item ever had, with its number.
        self.names: dict[str, int] = {}
        # How many times an item has come, gone or changed.
        self.version = 0
        self._changed: list[int] = []
        self._pages, self._pages_reserved = 1, 0
        items, following, first, owners, spare = (np.zeros(0, np.int32) for _ in range(5))
        arrays = ValueArrays(np.zeros(0), items, following, first, owners, spare, np.ones(1, np.int32))
        axes = {"entries": arrays._fields[:3], "items": ["first"], "pages": ["owners"], "names": ["spare"]}
        self.store = Store(arrays, axes, ())

    def put(self, item: int, record: Record) -> None:
        """Replace all the item's values."""
        entries: list[float] = []
        for name, (value, _) in record.items():
            number = self.names.get(name) or self._add_name(name)
            if isinstance(value, list):
                for code in dict.fromkeys(map(code_of, value)):
                    entries += number, code
            elif value is not None:
                entries += number, code_of(value)
        if (most_pages := self._pages + len(record) + len(entries) // PAGE) > self._pages_reserved:
            self._pages_reserved = most_pages + 64
            self.store.reserve("pages", self._pages_reserved)
            self.store.reserve("entries", self._pages_reserved * PAGE)
        self._pages = _replace(self.store.data, item, np.array(entries, np.float64))
        self.note_change(item)

    def _add_name(self, name: str) -> int:

        number = self.names[name] = len(self.names) + 1
        self.store.reserve("names", number + 1)
        return number

    def note_change(self, item: int) -> None:
        self.version += 1
        self._changed.append(item)
        if len(self._changed) > 2 * _REMEMBERED_CHANGES:
            del self._changed[:_REMEMBERED_CHANGES]

    def changed_since(self, version: int) -> list[int] | None:
        """The items that have changed, or None if that version is too old to say."""
        start = len(self._changed) - (self.version - version)
        return self._changed[start:] if start >= 0 else None

    def restore(self, names: Iterable[str], records: Iterable[Record]) -> None:
        for name in names:
            self._add_name(name)
        for item, record in enumerate(records):
            if record:
                self.put(item, record)
        self.version, self._changed = self.version + 1, []
