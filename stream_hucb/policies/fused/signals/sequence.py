"""What others took just after, or just before, the visitor's latest items: the path user>item>next>item."""

import numpy as np

from stream_hucb.activity.arrays import LATER, LENGTH, RELATED
from stream_hucb.activity.links import link_weights
from stream_hucb.activity.statistics import AUDIENCE, LINKED, ORGANIC
from stream_hucb.kernels.arithmetic import at
from stream_hucb.kernels.jit import entry_point
from stream_hucb.kernels.lists import extent
from stream_hucb.policies.fused.columns import Column, Places, Signal
from stream_hucb.policies.fused.workspace import StateArrays, Workspace, clear_tallies, in_question

COLUMNS = {
    "after_last": Column(log=(0.5, 3)),
    "after_any": Column(0.1, 0.2, log=(0.5, 5)),
    "before_any": Column(log=(0.5, 5)),
    "after_lately": Column(log=(0.5, 5)),
    "after_share": Column(log=(0.5, 100)),
    "near_lift": Column(log=(0.5, 100)),
    "near_all": Column(log=(0.5, 10)),
    "near_all_lift": Column(log=(0.5, 300)),
}
_LAST, _AFTER, _BEFORE, _LATELY, _SHARE, _ALL = range(6)
# How far back it looks: as a rule, and while all acts are clicks on slates, whose order says less.
_ITEMS, _CLICKED_ITEMS = 12, 2
_STEP_BACK, _LONG_STEP_BACK = np.float32(0.6), np.float32(0.92)


@entry_point
def fill(known: StateArrays, work: Workspace, column: Places) -> None:
    activity = known.activity
    trail, links, counts = activity.trail, activity.links, activity.items.counts
    if not trail.sizes[LENGTH]:
        return
    clear_tallies(work)
    recent = lasting = np.float32(1)
    for step in range(
        min(trail.sizes[LENGTH], _ITEMS if activity.items.overall[ORGANIC] else _CLICKED_ITEMS)
    ):
        if step and (trail.times[step] != trail.times[step - 1] or step == trail.sizes[RELATED]):
            recent, lasting = recent * _STEP_BACK, lasting * _LONG_STEP_BACK
        item, weight = trail.items[step], recent * trail.weights[step]
        visits = np.float32(counts[item, LINKED] + 3)
        last, share = np.float32(step == 0), weight / visits
        spread = lasting * trail.weights[step] / np.sqrt(visits)
        start, end = extent(links, item)
        for index in range(at(start), at(end)):
            place = work.places[at(links.keys[index])]
            if not place:
                continue
            link, tally = links.records[index], work.tallies[at(place)]
            after, before, lately = link["after"], link["before"], link["lately"]
            # An act that answers the slate in question has linked itself: take that out.
            for later in range(trail.sizes[LATER]):
                if trail.later_items[later] == links.keys[index]:
                    onward, back = link_weights(
                        step + later + 1, trail.later_times[later] == trail.times[step]
                    )
                    after, before = np.float32(max(after - onward, 0)), np.float32(max(before - back, 0))
                    lately = np.float32(max(lately - onward, 0))
            tally[_LAST] += last * after
            tally[_AFTER] += weight * after
            tally[_BEFORE] += weight * before
            tally[_LATELY] += weight * lately
            tally[_SHARE] += share * after
            tally[_ALL] += spread * (after + before)
    for place, item in enumerate(in_question(work)):
        row, tally = work.table[place], work.tallies[place + 1]
        if tally[_ALL]:
            audience = counts[item, AUDIENCE] + 3
            row[column.after_last] = tally[_LAST]
            row[column.after_any] = tally[_AFTER]
            row[column.before_any] = tally[_BEFORE]
            row[column.after_lately] = tally[_LATELY]
            row[column.after_share] = tally[_SHARE]
            row[column.near_lift] = (tally[_AFTER] + tally[_BEFORE]) / audience
            row[column.near_all] = tally[_ALL]
            row[column.near_all_lift] = tally[_ALL] / audience


SIGNAL = Signal("user>item>next>item", COLUMNS, fill)
