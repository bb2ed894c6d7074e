"""A hash table of positive 63-bit entries, eight bytes each, with linear probing.

An entry's top 31 bits must be random: they are its tag, and say where it belongs. The rest are the user's.
Zero is an empty place, and the array's last element counts the entries.
"""

import numpy as np

from stream_hucb.kernels.jit import Longs, entry_point, inlined
from stream_hucb.kernels.memory import pages

LOW_BITS = 2**32 - 1


def new_table(entries: int = 0) -> Longs:
    """It is half full with this many entries."""
    return np.frombuffer(pages(8 * max(2 * entries + 1, 512)), np.int64)


def with_room(table: Longs, more: int) -> Longs:
    """The table, or a larger one with the same entries."""
    if has_room(table, more):
        return table
    larger = new_table(int(table[-1]) + more)
    insert_all(larger, table[:-1])
    return larger


def entries_of(table: Longs) -> Longs:
    return table[:-1][table[:-1] != 0]  # type: ignore[no-any-return]


@inlined
def has_room(table: Longs, more: int) -> bool:
    return bool(4 * (table[-1] + more) <= 3 * (len(table) - 1))


@inlined
def home(table: Longs, entry: int) -> int:
    return (entry >> 32) * (len(table) - 1) >> 31


@inlined
def after(table: Longs, place: int) -> int:
    return place + 1 if place + 2 < len(table) else 0


@inlined
def place_of(table: Longs, entry: int, ignored_bits: int) -> int:
    """Where the entry is but for its lowest bits, or else the empty place where it would go."""
    place = home(table, entry)
    while table[place] and table[place] >> ignored_bits != entry >> ignored_bits:
        place = after(table, place)
    return place


@inlined
def put(table: Longs, place: int, entry: int) -> None:
    table[-1] += table[place] == 0
    table[place] = entry


@inlined
def remove(table: Longs, gap: int) -> None:
    """Empty a place, and move back the entries that had to pass it."""
    place = after(table, gap)
    while table[place]:
        wanted = home(table, table[place])
        if not (gap < wanted <= place if gap < place else wanted > gap or wanted <= place):
            table[gap], gap = table[place], place
        place = after(table, place)
    table[gap] = 0
    table[-1] -= 1


@entry_point
def insert_all(table: Longs, entries: Longs) -> None:
    for entry in entries:
        if entry:
            put(table, place_of(table, entry, 0), entry)
