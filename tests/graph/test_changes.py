from itertools import permutations

import numpy as np
import pytest
from pydantic import ValidationError

from stream_hucb import Config
from stream_hucb.graph.edges import Edges
from stream_hucb.graph.index import Index
from tests.driver import edge, node, processor, request
from tests.graph.changes import targets


def test_adjacency_lists_agree_with_a_set():
    rng, edges, expected = np.random.default_rng(0), Edges([("a", "b"), ("b", "a"), ("a", "a")]), set()
    for step in range(6000):
        size = 2 + step // 150
        edges.fit("a", size)
        edges.fit("b", size)
        relation, (source, target) = int(rng.choice([0, 2])), rng.choice(size, 2, replace=False).tolist()
        both_ways = {(relation, source, target), ([1, 0, 2][relation], target, source)}
        if rng.random() < 0.6:
            assert edges.put(relation, source, target, 1.0, step) == (not both_ways <= expected)
            expected |= both_ways
        else:
            assert edges.remove(relation, source, target, step) == (both_ways <= expected)
            expected -= both_ways
    found = [
        (r, source, target) for r in range(3) for source in range(size) for target in edges.targets(r, source)
    ]
    assert sorted(found) == sorted(expected)


@pytest.mark.parametrize("last_deletes", [False, True])
def test_the_latest_change_to_an_edge_wins_in_any_order(last_deletes):
    changes = [
        edge("tag:t", "item:a", 1),
        edge("item:a", "tag:t", 2, deleted=not last_deletes),
        edge("tag:t", "item:a", 3, deleted=last_deletes),
    ]
    for order in permutations(changes):
        played = processor("random")
        played.process(order)
        assert targets(played.graph, "tag:t", "item") == ([] if last_deletes else ["a"])


@pytest.mark.parametrize("last_deletes", [False, True])
def test_the_latest_change_to_a_node_wins_in_any_order(last_deletes):
    changes = [
        node("item:a", 1),
        node("item:a", 2, deleted=not last_deletes),
        node("item:a", 3, deleted=last_deletes),
    ]
    for order in permutations(changes):
        played = processor("random")
        [decision] = played.process([*order, request(1)])
        assert decision.items == ([] if last_deletes else ["a"])


def test_an_edge_does_not_bring_back_a_deleted_item():
    played = processor("random", meta_paths=["user>item>tag>item"])
    [decision] = played.process([node("item:a", deleted=True), edge("item:a", "tag:t", 5), request(1)])
    assert decision.items == []


def test_edges_that_no_path_uses_are_counted():
    played = processor(meta_paths=["user>item>tag>item"])
    played.process([edge("item:a", "brand:x"), edge("brand:y", "item:a"), edge("item:a", "tag:t")])
    assert played.unused_edges == {"brand-item": 2}


@pytest.mark.parametrize(
    "path", ["", "user", "user>item", "item>tag>item", "user>tag>item", "user>>user>item"]
)
def test_a_malformed_meta_path_is_refused(path):
    with pytest.raises(ValidationError, match="is not a meta-path"):
        Config.model_validate({"policy": {"meta_paths": [path]}})


@pytest.mark.parametrize("count", [0, 1, 15, 16, 300, 70_000])
def test_ids_of_any_length_find_their_rows(count):
    index = Index(seed=1)
    names = [f"{'é' * (number % 200)}{number}" for number in range(count)]
    for row, name in enumerate(names):
        index.mark(name, True, row)
    rows, tidy = index.find_all([*names, "unknown"])
    assert rows.tolist() == [*range(count), index.find("unknown")]
    assert rows[-1] < 0
    assert tidy
    assert not index.find_all(["twice", *names, "twice"])[1]


def test_a_tag_keeps_the_edges_that_are_later_than_its_deletion():
    changes = [edge("item:a", "tag:t", 1), node("tag:t", 2, deleted=True), edge("item:b", "tag:t", 3)]
    for order in ([0, 1, 2], [0, 2, 1], [1, 0, 2], [2, 0, 1]):
        played = processor("random", meta_paths=["user>item>tag>item"])
        played.process(changes[place] for place in order)
        assert played.graph.edges.count(played.graph.edges.relations["item", "tag"]) == 1
