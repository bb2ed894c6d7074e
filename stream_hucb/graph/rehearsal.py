"""A few changes that take a blank graph through every one of its kernels, which no setting alters."""

from stream_hucb.config import Config
from stream_hucb.graph.graph import Graph
from stream_hucb.storage.entries import NodeChanged


def rehearse() -> Graph:
    config = Config().changed({"policy.meta_paths": ["user>item>tag>item"]})
    graph = Graph(config)
    graph.restore(Graph(config).state())
    for time, deleted in enumerate((False, True, False)):
        graph.change_node(NodeChanged("item", "a", time, None, deleted, {"tag": "a"}))
        graph.similarity.finish()
    graph.items.find("a")
    graph.items.find_all(["a"])
    return graph
