"""Item vectors: two small models of which item follows a history, one short-sighted and one long-sighted.

A history is the weighted sum of its items' input vectors, and an item's fit is the product of that with its
output vector. They learn by a softmax against items that others chose at about the same time, so a fit says
what popularity does not. An act is learned only once the visitor has moved on, or when it is replayed, as
a few are for each new one: learned at once, it would give away the slate that led to it.
"""

from typing import NamedTuple

import numpy as np

from stream_hucb.activity.arrays import ActivityArrays
from stream_hucb.kernels.arithmetic import at
from stream_hucb.kernels.hashing import scramble, uniform
from stream_hucb.kernels.jit import Ints, Longs, Singles, entry_point, inlined, kernel
from stream_hucb.kernels.lists import extent
from stream_hucb.kernels.store import Store, zeros
from stream_hucb.kernels.vectors import add_scaled, dot, mix, prefetch

SIZE, MODELS = 32, 2
# For each model: what an act weighs for each step back, and how many steps it sees.
STEP_BACK, STEPS = (0.7, 0.97), (8, 48)
_RIVALS, _REPLAYS = 16, 3
_RATE, _FIRST_SCALE = 0.05, 0.1
_FIRST_SQUARES = 0.1
# Rivals are drawn from this many latest acts, and replays from the visitors of this many.
_NEARBY, REMEMBERED = 8192, 1 << 17


class VectorArrays(NamedTuple):
    inputs: Singles  # [item, model]
    outputs: Singles
    # [item, model, input or output]: Adagrad's sum of squared gradients; 0 until the item's first act.
    squares: Singles
    acts: Longs  # [how many were learned]
    nearby: Ints  # a ring of the latest acts' items
    visitors: Ints  # a ring of the latest acts' visitors; -1 for one who was erased
    members: Ints  # scratch from here on
    shares: Singles
    chosen: Ints
    errors: Singles
    history: Singles  # [model]
    change: Singles


def vector_store() -> Store[VectorArrays]:
    arrays = VectorArrays(
        inputs=np.zeros((0, MODELS, SIZE), np.float32),
        outputs=np.zeros((0, MODELS, SIZE), np.float32),
        squares=np.zeros((0, MODELS, 2), np.float32),
        acts=np.zeros(1, np.int64),
        nearby=np.zeros(_NEARBY, np.int32),
        visitors=np.zeros(0, np.int32),
        members=np.zeros(max(STEPS), np.int32),
        shares=np.zeros(max(STEPS), np.float32),
        chosen=np.zeros(1 + _RIVALS, np.int32),
        errors=np.zeros(1 + _RIVALS, np.float32),
        history=zeros((MODELS, SIZE), np.float32),
        change=zeros((SIZE,), np.float32),
    )
    return Store(arrays, {"items": arrays._fields[:3], "acts": ["visitors"]}, arrays._fields[:6])


def make_room(store: Store[VectorArrays], items: int) -> None:
    """For one more act. Tables grow only once there are interactions to learn from."""
    store.fit("items", items)
    store.fit("acts", min(store.data.acts.item(0) + 1, REMEMBERED))


@inlined
def sum_history(vectors: VectorArrays, model: int, count: int) -> None:
    """From the first `count` of `members`, latest first, into `history`. Leaves their weights in `shares`."""
    share, squares = 1.0, 0.0
    for step in range(count):
        vectors.shares[step], squares = share, squares + share * share
        share *= STEP_BACK[model]
    scale = np.float32(1 / np.sqrt(max(squares, 1.0)))
    for step in range(count):
        vectors.shares[step] *= scale
    mix(vectors.history[model], vectors.inputs[:, model], vectors.members[:count], vectors.shares)


