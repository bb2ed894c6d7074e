"""HUCB's base bandit (equations 3 to 6), in one form for every kind of meta-path.

An item is z = Σ M[a, j] (x_j, v_j) and a user is θ = Σ W[u, j] θ_j. An arm-centric path sets M, a
user-centric path sets W (factorUCB), neither is hLinUCB, and no hidden dimensions is LinUCB.
"""

from typing import NamedTuple

import numpy as np

from stream_hucb.events.fields import MAX_REWARD
from stream_hucb.graph.nodes import NodeArrays
from stream_hucb.graph.similarity import NeighbourArrays
from stream_hucb.kernels.hashing import uniform
from stream_hucb.kernels.jit import Flags, Floats, Ints, Longs, Singles, entry_point, inlined, kernel
from stream_hucb.kernels.vectors import dot, mix, prefetch
from stream_hucb.policies.base import ANONYMOUS
from stream_hucb.policies.ridge import absorb, forget, share_to_keep, variance

NO_PATH = -1
# A first hidden vector has this length, and leans this far from the direction that all of them share.
_FIRST_LENGTH, _FIRST_SCATTER = 0.3, 0.5
# The paper's projections: the longest hidden vector, and the longest θ that moves one.
_LONGEST_HIDDEN, _LONGEST_THETA = 1.0, 10.0
_SINGLES_PER_LINE = 16


class BanditArrays(NamedTuple):
    user_paths: Ints  # per base, its column in the table of neighbours, or NO_PATH
    item_paths: Ints
    features: int
    hidden: int
    alpha_theta: float
    alpha_v: float
    lambda_theta: float
    lambda_v: float
    beta: float
    half_life_ms: float
    slots: Ints  # at user + 1, and 0 for anonymous users: a slot, or 0 until they first learn
    used: Longs  # [slots in use]; slot 0 holds the prior
    user_blocks: Floats  # [slot, base, flat ridge block]
    user_times: Longs  # [slot, base]: when it last forgot
    item_blocks: Floats  # [item, base, ridge block]
    item_times: Longs
    # [item, base]: x and v, padded, then the lower triangle of C⁻¹. Scoring reads only this compact copy.
    item_rows: Singles
    counting: Ints  # 0, 1, 2, … for each dimension of z
    members: Ints  # scratch from here on: a node and its neighbours
    shares: Singles
    user_shares: Floats
    mixed: Floats  # the user's mixed block
    flat: Floats  # the same memory, in one row
    vector: Floats
    hidden_theta: Floats
    prior: Floats
    product: Floats
    pairs: Singles
    space: Floats


@kernel
def _first_hidden(key: int, base: int, target: Floats) -> None:
    length = 0.0
    for index in range(len(target)):
        target[index] = (index == 0) + _FIRST_SCATTER * (2 * uniform(key, 64 * base + index) - 1)
        length += target[index] ** 2
    for index in range(len(target)):
        target[index] *= _FIRST_LENGTH / np.sqrt(length)


@inlined
def _publish(model: BanditArrays, item: int, base: int) -> None:
    """Copy what scoring needs from the item's block to its row."""
    block, row, hidden = model.item_blocks[item, base], model.item_rows[item, base], model.hidden
    scale = _LONGEST_HIDDEN / max(np.sqrt(dot(block[hidden], block[hidden])), _LONGEST_HIDDEN)
    place = len(model.vector)
    for first in range(hidden):
        row[model.features + first] = scale * block[hidden, first]
        for second in range(first + 1):
            row[place] = block[first, second]
            place += 1


@entry_point
def update_item(model: BanditArrays, items: NodeArrays, item: int) -> None:
    for base in range(len(model.item_paths)):
        block = model.item_blocks[item, base]
        if model.hidden and block[0, 0] == 0:
            for index in range(model.hidden):
                block[index, index] = 1 / model.lambda_v
            _first_hidden(items.keys[item], base, block[model.hidden, : model.hidden])
            _publish(model, item, base)
        for index in range(model.features):
            model.item_rows[item, base, index] = items.features[item, index]


