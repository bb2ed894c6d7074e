"""Votes from a visitor's kin: the others who lately did most of the same, for what else they did around then.

This is the path user>item>user>item, walked from the trail for a bounded number of steps.
"""

import numpy as np

from stream_hucb.activity.arrays import LENGTH, RELATED, ActivityArrays
from stream_hucb.kernels.arithmetic import at
from stream_hucb.kernels.jit import entry_point, inlined, kernel
from stream_hucb.kernels.lists import ListArrays, extent, fetch_ahead, find_last
from stream_hucb.kernels.selection import keep_best
from stream_hucb.ranking.retrieval.basket import Basket, Sources, vote

_KIN, _REACH = 40, 15
_ITEMS, _VISITS = 12, 64
_STEP_BACK = 0.8
_WEIGHT = 2.0


@kernel
def _meet_others(activity: ActivityArrays, visitor: int) -> int:
    trail, visits, met, weight = activity.trail, activity.visits, 0, 1.0
    steps = min(trail.sizes[RELATED] or trail.sizes[LENGTH], _ITEMS)
    for item in trail.items[:steps]:
        fetch_ahead(visits, item)
    for step in range(steps):
        item = trail.items[step]
        if step and trail.times[step] != trail.times[step - 1]:
            weight *= _STEP_BACK
        start, end = extent(visits, item)
        # An item that few have met says more. Of its visitors, the later are a little closer.
        share = np.float32(weight * trail.weights[step] / np.sqrt(np.sqrt(end - start + 8.0)))
        for index in range(end - 1, max(start, end - _VISITS) - 1, -1):
            other = at(visits.keys[at(index)])
            if other != visitor and share > 0:
                new = trail.likeness[other] == 0
                trail.met[at(met)], trail.met_through[other] = (
                    other,
                    item if new else trail.met_through[other],
                )
                met += new
                trail.likeness[other] += share
                share *= np.float32(0.995)
    for place in range(met):
        other = at(trail.met[place])
        trail.ranks[place], trail.likeness[other] = trail.likeness[other], 0
    return met


@inlined
def _around(acts: ListArrays, other: int, shared: int) -> tuple[int, int]:
    """Where the other's acts near the `shared` one start and end."""
    start, end = extent(acts, other)
    return (max(start, shared - _REACH), min(end, shared + _REACH + 1)) if shared >= 0 else (0, 0)


@entry_point
def vote_by_kin(sources: Sources, basket: Basket, visitor: int) -> None:
    trail, acts, total = sources.activity.trail, sources.activity.acts, 1e-9
    met = _meet_others(sources.activity, visitor)
    kin = trail.met[: keep_best(trail.met[:met], trail.ranks[:met], _KIN)]
    for other in kin:
        fetch_ahead(acts, other)
    for place, other in enumerate(kin):
        # From here on these are the index of the shared act, and the weight of each vote.
        trail.met_through[other] = find_last(acts, other, trail.met_through[other])
        start, end = _around(acts, other, trail.met_through[other])
        trail.ranks[place] = trail.ranks[place] ** 2 / np.sqrt(max(end - start, 1))
        total += trail.ranks[place] * max(end - start - 1, 0)
    for place, other in enumerate(kin):
        start, end = _around(acts, other, trail.met_through[other])
        for index in range(start, end):
            if index != trail.met_through[other] and acts.records[at(index)]["value"] >= 0:
                vote(basket, acts.keys[at(index)], _WEIGHT / total * trail.ranks[place])
