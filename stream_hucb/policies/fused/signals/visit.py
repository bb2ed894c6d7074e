"""The visit: the same for every item, so it counts only by changing how the network weighs other signals."""

from stream_hucb.activity.arrays import LENGTH
from stream_hucb.activity.statistics import VISIT_GAP_MS
from stream_hucb.kernels.arithmetic import log
from stream_hucb.kernels.jit import entry_point
from stream_hucb.policies.fused.columns import Column, Places, Signal
from stream_hucb.policies.fused.workspace import StateArrays, Workspace, in_question, now

COLUMNS = {
    "pause": Column(),
    "just_now": Column(),
    "last_gap": Column(),
    "visit_length": Column(),
    "history_length": Column(),
    "repeat_share": Column(),
}
_LATEST = 50


@entry_point
def fill(known: StateArrays, work: Workspace, column: Places) -> None:
    trail = known.activity.trail
    length = trail.sizes[LENGTH]
    if not length:
        return
    latest, repeats = trail.items[: min(length, _LATEST)], 0
    for item in latest:
        repeats, trail.marks[item] = repeats + trail.marks[item], 1
    for item in latest:
        trail.marks[item] = 0
    steps = 1
    while steps < len(latest) and trail.times[steps - 1] - trail.times[steps] < VISIT_GAP_MS:
        steps += 1
    gap = 0.2 * log(1 + max(trail.times[0] - trail.times[1], 0) / 10_000) if length > 1 else -1.0
    seconds = max(now(work) - trail.times[0], 0) / 1000
    for place in range(len(in_question(work))):
        row = work.table[place]
        row[column.pause], row[column.just_now] = 0.2 * log(1 + seconds / 10), 1 / (1 + seconds / 600)
        row[column.last_gap], row[column.visit_length] = gap, 0.5 * log(steps)
        row[column.history_length] = 0.4 * log(1 + length)
        row[column.repeat_share] = 3 * repeats / (len(latest) + 1)


SIGNAL = Signal("baseline", COLUMNS, fill)
