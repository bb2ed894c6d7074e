"""How the item's features line up with those of the visitor's taste."""

import numpy as np

from stream_hucb.kernels.jit import entry_point
from stream_hucb.kernels.vectors import add_scaled, clear, dot
from stream_hucb.policies.fused.columns import Column, Places, Signal
from stream_hucb.policies.fused.taste import FIRST_CIRCLE, OWN, SURPRISES, need_of_others
from stream_hucb.policies.fused.workspace import StateArrays, Workspace, in_question

COLUMNS = {
    "feature_clicks": Column(0.3, 0.35),
    "feature_surprises": Column(0.3, 0.35, network=False),
    "circle_features": Column(0.1, 0.35, per="circle"),
}


@entry_point
def fill(known: StateArrays, work: Workspace, column: Places) -> None:
    taste, need = work.taste, need_of_others(work.taste)
    for channel in range(FIRST_CIRCLE + len(column.circle_features) if work.features.shape[1] else 0):
        total = taste.totals[channel]
        if channel == OWN:
            target, scale = column.feature_clicks, 2 / (total + 2)
        elif channel == SURPRISES:
            target, scale = column.feature_surprises, 1 / np.sqrt(1 + 0.4 * total)
        elif channel >= FIRST_CIRCLE:
            target, scale = column.circle_features[channel - FIRST_CIRCLE], need * 2 / (total + 1)
        else:
            continue
        liked = taste.features[channel]
        clear(liked)
        for member in range(taste.size[0]):
            if taste.weights[member, channel]:
                add_scaled(liked, known.items.features[taste.items[member]], taste.weights[member, channel])
        for place in range(len(in_question(work))):
            work.table[place, target] = scale * dot(work.features[place], liked)


SIGNAL = Signal("features", COLUMNS, fill)
