"""What an item consists of, as an arm-centric path sees it.

On `item>X>item` its attributes are its X nodes. On any other path they are items: itself and its top PathSim
neighbours. Two items are related as far as their attributes overlap, so no pair of items is ever stored.
"""

from typing import NamedTuple

import numpy as np

from stream_hucb.config import Config
from stream_hucb.config.meta_paths import ITEM, USER, MetaPath
from stream_hucb.graph.edges import EdgeArrays, span
from stream_hucb.graph.graph import Graph
from stream_hucb.graph.similarity import NeighbourArrays
from stream_hucb.kernels.jit import Ints, Singles, entry_point, inlined
from stream_hucb.kernels.store import Store

MOST_ATTRIBUTES = 128
_THROUGH_PATHSIM = -1


class AttributeArrays(NamedTuple):
    relations: Ints  # per arm-centric path, from items to their attribute nodes
    scales: Singles  # [item, path]: brings the item's edge weights to unit length
    nodes: Ints  # scratch
    weights: Singles  # scratch


def attribute_type(path: MetaPath) -> str:
    return path.types[1] if len(path.types) == 3 and path.types[1] != USER else ITEM


def attribute_store(config: Config, graph: Graph) -> Store[AttributeArrays]:
    types = [attribute_type(path) for path in config.policy.paths if not path.user_centric]
    relations = [_THROUGH_PATHSIM if end == ITEM else graph.edges.relations[ITEM, end] for end in types]
    arrays = AttributeArrays(
        np.array(relations, np.int32),
        np.zeros((0, len(types)), np.float32),
        np.zeros(MOST_ATTRIBUTES, np.int32),
        np.zeros(MOST_ATTRIBUTES, np.float32),
    )
    return Store(arrays, {"items": ["scales"]}, ["scales"])


@entry_point
def rescale(attributes: AttributeArrays, edges: EdgeArrays, item: int) -> None:
    for path, relation in enumerate(attributes.relations):
        if relation != _THROUGH_PATHSIM:
            start, end = span(edges, relation, item)
            squares = 0.0
            for index in range(start, min(end, start + MOST_ATTRIBUTES)):
                squares += np.float64(edges.weights[index]) ** 2
            attributes.scales[item, path] = 1 / np.sqrt(squares) if squares else 0


@inlined
def attributes_of(
    attributes: AttributeArrays, edges: EdgeArrays, near: NeighbourArrays, path: int, item: int
) -> tuple[Ints, Singles, np.float32, int]:
    """Nodes, weights, the weights' scale, and how many there are in all. Valid until the next call."""
    relation = attributes.relations[path]
    if relation != _THROUGH_PATHSIM:
        start, end = span(edges, relation, item)
        stop = min(end, start + MOST_ATTRIBUTES)
        return (
            edges.targets[start:stop],
            edges.weights[start:stop],
            attributes.scales[item, path],
            end - start,
        )
    attributes.nodes[0], attributes.weights[0], count, squares = item, 1, 1, 1.0
    for rank in range(min(near.items.shape[2], MOST_ATTRIBUTES - 1)):
        similarity = near.item_similarities[item, path, rank]
        if similarity > 0:
            attributes.nodes[count], attributes.weights[count] = near.items[item, path, rank], similarity
            count, squares = count + 1, squares + similarity * similarity
    count = count if count > 1 else 0
    return attributes.nodes[:count], attributes.weights[:count], np.float32(1 / np.sqrt(squares)), count


@inlined
def holders(
    attributes: AttributeArrays, edges: EdgeArrays, near: NeighbourArrays, path: int, node: int
) -> int:
    """About how many items have the attribute."""
    relation = attributes.relations[path]
    if relation == _THROUGH_PATHSIM:
        return int(near.items.shape[2])
    start, end = span(edges, edges.reverse[relation], node)
    return end - start
