"""A visitor's kin: the others who lately did most of the same, and what else they did around then.

This is the path user>item>user>item, walked from the trail for a bounded number of steps.
"""

import numpy as np

from stream_hucb.activity.arrays import KIN_VOTES, LENGTH, RELATED, ActivityArrays
from stream_hucb.kernels.arithmetic import at
from stream_hucb.kernels.jit import kernel
from stream_hucb.kernels.lists import extent, fetch_ahead, find_last
from stream_hucb.kernels.selection import keep_best

KIN, REACH = 40, 15
MOST_KIN_VOTES = KIN * (2 * REACH + 1)
_ITEMS, _VISITS = 12, 64
_STEP_BACK = 0.8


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


@kernel
def poll_kin(activity: ActivityArrays, visitor: int) -> int:
    """Fill the trail's `kin_items` and `kin_votes`, once for each trail. Returns how many there are."""
    trail, acts = activity.trail, activity.acts
    if trail.sizes[KIN_VOTES] >= 0:
        return int(trail.sizes[KIN_VOTES])
    met, votes = _meet_others(activity, visitor), 0
    kin = keep_best(trail.met[:met], trail.ranks[:met], KIN)
    for other in trail.met[:kin]:
        fetch_ahead(acts, other)
    for place in range(kin):
        other = trail.met[place]
        start, end = extent(acts, other)
        middle = find_last(acts, other, trail.met_through[other])
        start, end = max(start, middle - REACH), min(end, middle + REACH + 1)
        vote = trail.ranks[place] ** 2 / np.sqrt(end - start)
        for index in range(start, end if middle >= 0 else start):
            if index != middle and acts.records[index]["value"] >= 0:
                trail.kin_items[votes], trail.kin_votes[votes] = acts.keys[index], vote
                trail.kin_steps[votes], trail.kin_times[votes] = index - middle, acts.records[index]["time"]
                votes += 1
    trail.sizes[KIN_VOTES] = votes
    return votes
