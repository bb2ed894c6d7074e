"""HUCB beside a plain transcription of the paper's equations 3 to 6 and Algorithm 1."""

from itertools import product

import numpy as np
import pytest

from tests.driver import PATHS, Driver, edge, node, processor, request, tick

USERS, ITEMS, FEATURES = 5, 8, 3
ALL_ITEMS = [str(item) for item in range(ITEMS)]


class Base:
    def __init__(self, x, v, user_mix, item_mix, settings):
        self.x, self.W, self.M, self.settings = x, user_mix, item_mix, settings
        hidden = v.shape[1]
        self.A = np.array([settings.lambda_theta * np.eye(FEATURES + hidden)] * USERS)
        self.b = np.zeros((USERS, FEATURES + hidden))
        self.C = np.array([settings.lambda_v * np.eye(hidden)] * ITEMS)
        self.d = settings.lambda_v * v

    def estimates(self):
        v = np.linalg.solve(self.C, self.d[..., None])[..., 0]
        v /= np.maximum(np.linalg.norm(v, axis=1, keepdims=True), 1)
        return np.linalg.solve(self.A, self.b[..., None])[..., 0], v, self.M @ np.hstack([self.x, v])

    def scores(self, u):
        thetas, _, z = self.estimates()
        theta = self.W[u] @ thetas
        theta_width = np.sqrt(np.einsum("j,ai,jik,ak->a", self.W[u] ** 2, z, np.linalg.inv(self.A), z))
        v_widths = np.sqrt(np.einsum("i,jik,k->j", theta[FEATURES:], np.linalg.inv(self.C), theta[FEATURES:]))
        return z @ theta + self.settings.alpha_theta * theta_width + self.settings.alpha_v * self.M @ v_widths

    def learn(self, u, a, reward):
        thetas, v, z = self.estimates()
        theta = self.W[u] @ thetas
        theta_v, predicted = theta[FEATURES:], z[a] @ theta
        for j, w in enumerate(self.W[u]):
            self.A[j] += w**2 * np.outer(z[a], z[a])
            self.b[j] += w * z[a] * (reward - (predicted - w * z[a] @ thetas[j]))
        for j, m in enumerate(self.M[a]):
            self.C[j] += m**2 * np.outer(theta_v, theta_v)
            self.d[j] += m * theta_v * (reward - (predicted - m * v[j] @ theta_v))


def similarity_rows(played, node_type, count):
    rows = np.eye(count)
    for name in range(count):
        [found] = played.graph.neighbours(node_type, str(name)).values()
        rows[name, list(map(int, found))] = list(found.values())
    return rows / rows.sum(axis=1, keepdims=True)


def small_world(kind, **hucb):
    rng = np.random.default_rng(1)
    played = processor(kind, meta_paths=PATHS, feature_dimensions=FEATURES, hucb=hucb, exploration=0)
    x = rng.normal(size=(ITEMS, FEATURES))
    played.process(node(f"item:{item}", features=x[item].tolist()) for item in range(ITEMS))
    played.process(
        edge(f"item:{item}", f"tag:{tag}") for item in range(ITEMS - 1) for tag in rng.integers(4, size=2)
    )
    played.process(
        [*(edge(f"user:{a}", f"user:{b}") for a, b in ["01", "12", "02", "23"]), node("user:4"), tick(0)]
    )

    settings, model = played.config.policy.hucb, played._state.model.policy._bandit.data
    friends = similarity_rows(played, "user", USERS), np.eye(ITEMS)
    tags = (
        np.eye(USERS),
        (1 - settings.beta) * similarity_rows(played, "item", ITEMS) + settings.beta * np.eye(ITEMS),
    )
    mixes = {"factorucb": [friends], "uaca": [tags], "hucb": [friends, tags], "hucb-ew": [friends, tags]}
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    return Driver(played), [
        Base(x, model.item_blocks[:ITEMS, base, -1, : model.hidden].copy(), *mix, settings)
        for base, mix in enumerate(mixes.get(kind, [(np.eye(USERS), np.eye(ITEMS))]))
    ]


@pytest.mark.parametrize("kind", ["linucb", "hlinucb", "factorucb", "uaca"])
def test_a_base_bandit_follows_the_equations(kind):
    rng = np.random.default_rng(2)
    driver, [base] = small_world(kind, lambda_theta=0.7, lambda_v=1.3, beta=0.3)
    for _ in range(150):
        user, item, reward = rng.integers(USERS), rng.integers(ITEMS), float(rng.integers(3))
        assert driver.scores(str(user), ALL_ITEMS) == pytest.approx(
            dict(zip(ALL_ITEMS, base.scores(user), strict=True)), abs=1e-4
        )
        driver.teach(str(user), [str(item)], [str(item)], reward)
        base.learn(user, item, reward)


