"""Whether the item's latest visitors also had what this visitor had: the path user>item>user>item."""

import numpy as np

from stream_hucb.activity.arrays import LENGTH
from stream_hucb.kernels.arithmetic import at
from stream_hucb.kernels.jit import entry_point
from stream_hucb.kernels.lists import extent, fetch_ahead
from stream_hucb.policies.fused.columns import Column, Places, Signal
from stream_hucb.policies.fused.workspace import StateArrays, Workspace, in_question, visitor

COLUMNS = {"co_clicks": Column(0.4, 0.35, log=(1, 1)), "co_click_rate": Column(0.1, 0.35, log=(1, 10))}
_ITEMS, _VISITS = 64, 64


@entry_point
def fill(known: StateArrays, work: Workspace, column: Places) -> None:
    activity, marks, total, count = known.activity, work.visitor_marks, np.float32(0), 0
    trail, visits, met = activity.trail, activity.visits, work.visitors_met
    for item in in_question(work):
        if item >= 0:
            fetch_ahead(visits, item)
    for step in range(min(trail.sizes[LENGTH], _ITEMS)):
        start, end = extent(visits, trail.items[step])
        weight = trail.weights[step] / np.sqrt(np.float32(max(end - start, 1))) + np.float32(1e-20)
        total += trail.weights[step]
        for index in range(at(max(start, end - _VISITS)), at(end)):
            met[at(count)] = other = visits.keys[index]
            count += marks[at(other)] == 0
            marks[at(other)] += weight
    for other in met[:count]:  # one who takes everything counts for little
        first, last = extent(activity.acts, other)
        marks[at(other)] /= np.sqrt(np.float32(last - first + 1))
    if visitor(work) >= 0:
        marks[visitor(work)] = 0
    scale = 10 / np.sqrt(total + 1)
    for place, item in enumerate(in_question(work)):
        start, end = extent(visits, item) if item >= 0 and count else (0, 0)
        start, overlap = max(start, end - _VISITS), np.float32(0)
        for index in range(at(start), at(end)):
            overlap += marks[at(visits.keys[index])]
        work.table[place, column.co_clicks] = scale * overlap
        work.table[place, column.co_click_rate] = scale * overlap / (end - start + 2)
    for other in met[:count]:
        marks[at(other)] = 0


SIGNAL = Signal("user>item>user>item", COLUMNS, fill)
