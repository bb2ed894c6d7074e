"""A graph that was stored in format 1 keeps all its facts."""

import json
from pathlib import Path

import numpy as np
import pytest

from stream_hucb.graph.index import DELETED
from stream_hucb.storage import snapshot
from stream_hucb.storage.migrations.graph import from_format_1
from tests.graph.changes import graph_of

SAMPLES = Path(__file__).parents[1] / "formats" / "1"


@pytest.fixture
def migrated():
    with open(SAMPLES / "hucb.model", "rb") as file:
        [part] = snapshot.read(file)
    old, paths = part.state["state"]["model"]["graph"], part.state["settings"]["policy"]["meta_paths"]
    graph = graph_of(*paths, **{"policy.feature_dimensions": 3})
    state, histories = from_format_1(old, paths)
    graph.restore(state)
    return old, graph, histories


def test_nodes_keep_their_rows_keys_and_deletions(migrated):
    old, graph, _ = migrated
    for node_type, saved in old["nodes"].items():
        nodes, count = graph.nodes[node_type], len(saved["names"])
        assert all(nodes.find(name) == row for row, name in enumerate(saved["names"]) if name)
        for field in ("features", "keys", "alive"):
            assert np.array_equal(getattr(nodes.store.data, field)[:count], saved["arrays"][field])
        assert nodes.index.tombstones == saved["names"].count("")
    users, items = ([f"{letter}{number}" for number in range(30)] for letter in "ui")
    deleted = [*graph.users.find_all(users)[0], *graph.items.find_all(items)[0]].count(DELETED)
    assert deleted == graph.users.index.tombstones + graph.items.index.tombstones > 0


def test_edges_and_neighbours_are_as_they_were(migrated):
    old, graph, _ = migrated
    arrays = old["edges"]["arrays"]
    for (source_type, _), relation in list(graph.edges.relations.items())[2:]:
        assert graph.edges.count(relation)
        for row in range(len(graph.nodes[source_type])):
            start, length, _ = arrays["heads"][arrays["offsets"][relation] + row]
            columns = (
                arrays[name][start : start + length].tolist() for name in ("targets", "weights", "times")
            )
            assert graph.edges.of(relation, row) == list(zip(*columns, strict=True))
    for name, table in old["similarity"]["arrays"].items():
        assert np.array_equal(getattr(graph.similarity.store.data, name)[: len(table)], table)


def test_histories_are_handed_back(migrated):
    _, graph, histories = migrated
    own = histories.items[histories.users == graph.users.find("u1")]
    expected = json.loads((SAMPLES / "hucb.json").read_text())["history"]
    assert [graph.items.names[row] for row in own[::-1]] == expected
    assert graph.edges.count(graph.edges.relations["user", "item"]) == 0
