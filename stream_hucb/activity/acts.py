"""Puts acts into histories, in order of time and each once, and counts them for their items."""

from stream_hucb.activity.arrays import CLICK, EDGE, HISTORY, KEEPS_ALL, VIEW, WINDOW_MS, ActivityArrays
from stream_hucb.activity.exclusions import is_rejection
from stream_hucb.activity.links import STEPS, link_act
from stream_hucb.activity.statistics import ACTING, ACTS, ORGANIC, count, organic_share, say
from stream_hucb.kernels.jit import entry_point, inlined, kernel
from stream_hucb.kernels.lists import (
    append,
    clear,
    copy_entry,
    extent,
    fetch_ahead,
    find_last,
    is_low,
    remove,
)

# Beyond `graph.history`, a history keeps this many acts for the sake of exclusions.
MOST_LASTING = 10_000
MOST_VISITS = 112
_MOST_ACTS_AN_HOUR = 200
# What an act is to a history: one that it has, the other half of one, a new one, or a new one that also
# tells what came next.
KNOWN, MERGED, NEW, TELLING = range(4)
# Clicks tell what comes next only where at least this share of acts are interactions. By themselves they
# would teach that people take what we show.
_LEAST_ORGANIC_SHARE = 0.2


@entry_point
def recognise(
    activity: ActivityArrays,
    visitor: int,
    item: int,
    time: int,
    kind: int,
    value: float,
    key: int,
    named: bool,
) -> int:
    """Whether the act is KNOWN, MERGED, NEW or TELLING. A click and the view that it led to are merged here.

    The key of a `named` act comes from its event id, which alone says that two are the same.
    """
    acts, match, nearest = activity.acts, -1, activity.limits[WINDOW_MS]
    start, end = extent(acts, visitor)
    if named or find_last(acts, visitor, item) >= 0:
        for index in range(start, end):
            act = acts.records[index]
            if act["key"] == key or act["twin"] == key:
                # A click and the dislike that follows it have one key, that of their round.
                if named or (acts.keys[index] == item and (value < 0) == (act["value"] < 0)):
                    return KNOWN
            elif acts.keys[index] != item:
                continue
            elif (
                kind != CLICK and (act["time"], act["kind"]) == (time, kind) and _equal(act["value"], value)
            ) or (kind == EDGE == act["kind"] and time < act["time"]):
                return KNOWN
            elif (
                (min(kind, act["kind"]), max(kind, act["kind"])) == (CLICK, EDGE)
                and min(value, act["value"]) >= 0
                and abs(time - act["time"]) <= activity.limits[WINDOW_MS]
            ):
                return KNOWN  # the edge reports the click
            elif (
                kind + act["kind"] == CLICK + VIEW
                and not act["twin"]
                and min(value, act["value"]) >= 0
                and abs(time - act["time"]) <= nearest
            ):
                match, nearest = index, abs(time - act["time"])
    if match >= 0:
        _merge(activity, visitor, match, time, kind, value, key)
        return MERGED
    if value < 0 or (end > start and time < acts.records[end - 1]["time"]):
        return NEW
    return TELLING if kind != CLICK or organic_share(activity.items.overall) >= _LEAST_ORGANIC_SHARE else NEW


@kernel
def _merge(
    activity: ActivityArrays, visitor: int, index: int, time: int, kind: int, value: float, key: int
) -> None:
    """A click and its view become one click, at the later of their times, whichever came first."""
    acts, item = activity.acts, activity.acts.keys[index]
    act, twin = acts.records[index], int(acts.records[index]["key"])
    if kind == VIEW:
        key, twin, value = twin, key, float(act["value"])
        activity.items.overall[ORGANIC] += 1
    time = max(time, act["time"])
    while index + 1 < extent(acts, visitor)[1] and acts.records[index + 1]["time"] < time:
        copy_entry(acts, index + 1, index)
        index += 1
    acts.keys[index], act = item, acts.records[index]
    act["time"], act["kind"], act["value"], act["key"], act["twin"] = time, CLICK, value, key, twin


@inlined
def _equal(stored: float, value: float) -> bool:
    return abs(stored - value) <= 1e-7 * abs(value)


@kernel
def _insert(activity: ActivityArrays, visitor: int, item: int, time: int) -> int:
    acts = activity.acts
    index, start = append(acts, visitor, item), extent(acts, visitor)[0]
    while index > start and acts.records[index - 1]["time"] > time:
        copy_entry(acts, index - 1, index)
        index -= 1
    acts.keys[index], acts.records[index]["time"] = item, time
    return index


@kernel
def _visit(activity: ActivityArrays, item: int, visitor: int) -> None:
    visits = activity.visits
    start, end = extent(visits, item)
    earlier = find_last(visits, item, visitor)
    if earlier >= 0 or end - start >= MOST_VISITS:
        remove(visits, item, max(earlier, start))
    append(visits, item, visitor)


@kernel
def _leave(activity: ActivityArrays, item: int, visitor: int) -> None:
    index = find_last(activity.visits, item, visitor)
    if index >= 0:
        remove(activity.visits, item, index)


@kernel
def _drop(activity: ActivityArrays, visitor: int, index: int) -> int:
    """Returns the act's item if the history no longer has it at all, else -1."""
    item = int(activity.acts.keys[index])
    remove(activity.acts, visitor, index)
    if find_last(activity.acts, visitor, item) >= 0:
        return -1
    _leave(activity, item, visitor)
    return item


