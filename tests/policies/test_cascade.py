"""C3-UCB beside a plain transcription of its update."""

import numpy as np
import pytest

from tests.driver import PATHS, Driver, edge, node, processor, request, tick

ITEMS = list("abcdef")


@pytest.mark.parametrize(
    ("objective", "click_model"),
    [("disjunctive", "cascade"), ("conjunctive", "cascade"), ("disjunctive", "independent")],
)
def test_scores_follow_the_equations(objective, click_model):
    rng, discount, ridge, scale = np.random.default_rng(0), 0.8, 2.5, 0.3
    driver = Driver(
        processor(
            "c3ucb",
            {"click_model": click_model},
            feature_dimensions=2,
            objective=objective,
            position_discount=discount,
            c3ucb={"ridge": ridge, "radius_scale": scale},
        )
    )
    vectors = {name: rng.normal(size=2) for name in [*ITEMS, "u", "v"]}
    driver.processor.process(node(f"item:{item}", features=vectors[item].tolist()) for item in ITEMS)
    V, b, seen = ridge * np.eye(12), np.zeros(12), {item: [] for item in ITEMS}

    def x(user, item):
        everyone = [w for rewards in seen.values() for w in rewards]
        rate = (sum(seen[item]) + 2 * sum(everyone) / (len(everyone) + 1)) / (len(seen[item]) + 2)
        u, m = (vectors[name] / np.linalg.norm(vectors[name]) for name in (user, item))
        return np.kron([1, *u], [1, rate, *m])

    for number in range(80):
        user, slate, clicks = rng.choice(["u", "v"]), rng.permutation(ITEMS)[:3], rng.random(3) < 0.5
        # Each round has a new visitor, since one visitor's repeats count for less in an item's rate.
        visitor = f"{user}{number}"
        driver.processor.process([node(f"user:{visitor}", features=vectors[user].tolist())])
        beta = 0.5 * np.sqrt(np.log(np.linalg.det(V) / (ridge**12 * 0.1**2))) + np.sqrt(ridge)
        X = np.array([x(user, item) for item in ITEMS])
        bounds = X @ np.linalg.solve(V, b) + scale * beta * np.sqrt(np.diag(X @ np.linalg.inv(V) @ X.T))
        assert driver.scores(visitor, ITEMS) == pytest.approx(dict(zip(ITEMS, bounds, strict=True)), abs=1e-5)

        driver.teach(visitor, slate, slate[clicks])
        stops = np.flatnonzero(clicks)[-1:] if objective == "disjunctive" else np.flatnonzero(~clicks)[:1]
        for k in range(stops[0] + 1 if len(stops) and click_model == "cascade" else 3):
            context = X[ITEMS.index(slate[k])]  # no slot's rate holds the rewards of those above it
            V += discount ** (2 * k) * np.outer(context, context)
            b += discount ** (2 * k) * clicks[k] * context
            seen[slate[k]].append(float(clicks[k]))


def test_the_context_can_decide_which_item_is_best():
    driver = Driver(processor("c3ucb", exploration=0.2))
    best = {"sun": "a", "rain": "b", "snow": "c"}
    for number in range(600):
        weather = list(best)[number % 3]
        driver.play(None, {best[weather]}, candidates=ITEMS, context={"weather": weather, "hour": 7})
    for weather, item in best.items():
        scores = driver.scores(None, ITEMS, context={"weather": weather, "hour": 7})
        assert max(scores, key=scores.get) == item


def test_with_edges_alone_it_tells_users_apart():
    driver = Driver(processor("c3ucb", meta_paths=PATHS))
    tags = [edge(f"item:{tag}{n}", f"tag:{tag}{extra}") for tag in "xy" for n in range(20) for extra in "12"]
    driver.processor.process([*tags, edge("user:x1", "user:friend"), tick(0)])
    for number in range(600):
        taste, shown = "xy"[number % 2], f"{'xy'[number // 2 % 2]}{number % 19}"
        driver.teach(f"{taste}{number % 7}", [shown], [shown] * shown.startswith(taste))
    for user, liked in [("x0", "x19"), ("y0", "y19"), ("friend", "x19")]:
        scores = driver.scores(user, ["x19", "y19"])
        assert max(scores, key=scores.get) == liked


def test_a_slates_own_clicks_are_not_in_the_profile_from_which_it_is_learned():
    def after_a_slate_for(user):
        driver = Driver(processor("c3ucb"))
        driver.teach(user, "ab", "b")
        return driver.scores(None, ITEMS)

    assert after_a_slate_for("newcomer") == pytest.approx(after_a_slate_for(None))


def one_per_letter(request, above, scores):
    return {item: score for item, score in scores.items() if item[0] not in {other[0] for other in above}}


def test_an_oracle_keeps_slates_feasible_and_probabilities_true():
    played = processor("c3ucb", oracle=f"{__name__}:one_per_letter", exploration=0.3)
    Driver(played).teach("u", ["a1"], ["a1"])
    for number in range(50):
        asked = request(number, candidates=["a1", "a2", "b1", "b2", "b3"], k=3)
        first = played.probabilities(asked)
        [decision] = played.process([asked])
        assert sorted(item[0] for item in decision.items) == ["a", "b"]
        second = played.probabilities(asked, decision.items[:1])
        assert sum(second.values()) == pytest.approx(1)
        assert decision.probabilities == pytest.approx([first[decision.items[0]], second[decision.items[1]]])
