"""Packed rounds in two heaps, with no Python object for any of them, found by key and by visitor.

One heap holds the ids that the rounds list (kernels/squeeze.py), and the other a record for each round:

    first cell | a cell for each visitor | the addresses of its ids, 4 bytes each | its squeezed text

The visitors' cells chain together the rounds of each user and each session. A snapshot has the records in the
order of their keys, with no chains and with the ids numbered, so it does not show where anything was.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from stream_hucb.kernels.heap import (
    CELL,
    INFO,
    SIZE,
    Heap,
    HeapArrays,
    allocate,
    cells_for,
    find,
    fits,
    release,
)
from stream_hucb.kernels.jit import Flags, Ints, Longs, entry_point, inlined, kernel
from stream_hucb.kernels.memory import copy_bytes, long_at
from stream_hucb.kernels.squeeze import expand, let_go_of_id, squeeze
from stream_hucb.kernels.table import LOW_BITS, new_table, place_of, put, remove, with_room
from stream_hucb.storage.values import LazyList

# A record's INFO is its phase, its count of visitors and its count of ids, from the lowest bit up.
_PHASE_MASK, _VISITORS_SHIFT, _VISITORS_MASK, _IDS_SHIFT = 7, 3, 511, 12
_TAG, _PREVIOUS, _NEXT, _ROUND = range(4)
_NIL = 0xC0
_BLOCK_CELLS = 1 << 16


@inlined
def _phase(rounds: HeapArrays, address: int) -> int:
    return int(rounds.cells[address, INFO] & _PHASE_MASK) if address else 0


@inlined
def _body(cells: Ints, address: int) -> int:
    """The cell after the visitors'."""
    return int(address + 1 + (cells[address, INFO] >> _VISITORS_SHIFT & _VISITORS_MASK))


@inlined
def _id_words(cells: Ints, address: int) -> tuple[int, int]:
    """Where the addresses of the round's ids start and end, counting four words to a cell."""
    start = 4 * _body(cells, address)
    return start, start + (cells[address, INFO] >> _IDS_SHIFT)


@inlined
def _chain(cells: Ints, visitors: Longs, address: int) -> None:
    """Put the round first in the chain of each of its visitors."""
    for link in range(address + 1, _body(cells, address)):
        entry = np.int64(cells[link, _TAG]) << 32 | link
        place = place_of(visitors, entry, 32)  # type: ignore[arg-type]
        following = visitors[place] & LOW_BITS
        cells[link, _NEXT], cells[link, _ROUND] = following, address
        if following:
            cells[following, _PREVIOUS] = link
        put(visitors, place, entry)  # type: ignore[arg-type]


@inlined
def _unchain(cells: Ints, visitors: Longs, address: int) -> None:
    for link in range(address + 1, _body(cells, address)):
        previous, following, tag = cells[link, _PREVIOUS], cells[link, _NEXT], cells[link, _TAG] << 32
        if following:
            cells[following, _PREVIOUS] = previous
        if previous:
            cells[previous, _NEXT] = following
        elif following:
            visitors[place_of(visitors, tag, 32)] = tag | following
        else:
            remove(visitors, place_of(visitors, tag, 32))


