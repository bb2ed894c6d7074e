from collections import Counter

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_hucb.config import Config
from stream_hucb.errors import UserError
from stream_hucb.events import parse_event
from stream_hucb.simulation.dataset import build_dataset
from stream_hucb.simulation.embedded import EmbeddedAgent, configure
from stream_hucb.simulation.loop import play
from stream_hucb.simulation.movies import CombCascade, MovieWorld
from stream_hucb.simulation.pools import PoolWorld
from stream_hucb.simulation.public_data import load_dataset
from stream_hucb.simulation.synthetic import SyntheticWorld
from stream_hucb.simulation.world import feedback


def from_pairs(pairs):
    users, items = zip(*pairs, strict=True)
    table = pl.DataFrame({"user": map(str, users), "item": map(str, items), "liked": True})
    return build_dataset("test", table, [])


def likes_of(dataset):
    return {
        user: set(dataset.items[row])
        for user, row in zip(dataset.users, dataset.likes.toarray(), strict=True)
    }


def embedded(world, kind):
    return EmbeddedAgent(world, configure(world, Config(), {"policy.kind": kind}))


@given(st.sampled_from(["uniform", "popular"]), st.integers(0, 1000), st.integers(1, 40), st.integers(24, 60))
def test_each_like_is_hidden_once_among_24_distinct_others(pool, seed, own, others):
    dataset = from_pairs([("a", item) for item in range(own)] + [("b", own + item) for item in range(others)])
    likes, world = likes_of(dataset), PoolWorld(dataset, pool, seed)
    hidden = Counter()
    for request in world.requests(0, world.rounds):
        assert len(set(request.candidates)) == 25
        (like,) = likes[request.user_id] & set(request.candidates)
        hidden[request.user_id, like] += 1
    assert set(hidden.values()) == {1}
    assert len(hidden) == own + (others if own >= 24 else 0)


def test_the_like_has_no_telling_place_and_popular_pools_follow_likes(dataset):
    likes, fans = likes_of(dataset), dict(zip(dataset.items, dataset.likes.sum(axis=0), strict=True))
    mean_fans = {}
    for pool in ("uniform", "popular"):
        requests = PoolWorld(dataset, pool).requests(0, 1200)
        places = [[item in likes[r.user_id] for item in r.candidates].index(True) for r in requests]
        assert 25 < np.bincount(places).min() < np.bincount(places).max() < 75
        mean_fans[pool] = np.mean([fans[item] for request in requests for item in request.candidates])
    assert mean_fans["popular"] > 1.25 * mean_fans["uniform"]


def test_rounds_depend_on_the_seed_and_not_on_how_they_are_asked_for(dataset):
    whole, again = PoolWorld(dataset, seed=1).requests(0, 300), PoolWorld(dataset, seed=1)
    assert whole[200:] + whole[:200] == again.requests(200, 300) + again.requests(0, 200)
    assert whole != PoolWorld(dataset, seed=2).requests(0, 300)


def test_a_world_makes_valid_events(dataset):
    world = PoolWorld(dataset, slots=2)
    (request,) = world.requests(5, 6)
    for event in [
        *world.graph(),
        request,
        *feedback(request, request.candidates[:2], [0.0, 1.0], request.timestamp),
    ]:
        assert parse_event(event.model_dump()) == event


def test_a_user_stops_at_the_first_like_and_takes_it_from_the_catalogue_once(dataset):
    world = PoolWorld(dataset, "catalogue", slots=3)
    first, second, *_ = likes_of(dataset)[world.requests(0, 1)[0].user_id]
    assert world.rewards(0, ["other", first, second]) == [0, 1, 0]
    assert world.rewards(0, ["other", first, second]) == [0, 0, 1]


def test_tastes_change_half_way(dataset):
    world, likes = PoolWorld(dataset, drift=True), likes_of(dataset)
    as_before = [
        request.candidates[world.rewards(number, request.candidates).index(1)] in likes[request.user_id]
        for number, request in enumerate(world.requests(0, world.rounds))
    ]
    assert all(as_before[:600])
    assert np.mean(as_before[600:]) < 0.3


