"""The acts on this very item of the user's neighbours along each user-centric path."""

import numpy as np

from stream_hucb.kernels.arithmetic import at
from stream_hucb.kernels.jit import entry_point
from stream_hucb.kernels.lists import extent
from stream_hucb.policies.fused.columns import Column, Places, Signal
from stream_hucb.policies.fused.taste import MOST_NEIGHBOURS, closeness, worth
from stream_hucb.policies.fused.workspace import StateArrays, Workspace, in_question, now, visitor

COLUMNS = {"circle_clicks": Column(0.5, 0.35, per="circle")}
_ACTS_PER_NEIGHBOUR = 64


@entry_point
def fill(known: StateArrays, work: Workspace, column: Places) -> None:
    acts, near, user = known.activity.acts, known.near, visitor(work)
    for circle in range(near.users.shape[1] if user >= 0 else 0):
        target = column.circle_clicks[circle]
        for rank in range(min(near.users.shape[2], MOST_NEIGHBOURS)):
            weight = closeness(near.user_similarities[user, circle, rank])
            if weight == 0:
                break
            start, end = extent(acts, near.users[user, circle, rank])
            for index in range(at(max(start, end - _ACTS_PER_NEIGHBOUR)), at(end)):
                place = work.places[at(acts.keys[index])]
                if place:
                    work.table[place - 1, target] += weight * worth(known.activity, index, now(work))
        for place in range(len(in_question(work))):
            work.table[place, target] = np.sqrt(work.table[place, target])


SIGNAL = Signal("circles", COLUMNS, fill)
