"""From ids to rows, by a table of their 63-bit hashes.

A dict costs three dependent cache misses an id, which for a request's candidates is more than scoring them;
here all the misses of a list overlap. It also remembers a deleted id without keeping it.
"""

from collections.abc import Sequence

import numpy as np

from stream_hucb.kernels.hashing import scramble
from stream_hucb.kernels.jit import Ints, Longs, entry_point, inlined
from stream_hucb.kernels.store import zeros
from stream_hucb.kernels.vectors import prefetch
from stream_hucb.storage.entries import pack

DELETED = -(2**31)
_HASH, _ROW = range(2)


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
def _place(table: Longs, hashed: int) -> int:
    place = hashed & (len(table) - 1)
    while table[place, _HASH] != hashed and table[place, _HASH]:
        place = (place + 1) & (len(table) - 1)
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
    return int(table[place, _ROW]) if table[place, _ROW] >= 0 else DELETED


@entry_point
def _find(table: Longs, packed: bytes, seed: int) -> int:
    return _row(table, _hash_next(packed, 0, seed)[0])


@entry_point
def _find_all(table: Longs, packed: bytes, seed: int, space: Longs, rows: Ints) -> bool:
    count, size = len(rows), 8
    at = 1 if count < 16 else 3 if count < 65536 else 5
    for index in range(count):
        space[index], at = _hash_next(packed, at, seed)
        prefetch(table[space[index] & (len(table) - 1)])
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
def _claim(table: Longs, packed: bytes, seed: int, new_row: int, alive: bool) -> tuple[int, int]:
    hashed = _hash_next(packed, 0, seed)[0]
    entry = table[_place(table, hashed)]
    row = max(entry[_ROW], ~entry[_ROW]) if entry[_HASH] else new_row
    entry[_HASH], entry[_ROW] = hashed, row if alive else ~row
    return row, key_of(hashed)


@entry_point
def _rehash(old: Longs, table: Longs) -> None:
    for entry in old:
        if entry[_HASH]:
            place = _place(table, entry[_HASH])
            table[place, _HASH], table[place, _ROW] = entry[_HASH], entry[_ROW]


class Index:
    def __init__(self, seed: int) -> None:
        self.table: Longs = zeros((16, 2), np.int64)  # a deleted node's row is complemented
        self._seed = seed
        self._space = np.empty(0, np.int64)

    def find(self, name: str) -> int:
        """The id's row; DELETED; or, if it is unknown, -1 - its key."""
        return _find(self.table, pack(name), self._seed)

    def find_all(self, names: Sequence[str]) -> tuple[Ints, bool]:
        """What `find` gives for each, and whether none is deleted or repeated."""
        count = len(names)
        if 9 * count + 8 > len(self._space):
            self._space = np.empty(9 * count + 8, np.int64)
        rows = np.empty(count, np.int32)
        return rows, _find_all(self.table, pack(names), self._seed, self._space, rows)

    def mark(self, name: str, alive: bool, new_row: int) -> tuple[int, int]:
        """Returns the id's key and its row, which is `new_row`, the count of rows so far, if it had none."""
        if 2 * new_row >= len(self.table):
            old, self.table = self.table, zeros((2 * len(self.table), 2), np.int64)
            _rehash(old, self.table)
        row, key = _claim(self.table, pack(name), self._seed, new_row, alive)
        return key, row
