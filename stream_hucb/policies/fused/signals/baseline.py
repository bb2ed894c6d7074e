"""What is the same for every item, and the two columns that the learner fills in itself."""

from stream_hucb.kernels.jit import entry_point
from stream_hucb.policies.fused.columns import Column, Places, Signal
from stream_hucb.policies.fused.workspace import StateArrays, Workspace, in_question

COLUMNS = {
    "bias": Column(-3.0, 2.0, bound=1),
    # Known only in a lesson: a score is for the top slot.
    "position": Column(0.0, 0.35, network=False),
    # What the network has learned from interactions.
    "next_item": Column(1.0, 0.3, network=False, bound=16),
}


@entry_point
def fill(known: StateArrays, work: Workspace, column: Places) -> None:
    for place in range(len(in_question(work))):
        work.table[place, column.bias] = 1


SIGNAL = Signal("baseline", COLUMNS, fill)
