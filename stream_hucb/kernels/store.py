"""A NamedTuple of arrays for kernels, which Python grows and saves."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

_CACHE_LINE = 64


def zeros(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Zeros that start on a cache line, so that a row of 64 bytes costs one miss and not two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + _CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE
    return memory[start : start + size].view(dtype).reshape(shape)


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

    def fit(self, axis: str, rows: int) -> None:
        """Have at least `rows` rows in use along `axis`."""
        if rows > self.rows[axis]:
            self.reserve(axis, rows)
            self.rows[axis] = rows

    def reserve(self, axis: str, rows: int) -> None:
        if rows <= self._capacity[axis]:
            return
        # Rows cost no memory until they are written.
        self._capacity[axis] = capacity = max(2 * rows, 16)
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
            self._in_use(field)[...] = state["arrays"][field]

    def _in_use(self, field: str) -> NDArray[Any]:
        array: NDArray[Any] = getattr(self.data, field)
        return array[: self.rows[self._axis_of[field]]] if field in self._axis_of else array
