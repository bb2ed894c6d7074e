"""Retrieves what the visitor already had, as far as they come back to things."""

from stream_hucb.activity.arrays import LENGTH
from stream_hucb.activity.statistics import ACTING
from stream_hucb.kernels.jit import Flags, entry_point
from stream_hucb.ranking.retrieval.basket import CHOSEN, Basket, Sources, take, vote

_FEW, _MOST_SHARE = 3, 0.25
_VOTE = 0.01


@entry_point
def take_own(sources: Sources, basket: Basket, allowed: Flags, size: int) -> None:
    trail = sources.activity.trail
    items, repeats = trail.items[: trail.sizes[LENGTH]], 0
    for item in items:
        repeats, trail.marks[item] = repeats + trail.marks[item], 1
    for repeated in sources.activity.items.repeats[ACTING]:
        repeats += repeated > 0
    quota = basket.sizes[CHOSEN] + (int(_MOST_SHARE * size) if repeats else min(_FEW, size // 4))
    for item in items:
        trail.marks[item] = 0
        if basket.sizes[CHOSEN] < quota:
            take(basket, allowed, item)
        elif repeats:
            vote(basket, item, _VOTE)
