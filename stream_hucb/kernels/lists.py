"""Many short ordered lists in one pool: a list for each user, or for each item.

An entry is a key (the row of an item or a user) and a record. A list lives in a block whose size is a power
of two, and moves when it outgrows it. Where it lies changes no result, and is not stored.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from stream_hucb.kernels.arithmetic import at
from stream_hucb.kernels.jit import Flags, Ints, Longs, Records, inlined, kernel
from stream_hucb.kernels.store import Store
from stream_hucb.kernels.vectors import prefetch

_START, _END, _BLOCK, _SIZE = range(4)
_SMALLEST_CLASS = 2
_ENTRIES_PER_CHUNK = 1 << 20


class ListArrays(NamedTuple):
    heads: Ints  # [owner]: where its entries start and end, where its block starts, and the block's size
    keys: Ints
    records: Records
    # [size class]: 1 + the start of a free block, whose first key links to the next. [0]: the pool's length.
    free: Longs
    # The most that one change may take from the pool.
    headroom: int


@inlined
def extent(lists: ListArrays, owner: int) -> tuple[int, int]:
    """Where the owner's entries start and end."""
    return int(lists.heads[at(owner), _START]), int(lists.heads[at(owner), _END])


@inlined
def fetch_ahead(lists: ListArrays, owner: int) -> None:
    """Ask memory for both ends of the list, so that the waits for several lists overlap."""
    start, end = extent(lists, owner)
    for index in (at(start), at(max(start, end - 1))):
        prefetch(lists.keys[index:])
        prefetch(lists.records[index:])


@inlined
def find_last(lists: ListArrays, owner: int, key: int) -> int:
    """The index of the last entry with this key, or -1."""
    start, end = extent(lists, owner)
    found, keys = np.int32(-1), lists.keys[at(start) : at(end)]
    for place in range(len(keys)):  # with no early exit, this is a few vector instructions
        found = max(found, np.int32(place) if keys[place] == np.int32(key) else np.int32(-1))
    return int(start + found) if found >= 0 else -1


@inlined
def is_low(lists: ListArrays) -> bool:
    return bool(lists.free[0] + lists.headroom > len(lists.keys))


@inlined
def copy_entry(lists: ListArrays, source: int, target: int) -> None:
    lists.keys[at(target)], lists.records[at(target)] = lists.keys[at(source)], lists.records[at(source)]


@inlined
def _size_class(size: int) -> int:
    size_class = _SMALLEST_CLASS
    while 1 << size_class < size:
        size_class += 1
    return size_class


@inlined
def _release(lists: ListArrays, owner: int) -> None:
    block, size = lists.heads[owner, _BLOCK], lists.heads[owner, _SIZE]
    if size:
        lists.keys[block], lists.free[_size_class(size)] = lists.free[_size_class(size)], block + 1


@kernel
def append(lists: ListArrays, owner: int, key: int) -> int:
    """Add an entry at the end, and return its index. Its record is for the caller to fill."""
    head = lists.heads[owner]
    if head[_END] == head[_BLOCK] + head[_SIZE]:
        length, block, size = head[_END] - head[_START], int(head[_BLOCK]), int(head[_SIZE])
        # A list that has lost its oldest entries slides back, if that frees enough to be worth it.
        if 8 * length > 7 * size or not size:
            size_class = _size_class(2 * size)
            block, size = lists.free[size_class] - 1, 1 << size_class
            if block >= 0:
                lists.free[size_class] = lists.keys[block]
            else:
                block, lists.free[0] = lists.free[0], lists.free[0] + size
        for place in range(length):
            copy_entry(lists, head[_START] + place, block + place)
        if size != head[_SIZE]:
            _release(lists, owner)
        head[_START], head[_END], head[_BLOCK], head[_SIZE] = block, block + length, block, size
    lists.keys[head[_END]] = key
    head[_END] += 1
    return int(head[_END] - 1)


@kernel
def remove(lists: ListArrays, owner: int, index: int) -> None:
    """The others keep their order, but perhaps not their indexes."""
    start, end = extent(lists, owner)
    if index - start < end - index:
        for place in range(index, start, -1):
            copy_entry(lists, place - 1, place)
        lists.heads[owner, _START] += 1
    else:
        for place in range(index + 1, end):
            copy_entry(lists, place, place - 1)
        lists.heads[owner, _END] -= 1


@kernel
def clear(lists: ListArrays, owner: int) -> None:
    _release(lists, owner)
    lists.heads[owner] = 0


@kernel
def remove_keys(lists: ListArrays, unwanted: Flags) -> None:
    """Go through every list, and take out the entries whose keys are flagged."""
    for owner in range(len(lists.heads)):
        kept, end = extent(lists, owner)
        for index in range(kept, end):
            if not unwanted[at(lists.keys[at(index)])]:
                if kept < index:
                    copy_entry(lists, index, kept)
                kept += 1
        if kept < end:
            lists.heads[owner, _END] = kept


class Lists(Store[ListArrays]):
    def __init__(self, record: np.dtype[Any], headroom: int) -> None:
        heads, keys, free = np.zeros((0, 4), np.int32), np.zeros(0, np.int32), np.zeros(32, np.int64)
        arrays = ListArrays(heads, keys, np.zeros(0, record), free, headroom)
        super().__init__(arrays, {"owners": ["heads"], "pool": ["keys", "records"]}, [])
        self.make_room()

    def make_room(self, more: int = 0) -> None:
        self.fit("pool", self.data.free.item(0) + self.data.headroom + more)

    def keys_of(self, owner: int) -> Ints:
        return self.data.keys[slice(*extent(self.data, owner))]

    def lengths(self) -> Ints:
        heads = self.data.heads[: self.rows["owners"]]
        return heads[:, _END] - heads[:, _START]

    def chunks(self) -> Iterator[dict[str, Any]]:
        """The lists in a few owners at a time, so that saving makes no second copy of them all."""
        data, lengths = self.data, self.lengths()
        totals = np.cumsum(lengths)
        cuts = np.flatnonzero(np.diff(totals // _ENTRIES_PER_CHUNK)) + 1
        for first, last in zip([0, *cuts], [*cuts, len(lengths)], strict=True):
            places = _places(data.heads[first:last, _START], lengths[first:last])
            records = data.records[places]
            fields = {name: records[name].copy() for name in records.dtype.names or ()}
            yield {"first": int(first), "lengths": lengths[first:last], "keys": data.keys[places], **fields}

    def add_chunk(self, chunk: Mapping[str, Any]) -> None:
        """Take back one of `chunks`. A field that it lacks is zero."""
        lengths, first = chunk["lengths"], chunk["first"]
        sizes = np.where(lengths, 1 << np.maximum(np.frexp(lengths - 1)[1], _SMALLEST_CLASS), 0)
        self.fit("owners", first + len(lengths))
        self.make_room(int(sizes.sum()))
        data = self.data
        blocks = data.free[0] + np.cumsum(sizes) - sizes
        data.heads[first : first + len(lengths)] = np.transpose([blocks, blocks + lengths, blocks, sizes])
        data.free[0] += sizes.sum()
        places = _places(blocks, lengths)
        data.keys[places] = chunk["keys"]
        for name in chunk.keys() & set(data.records.dtype.names or ()):
            data.records[name][places] = chunk[name]


def _places(starts: Ints, lengths: Ints) -> Longs:
    """The indexes of these lists' entries, end to end."""
    places: Longs = np.repeat(starts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())
    return places
