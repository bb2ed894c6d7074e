"""A NamedTuple of arrays for kernels, which Python grows and saves."""

import math
import weakref
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

from stream_hucb.kernels.pinned import Pinned, pin

_CACHE_LINE = 64
# A smaller array is simply copied.
_WORTH_ADOPTING_BYTES = 1 << 16
# By the id of each array that `adoptable` gave out: the larger array that it begins.
_with_room: dict[int, NDArray[Any]] = {}


def zeros(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Zeros that start on a cache line, so that a row of 64 bytes costs one miss and not two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + _CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE
    return memory[start : start + size].view(dtype).reshape(shape)


def adoptable(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Zeros to load a state into. `Store.restore` keeps them without a copy, and they have room to grow."""
    if math.prod(shape) * np.dtype(dtype).itemsize < _WORTH_ADOPTING_BYTES:
        return zeros(shape, dtype)
    whole = zeros((_capacity_for(shape[0]), *shape[1:]), dtype)
    array = whole[: shape[0]]
    _with_room[id(array)] = whole
    weakref.finalize(array, _with_room.pop, id(array), None)
    return array


def _capacity_for(rows: int) -> int:
    return max(2 * rows, 16)  # rows cost no memory until they are written


class Store[T: NamedTuple]:
    """Holds `data`. Read it afresh for each kernel call: growing replaces it.

    `axes` names the fields whose first dimension grows together; new rows are zero. `saved` names the
    fields that are state. The others are settings or scratch space, and are left out of snapshots.
    """

    def __init__(self, data: T, axes: Mapping[str, Iterable[str]], saved: Iterable[str]) -> None:
        self.data = data
        self.rows = dict.fromkeys(axes, 0)
        self._fields = {axis: tuple(fields) for axis, fields in axes.items()}
        self._axis_of = {field: axis for axis, fields in self._fields.items() for field in fields}
        self._capacity = dict.fromkeys(axes, 0)
        self._saved = tuple(saved)

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name == "data" and "pinned" in self.__dict__:
            cast(Pinned, self.pinned).point_at(value)

    @cached_property
    def pinned(self) -> T:
        """`data` for kernels, as one pointer that stays right as the arrays grow."""
        return pin(self.data)

    def fit(self, axis: str, rows: int) -> None:
        """Have at least `rows` rows in use along `axis`."""
        if rows > self.rows[axis]:
            self.reserve(axis, rows)
            self.rows[axis] = rows

    def reserve(self, axis: str, rows: int) -> None:
        if rows <= self._capacity[axis]:
            return
        self._capacity[axis] = capacity = _capacity_for(rows)
        # A field at a time, so that only one is ever held twice.
        for field in self._fields[axis]:
            old = getattr(self.data, field)
            new = zeros((capacity, *old.shape[1:]), old.dtype)
            new[: len(old)] = old[:capacity]
            self.data = self.data._replace(**{field: new})

    def state(self) -> dict[str, Any]:
        return {"rows": self.rows, "arrays": {field: self._in_use(field) for field in self._saved}}

    def restore(self, state: Mapping[str, Any]) -> None:
        for axis, rows in state["rows"].items():
            self.fit(axis, rows)
        for field in self._saved:
            saved, own = state["arrays"][field], getattr(self.data, field)
            whole = _with_room.pop(id(saved), None) if field in self._axis_of else None
            if whole is not None and (whole.shape, whole.dtype) == (own.shape, own.dtype):
                self.data = self.data._replace(**{field: whole})
            else:
                self._in_use(field)[...] = saved

    def _in_use(self, field: str) -> NDArray[Any]:
        array: NDArray[Any] = getattr(self.data, field)
        return array[: self.rows[self._axis_of[field]]] if field in self._axis_of else array