@kernel
def _make_way(activity: ActivityArrays, visitor: int, added: int) -> int:
    """Drop the act that is now beyond the history's length, unless an exclusion may need it."""
    acts = activity.acts
    start, end = extent(acts, visitor)
    index = min(end - 1 - activity.limits[HISTORY], added)
    if index < start:
        return -1
    act = acts.records[index]
    lasting = activity.limits[KEEPS_ALL] or act["kind"] > EDGE or is_rejection(act["kind"], act["value"])
    if lasting and find_last(acts, visitor, acts.keys[index]) > index:
        # A later act that is just like it excludes as much.
        for later in range(index + 1, end):
            other = acts.records[later]
            if acts.keys[later] == acts.keys[index] and other["kind"] == act["kind"]:
                other_sign = (other["value"] < 0) != (act["value"] < 0)
                lasting &= other_sign or (act["twin"] != 0 and other["twin"] == 0)
    if not lasting:
        return _drop(activity, visitor, index)
    return _drop(activity, visitor, start) if end - start > activity.limits[HISTORY] + MOST_LASTING else -1


@kernel
def _find_dislike(activity: ActivityArrays, visitor: int, item: int, key: int) -> None:
    """A negative reward that follows a click in its round is a rejection, which is stored as a view."""
    acts, click, dislike = activity.acts, -1, -1
    start, end = extent(acts, visitor)
    for index in range(start, end):
        if acts.keys[index] == item and acts.records[index]["key"] == key:
            click, dislike = (click, index) if acts.records[index]["value"] < 0 else (index, dislike)
    if min(click, dislike) >= 0:
        act = acts.records[dislike]
        # A click that took in a view may have the view's time.
        if act["time"] >= acts.records[click]["time"] or acts.records[click]["twin"]:
            act["kind"] = VIEW


@inlined
def _share_for_pace(activity: ActivityArrays, visitor: int, kind: int) -> float:
    """A crawler's repeats leave its history before they are seen. So only so many acts an hour count."""
    start, end = extent(activity.acts, visitor)
    if end - start <= activity.limits[HISTORY] or kind == EDGE:
        return 1.0
    records = activity.acts.records
    hours = (records[end - 1]["time"] - records[end - 1 - activity.limits[HISTORY]]["time"]) / 3_600_000
    return float(min(max(hours * _MOST_ACTS_AN_HOUR, 1) / activity.limits[HISTORY], 1.0))


@entry_point
def record(
    activity: ActivityArrays,
    visitor: int,
    item: int,
    time: int,
    kind: int,
    value: float,
    key: int,
    twin: int,
    counts_at: int,
) -> tuple[int, int, bool]:
    """Add an act that is not KNOWN. It counts for its item as of `counts_at`, or not at all if that is -1.

    Returns how many acts in its favour the history had, an item that has left it or -1, and whether a pool
    needs more room.
    """
    acts, earlier, met = activity.acts, 0, False
    start, end = extent(acts, visitor)
    fetch_ahead(activity.visits, item)
    fetch_ahead(activity.links, item)
    for linked in acts.keys[max(start, end - STEPS) : end]:
        fetch_ahead(activity.links, linked)
    for index in range(end - 1, start - 1, -1):
        if acts.keys[index] == item:
            earlier, met = earlier + (acts.records[index]["value"] >= 0), True
            if kind == EDGE == acts.records[index]["kind"]:
                remove(acts, visitor, index)  # an edge replaces the one before it
                break
    index = _insert(activity, visitor, item, time)
    act = acts.records[index]
    act["kind"], act["value"], act["key"], act["twin"] = kind, value, key, twin
    if met and kind == CLICK:
        _find_dislike(activity, visitor, item, key)
    # An act that is older than all of a full history may have been counted before it was dropped.
    if value >= 0 and extent(acts, visitor)[1] - index <= activity.limits[HISTORY]:
        _visit(activity, item, visitor)
        if counts_at >= 0 and not (kind == EDGE and earlier):
            weight = say(activity.items, ACTING, visitor, item, earlier + 1)
            weight *= _share_for_pace(activity, visitor, kind)
            count(activity.items, item, ACTS, weight, counts_at)
            link_act(activity, visitor, index, weight)
            activity.items.overall[ORGANIC] += kind != CLICK
    left = _make_way(activity, visitor, index)
    return earlier, left, is_low(acts) or is_low(activity.visits) or is_low(activity.links)


@entry_point
def retract(activity: ActivityArrays, visitor: int, item: int, until: int) -> bool:
    """Remove the visitor's acts on the item up to this time. Returns whether none is left."""
    acts = activity.acts
    for steps in range(extent(acts, visitor)[1] - extent(acts, visitor)[0] - 1, -1, -1):
        index = extent(acts, visitor)[0] + steps
        if acts.keys[index] == item and acts.records[index]["time"] <= until:
            _drop(activity, visitor, index)
    return find_last(acts, visitor, item) < 0


@entry_point
def erase(activity: ActivityArrays, visitor: int) -> None:
    start, end = extent(activity.acts, visitor)
    for index in range(start, end):
        _leave(activity, activity.acts.keys[index], visitor)
    clear(activity.acts, visitor)
    clear(activity.shows, visitor)