@pytest.mark.parametrize(("kind", "eta"), [("hucb", 0.1), ("hucb-ew", 0)])
def test_the_master_follows_algorithm_1(kind, eta):
    rng, gamma = np.random.default_rng(3), 0.2
    driver, bases = small_world(kind, gamma=gamma, eta=0.1, population_eta=0)
    for user, item in product(range(USERS), range(3)):  # so that no scores tie
        driver.teach(str(user), [str(item)], [str(item)])
        for base in bases:
            base.learn(user, item, 1)
    w = np.ones((USERS, 2))
    for _ in range(120):
        user, offered = rng.integers(USERS), rng.permutation(ITEMS)[:4]
        w_hat = (1 - gamma) * w[user] / w[user].sum() + gamma / 2
        choices = np.array([offered[base.scores(user)[offered].argmax()] for base in bases])
        likes = {str(item) for item in offered if rng.random() < 0.5}
        decision = driver.play(str(user), likes, candidates=offered.tolist())
        [shown], reward = map(int, decision.items), float(decision.items[0] in likes)
        assert decision.probabilities == pytest.approx([w_hat[choices == shown].sum()], rel=1e-4)
        w[user] *= np.exp(eta * reward * (choices == shown) / w_hat[choices == shown].sum())
        for base in bases:
            base.learn(user, shown, reward)
    assert np.allclose(w[:, 0], w[:, 1]) == (eta == 0)


def test_blocks_per_user_come_close_to_the_exact_factorucb():
    rng = np.random.default_rng(4)
    driver, [base] = small_world("factorucb", hidden_dimensions=0, alpha_theta=0)
    truth = base.W @ rng.normal(size=(USERS, FEATURES)) @ base.x.T
    joint, b = np.eye(USERS * FEATURES), np.zeros(USERS * FEATURES)
    for _ in range(1500):
        user, item = rng.integers(USERS), rng.integers(ITEMS)
        reward, spread = truth[user, item] + rng.normal(0, 0.1), np.kron(base.W[user], base.x[item])
        driver.teach(str(user), [str(item)], [str(item)], reward)
        joint += np.outer(spread, spread)
        b += reward * spread
    exact = base.W @ np.linalg.solve(joint, b).reshape(USERS, FEATURES) @ base.x.T
    ours = [[driver.scores(str(user), ALL_ITEMS)[item] for item in ALL_ITEMS] for user in range(USERS)]
    assert np.sqrt(np.mean((ours - exact) ** 2)) < 0.15 * exact.std()


def test_a_new_user_starts_from_the_populations_weights():
    driver, _ = small_world("hucb", population_eta=0.2)
    furthest = 0
    for number in range(200):
        driver.play(str(number % USERS), {str(number % USERS)}, candidates=ALL_ITEMS)
        weights = driver.processor.path_weights("stranger")
        assert weights == driver.processor.path_weights()
        furthest = max(furthest, abs(weights[PATHS[0]] - 0.5))
    assert furthest > 0.05


@pytest.mark.parametrize(("fields", "moves"), [({"policy": "old"}, False), ({"probabilities": [0.2]}, True)])
def test_another_systems_slate_moves_the_master_only_with_its_probabilities(fields, moves):
    rng, (driver, _) = np.random.default_rng(5), small_world("hucb")
    for _ in range(100):
        offered = rng.permutation(ALL_ITEMS)[:3].tolist()
        driver.teach("0", offered[:1], offered[: rng.integers(2)], candidates=offered, **fields)
    assert (driver.processor.path_weights("0") != dict.fromkeys(PATHS, 0.5)) == moves


def test_features_in_a_request_stand_in_for_the_items_own():
    driver, [base] = small_world("linucb")
    driver.teach("0", ["1"], ["1"])
    given = {"2": (7 * base.x[1]).tolist(), "new": base.x[1].tolist()}
    scores = driver.scores("0", ["1", "2", "new"], item_features=given)
    assert scores == pytest.approx(dict.fromkeys(scores, scores["1"]), abs=2e-6)


def test_an_item_scores_the_same_before_and_after_it_is_announced():
    driver = Driver(processor("hlinucb"))
    driver.teach("u", ["a"], ["a"])
    before = driver.processor.process([request(1, candidates=["new"])])[0].scores
    assert driver.processor.process([node("item:new"), request(2, candidates=["new"])])[0].scores == before
