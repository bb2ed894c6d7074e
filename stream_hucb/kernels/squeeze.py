"""Makes MessagePack short, without loss: an id that stands in a list is stored once, in a heap that counts
its uses, a UUID takes 16 bytes, and what repeats the start of the record takes three.

The result is a list of the ids' addresses, and a text of steps that each open with one byte:

    0 to 127    that many bytes, and one more, follow as they are
    128 to 159  the next 1 to 32 ids of the list
    160         a lower-case UUID follows, in 16 bytes
    161         a length and a start follow, one byte each: those bytes of the result so far come again

Snapshots hold such texts, so these steps never change.
"""

import numpy as np

from stream_hucb.kernels.hashing import scramble
from stream_hucb.kernels.heap import CELL, INFO, SIZE, HeapArrays, allocate, find, release
from stream_hucb.kernels.jit import Flags, Ints, inlined, kernel
from stream_hucb.kernels.memory import copy_bytes, long_at

MOST_IDS = 2**19 - 1
_IDS, _UUID, _AGAIN = 128, 160, 161
_LONGEST_LITERAL, _LONGEST_RUN, _LONGEST_ID = 128, 32, 258
_SHORTEST_REPEAT, _FURTHEST_REPEAT = 6, 255
# MessagePack's first bytes.
_SHORT_LIST, _SHORT_TEXT, _BINARY_8, _BINARY_32 = 0x90, 0xA0, 0xC4, 0xC6
_UINT_64, _TEXT_8, _TEXT_32, _LIST_16 = 0xCF, 0xD9, 0xDB, 0xDC
# The bytes that a value takes, from its first byte; for texts, binaries and lists, those of its heading.
_HEADING = np.ones(256, np.int64)
_HEADING[0xC4:0xC7] = _HEADING[0xD9:0xDC] = 2, 3, 5
_HEADING[0xCA:0xD4] = 5, 9, 2, 3, 5, 9, 2, 3, 5, 9
_HEADING[0xDC:0xE0] = 3, 5, 3, 5
# A UUID as MessagePack has it: its heading, then pairs of digits with dashes among them.
_UUID_BYTES = 38
_DASH, _DASHES = ord("-"), (10, 15, 20, 25)
_PAIRS = np.array([place for place in range(2, _UUID_BYTES) if place not in _DASHES][::2])
_DIGITS = np.frombuffer(b"0123456789abcdef", np.uint8).copy()
_DIGIT_VALUES = np.full(256, 256, np.int64)
_DIGIT_VALUES[_DIGITS] = range(16)


@inlined
def _key(packed: Flags, start: int, end: int) -> int:
    key = end - start
    if end - start < 8:
        for place in range(start, end):
            key = key << 8 | packed[place]
        return scramble(key, 0)
    for place in range(start, end - 8, 8):
        key = (key ^ key >> 29 ^ long_at(packed, place)) * 0x1E3779B97F4A7C15
    return scramble(key ^ key >> 29 ^ long_at(packed, end - 8), 0)


@inlined
def _holds(ids: HeapArrays, address: int, packed: Flags, start: int, end: int) -> bool:
    if ids.cells[address, SIZE] != CELL + end - start:
        return False
    shift, differences = CELL * (address + 1) - start, 0
    if end - start < 8:
        for place in range(start, end):
            differences |= ids.bytes[place + shift] ^ packed[place]
        return differences == 0
    for place in range(start, end - 8, 8):
        differences |= long_at(ids.bytes, place + shift) ^ long_at(packed, place)
    return differences == 0 and bool(long_at(ids.bytes, end - 8 + shift) == long_at(packed, end - 8))


@inlined
def find_id(ids: HeapArrays, packed: Flags, start: int, end: int) -> tuple[int, int]:
    """The address of the packed id, or 0, and the key that it has or would get."""
    key = _key(packed, start, end)
    address = find(ids, key)
    while address and not _holds(ids, address, packed, start, end):
        key = scramble(key, 1)
        address = find(ids, key)
    return address, key


@inlined
def _use_id(ids: HeapArrays, packed: Flags, start: int, end: int) -> int:
    address, key = find_id(ids, packed, start, end)
    if not address:
        address = allocate(ids, key, CELL + end - start)
        copy_bytes(ids.bytes, CELL * (address + 1), packed, start, end - start)
    ids.cells[address, INFO] += 1
    return address


@inlined
def let_go_of_id(ids: HeapArrays, address: int) -> None:
    ids.cells[address, INFO] -= 1
    if not ids.cells[address, INFO]:
        release(ids, address)


@inlined
def _length(packed: Flags, at: int) -> int:
    """What a heading says: the bytes of a text or a binary, or the elements of a list. Otherwise 0."""
    first, length = np.int64(packed[at]), 0
    if _SHORT_LIST <= first < _SHORT_TEXT + 32:
        return int(first - (_SHORT_LIST if first < _SHORT_TEXT else _SHORT_TEXT))
    if _BINARY_8 <= first <= _BINARY_32 or _TEXT_8 <= first <= _LIST_16:
        for place in range(at + 1, min(at + _HEADING[first], len(packed))):
            length = length << 8 | packed[place]
    return length


