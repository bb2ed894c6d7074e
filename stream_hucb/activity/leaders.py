"""Keeps the lists of leading and of new items in step with the catalogue."""

from stream_hucb.activity.statistics import BORN_AT, LEADERS, ItemArrays, promote
from stream_hucb.kernels.jit import Ints, entry_point, kernel

# A list that deletions have worn down to this length is made again.
_WORN = LEADERS * 3 // 4


@entry_point
def introduce(items: ItemArrays, item: int, time: int) -> None:
    promote(items, item)
    if not items.counts[item, BORN_AT] and items.newest[0] != item + 1:
        items.counts[item, BORN_AT] = time
        _take_off(items.newest, item)
        for place in range(len(items.newest) - 1, 0, -1):
            items.newest[place] = items.newest[place - 1]
        items.newest[0] = item + 1


@entry_point
def rank(items: ItemArrays, rows: Ints) -> None:
    """Make the lists of leaders again, from these items' counts."""
    items.leaders[:] = 0
    for item in rows:
        promote(items, item)


@entry_point
def withdraw(items: ItemArrays, item: int) -> bool:
    """Returns whether the lists of leaders should be made again."""
    _take_off(items.newest, item)
    worn = False
    for leaders in items.leaders:
        if _take_off(leaders, item):
            worn |= leaders[_WORN - 1] != 0 and leaders[_WORN] == 0
    return worn


@kernel
def _take_off(listed: Ints, item: int) -> bool:
    """Returns whether the item was on the list."""
    kept = 0
    for entry in listed:
        listed[kept] = entry
        kept += entry != item + 1
    listed[kept:] = 0
    return kept < len(listed)
