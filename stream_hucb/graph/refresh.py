"""Keeps a meta-path's neighbours up to date, a slice of work at a time.

A changed edge is traced back along the path to the nodes whose walks cross it. These get new norms, then new
neighbours, and pass the change on to the nodes most like them. Each stage is a queue without repeats, and the
earlier stages go first, so a bulk load finds each node's neighbours once.

On the usual paths, of one hop or there and back, similarity is mutual. There only the edge's own end walks
again, and what it finds is written into the others' rows. One of those walks again itself once a third of its
row has fallen below the best node that it left out.

The work is spread over turns. A turn empties the earlier stages, and finds the neighbours of the nodes that
waited for them when it began. So a change is through in three turns, even if the queues never empty.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from stream_hucb.config.core import GraphSettings
from stream_hucb.graph.edges import EdgeArrays, span
from stream_hucb.graph.pathsim import (
    PathArrays,
    find_neighbours,
    find_norm,
    is_mutual,
    score_again,
    tie_break,
)
from stream_hucb.kernels.jit import Flags, Ints, Singles, entry_point, inlined, kernel
from stream_hucb.kernels.store import Store

# Stage NORM + p traces back from the path's position p.
_NEIGHBOURS, _NORM = range(2)
# How far a change is followed: to the node itself; on to others, but not through hubs; through hubs too.
_OWN, _NEARBY, _EVERYWHERE = range(1, 4)
_HUB_DEGREE = 64
_MOST_ROWS_SEARCHED = 1024
_FIRST, _LAST = range(2)
# Work is counted in nodes whose neighbours are found. A step at an earlier stage costs far less.
_LEAST_WORK, _EARLY_STEP = 128, 1 / 8


@kernel
def _enqueue(path: PathArrays, stage: int, node: int, reach: int) -> None:
    if not path.queued[node, stage]:
        if path.waiting[stage]:
            path.behind[path.ends[stage, _LAST], stage] = node
        else:
            path.ends[stage, _FIRST] = node
        path.ends[stage, _LAST] = node
        path.waiting[stage] += 1
    path.queued[node, stage] = max(path.queued[node, stage], reach)


@entry_point
def mark_nodes(path: PathArrays, nodes: Ints) -> None:
    """Have the nodes' neighbours found afresh."""
    path.changes[0] += 1
    for node in nodes:
        _enqueue(path, _NORM, node, _NEARBY)


@inlined
def _beats(path: PathArrays, node: int, other: int, value: float, rival: int, rivals_value: float) -> bool:
    if value == rivals_value:
        return tie_break(path, node, other) > tie_break(path, node, rival)
    return value > rivals_value


