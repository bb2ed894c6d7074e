"""A graph and its changes in few words."""

import io

from stream_hucb import Config
from stream_hucb.graph.graph import Graph
from stream_hucb.storage import snapshot
from stream_hucb.storage.entries import EdgeChanged, NodeChanged

TAGS, FRIENDS, SHARED = "user>item>tag>item", "user>user>item", "user>item>user>item"


def settings(*paths, **changes):
    return Config().changed({"policy.meta_paths": paths, **changes})


def graph_of(*paths, **changes):
    return Graph(settings(*paths, **changes))


def put(graph, name, time=0, features=None, **properties):
    return graph.change_node(NodeChanged(*name.split(":"), time, features, False, properties or None))


def delete(graph, name, time):
    return graph.change_node(NodeChanged(*name.split(":"), time, None, True))


def edge(source, target, time=0, weight=1.0, deleted=False):
    return EdgeChanged(*source.split(":"), *target.split(":"), time, weight, deleted)


def join(graph, *arguments, **fields):
    return graph.change_edge(edge(*arguments, **fields))


def targets(graph, name, target_type):
    node_type, node_id = name.split(":")
    row, relation = graph.nodes[node_type].find(node_id), graph.edges.relations[node_type, target_type]
    return [graph.nodes[target_type].names[target] for target in graph.edges.targets(relation, row)]


def similar(graph, name, path=TAGS):
    return graph.neighbours(*name.split(":"))[path]


def release_expired(graph, now):
    for node_type, rows in graph.expired(now).items():
        graph.release(node_type, rows)


def digest(graph):
    return snapshot.digest([snapshot.Part("graph", 1, graph.state())])


def reloaded(graph, config):
    snapshot.write(file := io.BytesIO(), [snapshot.Part("graph", 1, graph.state())])
    [part] = snapshot.read(io.BytesIO(file.getvalue()))
    loaded = Graph(config)
    loaded.restore(part.state)
    return loaded