@inlined
def _gather(
    model: BanditArrays, node: int, neighbours: Ints, similarities: Singles, path: int, beta: float
) -> int:
    """The node's row of (1 − β) S + βI, where S is PathSim with rows that sum to 1. The node comes first."""
    count, total = 1, np.float32(1)
    if path != NO_PATH and node >= 0:
        while count <= neighbours.shape[2] and similarities[node, path, count - 1] > 0:
            total += similarities[node, path, count - 1]
            count += 1
    scale = np.float32(1 - beta) / total
    model.members[0], model.shares[0] = node, scale + beta
    for rank in range(1, count):
        model.members[rank] = neighbours[node, path, rank - 1]
        model.shares[rank] = scale * similarities[node, path, rank - 1]
    return count


@kernel
def _mix_user(model: BanditArrays, near: NeighbourArrays, user: int, base: int, with_variance: bool) -> None:
    count = _gather(model, user, near.users, near.user_similarities, model.user_paths[base], 0.0)
    for rank in range(count):
        member = model.members[rank]
        model.members[rank] = model.slots[member + 1] if member >= ANONYMOUS else 0
        model.user_shares[rank] = float(model.shares[rank]) ** 2
    blocks, split = model.user_blocks[:, base], len(model.flat) - len(model.vector)
    mix(model.flat[split:], blocks[:, split:], model.members[:count], model.shares)
    if with_variance:
        mix(model.flat[:split], blocks, model.members[:count], model.user_shares)
    for index in range(model.hidden):
        model.hidden_theta[index] = model.flat[split + model.features + index]


@inlined
def _mix_item(
    model: BanditArrays, near: NeighbourArrays, item: int, base: int, given: Singles, place: int
) -> int:
    """Leave z in `vector`. Returns how many `members` it mixes: none for an item without a row."""
    vector, count = model.vector, 0
    if item >= 0:
        count = _gather(model, item, near.items, near.item_similarities, model.item_paths[base], model.beta)
        mix(vector, model.item_rows[:, base], model.members[:count], model.shares)
    else:
        vector[:] = 0
        _first_hidden(-1 - item, base, vector[model.features : model.features + model.hidden])
    if not model.features + model.hidden:
        vector[0] = 1
    if len(given) and dot(given[place], given[place]) > 0:
        for index in range(model.features):
            if item >= 0:
                vector[index] += model.shares[0] * (given[place, index] - model.item_rows[item, base, index])
            else:
                vector[index] = given[place, index]
    return count


@inlined
def _prefetch_items(model: BanditArrays, near: NeighbourArrays, items: Ints, base: int) -> None:
    path = model.item_paths[base]
    for item in items:
        if item >= 0:
            for start in range(0, model.item_rows.shape[2], _SINGLES_PER_LINE):
                prefetch(model.item_rows[item, base, start:])
            for start in range(0, near.items.shape[2] if path != NO_PATH else 0, _SINGLES_PER_LINE):
                prefetch(near.items[item, path, start:])
                prefetch(near.item_similarities[item, path, start:])


@inlined
def _prefetch_neighbours(model: BanditArrays, near: NeighbourArrays, item: int, base: int) -> None:
    if item >= 0 and model.item_paths[base] != NO_PATH:
        for neighbour in near.items[item, model.item_paths[base]]:
            row = model.item_rows[neighbour, base]
            prefetch(row)
            prefetch(row[len(row) - 1 :])


