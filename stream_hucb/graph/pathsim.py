"""One node's most similar nodes along a meta-path, by PathSim. The commuting matrix is never built.

S(a, b) = 2 C(a, b) / (C(a, a) + C(b, b)), where C counts weighted paths. C(a, a) is taken as the squared
length of a's walk to the middle of the path, which is the same on symmetric paths and is not zero on others.
A hop between nodes of one type may also stay put. A path of one hop (friends) is walked there and back, and
kept to direct neighbours.
"""

from typing import NamedTuple

import numpy as np

from stream_hucb.graph.edges import EdgeArrays, span
from stream_hucb.kernels.hashing import scramble, uniform
from stream_hucb.kernels.jit import Flags, Floats, Ints, Longs, Singles, inlined, kernel
from stream_hucb.kernels.selection import move_best_first

# Beyond the best K, this many candidates are kept, for exact rescoring and to pass changes on to.
SPARE_CANDIDATES = 44


class PathArrays(NamedTuple):
    hops: Ints  # relations
    column: int  # this path's place in the tables of neighbours
    fan_out: int
    seed: int
    norms: Floats  # C(a, a)
    bars: Singles  # the highest similarity known to be left out of a node's neighbours
    ends: Ints  # [stage]: the first and the last node that waits
    behind: Ints  # [node, stage]: the next in its queue
    queued: Flags  # [node, stage]
    waiting: Longs  # per stage
    owed: Longs  # [how many nodes must still get neighbours in this turn]
    changes: Longs  # [edge changes so far]
    fresh_at: Longs  # the count of changes at which a node's neighbours were found
    mass: Floats  # scratch, zero between walks
    own: Floats  # scratch, zero between walks
    nodes: Ints  # scratch: where a walk stands
    values: Floats  # scratch: with how much mass
    reached: Ints  # scratch


@inlined
def tie_break(path: PathArrays, source: int, node: int) -> float:
    return 1 + 1e-9 * uniform(path.seed + source, node)


@inlined
def _spread(path: PathArrays, node: int, mass: float, count: int) -> int:
    path.reached[count] = node
    count += int(path.mass[node] == 0 and mass > 0)
    path.mass[node] += mass
    return count


@inlined
def _there_and_back(path: PathArrays, edges: EdgeArrays) -> bool:
    return len(path.hops) == 2 and bool(edges.reverse[path.hops[0]] == path.hops[1])


@inlined
def is_mutual(path: PathArrays, edges: EdgeArrays) -> bool:
    """Whether similarity is the same both ways, and an edge changes only that of its own ends to others."""
    return len(path.hops) == 1 or _there_and_back(path, edges)


@kernel
def _hop(path: PathArrays, edges: EdgeArrays, hop: int, source: int, standing: int) -> int:
    relation = path.hops[hop]
    if standing > path.fan_out:
        for place in range(standing):
            path.values[place] *= tie_break(path, source, path.nodes[place])
        standing = move_best_first(path.nodes[:standing], path.values[:standing], path.fan_out)
    count = 0
    for place in range(standing):
        node, mass = path.nodes[place], path.values[place]
        if edges.reverse[relation] == relation:
            count = _spread(path, node, mass, count)
        start, end = span(edges, relation, node)
        # At a hub each source sees its own stretch of the list, so that no node is always left out.
        index = start if end - start <= path.fan_out else start + scramble(source, node) % (end - start)
        if end - start > path.fan_out and hop and _there_and_back(path, edges):
            # The walk only picks whom to rescore, and a node met elsewhere may well share this hub unseen.
            mass *= np.sqrt(path.fan_out / (end - start))
        for _ in range(min(end - start, path.fan_out)):
            count = _spread(path, edges.targets[index], mass * edges.weights[index], count)
            index = index + 1 if index + 1 < end else start
    for place in range(count):
        node = path.reached[place]
        path.nodes[place], path.values[place], path.mass[node] = node, path.mass[node], 0
    return count


@kernel
def _walk(path: PathArrays, edges: EdgeArrays, source: int, hops: int) -> int:
    """Leave the walk's ends in `nodes` and `values`, and return their number."""
    path.nodes[0], path.values[0], standing = source, 1, 1
    for hop in range(hops):
        standing = _hop(path, edges, hop, source, standing)
    return standing


@kernel
def find_norm(path: PathArrays, edges: EdgeArrays, source: int) -> None:
    norm = 0.0
    for place in range(_walk(path, edges, source, max(len(path.hops) // 2, 1))):
        norm += path.values[place] ** 2
    path.norms[source] = norm


@kernel
def _rescore(path: PathArrays, edges: EdgeArrays, source: int, count: int) -> None:
    """Count paths of two hops from both ends, which no hub in the middle cuts short."""
    relation = path.hops[0]
    stays = edges.reverse[relation] == relation
    start, end = span(edges, relation, source)
    start = max(start, end - 4 * path.fan_out)
    for index in range(start, end):
        path.own[edges.targets[index]] = edges.weights[index]
    if stays:
        path.own[source] = 1
    for place in range(count):
        node = path.nodes[place]
        paths = path.own[node] if stays else 0.0
        other_start, other_end = span(edges, relation, node)
        for index in range(max(other_start, other_end - 4 * path.fan_out), other_end):
            paths += path.own[edges.targets[index]] * edges.weights[index]
        path.values[place] = paths
    for index in range(start, end):
        path.own[edges.targets[index]] = 0
    if stays:
        path.own[source] = 0


@kernel
def _normalise(path: PathArrays, source: int, count: int) -> None:
    for place in range(count):
        node = path.nodes[place]
        similarity = 2 * path.values[place] / (path.norms[source] + path.norms[node])
        usable = node != source and similarity > 0  # also false for the NaN of an overflow
        path.values[place] = min(similarity, 1.0) * tie_break(path, source, node) if usable else 0


@kernel
def _rank(path: PathArrays, source: int, count: int, most: int) -> int:
    _normalise(path, source, count)
    return move_best_first(path.nodes[:count], path.values[:count], most)


@kernel
def score_again(
    path: PathArrays, edges: EdgeArrays, source: int, neighbours: Ints, similarities: Singles
) -> int:
    """On a mutual path, put the node's neighbours in `nodes` and what they are worth now in `values`."""
    count = 0
    while count < len(neighbours) and similarities[count] > 0:
        path.nodes[count] = neighbours[count]
        count += 1
    _rescore(path, edges, source, count)
    _normalise(path, source, count)
    return count


@kernel
def find_neighbours(
    path: PathArrays, edges: EdgeArrays, source: int, neighbours: Ints, similarities: Singles
) -> int:
    """Fill the two rows, best first, then zeros. Returns how many candidates lead `path.nodes`."""
    hops, kept = len(path.hops), len(neighbours) + SPARE_CANDIDATES
    count = _walk(path, edges, source, hops)
    there_and_back = _there_and_back(path, edges)
    if there_and_back and count > kept:
        count = _rank(path, source, count, kept)
    if is_mutual(path, edges):
        _rescore(path, edges, source, count)
    count = _rank(path, source, count, kept)
    for place in range(len(neighbours)):
        found = place < count and path.values[place] > 0
        neighbours[place] = path.nodes[place] if found else 0
        similarities[place] = path.values[place] if found else 0
    path.bars[source] = path.values[len(neighbours)] if count > len(neighbours) else 0
    return count
