"""Memory straight from the system, and raw access to bytes for kernels. Nothing here checks bounds."""

import gc
import mmap
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_OBJECTS_BETWEEN_COLLECTIONS = 100_000


@contextmanager
def seldom_collecting() -> Iterator[None]:
    """For work that keeps most of the many objects that it makes, so that searching them is wasted time."""
    usual = gc.get_threshold()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


def pages(size: int) -> mmap.mmap:
    """Zeros that cost nothing until they are written, and go back to the system as soon as they are freed."""
    if sys.platform == "win32":
        return mmap.mmap(-1, size)
    return mmap.mmap(-1, size, mmap.MAP_PRIVATE)  # or a forked process would share them


def grown(memory: mmap.mmap, size: int) -> mmap.mmap:
    """The same bytes, followed by zeros. Only Linux does it without a copy."""
    if sys.platform == "linux":
        with suppress(BufferError):  # a kernel that was just compiled may still hold a view
            memory.resize(size)
            return memory
    larger = pages(size)
    larger.write(memory)
    return larger


def _address(context: Any, builder: Any, kind: Any, array: Any, offset: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.gep(builder.bitcast(data, cgutils.voidptr_t), [offset])


def _copy_bytes(_: Any, target: Any, to: Any, source: Any, start: Any, count: Any) -> Any:
    """Copy `count` bytes from byte `start` of one array to byte `to` of another, or of the same."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        written = _address(context, builder, target, *arguments[:2])
        read = _address(context, builder, source, *arguments[2:4])
        cgutils.raw_memmove(builder, written, read, arguments[4], 1)

    return types.void(target, types.int64, source, types.int64, types.int64), emit


def _long_at(_: Any, array: Any, start: Any) -> Any:
    """The eight bytes from byte `start`, as one number."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, array, *arguments)
        return builder.load(builder.bitcast(address, ir.IntType(64).as_pointer()), align=1)

    return types.int64(array, types.int64), emit


copy_bytes = intrinsic(_copy_bytes)
long_at = intrinsic(_long_at)
