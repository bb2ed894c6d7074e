"""Shortcuts for the hot loops."""

import numpy as np

from stream_hucb.kernels.jit import inlined

_ONE, _HALF_ROOT_TWO = 0x3F800000, 0x3F3504F3
_LOG_TWO = np.float32(np.log(2))


@inlined
def at(index: int) -> int:
    """An index that Numba need not test for being negative."""
    return np.uint32(index)  # type: ignore[return-value]


@inlined
def log(value: float | np.float32) -> np.float32:
    """The natural logarithm of a positive number within 0.0001, without a call to the C library."""
    bits = np.float32(value).view(np.int32)
    exponent = np.int32(np.int32(bits - _HALF_ROOT_TWO) >> 23)
    mantissa = np.int32(bits - np.int32(exponent << 23)).view(np.float32)
    ratio = (mantissa - np.float32(1)) / (mantissa + np.float32(1))
    return np.float32(exponent) * _LOG_TWO + ratio * (np.float32(2) + np.float32(2 / 3) * ratio * ratio)


@inlined
def rough_log(value: np.float32) -> np.float32:
    """The same within 0.06, from the number's bits alone."""
    return np.float32(np.float32(value).view(np.int32) - _ONE) * (_LOG_TWO / np.float32(2**23))