@inlined
def fetch_ahead(vectors: VectorArrays, table: Singles, items: Ints) -> None:
    for item in items:
        if 0 <= item < len(table):
            prefetch(vectors.squares[at(item)])
            for line in range(0, MODELS * SIZE, SIZE // 2):
                prefetch(table[at(item), line // SIZE, line % SIZE :])


@inlined
def _step(
    vector: Singles, squares: Singles, side: int, direction: Singles, size: float, factor: float
) -> None:
    """Adagrad, with one sum for the whole vector. `size` is the mean square of `direction`."""
    squares[side] += np.float32(factor * factor * size)
    rate = np.float32(_RATE) / np.sqrt(squares[side])
    add_scaled(vector, direction, np.float32(factor) * rate)


@kernel
def _teach(vectors: VectorArrays, activity: ActivityArrays, start: int, end: int, key: int) -> None:
    """The acts from `start` to before `end` were followed by the one at `end`."""
    acts, chosen, errors, count = activity.acts, vectors.chosen, vectors.errors, 0
    for index in range(end - 1, max(start, end - len(vectors.members)) - 1, -1):
        vectors.members[count] = acts.keys[at(index)]
        count += int(acts.records[at(index)]["value"] >= 0)
    item = acts.keys[end]
    if not count or acts.records[end]["value"] < 0:
        return
    chosen[0] = item
    for rival in range(1, len(chosen)):
        chosen[rival] = vectors.nearby[scramble(key, rival) % min(vectors.acts[0], _NEARBY)]
    fetch_ahead(vectors, vectors.inputs, vectors.members[:count])
    fetch_ahead(vectors, vectors.outputs, chosen)
    _meet(vectors, item, key)
    for member in vectors.members[:count]:
        _meet(vectors, member, key)
    for model in range(MODELS):
        history, seen, total = vectors.history[model], min(count, STEPS[model]), np.float32(0)
        sum_history(vectors, model, seen)
        for rival, other in enumerate(chosen):
            fit = min(max(dot(history, vectors.outputs[at(other), model]), np.float32(-30)), np.float32(30))
            usable = rival == 0 or (other != item and _is_met(vectors, other))
            errors[rival] = np.exp(fit) if usable else 0
            total += errors[rival]
        for rival in range(len(chosen)):
            errors[rival] = np.float32(rival == 0) - errors[rival] / total
        mix(vectors.change, vectors.outputs[:, model], chosen, errors)
        size = dot(history, history) / SIZE
        for rival, other in enumerate(chosen):
            if errors[rival]:
                output = vectors.outputs[at(other), model]
                _step(output, vectors.squares[at(other), model], 1, history, size, errors[rival])
        size = dot(vectors.change, vectors.change) / SIZE
        for step in range(seen):
            member = at(vectors.members[step])
            _step(
                vectors.inputs[member, model],
                vectors.squares[member, model],
                0,
                vectors.change,
                size,
                vectors.shares[step],
            )


@inlined
def _is_met(vectors: VectorArrays, item: int) -> bool:
    return bool(item < len(vectors.squares) and vectors.squares[at(item), 0, 0] > 0)


@inlined
def _meet(vectors: VectorArrays, item: int, key: int) -> None:
    if not _is_met(vectors, item):
        vectors.squares[item] = _FIRST_SQUARES
        for index in range(MODELS * SIZE):
            value = _FIRST_SCALE * np.sqrt(3) * (2 * uniform(key + item, -1 - index) - 1)
            vectors.inputs[item, index // SIZE, index % SIZE] = value
            vectors.outputs[item, index // SIZE, index % SIZE] = value


@entry_point
def learn_act(
    vectors: VectorArrays, activity: ActivityArrays, visitor: int, item: int, key: int, replays: bool
) -> None:
    """The visitor's next act, which is not yet in their history, is on this item."""
    learned = vectors.acts[0]
    vectors.nearby[learned % _NEARBY], vectors.visitors[learned % REMEMBERED] = item, visitor
    vectors.acts[0] += 1
    start, end = extent(activity.acts, visitor)
    for replay in range(1 + _REPLAYS * replays):
        index = end - 1
        if replay:
            key = scramble(key, 0)
            other = vectors.visitors[key % min(learned + 1, REMEMBERED)]
            start, end = extent(activity.acts, other) if other >= 0 else (0, 0)
            index = start + 1 + scramble(key, -1) % max(end - start - 1, 1)
        if end - start > 1:
            _teach(vectors, activity, start, index, key >> 1)
