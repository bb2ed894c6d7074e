"""What the visitor's kin did: the few others whose latest acts are most like theirs."""

from stream_hucb.activity.kin import poll_kin
from stream_hucb.activity.statistics import AUDIENCE
from stream_hucb.kernels.arithmetic import log
from stream_hucb.kernels.jit import entry_point
from stream_hucb.policies.fused.columns import Column, Places, Signal
from stream_hucb.policies.fused.workspace import (
    Known,
    Workspace,
    clear_tallies,
    in_question,
    tally_of,
    visitor,
)

COLUMNS = {"kin_votes": Column(), "kin_share": Column(), "kin_lift": Column()}


@entry_point
def fill(known: Known, work: Workspace, column: Places) -> None:
    trail, total = known.activity.trail, 0.0
    clear_tallies(work)
    for vote in range(poll_kin(known.activity, visitor(work))):
        tally_of(work, trail.kin_items[vote])[0] += trail.kin_votes[vote]
        total += trail.kin_votes[vote]
    for place, item in enumerate(in_question(work)):
        row, votes = work.table[place], work.tallies[place + 1, 0]
        if votes:
            row[column.kin_votes] = 0.5 * log(1 + 30 * votes)
            row[column.kin_share] = 0.5 * log(1 + 500 * votes / total)
            row[column.kin_lift] = 0.5 * log(
                1 + 1000 * votes / (known.activity.items.counts[item, AUDIENCE] + 3)
            )


SIGNAL = Signal("user>item>user>item", COLUMNS, fill, needs_interactions=True)
