"""The kernels of `fused` beside plain NumPy."""

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import expit

from stream_hucb.kernels.arithmetic import log, rough_log
from stream_hucb.kernels.jit import entry_point
from stream_hucb.kernels.selection import keep_best
from stream_hucb.policies.base import ANONYMOUS, Lesson, Query
from stream_hucb.policies.fused import network
from stream_hucb.policies.fused.context import add_pair, find_pair, pair_store, widen_if_crowded
from stream_hucb.policies.fused.effects import ITEM, PRIOR_VARIANCES
from stream_hucb.policies.fused.rewards import new_scale, to_target
from tests.driver import PATHS, T0, edge, event, node, processor, tick

USERS, ITEMS, TAGS = 12, 30, 9


def policy_over(events, **settings):
    played = processor("fused", **settings)
    nodes = [node(f"{kind}:{n}") for kind, count in (("user", USERS), ("item", ITEMS)) for n in range(count)]
    played.process([*nodes, *events, tick(0)])
    return played._state.model.policy


def table_of(policy, user, items, time=T0):
    policy.score(Query(user, np.array(items, np.int32), time))
    return policy._workspace.data.table[: len(items), : len(policy._layout.names)].astype(float)


def evidence_of(policy, user, items, time=T0):
    """By name, without the meta-paths."""
    names = [name.split()[0] for name in policy._layout.names]
    return dict(zip(names, table_of(policy, user, items, time).T, strict=True))


def through(weights, inputs):
    """A network's hidden layer and output."""
    units = inputs @ weights[: inputs.shape[1]]
    units[:, 1:] = np.maximum(units[:, 1:], 0)
    return units, units @ weights[-1]


def adagrad_step(weights, squares, inputs, errors, rate):
    units, _ = through(weights, inputs)
    active = (units > 0) | (np.arange(units.shape[1]) == 0)
    gradient = np.zeros_like(weights)
    gradient[: inputs.shape[1]] = inputs.T @ (errors[:, None] * weights[-1] * active)
    gradient[-1, 1:] = errors @ units[:, 1:]
    squares += gradient**2 + 2e-5 * (1 - squares)
    weights += rate * gradient / np.sqrt(squares)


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
    everyone = tf_idf @ np.sqrt((clicks.sum(axis=0) @ unit + 0.1) / (clicks.sum() + 30))
    alike = clicks @ (clicks[0] / np.sqrt(np.maximum(clicks.sum(axis=0), 1))) / np.sqrt(3 + 1)
    expected = {
        "audience": np.log1p(clicks.sum(axis=0)),
        "had_it": clicks[0],
        "co_clicks": np.log1p(10 * alike[1:] @ clicks[1:] / np.sqrt(3 + 1)),
        "circle_clicks": clicks[1],
        "degree": np.log1p((tags > 0).sum(axis=1)),
        "rare": np.log1p(unit @ (rarity * own) / 4) / 2,
        "circle_rare": need * np.log1p(unit @ (rarity * friend) / 4) / 2,
    }
    with_rough_idf = {
        "share": 3 * tf_idf @ own / 5,
        "lift": np.log((tf_idf @ np.sqrt(own) / everyone + 2) / (np.sqrt(3) + 2)),
        "circle_share": need * 3 * tf_idf @ friend / 4,
    }
    for table, tolerance in ((expected, 2e-4), (with_rough_idf, 0.04)):
        for name, values in table.items():
            assert found[name] == pytest.approx(values, abs=tolerance), name


