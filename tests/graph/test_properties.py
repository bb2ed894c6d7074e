"""Properties, and meta-paths that come and go."""

from itertools import permutations

import numpy as np
import pytest

from stream_hucb.graph.graph import MOST_UNUSED_EDGE_TYPES
from stream_hucb.graph.listing import contents
from stream_hucb.storage.entries import NodeChanged
from tests.graph.changes import FRIENDS, SHARED, TAGS, delete, graph_of, join, put, settings, similar, targets

BRANDS = "user>item>brand>item"


def test_each_property_keeps_its_latest_value_in_any_order():
    changes = [
        lambda graph: put(graph, "item:a", 1, [1, 0], tag=["x", "y"], price=1.0, title="A"),
        lambda graph: put(graph, "item:a", 2, tag=["y", "z"], price=None),
        lambda graph: delete(graph, "item:a", 3),
        lambda graph: put(graph, "item:a", 4, stock=True),
    ]
    for order in permutations(changes):
        graph = graph_of(TAGS, **{"policy.feature_dimensions": 2})
        for change in order:
            change(graph)
        assert graph.properties("item", "a") == {"tag": ["y", "z"], "title": "A", "stock": True}
        assert sorted(targets(graph, "item:a", "tag")) == ["y", "z"]
        assert graph.items.store.data.features[0, 0] == 1


@pytest.mark.parametrize("from_the_start", [True, False])
def test_a_property_replaces_earlier_edges_and_yields_to_later_ones(from_the_start):
    changes = [
        lambda graph: join(graph, "tag:early", "item:a", 1),
        lambda graph: put(graph, "item:a", 2, tag=["stays", "goes"]),
        lambda graph: join(graph, "item:a", "tag:late", 3),
        lambda graph: join(graph, "item:a", "tag:goes", 3, deleted=True),
    ]
    for order in permutations(changes):
        graph = graph_of(TAGS) if from_the_start else graph_of()
        for change in order:
            change(graph)
        graph.set_paths(settings(TAGS))
        assert sorted(targets(graph, "item:a", "tag")) == ["late", "stays"]


@pytest.mark.parametrize(
    ("value", "expected"),
    [("007", ["007"]), (7.0, ["7"]), (2.5, ["2.5"]), (True, ["true"]), ("", []), ([], []), (None, [])],
)
def test_the_attribute_that_a_value_stands_for(value, expected):
    graph = graph_of(TAGS)
    put(graph, "item:a", 1, tag="old")
    put(graph, "item:a", 2, tag=value)
    assert targets(graph, "item:a", "tag") == expected


def test_users_have_attributes_too_but_a_property_is_never_history():
    path = "user>city>user>item"
    graph = graph_of(path, "user>item>user>item")
    for name in "uv":
        put(graph, f"user:{name}", city="Oslo", item="a")
    graph.similarity.finish()
    assert similar(graph, "user:u", path) == {"v": pytest.approx(1)}
    assert targets(graph, "user:u", "item") == []


def test_a_property_that_no_path_uses_makes_no_nodes():
    graph = graph_of(TAGS)
    put(graph, "item:a", title="A")
    assert graph.nodes.keys() == {"user", "item", "tag"}


def test_a_listing_builds_the_same_graph():
    graph, copy = (graph_of(TAGS, **{"policy.feature_dimensions": 1}) for _ in range(2))
    put(graph, "item:a", 1, [1], tag=["x", "y"], price=2.0)
    put(graph, "item:a", 5, price=None, stock=True)
    put(graph, "user:u", 2, city="Oslo")
    join(graph, "item:a", "shop:s", 3, weight=2.0)
    join(graph, "item:a", "tag:z", 4)
    for change in contents(graph, 1):
        (copy.change_node if isinstance(change, NodeChanged) else copy.change_edge)(change)
    assert list(contents(copy, 1)) == list(contents(graph, 1))
    assert copy.properties("item", "a") == {"tag": ["x", "y"], "stock": True}
    assert (targets(copy, "item:a", "tag"), targets(copy, "item:a", "shop")) == (["x", "y", "z"], ["s"])


def test_a_new_path_is_worked_in_by_slices_and_the_others_stay():
    graph = graph_of(FRIENDS, TAGS)
    for number in range(4000):
        put(graph, f"item:{number}", tag=str(number // 3), brand=str(number // 2))
        join(graph, f"item:{number}", f"shop:{number // 4}")
    graph.similarity.finish()
    before, shops = similar(graph, "item:0"), "user>item>shop>item"
    assert graph.unused_edges == {"item-shop": 4000}

    assert graph.set_paths(settings(BRANDS, TAGS, shops)) == {"user": [], "item": [-1, 0, -1]}
    assert graph.edges.relations.items() >= graph_of(BRANDS, TAGS, shops).edges.relations.items()
    assert (similar(graph, "item:0"), graph.unused_edges) == (before, {})
    done = [0]
    for _ in range(45):
        graph.similarity.advance(1000)
        done.append(np.count_nonzero(graph.similarity.store.data.item_similarities[:, 0, 0]))
    assert done[-1] == 4000
    assert max(np.diff(done)) < 600
    assert similar(graph, "item:0", BRANDS).keys() == {"1"}
    assert similar(graph, "item:0", shops).keys() == {"1", "2", "3"}

    assert graph.set_paths(settings(shops)) == {"user": [], "item": [2]}
    assert similar(graph, "item:0", shops).keys() == {"1", "2", "3"}
    assert targets(graph, "item:0", "brand") == []


def test_only_so_many_unused_types_of_edge_are_kept():
    graph = graph_of(TAGS)
    kept = [join(graph, f"item:{number}", f"type{number}:x") for number in range(40)]
    assert kept == [True] * MOST_UNUSED_EDGE_TYPES + [False] * 8
    assert (graph.items.live_count, graph.unused_edges.total()) == (40, 40)
    assert join(graph, "item:0", "tag:t")


def test_a_trickle_of_changes_leaves_nearly_the_neighbours_that_bulk_finds():
    rng, trickled, fresh = np.random.default_rng(0), graph_of(TAGS), graph_of(TAGS)
    tags = {}
    for time in range(2500):
        item = time if time < 1000 else rng.integers(1000)
        tags[item] = [str(tag) for tag in rng.integers(150, size=rng.integers(1, 7))]
        put(trickled, f"item:{item}", time, tag=tags[item])
        trickled.similarity.finish()
    for item, own in tags.items():
        put(fresh, f"item:{item}", tag=own)
    fresh.similarity.finish()
    found, best = (graph.similarity.store.data.item_similarities[:1000, 0] for graph in (trickled, fresh))
    assert found.sum() / best.sum() == pytest.approx(1, abs=0.03)
    assert np.isclose(found[:, :10], best[:, :10]).mean() > 0.95


def test_histories_go_with_the_last_path_that_walks_them():
    graph = graph_of(SHARED, TAGS)
    graph.link(graph.row("user", "u"), put(graph, "item:a", tag=["x", "y"]), 1.0, 0)
    graph.set_paths(settings(TAGS))
    assert not graph.walks_histories
    assert (targets(graph, "user:u", "item"), targets(graph, "item:a", "tag")) == ([], ["x", "y"])
