"""The kernels of `fused` beside plain NumPy."""

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import expit

from stream_hucb.policies.base import Lesson, Query
from stream_hucb.policies.fused.arithmetic import log, rough_log
from stream_hucb.policies.fused.context import add_pair, find_pair, pair_store, widen_if_crowded
from stream_hucb.policies.fused.effects import ITEM
from stream_hucb.policies.fused.rewards import new_scale, to_target
from stream_hucb.policies.fused.shows import (
    MOST_SHOWS,
    add_show,
    count_shows,
    erase_shows,
    make_room,
    read_show,
    show_store,
)
from tests.driver import PATHS, edge, node, processor, tick

USERS, ITEMS, TAGS = 12, 30, 9


def policy_over(events, **settings):
    played = processor("fused", **settings)
    nodes = [node(f"{kind}:{n}") for kind, count in (("user", USERS), ("item", ITEMS)) for n in range(count)]
    played.process([*nodes, *events, tick(0)])
    return played._state.model.policy


def evidence_of(policy, user, items):
    policy.score(Query(user, np.array(items, np.int32), 0))
    signals, _ = policy.priors()
    table = np.frombuffer(policy.notes(list(range(len(items)))), np.float32).reshape(len(items), -1)
    return {signal.name: table[:, column].astype(float) for column, signal in enumerate(signals)}


@pytest.mark.parametrize("seed", range(3))
def test_the_evidence_is_what_dense_matrices_give(seed):
    rng = np.random.default_rng(seed)
    tags = (rng.random((ITEMS, TAGS)) < 0.3) * rng.integers(1, 4, (ITEMS, TAGS)).astype(float)
    tags[np.arange(ITEMS), rng.integers(TAGS, size=ITEMS)] = 1
    clicks = np.zeros((USERS, ITEMS))
    for user in range(USERS):
        clicks[user, rng.choice(ITEMS, 3, replace=False)] = 1
    events = [edge(f"item:{i}", f"tag:{t}", weight=tags[i, t]) for i, t in np.argwhere(tags)]
    events += [edge(f"user:{u}", f"item:{i}") for u, i in np.argwhere(clicks)]
    # Two friends with no others: their PathSim is 1.
    found = evidence_of(policy_over([*events, edge("user:0", "user:1")], meta_paths=PATHS), 0, range(ITEMS))

    unit = tags / np.linalg.norm(tags, axis=1, keepdims=True)
    rarity = 1 + ITEMS / (tags > 0).sum(axis=0)
    tf_idf = unit * np.log(rarity)
    tf_idf /= np.linalg.norm(tf_idf, axis=1, keepdims=True)
    own, friend, need = clicks[0] @ unit, clicks[1] @ unit, np.sqrt(5 / 8)
    everyone = tf_idf @ np.full(TAGS, np.sqrt(0.1 / 30))
    alike = clicks @ (clicks[0] / np.sqrt(np.maximum(clicks.sum(axis=0), 1))) / np.sqrt(3 + 1)
    expected = {
        "audience": np.log1p(clicks[1:].sum(axis=0)),
        "clicked": clicks[0],
        "co-clicks": np.log1p(10 * alike[1:] @ clicks[1:] / np.sqrt(3 + 1)),
        "circle clicks": clicks[1],
        "degree": np.log1p((tags > 0).sum(axis=1)),
        "rare": np.log1p(unit @ (rarity * own) / 4) / 2,
        "circle rare": need * np.log1p(unit @ (rarity * friend) / 4) / 2,
    }
    with_rough_idf = {
        "share": 3 * tf_idf @ own / 5,
        "lift": np.log((tf_idf @ np.sqrt(own) / everyone + 2) / (np.sqrt(3) + 2)),
        "circle share": need * 3 * tf_idf @ friend / 4,
    }
    for table, tolerance in ((expected, 2e-4), (with_rough_idf, 0.04)):
        for name, values in table.items():
            assert found[name] == pytest.approx(values, abs=tolerance), name


