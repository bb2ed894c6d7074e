"""Deleting, returning, and using rows again."""

import numpy as np
import pytest

from stream_hucb.graph import expiry
from stream_hucb.graph.graph import session_name
from stream_hucb.graph.index import DELETED, Index
from stream_hucb.graph.listing import contents
from tests.graph.changes import (
    FRIENDS,
    SHARED,
    TAGS,
    delete,
    digest,
    edge,
    graph_of,
    join,
    put,
    release_expired,
    reloaded,
    settings,
    similar,
    targets,
)

DAY = 86_400_000


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(expiry, "LEAST_BATCH", 1)
    monkeypatch.setattr(expiry, "LEAST_KEPT", 3)


def test_a_deleted_item_is_out_at_once_and_comes_back_as_it_was():
    graph = graph_of(TAGS, **{"policy.feature_dimensions": 2})
    row = put(graph, "item:a", 1, [3, 4], tag=["t", "own"], price=5.0)
    put(graph, "item:b", 1, tag="t")
    join(graph, "item:a", "shop:s", 1, weight=2.0)
    graph.similarity.finish()
    before = list(contents(graph, 2)), similar(graph, "item:a"), similar(graph, "item:b")

    delete(graph, "item:a", 2)
    assert (graph.items.find("a"), graph.items.store.data.alive[row]) == (DELETED, 0)
    assert (graph.items.names[row], graph.items.live_count) == ("a", 1)
    assert targets(graph, "tag:t", "item") == ["b"]
    assert not graph.similarity.store.data.item_similarities[graph.items.find("b")].any()
    assert {change.timestamp for change in contents(graph, 2) if "a" in repr(change).split("'")} == set()

    graph.similarity.finish()
    graph.touched_items.clear()
    assert put(graph, "item:a", 3) == row
    assert row in graph.touched_items
    assert similar(graph, "item:a") == before[1]
    graph.similarity.finish()
    assert similar(graph, "item:b") == before[2]
    assert [change for change in contents(graph, 2) if change.timestamp != 3] == before[0]


def test_edges_that_change_while_an_item_is_away_count_on_its_return():
    graph = graph_of(TAGS, "user>item>item")
    for other in ("tag:gone", "tag:erased", "item:b"):
        join(graph, "item:a", other)
    delete(graph, "item:a", 1)
    delete(graph, "item:b", 1)
    join(graph, "item:a", "tag:gone", 2, deleted=True)
    join(graph, "item:a", "tag:new", 2)
    delete(graph, "tag:erased", 2)
    put(graph, "item:a", 3)
    assert (targets(graph, "item:a", "tag"), targets(graph, "item:a", "item")) == (["new"], [])
    put(graph, "item:b", 3)
    assert targets(graph, "item:a", "item") == ["b"]


def test_an_item_deleted_at_a_hub_leaves_every_row_within_seconds():
    graph = graph_of(TAGS)
    for number in range(3000):
        put(graph, f"item:{number}", tag="hub")
    graph.similarity.finish()
    for number in range(1500):
        delete(graph, f"item:{number}", 1)
    for _ in range(60):
        graph.similarity.advance(1000)
    near = graph.similarity.store.data
    listed = near.item_similarities[1500:3000] > 0
    assert near.items[1500:3000][listed].min() >= 1500
    assert listed.sum(axis=2).min() >= 14


