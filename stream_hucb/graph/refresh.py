"""Keeps a meta-path's neighbours up to date, a slice of work at a time.

A changed edge is traced back along the path to the nodes whose walks cross it. These get new norms, then new
neighbours, and pass the change on to the nodes most like them. Each stage is a queue without repeats, and the
earlier stages go first, so a bulk load finds each node's neighbours once.

The work is spread over turns. A turn empties the earlier stages, and finds the neighbours of the nodes that
waited for them when it began. So a change is through in three turns, even if the queues never empty.
"""

import numpy as np

from stream_hucb.config.core import GraphSettings
from stream_hucb.graph.edges import EdgeArrays, span
from stream_hucb.graph.pathsim import PathArrays, find_neighbours, find_norm
from stream_hucb.kernels.jit import Ints, Singles, entry_point, kernel
from stream_hucb.kernels.store import Store

# Stage NORM + p traces back from the path's position p.
_NEIGHBOURS, _NORM = range(2)
# How far a change is followed: to the node itself; on to others, but not through hubs; through hubs too.
_OWN, _NEARBY, _EVERYWHERE = range(1, 4)
_HUB_DEGREE = 64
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
def mark_edge(
    path: PathArrays, reverse: Ints, relation: int, source: int, target: int, lightly: bool
) -> None:
    """Note a changed edge. `lightly` is for the steady flow of clicks: only its own end is refreshed."""
    path.changes[0] += 1
    first = path.hops[0]
    reach = _OWN if lightly else _NEARBY if relation == first or relation == reverse[first] else _EVERYWHERE
    for position in range(1 if lightly else len(path.hops)):
        if path.hops[position] == relation:
            _enqueue(path, _NORM + position, source, reach)
        if path.hops[position] == reverse[relation]:
            _enqueue(path, _NORM + position, target, reach)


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
def _step(path: PathArrays, edges: EdgeArrays, neighbours: Ints, similarities: Singles, stage: int) -> None:
    node = path.ends[stage, _FIRST]
    path.ends[stage, _FIRST] = path.behind[node, stage]
    path.waiting[stage] -= 1
    reach, path.queued[node, stage] = path.queued[node, stage], 0
    if stage > _NORM:
        _trace_back(path, edges, stage, node, reach)
    elif stage == _NORM:
        before = path.norms[node]
        find_norm(path, edges, node)
        _enqueue(path, _NEIGHBOURS, node, _OWN if path.norms[node] == before else reach)
    else:
        path.fresh_at[node], path.owed[0] = path.changes[0], max(path.owed[0] - 1, 0)
        row = neighbours[node, path.column]
        if reach > _OWN:
            _pass_on(path, row)
        count = find_neighbours(path, edges, node, row, similarities[node, path.column])
        if reach > _OWN:
            _pass_on(path, path.nodes[:count])


@entry_point
def work(path: PathArrays, edges: EdgeArrays, neighbours: Ints, similarities: Singles, share: float) -> bool:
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
        _step(path, edges, neighbours, similarities, stage)
        budget -= 1 if stage == _NEIGHBOURS else _EARLY_STEP
    if share == 1:
        path.owed[0] = path.waiting[_NEIGHBOURS]
    return stage >= 0


def path_store(hops: list[int], column: int, settings: GraphSettings, seed: int) -> Store[PathArrays]:
    """Its axis "nodes" must be longer than the most numerous of the path's node types."""
    stages = _NORM + len(hops)
    arrays = PathArrays(
        hops=np.array(hops, np.int32),
        column=column,
        fan_out=settings.fan_out,
        seed=seed,
        norms=np.zeros(0),
        ends=np.zeros((stages, 2), np.int32),
        behind=np.zeros((0, stages), np.int32),
        queued=np.zeros((0, stages), np.uint8),
        waiting=np.zeros(stages, np.int64),
        owed=np.zeros(1, np.int64),
        changes=np.zeros(1, np.int64),
        fresh_at=np.zeros(0, np.int64),
        mass=np.zeros(0),
        own=np.zeros(0),
        nodes=np.zeros(0, np.int32),
        values=np.zeros(0),
        reached=np.zeros(0, np.int32),
    )
    per_node = ("norms", "behind", "queued", "fresh_at")
    scratch = ("mass", "own", "nodes", "values", "reached")
    return Store(arrays, {"nodes": per_node + scratch}, (*per_node, "ends", "waiting", "owed", "changes"))
