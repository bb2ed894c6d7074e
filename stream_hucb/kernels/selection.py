"""Partial sorting in place."""

import numpy as np

from stream_hucb.kernels.arithmetic import at
from stream_hucb.kernels.jit import Floats, Ints, Singles, kernel

_HALVINGS = 14


@kernel
def move_best_first(nodes: Ints, values: Floats, most: int) -> int:
    """Reorder both so that the `most` largest values lead, largest first. Returns how many lead."""
    size = min(most, len(nodes))
    for root in range(size // 2 - 1, -1, -1):
        _sift(nodes, values, root, size)
    for other in range(size, len(nodes) if size else 0):
        if values[other] > values[0]:
            _swap(nodes, values, 0, other)
            _sift(nodes, values, 0, size)
    for last in range(size - 1, 0, -1):
        _swap(nodes, values, 0, last)
        _sift(nodes, values, 0, last)
    return size


@kernel
def keep_best(nodes: Ints, values: Singles, most: int) -> int:
    """Move about the `most` largest values to the front, in the order in which they were. Returns how many.

    The bar is found by halving, since counting is a few vector instructions. Near ties go to the earlier.
    """
    if len(nodes) <= most:
        return len(nodes)
    low = high = values[0]
    for index in range(len(values)):
        low, high = min(low, values[index]), max(high, values[index])
    above = np.int32(0)
    for _ in range(_HALVINGS):
        bar, count = np.float32(0.5) * (low + high), np.int32(0)
        for index in range(len(values)):
            count = np.int32(count + np.int32(values[index] > bar))
        low, high, above = (low, bar, count) if count <= most else (bar, high, above)
        if count == most:
            break
    kept, tied = 0, int(most - above)
    for index in range(len(values)):
        value = values[index]
        near = (value >= low) & (value <= high) & (tied > 0)
        nodes[at(kept)], values[at(kept)] = nodes[index], value
        kept, tied = kept + ((value > high) | near), tied - near
    return kept


@kernel
def _sift(nodes: Ints, values: Floats, root: int, size: int) -> None:
    child = 2 * root + 1
    while child < size:
        if child + 1 < size:
            child += int(values[child + 1] < values[child])
        if values[child] >= values[root]:
            return
        _swap(nodes, values, root, child)
        root, child = child, 2 * child + 1


@kernel
def _swap(nodes: Ints, values: Floats, first: int, second: int) -> None:
    nodes[first], nodes[second] = nodes[second], nodes[first]
    values[first], values[second] = values[second], values[first]
