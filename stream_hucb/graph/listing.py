"""A graph as the changes that would build it again. Deleted nodes and sessions are left out."""

from collections.abc import Iterator

from stream_hucb.events.fields import MAX_PROPERTIES
from stream_hucb.graph.graph import Graph
from stream_hucb.graph.links import PRINCIPALS
from stream_hucb.graph.nodes import Nodes
from stream_hucb.graph.properties import Value
from stream_hucb.storage.entries import EdgeChanged, NodeChanged


def contents(graph: Graph, feature_dimensions: int) -> Iterator[NodeChanged | EdgeChanged]:
    for node_type in PRINCIPALS:
        yield from _nodes(graph, node_type, feature_dimensions)
    for (source_type, target_type), relation in graph.edges.relations.items():
        if source_type <= target_type:  # each edge is kept both ways round
            yield from _edges(graph, source_type, target_type, relation)


def _living(nodes: Nodes) -> Iterator[tuple[str, int]]:
    alive = nodes.store.data.alive
    return ((name, row) for row, name in enumerate(nodes.names) if alive[row] and not nodes.is_session(row))


def _nodes(graph: Graph, node_type: str, feature_dimensions: int) -> Iterator[NodeChanged]:
    """A change for each time at which something that the node still has was said."""
    nodes = graph.nodes[node_type]
    data = nodes.store.data
    for name, row in _living(nodes):
        features = (data.features[row, :feature_dimensions] * data.lengths[row]).tolist()
        features_at = int(data.features_at[row]) if any(features) else None
        said: dict[int, dict[str, Value | None]] = {int(data.changed_at[row]): {}}
        if features_at is not None:
            said[features_at] = {}
        for key, (value, time) in graph.records[node_type].record(row).items():
            if key:
                said.setdefault(time, {})[key] = value
        for time, properties in sorted(said.items()):
            given, pairs = features if time == features_at else None, list(properties.items())
            for start in range(0, max(len(pairs), 1), MAX_PROPERTIES):
                yield NodeChanged(
                    node_type, name, time, given, False, dict(pairs[start : start + MAX_PROPERTIES]) or None
                )


def _edges(graph: Graph, source_type: str, target_type: str, relation: int) -> Iterator[EdgeChanged]:
    targets = graph.nodes[target_type]
    for name, row in _living(graph.nodes[source_type]):
        for target, weight, time in graph.edges.of(relation, row):
            if (source_type != target_type or row < target) and not targets.is_session(target):
                yield EdgeChanged(source_type, name, target_type, targets.names[target], time, weight, False)
