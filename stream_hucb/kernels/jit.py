"""A few decorators over Numba.

Kernels allocate nothing and count no references: they work in the arrays that they are given, which makes
a call from Python cost a fraction of a microsecond.
"""

import inspect
import logging
import time
from collections.abc import Callable, Iterator
from functools import cache, partial, update_wrapper
from pathlib import Path
from types import CodeType
from typing import Any, cast

import numba
import numpy as np
from numba.core import event
from numba.extending import register_jitable
from numpy.typing import NDArray
from xxhash import xxh3_64_hexdigest

from stream_hucb.kernels.memory import seldom_collecting

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Ints = NDArray[np.int32]
Longs = NDArray[np.int64]
Flags = NDArray[np.uint8]
Records = NDArray[Any]  # of a structured dtype

_OPTIONS = {"_nrt": False, "error_model": "numpy"}
_PROGRESS_SECONDS = 5
_SCALARS = {int: numba.int64, float: numba.float64, bool: numba.boolean}
_COMPILING = "Compiling routines that have not run on this machine before. It takes up to a minute."
_COMPILING_UNCACHED = "Compiling, for up to a minute. A writable NUMBA_CACHE_DIR would keep the result."


def kernel[F: Callable[..., Any]](function: F) -> F:
    """A function that other kernels call."""
    return cast(F, register_jitable(**_OPTIONS)(function))


def inlined[F: Callable[..., Any]](function: F) -> F:
    """A small `kernel` in a hot loop, where passing its tuples of arrays would cost more than its work."""
    return cast(F, register_jitable(forceinline=True, **_OPTIONS)(function))


def view[F: Callable[..., Any]](function: F) -> F:
    """An `inlined` kernel that returns part of an array, which Numba allows only if it counts references."""
    return cast(F, register_jitable(forceinline=True, **_OPTIONS | {"_nrt": True})(function))


def entry_point[F: Callable[..., Any]](function: F) -> F:
    """A kernel that Python calls, compiled on first use and cached on disk.

    Arguments are positional. Nothing checks them after the first call: arrays must keep their dtype, their
    number of dimensions and C order.
    """

    def first_call(*arguments: Any) -> Any:
        compiled = _compile(function, arguments)
        # Later calls go straight to the machine code, with no Python frame between.
        call.__setstate__((compiled, (), None, call.__dict__))  # type: ignore[attr-defined]
        return compiled(*arguments)

    call = partial(first_call)
    update_wrapper(call, function)
    return cast(F, call)


def _compile(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    parameters = inspect.signature(function).parameters.values()
    signature = tuple(
        _SCALARS.get(parameter.annotation) or getattr(argument, "numba_type", None) or numba.typeof(argument)
        for parameter, argument in zip(parameters, arguments, strict=True)
    )
    # Numba's cache notices a change to this function's file only, not to the kernels that it calls.
    function.__qualname__ += "_" + fingerprint(function)
    dispatcher, notice = numba.njit(no_cfunc_wrapper=True, **_OPTIONS)(function), _COMPILING
    try:
        dispatcher.enable_caching()
    except RuntimeError:  # the install and the home folder are both read-only
        notice = _COMPILING_UNCACHED
    with event.install_listener("numba:compile", _Progress(notice)), seldom_collecting():
        return dispatcher.compile(signature)


class _Progress(event.Listener):  # type: ignore[misc]
    """Says once that compiling has begun, and now and then how far it has come."""

    kernels, said_at, said = 0, 0.0, ""

    def __init__(self, notice: str) -> None:
        self._notice, self._counted = notice, False

    def on_start(self, _: object) -> None:
        if self._counted:
            return
        self._counted, now, log = True, time.monotonic(), logging.getLogger(__name__)
        if _Progress.said != self._notice:
            _Progress.said, _Progress.said_at = self._notice, now
            log.info(self._notice)
        elif now > _Progress.said_at + _PROGRESS_SECONDS:
            _Progress.said_at = now
            log.info("Compiled %d routines so far.", _Progress.kernels)
        _Progress.kernels += 1

    def on_end(self, _: object) -> None:
        pass


def fingerprint(function: Callable[..., Any]) -> str:
    """Changes with the file of any kernel that the function reaches, and with any constant that one reads."""
    parts = {_source(Path(__file__).with_name("pinned.py"))}
    waiting, met = [function], {id(function)}
    while waiting:
        reached = waiting.pop()
        parts.add(_source(Path(reached.__code__.co_filename)))
        for name, value in _names_read(reached):
            value = getattr(value, "_defn", value)  # an intrinsic's function
            if not inspect.isfunction(value):
                parts.add(f"{name}={value!r}" if isinstance(value, int | float | tuple) else "")
            elif id(value) not in met and value.__module__.partition(".")[0] not in ("numba", "numpy"):
                met.add(id(value))
                waiting.append(value)
    return xxh3_64_hexdigest("".join(sorted(parts)).encode())[:8]


def _names_read(function: Callable[..., Any]) -> Iterator[tuple[str, Any]]:
    codes = [function.__code__]
    for code in codes:
        codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
        yield from (
            (name, function.__globals__[name]) for name in code.co_names if name in function.__globals__
        )
    cells = [cell.cell_contents for cell in function.__closure__ or ()]
    yield from zip(function.__code__.co_freevars, cells, strict=True)


@cache
def _source(path: Path) -> str:
    return xxh3_64_hexdigest(path.read_bytes())
