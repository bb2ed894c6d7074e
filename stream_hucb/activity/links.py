"""What comes after what: for each item, a bounded table of the items met just after and before it.

This is the path user>item>next>item, kept up as acts arrive, so that no request walks other histories for it.
A table fades with each visit to its item, so a busy item follows the news and a rare one forgets nothing.
"""

import numpy as np

from stream_hucb.activity.arrays import ActivityArrays
from stream_hucb.activity.statistics import LINKED, STARTS, UPDATED_AT, VISIT_GAP_MS, count
from stream_hucb.kernels.arithmetic import at
from stream_hucb.kernels.jit import inlined, kernel
from stream_hucb.kernels.lists import append, extent, find_last

MOST_LINKS = 128
# Acts are linked this many steps apart. Those of one moment, such as a basket, all count alike.
STEPS, MOST_TIED = 4, 12
_TIED_WEIGHT = 0.3
_KEPT, _KEPT_LATELY = np.float32(1 - 1 / 200), np.float32(1 - 1 / 25)


@inlined
def link_weights(steps: int, tied: bool) -> tuple[float, float]:
    """What two acts this far apart add to the earlier one's `after` and to its `before`."""
    if tied:
        return (_TIED_WEIGHT, _TIED_WEIGHT) if steps <= MOST_TIED else (0.0, 0.0)
    return (1 / steps if steps <= STEPS else 0.0), 0.0


@kernel
def _add(activity: ActivityArrays, item: int, other: int, after: float, before: float) -> None:
    links = activity.links
    index = find_last(links, item, other)
    if index < 0:
        start, end = extent(links, item)
        if end - start < MOST_LINKS:
            index = append(links, item, other)
        else:
            weakest = np.float32(np.inf)
            for place in range(at(start), at(end)):
                link = links.records[place]
                strength = link["after"] + np.float32(0.5) * link["before"] + np.float32(4) * link["lately"]
                if strength < weakest:
                    index, weakest = np.int64(place), strength  # type: ignore[assignment]
            links.keys[index] = other
        link = links.records[index]
        link["after"] = link["before"] = link["lately"] = 0
    link = links.records[index]
    link["after"] += after
    link["before"] += before
    link["lately"] += after + 0.3 * before


@kernel
def link_act(activity: ActivityArrays, visitor: int, index: int, weight: float) -> None:
    """Link the act at this index with those around it. If none came just before, it starts a visit."""
    acts, links = activity.acts, activity.links
    item, time = acts.keys[index], acts.records[index]["time"]
    start, end = extent(links, item)
    for place in range(at(start), at(end)):
        link = links.records[place]
        link["after"] *= _KEPT
        link["before"] *= _KEPT
        link["lately"] *= _KEPT_LATELY
    counts = activity.items.counts[item]
    counts[LINKED] = counts[LINKED] * _KEPT + weight
    start, end = extent(acts, visitor)
    if index == start or time - acts.records[index - 1]["time"] > VISIT_GAP_MS:
        count(activity.items, item, STARTS, weight, min(time, int(counts[UPDATED_AT])))
    for other in range(max(start, index - MOST_TIED), min(end, index + MOST_TIED + 1)):
        act = acts.records[other]
        onward, back = link_weights(max(abs(index - other), 1), act["time"] == time)
        if other != index and onward and act["value"] >= 0:
            first, second = (acts.keys[other], item) if other < index else (item, acts.keys[other])
            _add(activity, first, second, weight * onward, weight * back)
            _add(activity, second, first, weight * back, weight * onward)
