from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from tests.driver import edge, node, processor, tick

SIZE = 9


def similar(played, name):
    [found] = played.graph.neighbours(*name.split(":")).values()
    return found


def test_the_papers_figure_1():
    played = processor(meta_paths=["user>item>category>item"])
    links = [
        ("b1", "coffee"),
        ("b1", "bakery"),
        ("b2", "coffee"),
        ("b2", "bakery"),
        ("b3", "coffee"),
        ("b3", "bar"),
    ]
    played.process([*(edge(f"item:{item}", f"category:{category}") for item, category in links), tick(0)])
    assert similar(played, "item:b2") == pytest.approx({"b1": 1, "b3": 0.5})


def scipy_pathsim(edges, types):
    def adjacency(source, target):
        matrix = sparse.lil_array((SIZE, SIZE))
        for ends, weight in edges.items():
            for (from_type, row), (to_type, column) in (ends, ends[::-1]):
                if (from_type, to_type) == (source, target):
                    matrix[row, column] = weight
        return matrix + sparse.eye_array(SIZE) * (source == target)

    hops = [adjacency(*pair).tocsr() for pair in pairwise(types)]
    commuting = hops[0]
    for hop in hops[1:] or hops:
        commuting = commuting @ hop
    own = commuting.diagonal()
    similarity = 2 * commuting.toarray() / np.maximum(own[:, None] + own, 1e-300)
    np.fill_diagonal(similarity, 0)
    return similarity * (hops[0].toarray() > 0) if len(hops) == 1 else similarity


@pytest.mark.parametrize(
    "path",
    [
        "user>user>item",
        "user>user>user>item",
        "user>group>user>item",
        "user>item>item",
        "user>item>tag>item",
        "user>item>user>item",
        "user>item>tag>item>tag>item",
        "user>item>tag>topic>tag>item",
    ],
)
@given(seed=st.integers(0, 10**6))
def test_neighbours_follow_a_changing_graph(path, seed):
    rng, played, edges = np.random.default_rng(seed), processor("random", meta_paths=[path]), {}
    types = played.config.policy.paths[0].types
    for minute in range(4):
        for _ in range(int(rng.integers(1, 16))):
            hop = rng.integers(len(types) - 1)
            ends = tuple(sorted((kind, int(rng.integers(SIZE))) for kind in types[hop : hop + 2]))
            weight, deleted = int(rng.integers(1, 4)), rng.random() < 0.3
            if deleted and edges:
                ends = list(edges)[rng.integers(len(edges))]
            edges.pop(ends, None)
            if not deleted and ends[0] != ends[1]:
                edges[ends] = weight
            names = [f"{kind}:{number}" for kind, number in rng.permutation(np.array(ends, object))]
            played.process([edge(*names, 60 * minute, weight=weight, deleted=bool(deleted))])
        played.process([tick(60 * minute + 60)])
        expected = scipy_pathsim(edges, types)
        for name in played.graph.nodes[types[0]].names:
            row = {str(other): value for other, value in enumerate(expected[int(name)]) if value}
            assert similar(played, f"{types[0]}:{name}") == pytest.approx(row, rel=1e-5)


def test_a_path_that_is_not_symmetric_gives_bounded_similarities():
    played = processor("random", meta_paths=["user>item>tag>brand>item"])
    played.process([edge("item:a", "tag:t"), edge("tag:t", "brand:b"), edge("brand:b", "item:z"), tick(0)])
    assert similar(played, "item:a") == {"z": 1}


def test_ties_at_a_hub_do_not_favour_low_ids():
    played = processor("random", meta_paths=["user>item>city>item"])
    played.process([*(edge(f"item:{number}", "city:c") for number in range(2000)), tick(0)])
    chosen = [int(other) for number in range(2000) for other in similar(played, f"item:{number}")]
    assert len(chosen) == 2000 * 20
    assert np.bincount(chosen, minlength=2000).max() < 60
    assert np.mean(chosen) == pytest.approx(1000, rel=0.05)


def test_a_hub_does_not_cut_a_similarity_short():
    played = processor("random", meta_paths=["user>item>tag>item"])
    crowd = [edge(f"item:{number}", "tag:hub") for number in range(3000)]
    played.process([*crowd, edge("item:1", "tag:rare"), edge("item:2", "tag:rare"), tick(0)])
    assert similar(played, "item:1")["2"] == pytest.approx(1)


def test_a_backlog_is_worked_off_in_slices_within_a_minute():
    played = processor("random", meta_paths=["user>item>tag>item"])
    played.process([tick(0), *(edge(f"item:{number}", f"tag:{number // 2}") for number in range(6000))])
    done = []
    for second in range(1, 61):
        played.process([tick(second)])
        done.append(sum(bool(similar(played, f"item:{number}")) for number in range(0, 6000, 50)))
    assert done[-1] == 120
    assert max(np.diff([0, *done])) < 30


def test_edges_that_never_stop_count_within_a_minute_and_never_all_at_once():
    rng, played = np.random.default_rng(0), processor("random", meta_paths=["user>item>tag>item"])
    played.process([*(edge(f"item:{number}", f"tag:{number // 50}") for number in range(20_000)), tick(0)])
    [walker], refreshed = played.graph.similarity._walkers, []
    for second in range(1, 151):
        before = walker.data.fresh_at.copy()
        noise = [edge(f"item:{item}", f"tag:{rng.integers(400)}", second) for item in rng.choice(20_000, 10)]
        twins = [edge(f"item:{name}{second}", f"tag:own{second}", second) for name in "ab"]
        played.process([*twins, *noise, tick(second)])
        refreshed.append(np.count_nonzero(walker.data.fresh_at[:20_000] != before[:20_000]))
        assert second <= 60 or similar(played, f"item:a{second - 60}") == {f"b{second - 60}": 1}
    assert max(refreshed) < 3 * np.mean(refreshed)


def test_a_deleted_node_is_nobodys_neighbour():
    played = processor("random", meta_paths=["user>item>tag>item"])
    played.process([*(edge(f"item:{name}", "tag:t") for name in "abc"), tick(0)])
    played.process([node("item:b", 1, deleted=True), tick(61)])
    assert similar(played, "item:a") == {"c": pytest.approx(1)}
    played.process([node("tag:t", 62, deleted=True), tick(122)])
    assert similar(played, "item:a") == {}