@kernel
def _amend(
    path: PathArrays, neighbours: Ints, similarities: Singles, node: int, other: int, value: float, add: bool
) -> None:
    """Give `other` this similarity in the node's row. If it is not there, it joins only with `add`."""
    row, values = neighbours[node, path.column], similarities[node, path.column]
    last, place = len(row) - 1, 0
    while place <= last and row[place] != other:
        place += 1
    if place <= last and values[place] > 0:
        for later in range(place, last):
            row[later], values[later] = row[later + 1], values[later + 1]
        row[last], values[last] = 0, 0
    elif not add:
        return
    value = float(np.float32(value))
    path.bars[node] = max(path.bars[node], min(value, values[last]))
    if value > 0 and _beats(path, node, other, value, row[last], values[last]):
        place = last
        while place and _beats(path, node, other, value, row[place - 1], values[place - 1]):
            row[place], values[place] = row[place - 1], values[place - 1]
            place -= 1
        row[place], values[place] = other, value
    if values[last - len(row) // 3] < path.bars[node]:
        _enqueue(path, _NEIGHBOURS, node, _OWN)


@kernel
def _withdraw(
    path: PathArrays, edges: EdgeArrays, neighbours: Ints, similarities: Singles, node: int, middle: int
) -> None:
    """Take the node from the rows of those that it met through `middle`: its next walk may miss them."""
    back = edges.reverse[path.hops[0]]
    if back == path.hops[0]:
        _amend(path, neighbours, similarities, middle, node, 0.0, False)
    start, end = span(edges, back, middle)
    if len(path.hops) > 1 and end - start <= _MOST_ROWS_SEARCHED:
        for index in range(start, end):
            _amend(path, neighbours, similarities, edges.targets[index], node, 0.0, False)


@entry_point
def mark_edge(
    path: PathArrays,
    edges: EdgeArrays,
    neighbours: Ints,
    similarities: Singles,
    relation: int,
    source: int,
    target: int,
    removed: bool,
    lightly: bool,
) -> None:
    """Note a changed edge. `lightly` is for the steady flow of clicks: only its own end is refreshed."""
    path.changes[0] += 1
    first, reverse, mutual = path.hops[0], np.int64(edges.reverse[relation]), is_mutual(path, edges)
    reach = _OWN if lightly else _NEARBY if first in (relation, reverse) else _EVERYWHERE
    for position in range(1 if lightly or mutual else len(path.hops)):
        for way, node, other in ((relation, source, target), (reverse, target, source)):
            if path.hops[position] == way:
                _enqueue(path, _NORM + position, node, reach)
                if removed and mutual and not lightly:
                    _withdraw(path, edges, neighbours, similarities, node, other)


@entry_point
def drop_deleted(
    path: PathArrays, neighbours: Ints, similarities: Singles, alive: Flags, start: int, end: int
) -> None:
    """Take deleted nodes out of the rows of the nodes from `start` to `end`."""
    for node in range(start, end):
        for rank in range(neighbours.shape[2] - 1, -1, -1):
            other = neighbours[node, path.column, rank]
            if not alive[other] and similarities[node, path.column, rank] > 0:
                _amend(path, neighbours, similarities, node, other, 0.0, False)


@kernel
def _trace_back(path: PathArrays, edges: EdgeArrays, stage: int, node: int, reach: int) -> None:
    relation = path.hops[stage - _NORM - 1]
    if edges.reverse[relation] == relation:
        _enqueue(path, stage - 1, node, reach)
    start, end = span(edges, edges.reverse[relation], node)
    if reach == _EVERYWHERE or end - start <= _HUB_DEGREE:
        for index in range(start, end):
            _enqueue(path, stage - 1, edges.targets[index], reach)


@kernel
def _pass_on(path: PathArrays, nodes: Ints) -> None:
    for node in nodes:
        if path.fresh_at[node] != path.changes[0]:
            _enqueue(path, _NEIGHBOURS, node, _OWN)


@kernel
def _tell(
    path: PathArrays, neighbours: Ints, similarities: Singles, node: int, count: int, add: bool
) -> None:
    """Write the node's similarity to each of `path.nodes` into their rows, unless they find it themselves."""
    for place in range(count):
        other = path.nodes[place]
        if other != node and not path.queued[other, _NEIGHBOURS] and path.fresh_at[other] != path.changes[0]:
            _amend(path, neighbours, similarities, other, node, path.values[place], add)


@kernel
def _refresh(
    path: PathArrays, edges: EdgeArrays, neighbours: Ints, similarities: Singles, node: int, reach: int
) -> None:
    path.fresh_at[node] = path.changes[0]
    row, values = neighbours[node, path.column], similarities[node, path.column]
    mutual = is_mutual(path, edges)
    if reach > _OWN and mutual:
        _tell(path, neighbours, similarities, node, score_again(path, edges, node, row, values), False)
    elif reach > _OWN:
        _pass_on(path, row)
    count = find_neighbours(path, edges, node, row, values)
    if reach > _OWN and mutual:
        _tell(path, neighbours, similarities, node, count, True)
    elif reach > _OWN:
        _pass_on(path, path.nodes[:count])


@kernel
def _step(
    path: PathArrays, edges: EdgeArrays, neighbours: Ints, similarities: Singles, alive: Flags, stage: int
) -> None:
    node = path.ends[stage, _FIRST]
    path.ends[stage, _FIRST] = path.behind[node, stage]
    path.waiting[stage] -= 1
    reach, path.queued[node, stage] = path.queued[node, stage], 0
    if stage > _NORM:
        _trace_back(path, edges, stage, node, reach)
    elif stage == _NORM:
        before = path.norms[node]
        find_norm(path, edges, node)
        unchanged = path.norms[node] == before and not is_mutual(path, edges)
        _enqueue(path, _NEIGHBOURS, node, _OWN if unchanged else reach)
    else:
        path.owed[0] = max(path.owed[0] - 1, 0)
        if alive[node]:  # a deleted item keeps its row for its return
            _refresh(path, edges, neighbours, similarities, node, reach)


@entry_point
def work(
    path: PathArrays, edges: EdgeArrays, neighbours: Ints, similarities: Singles, alive: Flags, share: float
) -> bool:
    """Do this share of what is left of the turn; 1 ends it. Returns whether any node still waits."""
    left = float(path.owed[0])
    for stage in range(_NORM, len(path.waiting)):
        left += _EARLY_STEP * path.waiting[stage]
    budget = _LEAST_WORK + share * left
    while True:
        stage = len(path.waiting) - 1
        while stage >= 0 and not path.waiting[stage]:
            stage -= 1
        overdue = share == 1 and (stage > _NEIGHBOURS or path.owed[0] > 0)
        if stage < 0 or not (budget > 0 or overdue):
            break
        _step(path, edges, neighbours, similarities, alive, stage)
        budget -= 1 if stage == _NEIGHBOURS else _EARLY_STEP
    if share == 1:
        path.owed[0] = path.waiting[_NEIGHBOURS]
    return stage >= 0


def path_store(length: int, settings: GraphSettings, seed: int) -> Store[PathArrays]:
    """Its axis "nodes" must be longer than the most numerous of the path's node types."""
    stages = _NORM + length
    arrays = PathArrays(
        hops=np.zeros(length, np.int32),
        column=0,
        fan_out=settings.fan_out,
        seed=seed,
        norms=np.zeros(0),
        bars=np.zeros(0, np.float32),
        ends=np.zeros((stages, 2), np.int32),
        behind=np.zeros((0, stages), np.int32),
        queued=np.zeros((0, stages), np.uint8),
        waiting=np.zeros(stages, np.int64),
        owed=np.zeros(1, np.int64),
        changes=np.ones(1, np.int64),
        fresh_at=np.zeros(0, np.int64),
        mass=np.zeros(0),
        own=np.zeros(0),
        nodes=np.zeros(0, np.int32),
        values=np.zeros(0),
        reached=np.zeros(0, np.int32),
    )
    per_node = ("norms", "bars", "behind", "queued", "fresh_at")
    scratch = ("mass", "own", "nodes", "values", "reached")
    return Store(arrays, {"nodes": per_node + scratch}, ())


def list_queues(path: PathArrays) -> list[dict[str, Any]]:
    """For each stage, the nodes that wait, in order, and how far each one's change is to be followed."""
    queues = []
    for stage, waiting in enumerate(path.waiting.tolist()):
        nodes, node = np.empty(waiting, np.int32), path.ends[stage, _FIRST]
        for place in range(waiting):
            nodes[place], node = node, path.behind[node, stage]
        queues.append({"nodes": nodes, "reach": path.queued[nodes, stage]})
    return queues


def restore_queues(path: PathArrays, queues: Iterable[Mapping[str, Any]]) -> None:
    for stage, queue in enumerate(queues):
        if len(nodes := queue["nodes"]):
            path.waiting[stage], path.ends[stage] = len(nodes), nodes[[0, -1]]
            path.behind[nodes[:-1], stage], path.queued[nodes, stage] = nodes[1:], queue["reach"]
