"""Retrieves the items that lead at each half-life, and the newest."""

import numpy as np

from stream_hucb.activity.statistics import LEADERS
from stream_hucb.kernels.arithmetic import at
from stream_hucb.kernels.jit import Flags, Ints, entry_point
from stream_hucb.kernels.selection import keep_best
from stream_hucb.ranking.retrieval.basket import CHOSEN, Basket, Sources, take


@entry_point
def take_trending(sources: Sources, basket: Basket, allowed: Flags, matching: Ints, more: int) -> None:
    """Add this many. If a filter lets too few of the leaders through, those `matching` it are compared."""
    statistics, size = sources.activity.items, basket.sizes[CHOSEN] + more
    for rank in range(LEADERS):
        for leaders in statistics.leaders:
            if basket.sizes[CHOSEN] >= size:
                return
            if leaders[rank]:
                take(basket, allowed, leaders[rank] - 1)
    if not statistics.leaders[1, LEADERS - 1]:
        return
    count, top = 0, statistics.standing[statistics.leaders[1, 0] - 1, 1]
    for item in matching:
        standing = statistics.standing[at(item), 1]
        basket.voted[at(count)], basket.values[at(count)] = item, np.float32(standing - top)
        count += int(standing > 0) & int(basket.taken[at(item)] == 0)
    best = keep_best(basket.voted[:count], basket.values[:count], size - basket.sizes[CHOSEN])
    for item in basket.voted[:best]:
        take(basket, allowed, item)


@entry_point
def take_newest(sources: Sources, basket: Basket, allowed: Flags, more: int) -> None:
    size = basket.sizes[CHOSEN] + more
    for item in sources.activity.items.newest:
        if item and basket.sizes[CHOSEN] < size:
            take(basket, allowed, item - 1)
