"""The items that a visitor has rejected or has had enough of."""

from stream_hucb.activity.arrays import CLICK, EDGE, VIEW, ActivityArrays
from stream_hucb.kernels.jit import Ints, entry_point, inlined
from stream_hucb.kernels.lists import extent

_REJECTED, _DONE = 1, 2


@inlined
def is_rejection(kind: int, value: float) -> bool:
    """A click with a negative reward is none, but only a bad result."""
    return value < 0 and kind != CLICK


@entry_point
def list_excluded(
    activity: ActivityArrays, visitor: int, any_act: bool, kinds: Ints, most_shows: int, found: Ints
) -> int:
    """Fill `found` with rows, and return how many.

    A rejected item stays away until the visitor does something deliberate with it, such as buying it.
    """
    acts, shows, marks, count = activity.acts, activity.shows, activity.trail.marks, 0
    start, end = extent(acts, visitor)
    for index in range(start, end):
        act, item = acts.records[index], acts.keys[index]
        if is_rejection(act["kind"], act["value"]):
            marks[item] |= _REJECTED
            continue
        if act["kind"] > EDGE:
            marks[item] &= _DONE
        done = any_act
        for kind in kinds:
            done |= kind == act["kind"] or (kind == VIEW and act["twin"] != 0)
        marks[item] |= _DONE if done else 0
    for item in acts.keys[start:end]:
        found[count] = item
        count, marks[item] = count + int(marks[item] != 0), 0
    start, end = extent(shows, visitor)
    for index in range(start, end if most_shows else start):
        found[count] = shows.keys[index]
        count += int(shows.records[index]["count"] >= most_shows)
    return count