def test_trend_and_sequence_are_what_the_acts_add_up_to():
    rng, acts = np.random.default_rng(0), []
    for user in range(USERS):
        seconds = np.sort(rng.choice(50_000, 6, replace=False))
        acts += zip(seconds.tolist(), [user] * 6, rng.choice(ITEMS, 6, replace=False).tolist(), strict=True)
    acts.sort()
    policy = policy_over(
        [event("interaction", at - 50_000, user_id=user, item_id=item) for at, user, item in acts]
    )
    found = evidence_of(policy, 0, range(ITEMS))

    after, histories = np.zeros((ITEMS, ITEMS)), [[] for _ in range(USERS)]
    for _, user, item in acts:
        after[item] *= 1 - 1 / 200
        for steps, earlier in enumerate(histories[user][:-5:-1], 1):
            after[earlier, item] += 1 / steps
        histories[user].append(item)
    seconds, _, items = np.transpose(acts)
    for name, half_life in {
        "acts_in_an_hour": 5400,
        "acts_in_hours": 43_200,
        "acts_in_days": 345_600,
    }.items():
        faded = np.bincount(items, 0.5 ** ((50_000 - seconds) / half_life), ITEMS)
        assert found[name] == pytest.approx(0.3 * np.log1p(5 * faded), abs=2e-4), name
    assert found["after_last"] == pytest.approx(0.5 * np.log1p(3 * after[histories[0][-1]]), abs=2e-4)
    recent = 0.6 ** np.arange(6) @ after[histories[0][::-1]]
    assert found["after_any"] == pytest.approx(0.5 * np.log1p(5 * recent), abs=2e-4)


def test_the_next_item_is_learned_by_the_gradient_of_its_softmax():
    rng = np.random.default_rng(0)
    policy = policy_over([edge(f"user:{u}", f"item:{i}", -u) for u, i in rng.integers(USERS, size=(40, 2))])
    model, first = policy._model, policy._layout.first_input
    weights, squares = model.sequel.weights.astype(float), model.sequel.squares.astype(float)
    for user, chosen in rng.integers(USERS, size=(30, 2)).tolist():
        table = table_of(policy, user, range(10))
        odds = np.exp(through(weights, table[:, first:])[1] + table @ model.priors[: table.shape[1]] - 3)
        taken = np.arange(10) == chosen
        errors = taken - odds / odds.sum() * (taken.sum() + 0.3 * (min(odds.sum(), 4) - taken.sum()))
        adagrad_step(weights, squares, table[:, first:], errors, model.sequel.rate)
        network.learn_next(policy._learner.sequel, policy._work, model.priors, chosen)
    assert model.sequel.weights == pytest.approx(weights, abs=1e-3)


def test_learning_and_scoring_follow_the_laplace_equations():
    policy, rng = policy_over([], position_discount=0.8), np.random.default_rng(0)
    layout, residual = policy._layout, policy._model.residual
    columns = [each.column for each in layout.columns]
    theta, prior = np.array([c.mean for c in columns]), np.array([c.spread**2 for c in columns])
    covariance, bounds = np.diag(prior), np.array([c.bound for c in columns])
    effects, precisions, variance = np.zeros(5), np.zeros(5), PRIOR_VARIANCES[ITEM]
    weights, squares = residual.weights.astype(float), residual.squares.astype(float)
    for _ in range(300):
        item, position = int(rng.integers(5)), int(rng.integers(1, 4))
        reward, weight = float(rng.random() < 0.1 + 0.1 * item), 0.8 ** (2 * position - 2)
        levels = rng.integers(-30, 30, len(columns))
        notes = bytes((128 + levels).tolist()) + layout.stamp.to_bytes(2)
        x = levels * abs(levels) / 127**2 * bounds
        x[layout.place["position"]] = np.log(position)
        policy.learn(Lesson(ANONYMOUS, [item], (reward,), (position,), 0, 0, notes=notes, says=[1.0]))

        mean = theta @ x + effects[item] + through(weights, x[None])[1].item()
        spread = x @ covariance @ x + 1 / (1 / variance + precisions[item])
        gain = brentq(
            lambda g, m, s, r, w: w * (r - expit(m + g * s)) - g, -1, 1, (mean, spread, reward, weight)
        )
        chance = expit(mean + gain * spread / 2)
        curvature, direction = weight * chance * (1 - chance), covariance @ x
        theta += gain * direction
        covariance -= np.outer(direction, direction) * curvature / (1 + curvature * spread)
        covariance += 1e-6 * (np.diag(prior) - covariance)
        precisions[item] *= 1 - 0.002
        effects[item] += gain / (1 / variance + precisions[item])
        precisions[item] += curvature
        adagrad_step(weights, squares, x[None], np.array([gain]), residual.rate)

    x = table_of(policy, 0, range(5))
    widths = np.sqrt(np.sum(x @ covariance * x, axis=1) + 1 / (1 / variance + precisions))
    [scores], _ = policy.score(Query(0, np.arange(5, dtype=np.int32), T0))
    assert scores == pytest.approx(x @ theta + effects + through(weights, x)[1] + 1.1 * widths, abs=5e-3)