@kernel
def score_bases(
    model: BanditArrays, near: NeighbourArrays, user: int, items: Ints, given: Singles, scores: Floats
) -> None:
    """Equation 6, for each base and item."""
    size, width = len(model.counting), len(model.vector)
    for base in range(len(scores)):
        _prefetch_items(model, near, items, base)
        _mix_user(model, near, user, base, True)
        pair = 0
        for first in range(model.hidden):
            for second in range(first + 1):
                model.pairs[pair] = (
                    model.hidden_theta[first] * model.hidden_theta[second] * (1 + (first != second))
                )
                pair += 1
        prior_width = np.sqrt(dot(model.hidden_theta, model.hidden_theta) / model.lambda_v)
        for place in range(len(items)):
            if place + 2 < len(items):
                _prefetch_neighbours(model, near, items[place + 2], base)
            count = _mix_item(model, near, items[place], base, given, place)
            hidden_width = np.float32(0 if count else prior_width)
            for rank in range(count if model.hidden else 0):
                spread = dot(model.pairs, model.item_rows[model.members[rank], base, width:])
                hidden_width += model.shares[rank] * np.sqrt(max(spread, np.float32(0)))
            theta_width = np.sqrt(variance(model.mixed, model.counting, model.vector, model.product))
            mean = dot(model.vector, model.mixed[size])
            scores[base, place] = mean + model.alpha_theta * theta_width + model.alpha_v * hidden_width


@kernel
def _learn_items(model: BanditArrays, keys: Ints, base: int, count: int, surprise: float, time: int) -> None:
    hidden, theta = model.hidden, model.hidden_theta
    shrink = _LONGEST_THETA / max(np.sqrt(dot(theta, theta)), _LONGEST_THETA)
    for rank in range(count):
        for row in range(hidden + 1):
            prefetch(model.item_blocks[model.members[rank], base, row])
    for rank in range(count):
        item, share = model.members[rank], shrink * model.shares[rank]
        block = model.item_blocks[item, base]
        if model.half_life_ms < np.inf:
            keep = share_to_keep(time - model.item_times[item, base], model.half_life_ms)
            if keep < 1:
                model.item_times[item, base] = time
                _first_hidden(keys[item], base, model.prior[:hidden])
                forget(block, model.lambda_v, keep, model.prior, model.space)
        # `surprise` was measured with the row's v, which is projected and has not forgotten.
        difference = -dot(theta, block[hidden])
        for index in range(hidden):
            difference += theta[index] * model.item_rows[item, base, model.features + index]
        own_surprise = shrink * surprise + share * difference
        absorb(block, model.counting[:hidden], theta, share, own_surprise, model.product[: len(theta)])
        _publish(model, item, base)


@kernel
def _own_slot(model: BanditArrays, user: int, time: int) -> int:
    if not model.slots[user + 1]:
        slot = model.slots[user + 1] = model.used[0]
        model.used[0] += 1
        for base in range(len(model.user_paths)):
            model.user_times[slot, base] = time
            for index in range(len(model.flat)):
                model.user_blocks[slot, base, index] = model.user_blocks[0, base, index]
    return int(model.slots[user + 1])


@entry_point
def learn_bases(
    model: BanditArrays,
    user_matrices: Floats,
    near: NeighbourArrays,
    alive_users: Flags,
    item_keys: Ints,
    user: int,
    item: int,
    given: Singles,
    place: int,
    reward: float,
    time: int,
) -> int:
    """Equation 5, for each base. `user_matrices` is `user_blocks`, not flat. Returns the slots in use."""
    rows = model.counting
    for base in range(len(model.user_paths)):
        _mix_user(model, near, user, base, False)
        count = _mix_item(model, near, item, base, given, place)
        surprise = reward - min(max(dot(model.vector, model.mixed[len(rows)]), -MAX_REWARD), MAX_REWARD)
        if model.hidden:
            _learn_items(model, item_keys, base, count, surprise, time)
        for rank in range(
            _gather(model, user, near.users, near.user_similarities, model.user_paths[base], 0.0)
        ):
            if rank and not alive_users[model.members[rank]]:
                continue
            slot, share = _own_slot(model, model.members[rank], time), float(model.shares[rank])
            block, own_surprise = user_matrices[slot, base], surprise
            keep = share_to_keep(time - model.user_times[slot, base], model.half_life_ms)
            if keep < 1:
                model.user_times[slot, base], model.prior[:] = time, 0
                own_surprise += share * dot(model.vector, block[len(rows)])
                forget(block, model.lambda_theta, keep, model.prior, model.space)
                own_surprise -= share * dot(model.vector, block[len(rows)])
            absorb(block, rows, model.vector, share, own_surprise, model.product)
    return int(model.used[0])
