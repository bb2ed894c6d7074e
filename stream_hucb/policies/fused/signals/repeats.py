"""What the visitor did with this very item before. Whether people come back to an item is learned."""

import numpy as np

from stream_hucb.activity.arrays import EDGE, LENGTH
from stream_hucb.activity.shows import freshness, latest_shows
from stream_hucb.activity.statistics import CLICKS, SHOWS, SPANS
from stream_hucb.kernels.arithmetic import at
from stream_hucb.kernels.jit import entry_point
from stream_hucb.policies.fused.columns import Column, Places, Signal
from stream_hucb.policies.fused.taste import OWN, SHOWN
from stream_hucb.policies.fused.workspace import StateArrays, Workspace, in_question, now, visitor

COLUMNS = {
    "had_it": Column(0.0, 2.0, bound=1),
    "had_it_last": Column(bound=1),
    "steps_since": Column(0.0, 0.5),
    "time_since": Column(log=(0.15, 0.1)),
    "dwell": Column(log=(0.2, 0.1)),
    "had_it_first": Column(bound=1),
    "had_it_now": Column(bound=1),
    "times_had": Column(log=(0.7, 1)),
    # By an act of another kind than a view or a click, such as a purchase.
    "committed": Column(bound=1),
    "skipped": Column(-0.5, 2.0, network=False, bound=1),
    "affinity": Column(0.5, 0.35, network=False),
    "times_shown": Column(0.0, 0.2, network=False, log=(0.5, 1)),
    # The same for every item: how readily this visitor takes what they are shown.
    "readiness": Column(0.5, 0.35, network=False, log=(1, 1)),
    "just_shown": Column(-0.4, 0.3, network=False, bound=1),
}
_FORGOTTEN = 1e-6


@entry_point
def fill(known: StateArrays, work: Workspace, column: Places) -> None:
    activity, time = known.activity, now(work)
    trail, shows = activity.trail, activity.shows
    for step in range(trail.sizes[LENGTH] - 1, -1, -1):
        place = work.places[at(trail.items[step])]
        if place and trail.weights[step] > _FORGOTTEN:
            row, seconds = work.table[place - 1], max(time - trail.times[step], 0) / 1000
            row[column.had_it], row[column.had_it_last] = trail.weights[step], step == 0
            row[column.steps_since] = trail.weights[step] * 1.5 / np.sqrt(1 + step)
            row[column.time_since] = seconds
            row[column.dwell] = max(trail.times[step - 1] - trail.times[step], 0) / 1000 if step else seconds
            row[column.had_it_first] = step == trail.sizes[LENGTH] - 1
            row[column.had_it_now] = trail.times[step] == trail.times[0] and seconds < 1
            row[column.times_had] += trail.weights[step]
            row[column.committed] = max(row[column.committed], trail.kinds[step] > EDGE)
    start, end = latest_shows(activity, visitor(work))
    overall, totals = activity.items.overall, work.taste.totals
    usual = (overall[CLICKS + SPANS - 1] + 1) / (overall[SHOWS + SPANS - 1] + 10)
    readiness = (min(totals[OWN], totals[SHOWN]) + 2) / (usual * totals[SHOWN] + 2) - 1
    for place in range(len(in_question(work))):
        work.table[place, column.readiness] = readiness
    for index in range(at(start), at(end)):
        place = work.places[at(shows.keys[index])]
        if place:
            row, show = work.table[place - 1], shows.records[index]
            then = 1000 * int(show["second"])
            left = freshness(activity, then, time)
            row[column.affinity] = left * show["surprise"] / (1 + left * show["doubt"] / 2)
            row[column.skipped] = left * show["skips"] / (left * show["skips"] + 0.5)
            row[column.times_shown] = left * show["count"]
            row[column.just_shown] = left / (1 + max(time - then, 0) / 600_000)


SIGNAL = Signal("repeats", COLUMNS, fill)
