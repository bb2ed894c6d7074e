"""The trail: the acts that speak for a request, latest first. Retrieval and signals read it, not the history.

It joins a user's acts with those of the session that they are logging in from, and puts a request's
`related_to` items before them all. For a slate that was shown earlier it leaves out the acts that answer it.
"""

import numpy as np

from stream_hucb.activity.arrays import HISTORY, LATER, LENGTH, RELATED, VIEW, ActivityArrays
from stream_hucb.activity.shows import freshness
from stream_hucb.kernels.jit import Ints, entry_point, inlined, kernel
from stream_hucb.kernels.lists import extent

NEVER = 2**62


@kernel
def first_answer(activity: ActivityArrays, visitor: int, shown: Ints, asked_at: int) -> int:
    """The index of the visitor's first act on one of these items since they were shown, or the list's end."""
    acts = activity.acts
    start, end = extent(acts, visitor)
    first = index = end
    while index > start and acts.records[index - 1]["time"] >= asked_at:
        index -= 1
        for item in shown:
            first = index if item == acts.keys[index] else first
    return first


@inlined
def _put(activity: ActivityArrays, place: int, item: int, time: int, kind: int, now: int) -> int:
    trail = activity.trail
    trail.items[place], trail.times[place], trail.kinds[place] = item, time, kind
    trail.weights[place] = freshness(activity, time, now)
    return place + 1


@entry_point
def lay_trail(
    activity: ActivityArrays, user: int, session: int, now: int, related: Ints, shown: Ints, asked_at: int
) -> None:
    acts, trail, length = activity.acts, activity.trail, 0
    for item in related:
        if item >= 0:
            length = _put(activity, length, item, now, VIEW, now)
    trail.sizes[RELATED], trail.sizes[LATER] = length, 0
    start, end = extent(acts, user) if user >= 0 else (0, 0)
    if user >= 0 and asked_at != NEVER:
        cut = first_answer(activity, user, shown, asked_at)
        for index in range(cut, min(end, cut + len(trail.later_items))):
            if acts.records[index]["value"] >= 0:
                later = trail.sizes[LATER]
                trail.later_items[later], trail.later_times[later] = (
                    acts.keys[index],
                    acts.records[index]["time"],
                )
                trail.sizes[LATER] += 1
        end = cut
    other_start, other_end = extent(acts, session) if session >= 0 else (0, 0)
    for _ in range(min(end - start + other_end - other_start, activity.limits[HISTORY])):
        if other_end > other_start and (
            end == start or acts.records[other_end - 1]["time"] >= acts.records[end - 1]["time"]
        ):
            index = other_end = other_end - 1
        else:
            index = end = end - 1
        act = acts.records[np.uint32(index)]
        if act["value"] >= 0:
            length = _put(activity, length, acts.keys[index], act["time"], act["kind"], now)
    trail.sizes[LENGTH] = length
