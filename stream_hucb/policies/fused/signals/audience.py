"""Whether the item's latest visitors also had what this visitor had: the path user>item>user>item."""

import numpy as np

from stream_hucb.activity.arrays import LENGTH
from stream_hucb.kernels.arithmetic import at, log
from stream_hucb.kernels.jit import entry_point
from stream_hucb.kernels.knob import knob
from stream_hucb.kernels.lists import extent
from stream_hucb.policies.fused.columns import Column, Places, Signal
from stream_hucb.policies.fused.workspace import Known, Workspace, in_question, visitor

COLUMNS = {"co_clicks": Column(0.4, 0.35), "co_click_rate": Column(0.1, 0.35)}
_ITEMS, _VISITS = 64, knob("audience", 64)


@entry_point
def fill(known: Known, work: Workspace, column: Places) -> None:
    activity, marks, total = known.activity, work.visitor_marks, np.float32(0)
    trail, visits = activity.trail, activity.visits
    steps = min(trail.sizes[LENGTH], _ITEMS)
    for step in range(steps):
        start, end = extent(visits, trail.items[step])
        weight = trail.weights[step] / np.sqrt(np.float32(max(end - start, 1)))
        total += trail.weights[step]
        for index in range(at(max(start, end - _VISITS)), at(end)):
            marks[at(visits.keys[index])] += weight
    if visitor(work) >= 0:
        marks[visitor(work)] = 0
    for place, item in enumerate(in_question(work)[: len(work.items) if steps else 0]):
        start, end = extent(visits, item) if item >= 0 else (0, 0)
        start, overlap = max(start, end - _VISITS), np.float32(0)
        for index in range(at(start), at(end)):
            other = at(visits.keys[index])
            if marks[other]:  # one who takes everything counts for little
                first, last = extent(activity.acts, other)
                overlap += marks[other] / np.sqrt(np.float32(last - first + 1))
        if overlap:
            overlap *= 10 / np.sqrt(total + 1)
            work.table[place, column.co_clicks] = log(1 + overlap)
            work.table[place, column.co_click_rate] = log(1 + 10 * overlap / (end - start + 2))
    for step in range(steps):
        start, end = extent(visits, trail.items[step])
        for index in range(at(max(start, end - _VISITS)), at(end)):
            marks[at(visits.keys[index])] = 0


SIGNAL = Signal("user>item>user>item", COLUMNS, fill)
