"""Partial sorting in place."""

from stream_hucb.kernels.jit import Floats, Ints, kernel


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
