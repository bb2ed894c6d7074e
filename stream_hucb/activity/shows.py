"""What each visitor was shown, and what came of it."""

from stream_hucb.activity.arrays import MOST_SHOWS, ActivityArrays
from stream_hucb.activity.statistics import (
    ACTS,
    CLICKS,
    REWARD,
    SEEING,
    SHOWS,
    SUCCESSES,
    TAUGHT,
    TAUGHT_AT,
    TEACHING,
    count,
    left_of_taught,
    say,
    unforgotten,
)
from stream_hucb.kernels.jit import entry_point, inlined, kernel
from stream_hucb.kernels.lists import append, copy_entry, extent, find_last, is_low, remove

# The items that are remembered for a visitor: as a rule, and where `catalogue.max_shows` is set.
USUAL_SHOWS, CAPPED_SHOWS = 224, 20_000
_MOST_SECONDS, _MOST_TAUGHT = 2**32 - 1, 2**16 - 1
# Each lesson about an item takes this share off what the earlier ones said of the visitor's liking for it.
_KEPT = 0.97


@kernel
def bring_to_end(activity: ActivityArrays, visitor: int, item: int, second: int) -> int:
    """The index of the visitor's record of the item, which is now their latest."""
    shows = activity.shows
    index = append(shows, visitor, -1)
    earlier = find_last(shows, visitor, item)
    show, start = shows.records[index], extent(shows, visitor)[0]
    if earlier >= 0:
        copy_entry(shows, earlier, index)
    else:
        shows.keys[index] = item
        show["second"] = show["count"] = show["taught"] = show["skips"] = 0
        show["surprise"] = show["doubt"] = 0
    show["second"] = max(show["second"], min(second, _MOST_SECONDS))
    if earlier >= 0 or index - start >= activity.limits[MOST_SHOWS]:
        remove(shows, visitor, max(earlier, start))
    return extent(shows, visitor)[1] - 1


@entry_point
def note_show(activity: ActivityArrays, visitor: int, item: int, time: int, counted: bool) -> bool:
    """If not `counted`, it is for the visitor alone. Returns whether the pool needs more room."""
    repeats = 1
    if visitor >= 0:
        show = activity.shows.records[bring_to_end(activity, visitor, item, time // 1000)]
        show["count"] += 1
        repeats = show["count"]
    if counted:
        count(activity.items, item, SHOWS, say(activity.items, SEEING, visitor, item, repeats), time)
    return is_low(activity.shows)


@entry_point
def note_click(activity: ActivityArrays, visitor: int, item: int, time: int) -> None:
    """It counts as much as its show did. With no visitor it is also the act, which has no history to join."""
    index = find_last(activity.shows, visitor, item) if visitor >= 0 else -1
    repeats = max(activity.shows.records[index]["count"], 1) if index >= 0 else 1
    count(activity.items, item, CLICKS, say(activity.items, SEEING, visitor, item, repeats), time)
    if visitor < 0:
        count(activity.items, item, ACTS, 1.0, time)


@entry_point
def weigh_lesson(activity: ActivityArrays, visitor: int, item: int, reward: float) -> float:
    """A slot's window has closed. Returns how much it may teach of the item."""
    index, repeats = find_last(activity.shows, visitor, item) if visitor >= 0 else -1, 1
    if index >= 0:
        show = activity.shows.records[index]
        repeats = show["taught"] = min(show["taught"] + 1, _MOST_TAUGHT)
        show["skips"] = min(show["skips"] + (reward <= 0), _MOST_TAUGHT)
    return say(activity.items, TEACHING, visitor, item, repeats)


@entry_point
def count_taught(activity: ActivityArrays, item: int, reward: float, weight: float, time: int) -> None:
    for counts in (activity.items.counts[item], activity.items.overall):
        left = left_of_taught(activity.items, counts, time)
        counts[TAUGHT] = left * counts[TAUGHT] + weight
        counts[REWARD] = left * counts[REWARD] + weight * reward
        counts[SUCCESSES] = left * counts[SUCCESSES] + weight * (reward > 0)
        counts[TAUGHT_AT] = time


@inlined
def note_surprise(activity: ActivityArrays, visitor: int, item: int, surprise: float) -> None:
    index = find_last(activity.shows, visitor, item)
    if index >= 0:
        show, surprise = activity.shows.records[index], min(max(surprise, -1.0), 1.0)
        show["surprise"] = _KEPT * show["surprise"] + surprise
        show["doubt"] = _KEPT * show["doubt"] + abs(surprise)


@inlined
def latest_shows(activity: ActivityArrays, visitor: int) -> tuple[int, int]:
    """Where the shows that signals read start and end."""
    start, end = extent(activity.shows, visitor) if visitor >= 0 else (0, 0)
    return max(start, end - USUAL_SHOWS), end


@inlined
def freshness(activity: ActivityArrays, then: int, now: int) -> float:
    """What `policy.half_life_seconds` has left of something done then."""
    return unforgotten(activity.items, now - then)
