"""A visitor's taste: a bounded sample of items that speak for them, each with a weight in several channels.

OWN has their acts, RECENT the latest few and LAST the latest. SHOWN has what they were shown, and SURPRISES
the same by how far the rewards were from what was expected. Each later channel has the acts of one circle:
the neighbours along a user-centric path and, for a new user, the closest neighbours of those.
"""

from typing import NamedTuple

import numpy as np

from stream_hucb.activity.arrays import LENGTH, RELATED, ActivityArrays
from stream_hucb.activity.shows import freshness, latest_shows
from stream_hucb.graph.similarity import NeighbourArrays
from stream_hucb.kernels.arithmetic import at
from stream_hucb.kernels.jit import Ints, Longs, Singles, inlined, kernel
from stream_hucb.kernels.lists import extent
from stream_hucb.kernels.store import zeros
from stream_hucb.kernels.vectors import padded

OWN, RECENT, LAST, SURPRISES, SHOWN, FIRST_CIRCLE = range(6)
MOST_NEIGHBOURS = 20
_MOST_ACTS, _MOST_SURPRISES = 64, 192
_STEP_BACK = 0.7
_ACTS_PER_NEIGHBOUR = 3
# For a user with few acts, this many of the closest neighbours each bring as many of their own.
_SECOND_RING, _FEW_ACTS = 8, 6


class Taste(NamedTuple):
    size: Longs  # [how many items]
    items: Ints
    weights: Singles  # [item, channel]
    totals: Singles  # [channel]: the sum of absolute weights
    sums: Singles  # scratch: [2, channel]
    features: Singles  # scratch: [channel]: the items' features, summed


def new_taste(circles: int, features: int) -> Taste:
    size = _MOST_ACTS + _MOST_SURPRISES + circles * (MOST_NEIGHBOURS * _ACTS_PER_NEIGHBOUR + _SECOND_RING**2)
    channels = padded(FIRST_CIRCLE + circles)
    return Taste(
        np.zeros(1, np.int64),
        np.zeros(size, np.int32),
        zeros((size, channels), np.float32),
        np.zeros(channels, np.float32),
        zeros((2, channels), np.float32),
        zeros((channels, padded(features)), np.float32),
    )


@inlined
def closeness(similarity: float) -> float:
    """Flatter than PathSim, which would let the one or two closest speak for a whole circle."""
    root = np.sqrt(similarity)
    return float(root * np.sqrt(root))


@inlined
def worth(activity: ActivityArrays, index: int, now: int) -> float:
    """What the act at this index of the pool says for its item."""
    act = activity.acts.records[at(index)]
    return freshness(activity, act["time"], now) if act["value"] >= 0 else 0.0


@inlined
def need_of_others(taste: Taste) -> float:
    """1 for a user with no acts; less as their own take over from their circles'."""
    return float(np.sqrt(5 / (5 + taste.totals[OWN])))


@inlined
def _weigh(taste: Taste, channel: int, weight: float) -> None:
    taste.weights[taste.size[0] - 1, channel] = weight
    taste.totals[channel] += abs(weight)


@inlined
def _add(taste: Taste, channel: int, item: int, weight: float) -> None:
    taste.items[taste.size[0]] = item
    taste.size[0] += 1
    _weigh(taste, channel, weight)


@kernel
def _add_circle(
    taste: Taste, activity: ActivityArrays, near: NeighbourArrays, circle: int, user: int, now: int
) -> None:
    acts, channel, ranks = activity.acts, FIRST_CIRCLE + circle, near.users.shape[2]
    for rank in range(min(ranks, MOST_NEIGHBOURS)):
        friend, weight = near.users[user, circle, rank], closeness(near.user_similarities[user, circle, rank])
        if weight == 0:
            break
        start, end = extent(acts, friend)
        for index in range(max(start, end - _ACTS_PER_NEIGHBOUR), end):
            _add(taste, channel, acts.keys[index], weight * worth(activity, index, now))
        for second in range(
            min(ranks, _SECOND_RING) if rank < _SECOND_RING and taste.totals[OWN] < _FEW_ACTS else 0
        ):
            other, similarity = (
                near.users[friend, circle, second],
                near.user_similarities[friend, circle, second],
            )
            start, end = extent(acts, other)
            if similarity > 0 and other != user and end > start:
                # A user who is reached through several friends gives another act each time.
                index = max(start, end - 1 - rank)
                share = weight * closeness(similarity) * worth(activity, index, now)
                _add(taste, channel, acts.keys[index], share)


@kernel
def gather_taste(taste: Taste, activity: ActivityArrays, near: NeighbourArrays, user: int, now: int) -> None:
    flat, trail, recent = taste.weights.reshape(-1), activity.trail, 1.0
    for index in range(taste.size[0] * len(taste.totals)):
        flat[index] = 0
    taste.size[0], taste.totals[:] = 0, 0
    for step in range(min(trail.sizes[LENGTH], _MOST_ACTS)):
        if step and (trail.times[step] != trail.times[step - 1] or step == trail.sizes[RELATED]):
            recent *= _STEP_BACK
        _add(taste, OWN, trail.items[step], trail.weights[step])
        _weigh(taste, RECENT, recent * trail.weights[step])
        _weigh(taste, LAST, trail.weights[step] if step < max(trail.sizes[RELATED], 1) else 0.0)
    start, end = latest_shows(activity, user)
    for index in range(max(start, end - _MOST_SURPRISES), end):
        show = activity.shows.records[at(index)]
        left = freshness(activity, 1000 * int(show["second"]), now)
        _add(taste, SHOWN, activity.shows.keys[at(index)], left)
        _weigh(taste, SURPRISES, left * show["surprise"] / max(np.sqrt(show["doubt"]), 1))
    for circle in range(near.users.shape[1] if user >= 0 else 0):
        _add_circle(taste, activity, near, circle, user, now)
