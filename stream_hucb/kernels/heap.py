"""Records of any size in one array, found by a random 63-bit key.

Memory comes in cells of 16 bytes, and an address is a cell's number, never 0. A record's first cell holds its
size in bytes, a number for its user (INFO) and its key. A freed record is zeroed, and its cells go to the
next record of the same size.
"""

from typing import NamedTuple

import numpy as np

from stream_hucb.kernels.jit import Flags, Ints, Longs, inlined
from stream_hucb.kernels.memory import grown, long_at, pages
from stream_hucb.kernels.pinned import pin
from stream_hucb.kernels.table import (
    LOW_BITS,
    after,
    entries_of,
    has_room,
    home,
    new_table,
    place_of,
    put,
    remove,
    with_room,
)

CELL = 16
SIZE, INFO, _KEY_LOW, _KEY_HIGH = range(4)
_MOST_BYTES = CELL * 2**31
# Records of up to this many cells get just what they need. Larger ones are rounded up by at most 1/32.
_EXACT_CELLS = 64
_SIZES = _EXACT_CELLS * 32
_TOP = 0


class HeapArrays(NamedTuple):
    bytes: Flags
    words: Ints  # the same memory
    cells: Ints  # and again, in rows of four
    table: Longs  # each record's tag and address
    free: Longs  # the first cell never used; then, for each size, the first of a chain of freed records


class Heap:
    """Holds `data`. Read it afresh for each kernel call: `reserve` replaces it."""

    def __init__(self) -> None:
        self._memory = pages(1 << 16)
        self._view(new_table(), np.zeros(_SIZES, np.int64))
        self.data.free[_TOP] = 1

    def _view(self, table: Longs, free: Longs) -> None:
        memory = np.frombuffer(self._memory, np.uint8)
        words = memory.view(np.int32)
        self.data = pin(HeapArrays(memory, words, words.reshape(-1, 4), table, free))

    def reserve(self, records: int, size: int) -> None:
        """Make room for this many records, which take `size` bytes together."""
        table, free = with_room(self.data.table, records), self.data.free
        needed = int(free[_TOP]) * CELL + 2 * (size + CELL * records)
        if needed > _MOST_BYTES:
            raise MemoryError("the rounds that are held take more than 32 GiB")
        if needed > len(self._memory):
            del self.data
            self._memory = grown(self._memory, min(1 << needed.bit_length(), _MOST_BYTES))
        elif table is self.data.table:
            return
        self._view(table, free)

    def addresses(self) -> Longs:
        """Of all records, in the order of their keys."""
        addresses = entries_of(self.data.table) & LOW_BITS
        return addresses[self.data.bytes.view(np.int64)[2 * addresses + 1].argsort()]  # type: ignore[no-any-return]


@inlined
def fits(heap: HeapArrays, records: int, size: int) -> bool:
    needed = heap.free[_TOP] * CELL + 2 * (size + CELL * records)
    return bool(needed <= len(heap.bytes)) and has_room(heap.table, records)


@inlined
def key_at(heap: HeapArrays, address: int) -> int:
    return int(long_at(heap.bytes, CELL * address + 8))


@inlined
def find(heap: HeapArrays, key: int) -> int:
    """The address of the record with this key, or 0."""
    table = heap.table
    place = home(table, key)
    while table[place]:
        if table[place] >> 32 == key >> 32 and key_at(heap, table[place] & LOW_BITS) == key:
            return int(table[place] & LOW_BITS)
        place = after(table, place)
    return 0


@inlined
def cells_for(size: int) -> int:
    return (size + CELL - 1) // CELL


@inlined
def _rounded(size: int) -> tuple[int, int]:
    """The number of the chain for records of this size, and how many cells each has."""
    steps, shift = cells_for(size), 0
    while steps >= _EXACT_CELLS:
        steps, shift = (steps + 1) >> 1, shift + 1
    return shift * _EXACT_CELLS + steps, steps << shift


@inlined
def allocate(heap: HeapArrays, key: int, size: int) -> int:
    """The address of a new record of zeros. `size` includes its first cell."""
    chain, count = _rounded(size)
    cells, address = heap.cells, heap.free[chain]
    if address:
        heap.free[chain] = cells[address, SIZE]
    else:
        address = heap.free[_TOP]
        heap.free[_TOP] += count
    cells[address, SIZE], cells[address, _KEY_LOW], cells[address, _KEY_HIGH] = size, key, key >> 32
    entry = key >> 32 << 32 | address
    put(heap.table, place_of(heap.table, entry, 0), entry)
    return int(address)


@inlined
def release(heap: HeapArrays, address: int) -> None:
    remove(heap.table, place_of(heap.table, key_at(heap, address) >> 32 << 32 | address, 0))
    chain, count = _rounded(heap.cells[address, SIZE])
    heap.bytes[CELL * address : CELL * (address + count)] = 0
    heap.cells[address, SIZE], heap.free[chain] = heap.free[chain], address
