"""A graph as the changes that would build it again, but for deleted nodes, whose ids are not kept."""

from collections.abc import Iterator

from stream_hucb.config.meta_paths import ITEM, USER
from stream_hucb.graph.edges import span
from stream_hucb.graph.graph import Graph
from stream_hucb.graph.nodes import Nodes
from stream_hucb.storage.entries import EdgeChanged, NodeChanged


def contents(graph: Graph, feature_dimensions: int) -> Iterator[NodeChanged | EdgeChanged]:
    for node_type in (USER, ITEM):
        yield from _nodes(graph, node_type, feature_dimensions)
    for (source_type, target_type), relation in graph.edges.relations.items():
        if source_type <= target_type:  # each edge is kept both ways round
            yield from _edges(graph, source_type, target_type, relation)


def _living(nodes: Nodes) -> Iterator[tuple[str, int]]:
    return ((name, row) for row, name in enumerate(nodes.names) if name)


def _nodes(graph: Graph, node_type: str, feature_dimensions: int) -> Iterator[NodeChanged]:
    nodes = graph.nodes[node_type]
    data = nodes.store.data
    for name, row in _living(nodes):
        features = data.features[row, :feature_dimensions].tolist()
        time = max(int(data.changed_at[row]), 0)
        yield NodeChanged(node_type, name, time, features if any(features) else None, False)


def _edges(graph: Graph, source_type: str, target_type: str, relation: int) -> Iterator[EdgeChanged]:
    data, names = graph.edges.store.data, graph.nodes[target_type].names
    for name, row in _living(graph.nodes[source_type]):
        places = slice(*span(data, relation, row))
        columns = (column[places].tolist() for column in (data.targets, data.times, data.weights))
        for target, time, weight in zip(*columns, strict=True):
            if source_type != target_type or row < target:
                yield EdgeChanged(source_type, name, target_type, names[target], time, weight, False)