def test_an_erased_user_leaves_nothing_and_comes_back_blank():
    graph = graph_of(FRIENDS, SHARED)
    user, item = put(graph, "user:secret", 1, city="Hidden"), put(graph, "item:a")
    join(graph, "user:secret", "user:v", 1)
    join(graph, "user:secret", "email:secret@example.org", 1)
    graph.link(user, item, 1.0, 1)
    delete(graph, "item:a", 1)
    assert not graph.is_erased("secret")
    assert delete(graph, "user:secret", 2) == user
    assert graph.is_erased("secret")
    join(graph, "device:secret phone", "user:secret", 3)
    assert "secret" not in repr(graph.state())
    assert "Hidden" not in repr(graph.state())
    put(graph, "item:a", 3)
    assert targets(graph, "item:a", "user") == targets(graph, "user:v", "user") == []
    assert put(graph, "user:secret", 2) is None
    put(graph, "user:secret", 3)
    put(graph, "user:secret", 1, city="Hidden")
    assert not graph.is_erased("secret")
    assert graph.properties("user", "secret") == {}


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("timestamp", [0, 100 * DAY, 9000 * DAY])
def test_an_item_is_kept_for_thirty_days_of_the_clock(timestamp):
    graph = graph_of()
    graph.expired(100 * DAY)
    row = delete(graph, "item:a", timestamp)
    assert graph.expired(100 * DAY + 1) == graph.expired(130 * DAY) == {}
    assert graph.expired(131 * DAY)["item"].tolist() == [row]
    assert graph.expired(132 * DAY) == {}


@pytest.mark.usefixtures("small_batches")
def test_a_released_row_is_blank_and_its_id_stays_deleted():
    graph = graph_of(TAGS, **{"policy.feature_dimensions": 1})
    rows = [put(graph, f"item:{name}", 1, [1], tag=["t", name], price=1.0) for name in "abc"]
    graph.similarity.finish()
    for name in "abc":
        delete(graph, f"item:{name}", 5)
    assert graph.expired(5) == {}
    assert graph.expired(40 * DAY)["item"].tolist() == rows
    put(graph, "item:c", 6)
    graph.release("item", np.array([rows[0], rows[2]]))
    assert graph.items.names == ["", "b", "c"]
    assert graph.items.find("a") == DELETED
    assert put(graph, "item:a", 5) is None

    graph.touched_items.clear()
    assert put(graph, "item:new") == rows[0]
    assert graph.touched_items == [rows[0]]
    assert graph.properties("item", "new") == similar(graph, "item:new") == similar(graph, "item:c") == {}
    assert not graph.items.store.data.features[rows[0]].any()
    release_expired(graph, 40 * DAY)
    assert sorted(filter(None, graph.nodes["tag"].names)) == ["b", "c", "t"]
    assert join(graph, "item:c", "tag:a", 7)


def test_a_catalogue_that_turns_over_leaves_only_hashes(monkeypatch):
    monkeypatch.setattr(expiry, "LEAST_KEPT", 100)
    graph, sizes = graph_of(TAGS), []
    for number in range(16_000):
        put(graph, f"item:{number}", number, tag=f"own{number}")
        if number >= 100:
            delete(graph, f"item:{number - 100}", number)
        release_expired(graph, number)
        if number in (5000, 15_999):
            pools = (graph.edges, graph._links.shelf)
            sizes.append([*map(len, graph.nodes.values()), *(pool.store.data.used[0] for pool in pools)])
    assert sizes[1] == pytest.approx(sizes[0], rel=0.05)
    assert len(graph.items) < 1300
    assert graph.nodes["tag"].index.tombstones == 0
    assert graph.items.index.table.nbytes < 32 * graph.items.index.tombstones + 48 * len(graph.items)
    assert (graph.items.find_all([str(number) for number in range(15_900)])[0] == DELETED).all()


@pytest.mark.usefixtures("small_batches")
def test_a_session_is_not_shown_and_leaves_no_tombstone():
    graph = graph_of(SHARED)
    user, session = graph.row("user", "s"), graph.row("user", session_name("s"))
    graph.link(session, put(graph, "item:a"), 1.0, 0)
    assert (graph.users.is_session(user), graph.users.is_session(session)) == (False, True)
    assert graph.users.count == reloaded(graph, settings(SHARED)).users.count == 1
    assert "session" not in repr(list(contents(graph, 0)))
    graph.drop_user(session)
    assert graph.users.find(session_name("s")) not in (DELETED, session)
    assert (targets(graph, "item:a", "user"), graph.users.count) == ([], 1)
    release_expired(graph, 0)
    assert graph.row("user", "next") == session


