"""Two decorators over Numba.

Kernels allocate nothing and count no references: they work in the arrays that they are given, which makes
a call from Python cost a fraction of a microsecond even with a NamedTuple of many arrays.
"""

import inspect
import logging
import re
from collections.abc import Callable
from functools import cache, wraps
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
from numba.core import event
from numba.extending import register_jitable
from numpy.typing import NDArray
from xxhash import xxh3_64_hexdigest

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Ints = NDArray[np.int32]
Longs = NDArray[np.int64]
Flags = NDArray[np.uint8]

_OPTIONS = {"_nrt": False, "error_model": "numpy"}
_SCALARS = {int: numba.int64, float: numba.float64, bool: numba.boolean}
_COMPILING = "Compiling for this machine. It happens once, and takes up to a minute."
_COMPILING_UNCACHED = "Compiling, for up to a minute. A writable NUMBA_CACHE_DIR would keep the result."
_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(r"^from (stream_hucb\.(?:kernels|graph|policies)[\w.]*) import", re.MULTILINE)


def kernel[F: Callable[..., Any]](function: F) -> F:
    """A function that other kernels call."""
    return cast(F, register_jitable(**_OPTIONS)(function))


def inlined[F: Callable[..., Any]](function: F) -> F:
    """A small `kernel` in a hot loop, where passing its tuples of arrays would cost more than its work."""
    return cast(F, register_jitable(forceinline=True, **_OPTIONS)(function))


def entry_point[F: Callable[..., Any]](function: F) -> F:
    """A kernel that Python calls, compiled on first use and cached on disk.

    Arguments are positional. Nothing checks them after the first call: arrays must keep their dtype, their
    number of dimensions and C order.
    """
    # Numba's cache notices a change to this function's file only, not to the kernels that it calls.
    function.__qualname__ += "_" + _fingerprint(Path(function.__code__.co_filename))
    compiled: Any = None

    @wraps(function)
    def call(*arguments: Any) -> Any:
        nonlocal compiled
        if compiled is None:
            compiled = _compile(function, arguments)
        return compiled(*arguments)

    return cast(F, call)


def _compile(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    parameters = inspect.signature(function).parameters.values()
    signature = tuple(
        _SCALARS.get(parameter.annotation) or numba.typeof(argument)
        for parameter, argument in zip(parameters, arguments, strict=True)
    )
    dispatcher, notice = numba.njit(**_OPTIONS)(function), _COMPILING
    try:
        dispatcher.enable_caching()
    except RuntimeError:  # the install and the home folder are both read-only
        notice = _COMPILING_UNCACHED
    with event.install_listener("numba:compile", _Announcer(notice)):
        return dispatcher.compile(signature)


class _Announcer(event.Listener):  # type: ignore[misc]
    def __init__(self, notice: str) -> None:
        self._notice = notice

    def on_start(self, _: object) -> None:
        _announce(self._notice)

    def on_end(self, _: object) -> None:
        pass


@cache
def _announce(notice: str) -> None:
    logging.getLogger(__name__).info(notice)


@cache
def _fingerprint(path: Path) -> str:
    source = path.read_text(encoding="utf-8")
    modules = (_ROOT / f"{module.replace('.', '/')}.py" for module in _IMPORT.findall(source))
    imported = "".join(_fingerprint(module) for module in modules if module.exists())
    return xxh3_64_hexdigest((source + imported).encode())[:8]