@entry_point
def _add(
    rounds: HeapArrays,
    ids: HeapArrays,
    visitors: Longs,
    packed: Flags,
    facts: Longs,
    addresses: Ints,
    text: Flags,
) -> tuple[int, int]:
    """Add rounds while their ids surely fit. Says how much of `packed` and of `facts` it used."""
    start = fact = 0
    while fact < len(facts):
        key, length, links = facts[fact], facts[fact + 1], facts[fact + 2]
        if not fits(ids, length // 2, 9 * length):
            break
        count, size = squeeze(packed[start : start + length], ids, addresses, text)
        address = allocate(rounds, key, CELL * (1 + links) + 4 * count + size)
        rounds.cells[address, INFO] = count << _IDS_SHIFT | links << _VISITORS_SHIFT | packed[start + 1]
        for link in range(links):
            rounds.cells[address + 1 + link, _TAG] = facts[fact + 3 + link] >> 32
        _chain(rounds.cells, visitors, address)
        copy_bytes(rounds.bytes, CELL * (address + 1 + links), addresses, 0, 4 * count)
        copy_bytes(rounds.bytes, CELL * (address + 1 + links) + 4 * count, text, 0, size)
        start, fact = start + length, fact + 3 + links
    return start, fact


@entry_point
def _find_phase(rounds: HeapArrays, key: int) -> int:
    return _phase(rounds, find(rounds, key))


@entry_point
def _find_phases(rounds: HeapArrays, keys: Longs, phases: Longs) -> None:
    for index, key in enumerate(keys):
        phases[index] = _phase(rounds, find(rounds, key))


@entry_point
def _read(rounds: HeapArrays, ids: HeapArrays, keys: Longs, packed: Flags) -> tuple[int, int]:
    """Fill `packed` with a list of the rounds that fit. Says how many keys and bytes that took."""
    done, size = 0, 3
    for key in keys[:0xFFFF]:
        address = find(rounds, key)
        if address:
            start, end = _id_words(rounds.cells, address)
            text = rounds.bytes[4 * end : CELL * address + rounds.cells[address, SIZE]]
            length = expand(text, rounds.words[start:end], ids, packed[size:])
            if length < 0:
                break
        elif size < len(packed):
            packed[size], length = _NIL, 1
        else:
            break
        done, size = done + 1, size + length
    packed[0], packed[1], packed[2] = 0xDC, done >> 8, done
    return done, size


@entry_point
def _drop(rounds: HeapArrays, ids: HeapArrays, visitors: Longs, keys: Longs, wanted: int) -> int:
    count = 0
    for key in keys:
        address = find(rounds, key)
        if _phase(rounds, address) == wanted:
            _unchain(rounds.cells, visitors, address)
            start, end = _id_words(rounds.cells, address)
            for id_address in rounds.words[start:end]:
                let_go_of_id(ids, id_address)
            release(rounds, address)
            count += 1
    return count


@entry_point
def _first_link(visitors: Longs, key: int) -> int:
    return int(visitors[place_of(visitors, key, 32)] & LOW_BITS)


@kernel
def _renumber(cells: Ints, address: int, numbers: Ints) -> None:
    start, end = _id_words(cells, address)
    for word in range(start, end):
        cells[word >> 2, word & 3] = numbers[cells[word >> 2, word & 3]]


@entry_point
def _copy_out(heap: HeapArrays, addresses: Longs, numbers: Ints, block: Ints) -> None:
    """`numbers` has each id's number at its address, and is empty if the records are the ids themselves."""
    at = 0
    for address in addresses:
        size = heap.cells[address, SIZE]
        copy_bytes(block, CELL * at, heap.bytes, CELL * address, size)
        if len(numbers):
            _renumber(block, at, numbers)
            for link in range(at + 1, _body(block, at)):
                block[link, _PREVIOUS] = block[link, _NEXT] = block[link, _ROUND] = 0
        at += cells_for(size)


@entry_point
def _copy_in(heap: HeapArrays, visitors: Longs, block: Ints, are_ids: bool, addresses: Ints) -> int:
    """The ids fill `addresses`, and the rounds then read them. Says how many records there were."""
    at = count = 0
    while at < len(block):
        size = block[at, SIZE]
        address = allocate(heap, long_at(block, CELL * at + 8), size)
        copy_bytes(heap.bytes, CELL * address, block, CELL * at, size)
        if are_ids:
            addresses[count] = address
        else:
            _renumber(heap.cells, address, addresses)
            _chain(heap.cells, visitors, address)
        at, count = at + cells_for(size), count + 1
    return count


class Shelf:
    """A round is a packed list that opens with its phase, a number from 1 to 7."""

    def __init__(self) -> None:
        self._rounds, self._ids, self._visitors = Heap(), Heap(), new_table()
        self._packed = np.empty(1 << 18, np.uint8)
        self.count = 0

    def add(self, rounds: list[bytes], facts: list[int]) -> None:
        """`facts` has, for each round: its key, its length, its count of visitors, and their keys."""
        packed, rest = np.frombuffer(b"".join(rounds), np.uint8), np.array(facts, np.int64)
        longest = max(map(len, rounds))
        addresses, text = np.empty(longest, np.int32), np.empty(2 * longest + 8, np.uint8)
        self._rounds.reserve(len(rounds), 4 * len(packed) + CELL * len(rest))
        self._visitors = with_room(self._visitors, len(rest) - 3 * len(rounds))
        while len(rest):
            self._ids.reserve(longest // 2, 9 * longest)
            used, told = _add(
                self._rounds.data, self._ids.data, self._visitors, packed, rest, addresses, text
            )
            packed, rest = packed[used:], rest[told:]
        self.count += len(rounds)

    def phase(self, key: int) -> int:
        """0 if there is no such round."""
        return _find_phase(self._rounds.data, key)

    def phases(self, keys: list[int]) -> list[int]:
        phases = np.zeros(len(keys), np.int64)
        if self.count:
            _find_phases(self._rounds.data, np.array(keys, np.int64), phases)
        return phases.tolist()

    def read(self, keys: list[int]) -> Iterator[memoryview]:
        """Packed lists, each good until the next, of the rounds, with nil for a key that has none."""
        rest, packed = np.array(keys, np.int64), self._packed
        while len(rest):
            done, size = _read(self._rounds.data, self._ids.data, rest, packed)
            if done:
                yield packed.data[:size]
                rest = rest[done:]
            else:
                packed = np.empty(4 * len(packed), np.uint8)

    def drop(self, keys: list[int], phase: int) -> int:
        """Let go of those that are in this phase, and say how many they were."""
        count = _drop(self._rounds.data, self._ids.data, self._visitors, np.array(keys, np.int64), phase)
        self.count -= count
        return count

    def keys_of(self, visitor: int) -> list[int]:
        """Those of all the visitor's rounds, and now and then of another's."""
        cells, keys, link = self._rounds.data.cells, [], _first_link(self._visitors, visitor)
        while link:
            keys.append(int(cells[cells[link, _ROUND]].view(np.int64)[1]))
            link = cells[link, _NEXT]
        return keys

    def state(self) -> dict[str, Any]:
        return {
            "ids": LazyList(lambda: _blocks(self._ids, np.zeros(0, np.int32))),
            "rounds": LazyList(lambda: _blocks(self._rounds, self._id_numbers())),
        }

    def _id_numbers(self) -> Ints:
        addresses = self._ids.addresses()
        numbers = np.zeros(addresses.max(initial=0) + 1, np.int32)
        numbers[addresses] = np.arange(len(addresses))
        return numbers

    def restore(self, state: Mapping[str, Any]) -> None:
        found = [np.zeros(0, np.int32)]
        for block in state["ids"]:
            addresses = np.empty(len(block), np.int32)
            self._ids.reserve(len(block) // 2, block.nbytes)
            found.append(addresses[: _copy_in(self._ids.data, self._visitors, block, True, addresses)])
        addresses = np.concatenate(found)
        for block in state["rounds"]:
            self._rounds.reserve(len(block) // 2, block.nbytes)
            self._visitors = with_room(self._visitors, len(block))
            self.count += _copy_in(self._rounds.data, self._visitors, block, False, addresses)


def _blocks(heap: Heap, numbers: Ints) -> Iterator[Ints]:
    """All the records, about a mebibyte at a time."""
    addresses = heap.addresses()
    ends = np.cumsum((heap.data.cells[addresses, SIZE] + CELL - 1) // CELL)
    first = written = 0
    while first < len(addresses):
        last = min(int(ends.searchsorted(written + _BLOCK_CELLS)), len(addresses) - 1)
        block = np.zeros((ends[last] - written, 4), np.int32)
        _copy_out(heap.data, addresses[first : last + 1], numbers, block)
        yield block
        first, written = last + 1, ends[last]
