"""The weighted items that speak for a user, in a list per channel: a bounded sample of the graph near them.

Channel OWN has their clicks, SURPRISES has their shows weighted by surprise, and each later channel has the
clicks of one circle: the neighbours along a user-centric path, and the closest neighbours of those.
"""

from typing import NamedTuple

import numpy as np

from stream_hucb.graph.edges import EdgeArrays, span
from stream_hucb.graph.graph import USER_TO_ITEM
from stream_hucb.graph.similarity import NeighbourArrays
from stream_hucb.kernels.jit import Floats, Ints, Singles, inlined, kernel
from stream_hucb.policies.fused.shows import ShowArrays, count_shows, read_show

OWN, SURPRISES, FIRST_CIRCLE = range(3)
MOST_NEIGHBOURS = 20
_MOST_CLICKS, _MOST_SURPRISES = 64, 192
_CLICKS_PER_NEIGHBOUR = 3
# This many of the closest neighbours each bring as many of their own.
_SECOND_RING = 8


class Witnesses(NamedTuple):
    items: Ints
    weights: Singles
    bounds: Ints  # channel c is bounds[c]:bounds[c + 1]
    totals: Floats  # per channel, the sum of absolute weights


class Moment(NamedTuple):
    user: int
    time: int
    half_life_ms: float
    # The user's edges to the items in question count only if they are older than this.
    asked_at: int
    item_count: int


def new_witnesses(circles: int) -> Witnesses:
    size = (
        _MOST_CLICKS + _MOST_SURPRISES + circles * (MOST_NEIGHBOURS * _CLICKS_PER_NEIGHBOUR + _SECOND_RING**2)
    )
    channels = FIRST_CIRCLE + circles
    return Witnesses(
        np.zeros(size, np.int32),
        np.zeros(size, np.float32),
        np.zeros(channels + 1, np.int32),
        np.zeros(channels),
    )


@inlined
def freshness(edges: EdgeArrays, index: int, moment: Moment) -> float:
    if moment.half_life_ms == np.inf:
        return 1.0
    return float(np.exp2(min(edges.times[index] - moment.time, 0) / moment.half_life_ms))


@inlined
def closeness(similarity: float) -> float:
    """Flatter than PathSim, which would let the one or two closest speak for a whole circle."""
    root = np.sqrt(similarity)
    return float(root * np.sqrt(root))


@inlined
def reports_the_reward(edges: EdgeArrays, index: int, moment: Moment, items: Ints) -> bool:
    if edges.times[index] >= moment.asked_at:
        for item in items:
            if item == edges.targets[index]:
                return True
    return False


@inlined
def _add(found: Witnesses, channel: int, item: int, weight: float) -> None:
    place = found.bounds[channel + 1]
    found.items[place], found.weights[place] = item, weight
    found.bounds[channel + 1] += 1
    found.totals[channel] += abs(weight)


@inlined
def _add_circle(
    found: Witnesses, edges: EdgeArrays, near: NeighbourArrays, circle: int, moment: Moment
) -> None:
    channel, ranks = FIRST_CIRCLE + circle, near.users.shape[2]
    for rank in range(min(ranks, MOST_NEIGHBOURS)):
        friend = near.users[moment.user, circle, rank]
        weight = closeness(near.user_similarities[moment.user, circle, rank])
        if weight == 0:
            break
        start, end = span(edges, USER_TO_ITEM, friend)
        for index in range(max(start, end - _CLICKS_PER_NEIGHBOUR), end):
            _add(found, channel, edges.targets[index], weight * freshness(edges, index, moment))
        for second in range(min(ranks, _SECOND_RING) if rank < _SECOND_RING else 0):
            other, similarity = (
                near.users[friend, circle, second],
                near.user_similarities[friend, circle, second],
            )
            if similarity > 0 and other != moment.user:
                start, end = span(edges, USER_TO_ITEM, other)
                if end > start:
                    # A user who is reached through several friends gives another click each time.
                    index = max(start, end - 1 - rank)
                    share = weight * closeness(similarity) * freshness(edges, index, moment)
                    _add(found, channel, edges.targets[index], share)


@kernel
def gather_witnesses(
    found: Witnesses, edges: EdgeArrays, near: NeighbourArrays, shows: ShowArrays, moment: Moment, items: Ints
) -> None:
    for channel in range(len(found.totals)):
        found.bounds[channel + 1], found.totals[channel] = found.bounds[channel], 0
        if moment.user < 0:
            continue
        if channel == OWN:
            start, end = span(edges, USER_TO_ITEM, moment.user)
            for index in range(max(start, end - _MOST_CLICKS), end):
                if not reports_the_reward(edges, index, moment, items):
                    _add(found, OWN, edges.targets[index], freshness(edges, index, moment))
        elif channel == SURPRISES:
            for age in range(min(count_shows(shows, moment.user), _MOST_SURPRISES)):
                item, surprise, kept = read_show(shows, moment.user, age)
                _add(found, SURPRISES, item, surprise * kept)
        else:
            _add_circle(found, edges, near, channel - FIRST_CIRCLE, moment)


@inlined
def need_of_others(found: Witnesses) -> float:
    """1 for a user with no clicks; less as their own clicks take over from their circles'."""
    return float(np.sqrt(5 / (5 + found.totals[OWN])))