def test_notes_keep_the_evidence_to_within_a_level():
    policy = policy_over([edge(f"user:{n % 5}", f"item:{n % 7}", -n) for n in range(30)])
    table, bounds = table_of(policy, 0, range(9)), policy._model.bounds
    levels = np.frombuffer(policy.notes(list(range(9))), np.uint8).reshape(9, -1)[:, :-2] - 128.0
    assert levels == pytest.approx(127 * np.sign(table) * np.sqrt(abs(table) / bounds), abs=0.501)


@pytest.mark.parametrize("half_life", [None, 1000])
def test_one_lesson_repeated_keeps_the_variance_between_zero_and_the_priors(half_life):
    policy = policy_over([], half_life_seconds=half_life)
    evidence_of(policy, 0, [0])
    notes = policy.notes([0]) * 100
    for number in range(2000):
        rewards = (1.0, 0.0, 0.0, 0.0) * 25
        policy.learn(
            Lesson(0, [0] * 100, rewards, (1,) * 100, 1000 * number, 0, notes=notes, says=[1.0] * 100)
        )
    variances = np.linalg.eigvalsh(policy.state()["learner"]["covariance"])
    assert 0 < variances.min() <= variances.max() < 1 + 1e-6


def test_the_logarithms_are_as_close_as_they_say():
    values = np.geomspace(1e-6, 1e9, 999, dtype=np.float32)
    assert [log(value) for value in values] == pytest.approx(np.log(values), abs=1e-4)
    assert [rough_log(value) for value in values] == pytest.approx(np.log(values), abs=0.06)


def test_clicks_are_their_own_targets():
    scale, rewards = new_scale(), (np.random.default_rng(0).random(2000) < 0.3).astype(float)
    assert [to_target(scale, reward) for reward in rewards] == [(reward, 1) for reward in rewards]


@entry_point
def best_of(nodes, values, most):
    return keep_best(nodes, values, most)


@pytest.mark.parametrize("most", [0, 1, 40, 500])
@pytest.mark.parametrize("levels", [1, 3, 1000])
def test_the_best_are_kept_whatever_the_ties(most, levels):
    values = np.random.default_rng(most).integers(levels, size=300).astype(np.float32)
    nodes = np.arange(300, dtype=np.int32)
    kept = nodes[: best_of(nodes, values.copy(), most)]
    assert sorted(values[kept], reverse=True) == sorted(values, reverse=True)[:most]


def test_pairs_keep_their_weights_as_the_table_grows():
    store, keys = pair_store(), (np.random.default_rng(0).integers(2**62, size=3000) | 1).tolist()
    for number, key in enumerate(keys):
        widen_if_crowded(store)
        store.data.cells[add_pair(store.data, key)] = number, 1
    slots = [find_pair(store.data, key) for key in keys]
    assert all(store.data.cells[slot, 0] == number for number, slot in enumerate(slots) if slot >= 0)
    assert slots.count(-1) < 5
    assert np.count_nonzero(store.data.keys) == store.data.used[0]
