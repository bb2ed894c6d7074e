"""From ids to rows, by a table of their 63-bit hashes.

A dict costs three dependent cache misses an id, which for a request's candidates is more than scoring them;
here all the misses of a list overlap. It also remembers a deleted id without keeping it.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from stream_hucb.kernels.hashing import scramble
from stream_hucb.kernels.jit import Flags, Ints, Longs, entry_point, inlined
from stream_hucb.kernels.store import zeros
from stream_hucb.kernels.vectors import prefetch
from stream_hucb.storage.entries import pack

DELETED = -(2**31)
# An entry's value is a row; or, below zero, the complement of twice the row that a deleted node keeps, or of
# one more than twice the time at which a node without a row was deleted.
_HASH, _VALUE = range(2)
_ABSENT = -(2**63)
_REMEMBERED = 1024


@inlined
def _hash_next(packed: bytes, at: int, seed: int) -> tuple[int, int]:
    """The hash of the MessagePack string at `at`, never 0, and where the next begins."""
    length, at = packed[at] & 31, at + 1
    if packed[at - 1] >= 0xD9:
        length, width = 0, 1 << (packed[at - 1] - 0xD9)
        for place in range(at, at + width):
            length = length << 8 | packed[place]
        at += width
    hashed = scramble(seed, length)
    for start in range(at, at + length, 7):
        word = 0
        for place in range(start, min(start + 7, at + length)):
            word = word << 8 | packed[place]
        hashed = scramble(hashed ^ word, 0)
    return max(hashed, 1), at + length


@inlined
def _first_string(count: int) -> int:
    """The length of a MessagePack array's header."""
    return 1 if count < 16 else 3 if count < 65536 else 5


@inlined
def _home(table: Longs, hashed: int) -> int:
    return (hashed & 0x7FFFFFFF) * len(table) >> 31


@inlined
def _after(table: Longs, place: int) -> int:
    return place + 1 if place + 1 < len(table) else 0


@inlined
def _place(table: Longs, hashed: int) -> int:
    place = _home(table, hashed)
    while table[place, _HASH] != hashed and table[place, _HASH]:
        place = _after(table, place)
    return place


@inlined
def key_of(hashed: int) -> int:
    """The source of a node's random vectors."""
    return hashed >> 33


@inlined
def _row(table: Longs, hashed: int) -> int:
    place = _place(table, hashed)
    if not table[place, _HASH]:
        return -1 - key_of(hashed)
    return int(table[place, _VALUE]) if table[place, _VALUE] >= 0 else DELETED


@entry_point
def _find(table: Longs, packed: bytes, seed: int) -> int:
    return _row(table, _hash_next(packed, 0, seed)[0])


@entry_point
def _find_all(table: Longs, packed: bytes, seed: int, space: Longs, rows: Ints) -> bool:
    count, size = len(rows), 8
    at = _first_string(count)
    for index in range(count):
        space[index], at = _hash_next(packed, at, seed)
        prefetch(table[_home(table, space[index])])
    while size < 4 * count:
        size *= 2
    met, tidy = space[count : count + size], True
    met[:] = 0
    for index in range(count):
        hashed = space[index]
        place = key_of(hashed) & (size - 1)
        while met[place] and met[place] != hashed:
            place = (place + 1) & (size - 1)
        rows[index] = _row(table, hashed)
        tidy, met[place] = tidy and not met[place] and rows[index] != DELETED, hashed
    return tidy


@entry_point
def _look_up(table: Longs, packed: bytes, seed: int) -> int:
    entry = table[_place(table, _hash_next(packed, 0, seed)[0])]
    return int(entry[_VALUE]) if entry[_HASH] else _ABSENT


@entry_point
def _exchange(table: Longs, packed: bytes, seed: int, value: int) -> tuple[int, int]:
    """Returns the id's key and its former value."""
    hashed = _hash_next(packed, 0, seed)[0]
    gap = _place(table, hashed)
    former = table[gap, _VALUE] if table[gap, _HASH] else _ABSENT
    table[gap, _HASH], table[gap, _VALUE] = hashed, value
    if value == _ABSENT:
        # Entries that had to pass this place move back, or they would no longer be found.
        place, size = _after(table, gap), len(table)
        while table[place, _HASH]:
            if (place - _home(table, table[place, _HASH])) % size >= (place - gap) % size:
                table[gap, _HASH], table[gap, _VALUE] = table[place, _HASH], table[place, _VALUE]
                gap = place
            place = _after(table, place)
        table[gap, _HASH] = table[gap, _VALUE] = 0
    return key_of(hashed), former