@inlined
def _add_literal(packed: Flags, start: int, end: int, text: Flags, size: int) -> int:
    while start < end:
        count = min(end - start, _LONGEST_LITERAL)
        text[size] = count - 1
        copy_bytes(text, size + 1, packed, start, count)
        start, size = start + count, size + 1 + count
    return size


@inlined
def _is_uuid(packed: Flags, at: int, end: int) -> bool:
    if end - at != _UUID_BYTES or packed[at] != _TEXT_8:
        return False
    values = 0
    for place in _DASHES:
        values |= 256 * (packed[at + place] != _DASH)
    for place in _PAIRS:
        values |= _DIGIT_VALUES[packed[at + place]] | _DIGIT_VALUES[packed[at + place + 1]]
    return values < 256


@inlined
def _longest_repeat(packed: Flags, at: int, starts: int) -> tuple[int, int]:
    """`starts` has a byte for each earlier place that is worth trying."""
    longest = found = 0
    while starts:
        start, starts, length = starts & 255, starts >> 8, 0
        most = min(len(packed) - at, at - start, 255)
        while length + 8 <= most and long_at(packed, start + length) == long_at(packed, at + length):
            length += 8
        while length < most and packed[start + length] == packed[at + length]:
            length += 1
        if length > longest:
            longest, found = length, start
    return longest, found


@kernel
def squeeze(packed: Flags, ids: HeapArrays, addresses: Ints, text: Flags) -> tuple[int, int]:
    """Fill `addresses` and `text`, and say how much of each. The text takes at most twice `packed`.

    It finds its way by MessagePack's headings, but any bytes at all come back the same.
    """
    at = done = size = count = starts = listed = inner_end = 0
    run = -1  # the place in `text` of a step of ids that can still grow
    while at < len(packed):
        first, length = packed[at], _length(packed, at)
        is_text = _SHORT_TEXT <= first < _SHORT_TEXT + 32 or _TEXT_8 <= first <= _TEXT_32
        end = at + _HEADING[first]
        if is_text:
            end, listed = end + length, listed - 1
        elif _BINARY_8 <= first <= _BINARY_32:
            listed = 0
            if not inner_end and length and end < len(packed) and packed[end] >> 3 == 0x13:
                inner_end = end + length  # a packed record of 8 to 15 fields, as a request's details are
            else:
                end += length
        else:
            listed = length
        if done <= at and end <= len(packed) and (is_text or first == _UINT_64):
            if is_text and listed >= 0 and 1 < end - at <= _LONGEST_ID and count < MOST_IDS:
                if done < at or not size or run != size - 1 or text[run] == _IDS + _LONGEST_RUN - 1:
                    run = _add_literal(packed, done, at, text, size)
                    text[run], size = _IDS - 1, run + 1
                text[run] += 1
                addresses[count] = _use_id(ids, packed, at, end)
                count, done = count + 1, end
            else:
                repeated, start = _longest_repeat(packed, at, starts)
                if repeated >= _SHORTEST_REPEAT and 2 * repeated > end - at:
                    size = _add_literal(packed, done, at, text, size)
                    text[size], text[size + 1], text[size + 2] = _AGAIN, repeated, start
                    size, done = size + 3, at + repeated
                else:
                    if at <= _FURTHEST_REPEAT and starts < 1 << 40:
                        starts = starts << 8 | at
                    if _is_uuid(packed, at, end):
                        size = _add_literal(packed, done, at, text, size)
                        size, done = _add_uuid(packed, at, text, size), end
        at = end
        if inner_end and at >= inner_end:
            at, inner_end, listed = inner_end, 0, 0
    return count, _add_literal(packed, done, len(packed), text, size)


@inlined
def _add_uuid(packed: Flags, at: int, text: Flags, size: int) -> int:
    text[size] = _UUID
    for pair in range(16):
        place = at + _PAIRS[pair]
        text[size + 1 + pair] = _DIGIT_VALUES[packed[place]] << 4 | _DIGIT_VALUES[packed[place + 1]]
    return size + 17


@kernel
def expand(text: Flags, addresses: Ints, ids: HeapArrays, packed: Flags) -> int:
    """Undo `squeeze`. Returns how many bytes of `packed` it filled, or -1 if they may not be enough."""
    at = size = count = 0
    while at < len(text):
        if size + _LONGEST_RUN * _LONGEST_ID > len(packed):
            return -1
        step = np.int64(text[at])
        if step < _IDS:
            copy_bytes(packed, size, text, at + 1, step + 1)
            at, size = at + step + 2, size + step + 1  # type: ignore[assignment]
        elif step < _UUID:
            for address in addresses[count : count + step - _IDS + 1]:
                length = ids.cells[address, SIZE] - CELL
                copy_bytes(packed, size, ids.bytes, CELL * (address + 1), length)
                size += length
            at, count = at + 1, count + step - _IDS + 1  # type: ignore[assignment]
        elif step == _UUID:
            packed[size], packed[size + 1] = _TEXT_8, _UUID_BYTES - 2
            for place in _DASHES:
                packed[size + place] = _DASH
            for pair in range(16):
                both, place = text[at + 1 + pair], size + _PAIRS[pair]
                packed[place], packed[place + 1] = _DIGITS[both >> 4], _DIGITS[both & 15]
            at, size = at + 17, size + _UUID_BYTES
        else:
            copy_bytes(packed, size, packed, text[at + 2], text[at + 1])
            at, size = at + 3, size + text[at + 1]
    return size
