"""Votes for what others took just after, or just before, the trail's latest items."""

import numpy as np

from stream_hucb.activity.arrays import LENGTH, RELATED
from stream_hucb.activity.statistics import LINKED
from stream_hucb.kernels.arithmetic import at
from stream_hucb.kernels.jit import entry_point
from stream_hucb.kernels.lists import extent, fetch_ahead
from stream_hucb.ranking.retrieval.basket import Basket, Sources, vote

_ITEMS, _STEP_BACK = 8, 0.7
_WEIGHT = 0.3


@entry_point
def vote_by_sequence(sources: Sources, basket: Basket, _: int) -> None:
    trail, links, weight = sources.activity.trail, sources.activity.links, _WEIGHT
    steps = trail.sizes[RELATED] or min(trail.sizes[LENGTH], _ITEMS)
    for item in trail.items[:steps]:
        fetch_ahead(links, item)
    for step in range(steps):
        if step and trail.times[step] != trail.times[step - 1]:
            weight *= _STEP_BACK
        item = trail.items[step]
        share = np.float32(weight / (sources.activity.items.counts[item, LINKED] + 3))
        start, end = extent(links, item)
        for index in range(at(start), at(end)):
            link = links.records[index]
            strength = link["after"] + np.float32(0.5) * link["before"] + np.float32(2) * link["lately"]
            vote(basket, links.keys[index], share * strength)
