"""How well the item's learned vectors fit the visitor's latest acts, and their longer history."""

from stream_hucb.activity.arrays import LENGTH
from stream_hucb.kernels.jit import entry_point
from stream_hucb.kernels.vectors import dot
from stream_hucb.policies.fused.columns import Column, Places, Signal
from stream_hucb.policies.fused.vectors import MODELS, STEPS, fetch_ahead, sum_history
from stream_hucb.policies.fused.workspace import StateArrays, Workspace, in_question

COLUMNS = {"fits_recent": Column(), "fits_history": Column()}


@entry_point
def fill(known: StateArrays, work: Workspace, column: Places) -> None:
    vectors, trail, count = known.vectors, known.activity.trail, 0
    rows, targets = len(vectors.outputs), (column.fits_recent, column.fits_history)
    for item in trail.items[: min(trail.sizes[LENGTH], len(vectors.members))]:
        vectors.members[count] = item
        count += int(item < rows and vectors.squares[item, 0, 0] > 0)
    if not count:
        return
    fetch_ahead(vectors, vectors.inputs, vectors.members[:count])
    fetch_ahead(vectors, vectors.outputs, in_question(work))
    for model in range(MODELS):
        sum_history(vectors, model, min(count, STEPS[model]))
        for place, item in enumerate(in_question(work)):
            if 0 <= item < rows:
                work.table[place, targets[model]] = 0.5 * dot(
                    vectors.history[model], vectors.outputs[item, model]
                )


SIGNAL = Signal("similar histories", COLUMNS, fill, needs_interactions=True)