def test_learning_and_scoring_follow_the_laplace_equations():
    policy, rng = policy_over([], position_discount=0.8), np.random.default_rng(0)
    signals, priors = policy.priors()
    theta, covariance = np.array([s.mean for s in signals]), np.diag([s.spread**2 for s in signals])
    prior, effects, precisions = np.diag(covariance).copy(), np.zeros(5), np.full(5, 1 / priors[ITEM])
    for _ in range(300):
        user, item, position = (int(rng.integers(*ends)) for ends in ((USERS,), (5,), (1, 4)))
        reward, weight = float(rng.random() < 0.1 + 0.1 * item), 0.8 ** (2 * position - 2)
        x = np.concatenate(
            list((evidence_of(policy, user, [item]) | {"position": [np.log(position)]}).values())
        )
        policy.learn(Lesson(user, [item], (reward,), (position,), 0, 0))

        mean, spread = theta @ x + effects[item], x @ covariance @ x + 1 / precisions[item]
        gain = brentq(
            lambda g, m, s, r, w: w * (r - expit(m + g * s)) - g, -1, 1, (mean, spread, reward, weight)
        )
        chance = expit(mean + gain * spread / 2)
        curvature, direction = weight * chance * (1 - chance), covariance @ x
        theta += gain * direction
        covariance -= np.outer(direction, direction) * curvature / (1 + curvature * spread)
        covariance += 1e-6 * (np.diag(prior) - covariance)
        effects[item] += gain / precisions[item]
        precisions[item] += curvature

    x = np.column_stack(list(evidence_of(policy, 0, range(5)).values()))
    widths = np.sqrt(np.sum(x @ covariance * x, axis=1) + 1 / precisions)
    [scores], _ = policy.score(Query(0, np.arange(5, dtype=np.int32), 0))
    assert scores == pytest.approx(x @ theta + effects + 1.1 * widths, abs=2e-3)


@pytest.mark.parametrize("half_life", [None, 1000])
def test_one_lesson_repeated_keeps_the_variance_between_zero_and_the_priors(half_life):
    policy = policy_over([], half_life_seconds=half_life)
    evidence_of(policy, 0, [0])
    notes = policy.notes([0]) * 100
    for number in range(2000):
        rewards = (1.0, 0.0, 0.0, 0.0) * 25
        policy.learn(Lesson(0, [0] * 100, rewards, (1,) * 100, 1000 * number, 0, notes=notes))
    size = len(policy.priors()[0])
    variances = np.linalg.eigvalsh(policy.state()["model"]["arrays"]["block"][:size, :size])
    assert 0 < variances.min() <= variances.max() < 1 + 1e-6


def test_the_logarithms_are_as_close_as_they_say():
    values = np.geomspace(1e-6, 1e9, 999, dtype=np.float32)
    assert [log(value) for value in values] == pytest.approx(np.log(values), abs=1e-4)
    assert [rough_log(value) for value in values] == pytest.approx(np.log(values), abs=0.06)


def test_clicks_are_their_own_targets():
    scale, rewards = new_scale(), (np.random.default_rng(0).random(2000) < 0.3).astype(float)
    assert [to_target(scale, reward) for reward in rewards] == [(reward, 1) for reward in rewards]


def test_each_user_keeps_their_latest_shows_in_bounded_room():
    store, kept, rng = show_store(), [[] for _ in range(5)], np.random.default_rng(0)
    store.fit("users", 5)
    for item, user in enumerate(rng.choice(5, 4000, p=[0.8, 0.1, 0.05, 0.04, 0.01]).tolist()):
        if rng.random() < 0.002:
            erase_shows(store.data, user)
            kept[user].clear()
        make_room(store)
        kept[user].append((item, rng.uniform(-1, 1), 1))
        add_show(store.data, user, *kept[user][-1][:2])
    for user, shows in enumerate(kept):
        read = [read_show(store.data, user, age) for age in range(count_shows(store.data, user))]
        assert np.array(read) == pytest.approx(np.array(shows[::-1][:MOST_SHOWS]), abs=1e-4)
    assert store.rows["pool"] <= (5 + 1) * 2 * MOST_SHOWS


def test_pairs_keep_their_weights_as_the_table_grows():
    store, keys = pair_store(), (np.random.default_rng(0).integers(2**62, size=3000) | 1).tolist()
    for number, key in enumerate(keys):
        widen_if_crowded(store)
        store.data.cells[add_pair(store.data, key)] = number, 1
    slots = [find_pair(store.data, key) for key in keys]
    assert all(store.data.cells[slot, 0] == number for number, slot in enumerate(slots) if slot >= 0)
    assert slots.count(-1) < 5
    assert np.count_nonzero(store.data.keys) == store.data.used[0]
