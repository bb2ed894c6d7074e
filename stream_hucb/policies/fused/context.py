"""A request's context as terms, and a bounded table of weights for each pair of a term and a node."""

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from stream_hucb.kernels.hashing import scramble, text_key
from stream_hucb.kernels.jit import Floats, Longs, Singles, inlined, kernel
from stream_hucb.kernels.store import Store

WEIGHT, PRECISION = range(2)
_WAYS = 8
_FIRST_SLOTS, _MOST_SLOTS = 2**10, 2**21


class Terms(NamedTuple):
    keys: Longs
    values: Floats


NO_TERMS = Terms(np.zeros(0, np.int64), np.zeros(0))


@lru_cache(maxsize=4096)
def _term_key(name: str, value: str | int | None) -> int:
    return text_key(f"{name}\0{value!r}", 0)


def context_terms(context: Mapping[str, float | str]) -> Terms:
    """A text is one term. A number is two: its size, for a trend, and its band, for any other shape."""
    keys, values, share = [], [], len(context) ** -0.5
    for name, value in sorted(context.items()):
        if isinstance(value, str):
            keys.append(_term_key(name, value))
            values.append(share)
        else:
            size = math.copysign(math.log1p(abs(value)), value)
            keys += _term_key(name, None), _term_key(name, round(8 * size))
            values += share * 2 * size / (1 + abs(size)), share * 0.7
    return Terms(np.array(keys, np.int64), np.array(values))


class PairArrays(NamedTuple):
    """A hash table of buckets with _WAYS slots. A full bucket gives up the pair that it knows least about."""

    keys: Longs  # 0 in an empty slot
    cells: Singles  # [slot]: WEIGHT and PRECISION
    used: Longs


@inlined
def pair_key(term: int, kind: int, node: int) -> int:
    return scramble(term, kind << 32 | node) | 1


@inlined
def _first_slot(slots: int, key: Any) -> Any:
    return key & (slots - _WAYS)


@inlined
def find_pair(pairs: PairArrays, key: int) -> int:
    """Its slot, or -1."""
    first = _first_slot(len(pairs.keys), key)
    for slot in range(first, first + _WAYS):
        if pairs.keys[slot] == key:
            return slot
    return -1


@kernel
def add_pair(pairs: PairArrays, key: int) -> int:
    first = chosen = _first_slot(len(pairs.keys), key)
    for slot in range(first, first + _WAYS):
        if pairs.cells[slot, PRECISION] < pairs.cells[chosen, PRECISION] or pairs.keys[slot] == 0:
            chosen = slot
    pairs.used[0] += pairs.keys[chosen] == 0
    pairs.keys[chosen], pairs.cells[chosen] = key, 0
    return int(chosen)


def pair_store() -> Store[PairArrays]:
    arrays = PairArrays(
        np.zeros(_FIRST_SLOTS, np.int64), np.zeros((_FIRST_SLOTS, 2), np.float32), np.zeros(1, np.int64)
    )
    return Store(arrays, {}, arrays._fields)


def widen_if_crowded(store: Store[PairArrays]) -> None:
    slots = len(store.data.keys)
    if slots < _MOST_SLOTS and 4 * store.data.used.item(0) > slots:
        widen(store, 2 * slots)


def widen(store: Store[PairArrays], slots: int) -> None:
    """Repeat the table to this size, and keep each pair only in the copy where its key now leads."""
    old = store.data
    copies = slots // len(old.keys)
    keys, cells = np.tile(old.keys, copies), np.tile(old.cells, (copies, 1))
    astray = _first_slot(slots, keys) != _first_slot(slots, np.arange(slots))
    keys[astray], cells[astray] = 0, 0
    store.data = PairArrays(keys, cells, old.used)
