"""The shortlist as it is being filled, and the votes from which its personal part is chosen."""

from typing import NamedTuple

import numpy as np

from stream_hucb.activity.arrays import ActivityArrays
from stream_hucb.graph.edges import EdgeArrays
from stream_hucb.graph.similarity import NeighbourArrays
from stream_hucb.kernels.arithmetic import at, rough_log
from stream_hucb.kernels.hashing import scramble
from stream_hucb.kernels.jit import Flags, Ints, Longs, Singles, entry_point, inlined
from stream_hucb.kernels.selection import keep_best
from stream_hucb.kernels.store import Store

CHOSEN, VOTED = range(2)
# How far an item's acts of the last hours and days raise its votes: the power of their number.
_TREND = 0.2


class Sources(NamedTuple):
    activity: ActivityArrays
    edges: EdgeArrays
    near: NeighbourArrays
    # For each path of the form user>item>X>item: the relation from items to X.
    attributes: Ints


class Basket(NamedTuple):
    """Scratch space. `taken` and `votes` are zero between requests."""

    sizes: Longs
    chosen: Ints
    taken: Flags  # [item]: chosen, or excluded
    votes: Singles  # [item]
    voted: Ints
    values: Singles


def basket_store() -> Store[Basket]:
    arrays = Basket(
        sizes=np.zeros(2, np.int64),
        chosen=np.zeros(0, np.int32),
        taken=np.zeros(0, np.uint8),
        votes=np.zeros(0, np.float32),
        voted=np.zeros(0, np.int32),
        values=np.zeros(0, np.float32),
    )
    return Store(arrays, {"items": arrays._fields[1:]}, [])


@inlined
def vote(basket: Basket, item: int, weight: float) -> None:
    basket.voted[at(basket.sizes[VOTED])] = item
    basket.sizes[VOTED] += basket.votes[at(item)] == 0
    basket.votes[at(item)] += np.float32(weight) + np.float32(1e-12)


@inlined
def take(basket: Basket, allowed: Flags, item: int) -> None:
    if allowed[at(item)] and not basket.taken[at(item)]:
        basket.taken[at(item)], basket.chosen[basket.sizes[CHOSEN]] = 1, item
        basket.sizes[CHOSEN] += 1


@entry_point
def mark_taken(basket: Basket, rows: Ints, taken: int) -> None:
    for item in rows:
        if item >= 0:
            basket.taken[item] = taken


@entry_point
def take_voted(sources: Sources, basket: Basket, allowed: Flags, size: int) -> int:
    """Fill the shortlist up to `size` with the items that have most votes. Returns its length."""
    statistics, count = sources.activity.items, 0
    leader = statistics.leaders[1, 0]
    top = statistics.standing[leader - 1, 1] if leader else 0.0
    for item in basket.voted[: basket.sizes[VOTED]]:
        behind = min(top - statistics.standing[at(item), 1], 12.0)
        basket.voted[at(count)] = item
        basket.values[at(count)] = rough_log(basket.votes[at(item)]) - _TREND * 0.7 * behind
        count += int(allowed[at(item)] != 0) & int(basket.taken[at(item)] == 0)
        basket.votes[at(item)] = 0
    basket.sizes[VOTED], wanted = 0, max(size - basket.sizes[CHOSEN], 0)
    for item in basket.voted[: keep_best(basket.voted[:count], basket.values[:count], wanted)]:
        take(basket, allowed, item)
    return int(basket.sizes[CHOSEN])


@entry_point
def take_any(basket: Basket, allowed: Flags, pool: Ints, size: int, key: int) -> int:
    """Fill it up at random. A small pool is taken whole, and one that is mostly excluded still fills it."""
    for turn in range(2 * size if len(pool) > size else 0):
        if basket.sizes[CHOSEN] >= size:
            break
        take(basket, allowed, pool[scramble(key, turn) % len(pool)])
    for item in pool:
        if basket.sizes[CHOSEN] >= size:
            break
        take(basket, allowed, item)
    return int(basket.sizes[CHOSEN])