@pytest.mark.parametrize(("pool", "slots"), [("uniform", 5), ("popular", 10), ("rated", 1), ("rated", 2)])
def test_the_random_policy_scores_what_the_world_says_it_would(published, pool, slots):
    world = PoolWorld(load_dataset("yelp", published, pool == "rated"), pool, slots=slots)
    assert play(world, embedded(world, "random")).mean() == pytest.approx(world.random_score(), abs=0.05)


def test_pools_that_cannot_be_filled_are_refused(dataset):
    with pytest.raises(UserError, match="too small"):
        PoolWorld(from_pairs([("a", 1), ("b", 2)]))
    with pytest.raises(UserError, match="likes only"):
        PoolWorld(dataset, "rated")


def test_feedback_is_learned_after_every_100_rounds(dataset):
    world = PoolWorld(dataset, rounds=250)
    agent, learned = embedded(world, "popularity"), []
    scores = play(world, agent, lambda _: learned.append(agent.processor.counts["slates"]))
    assert learned == [100, 200, 250]
    assert agent.processor.counts["clicks"] == scores.sum() > 0


def test_settings_that_were_given_win_over_the_worlds(dataset):
    base = Config.model_validate({"policy": {"meta_paths": [], "kind": "hucb"}})
    policy = configure(PoolWorld(dataset), base, {"policy.kind": "random"}).policy
    assert (policy.kind, policy.meta_paths, policy.feature_dimensions) == ("random", (), 10)


def test_synthetic_rewards_follow_equation_3():
    world = SyntheticWorld(beta=0.1, category_share=1.0, as_printed=False, rounds=100)
    groups = [set(np.flatnonzero(row)) for row in world.in_category]
    mixed = []
    for arm, own in enumerate(groups):
        similarity = np.array([2 * len(own & g) / (len(own) + len(g)) if own else 0.0 for g in groups])
        similarity[arm] = 1
        mixed.append(0.1 * world.arms[arm] + 0.9 * similarity @ world.arms / similarity.sum())
    tastes = np.linalg.lstsq(np.array(mixed), world.expected.T)[0]
    np.testing.assert_allclose(mixed @ tastes, world.expected.T, atol=1e-9)
    np.testing.assert_allclose(np.linalg.norm(tastes, axis=0), 1)
    offered = world.requests(7, 8)[0].candidates
    assert min(world.score(7, [arm], []) for arm in offered) == 0


def test_the_printed_synthetic_graphs_are_complete():
    world = SyntheticWorld(beta=0.0, category_share=1.0, as_printed=True, rounds=100)
    assert min(world.in_category.mean(), world.friends.mean()) > 0.999
    assert np.ptp(world.expected, axis=1).max() < 1e-3


def test_the_master_finds_each_users_path():
    world = SyntheticWorld(beta=0.0, category_share=0.5, as_printed=False, rounds=10_000)
    agent = embedded(world, "hucb")
    regret = play(world, agent)
    assert regret[-2000:].mean() < regret[:2000].mean() / 2
    weights = [
        value for name, value in world.learned(agent.processor.path_weights).items() if "among" in name
    ]
    assert min(weights) > 0.55


def test_movie_scores_are_discounted_and_history_is_never_clicked(dataset):
    world = MovieWorld(dataset, discount=0.9, most_watched=True, rounds=400)
    assert world.score(0, ["a", "b", "c", "d"], [0, 0, 1, 0]) == pytest.approx(0.81)
    likes, attractive = likes_of(dataset), []
    for number, request in enumerate(world.requests(0, 400)):
        attractive += [
            world.rewards(number, [item])[0] for item in likes[request.user_id] & {*request.candidates}
        ]
    assert 0.35 < np.mean(attractive) < 0.5


def test_combcascade_learns_down_to_the_click_and_settles_on_the_best(dataset):
    world = MovieWorld(dataset, discount=1.0, most_watched=True, rounds=1)
    peer, requests = CombCascade(world), world.requests(0, 1)
    (first,) = peer.decide(requests)
    peer.learn(requests, [first], [[0, 1, 0, 0]])
    assert peer.decide(requests)[0][:2] == first[2:]
    best = requests[0].candidates[-1]
    for _ in range(3000):
        slates = peer.decide(requests)
        peer.learn(requests, slates, [[float(item == best) for item in slates[0]]])
    assert peer.decide(requests)[0][0] == best