@entry_point
def _hash_all(packed: bytes, seed: int, hashes: Longs) -> None:
    at = _first_string(len(hashes))
    for index in range(len(hashes)):
        hashes[index], at = _hash_next(packed, at, seed)


@entry_point
def _insert_all(table: Longs, entries: Longs) -> None:
    for entry in entries:
        if entry[_HASH]:
            place = _place(table, entry[_HASH])
            table[place, _HASH], table[place, _VALUE] = entry[_HASH], entry[_VALUE]


def _is_tombstone(value: Any) -> Any:
    return (value < 0) & (value != _ABSENT) & (value % 2 == 0)


class Index:
    """A tombstone is all that stays of a deleted node that has no row: its id's hash, and the time."""

    def __init__(self, seed: int) -> None:
        self.table: Longs = zeros((1, 2), np.int64)
        self.tombstones = 0
        self._entries = 0
        self._seed = seed
        self._space = np.empty(0, np.int64)
        # A round asks for its user and its item several times.
        self.find = lru_cache(_REMEMBERED)(self._find)

    def _find(self, name: str) -> int:
        """The id's row; DELETED; or, if it is unknown, -1 - its key."""
        return _find(self.table, pack(name), self._seed)

    def find_all(self, names: Sequence[str]) -> tuple[Ints, bool]:
        """What `find` gives for each, and whether none is deleted or repeated."""
        count = len(names)
        if 9 * count + 8 > len(self._space):
            self._space = np.empty(9 * count + 8, np.int64)
        rows = np.empty(count, np.int32)
        return rows, _find_all(self.table, pack(names), self._seed, self._space, rows)

    def look_up(self, name: str) -> tuple[int, int]:
        """The id's row, even if it is deleted, and the time on its tombstone. What it lacks is -1."""
        value = _look_up(self.table, pack(name), self._seed)
        if value >= 0:
            return value, -1
        if value == _ABSENT:
            return -1, -1
        return (~value >> 1, -1) if value % 2 else (-1, ~value >> 1)

    def mark(self, name: str, alive: bool, row: int) -> int:
        """Give the id this row, and return its key."""
        return self._set(name, row if alive else ~(2 * row))

    def bury(self, name: str, time: int) -> None:
        self._set(name, ~(2 * time + 1))

    def forget(self, name: str) -> None:
        self._set(name, _ABSENT)

    def _set(self, name: str, value: int) -> int:
        if self._places_needed() > len(self.table):
            self._rebuild(self.table)
        self.find.cache_clear()
        key, former = _exchange(self.table, pack(name), self._seed, value)
        self._entries += (value != _ABSENT) - (former != _ABSENT)
        self.tombstones += _is_tombstone(value) - _is_tombstone(former)
        return key

    def _places_needed(self) -> int:
        # Living ids get more slack, as they must be found fast. A tombstone takes 21 to 32 bytes.
        return 2 * self._entries - 2 * self.tombstones // 3 + 16

    def _rebuild(self, entries: Longs) -> None:
        self.table = zeros((3 * self._places_needed() // 2, 2), np.int64)
        _insert_all(self.table, entries)

    def list_tombstones(self) -> Longs:
        """A hash and a time for each, by hash."""
        found = self.table[_is_tombstone(self.table[:, _VALUE])]
        found[:, _VALUE] = ~found[:, _VALUE] >> 1
        ordered: Longs = found[np.argsort(found[:, _HASH])]
        return ordered

    def restore(self, names: list[str], alive: Flags, tombstones: Longs) -> Longs:
        """Start again from each row's id, which is empty where there is none. Returns the rows' keys."""
        hashes, rows = np.empty(len(names), np.int64), np.arange(len(names))
        _hash_all(pack(names), self._seed, hashes)
        hashes *= np.fromiter(map(bool, names), bool, len(names))
        self.find.cache_clear()
        self.tombstones = len(tombstones)
        self._entries = int(np.count_nonzero(hashes)) + self.tombstones
        self._rebuild(np.column_stack([hashes, np.where(alive, rows, ~(2 * rows))]))
        _insert_all(self.table, np.column_stack([tombstones[:, _HASH], ~(2 * tombstones[:, _VALUE] + 1)]))
        return np.asarray(key_of(hashes))  # type: ignore[arg-type]