def test_histories_are_edges_only_where_a_path_walks_them():
    for paths, expected in ((TAGS,), []), ((SHARED,), ["a"]):
        graph = graph_of(*paths)
        ends = graph.edge_ends(edge("item:a", "user:u", 5))
        assert (ends, graph.walks_histories) == ((0, 0), bool(expected))
        assert targets(graph, "user:u", "item") == []
        graph.link(*ends, 1.0, 5)
        assert targets(graph, "user:u", "item") == expected
        graph.unlink(*ends)
        assert targets(graph, "user:u", "item") == []


def test_a_history_edge_yields_to_deletions():
    graph = graph_of()
    assert graph.edge_ends(edge("user:u", "item:a", 5, deleted=True)) is None
    assert graph.edge_ends(edge("user:u", "item:a", 4)) is None
    assert graph.edge_ends(edge("user:u", "item:a", 6)) == (0, 0)
    delete(graph, "item:a", 7)
    assert graph.edge_ends(edge("user:u", "item:a", 8)) is None
    assert graph.edge_ends(edge("user:u", "item:a", 8, deleted=True)) == (0, 0)


def test_the_index_agrees_with_a_dict():
    rng, index, expected = np.random.default_rng(0), Index(0), {}
    for step in range(5000):
        name, action = str(rng.integers(10 + step // 20)), rng.integers(4)
        if action < 2:
            index.mark(name, bool(action), step)
        elif action == 2:
            index.bury(name, step)
        else:
            index.forget(name)
        expected[name] = [(step, -1), (step, -1), (-1, step), (-1, -1)][action]
    assert {name: index.look_up(name) for name in expected} == expected
    assert index.tombstones == sum(time >= 0 for _, time in expected.values())


def random_step(graph, seed, time):
    rng = np.random.default_rng([seed, time])

    def name(node_type):
        return f"{node_type}:{rng.integers(time // 20, time // 20 + 12)}"

    when, action = max(time - int(rng.integers(5)), 0), rng.integers(10)
    if action < 2:
        put(graph, name("item"), when, [1, time], tag=[name("tag")[4:]], brand=name("brand")[6:])
    elif action < 6:
        pairs = [("item", "tag"), ("tag", "topic"), ("user", "user"), ("item", "brand"), ("item", "item")]
        source, target = pairs[rng.integers(len(pairs))]
        join(graph, name(source), name(target), when, deleted=rng.random() < 0.2)
    elif action == 6:
        delete(graph, name(["item", "item", "user", "tag"][rng.integers(4)]), when)
    elif action == 7:
        if ends := graph.edge_ends(edge(name("user"), name("item"), when)):
            graph.link(*ends, 1.0, when)
    elif action == 8:
        graph.similarity.advance(int(rng.integers(3000)))
    else:
        release_expired(graph, time * DAY)


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("seed", range(4))
def test_saving_and_loading_at_any_moment_changes_nothing(seed):
    small = {"policy.feature_dimensions": 2, "graph.neighbours": 3, "graph.fan_out": 3}
    config = settings(TAGS, FRIENDS, SHARED, "user>item>tag>topic>tag>item", **small)
    steady, restarted = (graph_of(*config.policy.meta_paths, **small) for _ in range(2))
    for time in range(900):
        if time == 500:
            config = settings("user>item>brand>item", FRIENDS, "user>item>item", **small)
        for graph in (steady, restarted):
            if time == 500:
                graph.set_paths(config)
            random_step(graph, seed, time)
        if time % 37 == 0:
            restarted = reloaded(restarted, config)
            assert digest(restarted) == digest(steady)
    assert digest(restarted) == digest(steady)
    assert steady.items.index.tombstones > 0
