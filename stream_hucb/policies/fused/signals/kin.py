"""What the visitor's kin did: the few others whose latest acts are most like theirs."""

import numpy as np

from stream_hucb.activity.kin import poll_kin
from stream_hucb.activity.statistics import AUDIENCE
from stream_hucb.kernels.jit import entry_point
from stream_hucb.policies.fused.columns import Column, Places, Signal
from stream_hucb.policies.fused.workspace import (
    StateArrays,
    Workspace,
    clear_tallies,
    in_question,
    now,
    tally_of,
    visitor,
)

COLUMNS = {
    "kin_votes": Column(log=(0.5, 30)),
    "kin_share": Column(log=(0.5, 500)),
    "kin_lift": Column(log=(0.5, 1000)),
    # The share again, stressing what they did soon after the act that they share, and what they did lately.
    "kin_next": Column(log=(0.5, 1000)),
    "kin_lately": Column(log=(0.5, 1000)),
}
_ALL, _NEXT, _LATELY = range(3)
_LATELY_MS = np.float32(3_600_000)


@entry_point
def fill(known: StateArrays, work: Workspace, column: Places) -> None:
    trail, total, time = known.activity.trail, np.float32(0), now(work)
    clear_tallies(work)
    for index in range(poll_kin(known.activity, visitor(work))):
        tally, vote, steps = (
            tally_of(work, trail.kin_items[index]),
            trail.kin_votes[index],
            trail.kin_steps[index],
        )
        tally[_ALL] += vote
        tally[_NEXT] += vote / np.float32(steps if steps > 0 else -4 * steps)
        tally[_LATELY] += vote * _LATELY_MS / (_LATELY_MS + np.float32(abs(time - trail.kin_times[index])))
        total += vote
    for place, item in enumerate(in_question(work)):
        row, tally = work.table[place], work.tallies[place + 1]
        if tally[_ALL]:
            row[column.kin_votes], row[column.kin_share] = tally[_ALL], tally[_ALL] / total
            row[column.kin_next], row[column.kin_lately] = tally[_NEXT] / total, tally[_LATELY] / total
            row[column.kin_lift] = tally[_ALL] / (known.activity.items.counts[item, AUDIENCE] + 3)


SIGNAL = Signal("user>item>user>item", COLUMNS, fill, needs_interactions=True)
