"""Randomness as a pure function of a key, so that no generator's state has to be kept."""

import numpy as np
from xxhash import xxh3_64_intdigest

from stream_hucb.kernels.jit import inlined

_POSITIVE = 2**63 - 1


def text_key(text: str, seed: int) -> int:
    """A 63-bit key that is the same in every process."""
    return xxh3_64_intdigest(text.encode(), seed) & _POSITIVE


@inlined
def scramble(key: int, index: int) -> int:
    """The `index`th 63-bit number of the key's stream (SplitMix64)."""
    bits = np.uint64(key) + np.uint64(index + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(1))  # type: ignore[return-value]


@inlined
def uniform(key: int, index: int) -> float:
    """The `index`th number in [0, 1) of the key's stream."""
    return (scramble(key, index) >> 10) * 2.0**-53
