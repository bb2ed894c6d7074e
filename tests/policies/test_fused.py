"""What the default policy learns, through the processor."""

import math

import numpy as np
import pytest

from stream_hucb import Processor
from tests.driver import PATHS, Driver, click, edge, impression, node, processor, request, tick

ITEMS = list("abcd")


def fused(**policy):
    return Driver(processor("fused", **policy))


def best(driver, user, candidates, **fields):
    scores = driver.scores(user, candidates, **fields)
    first, second = sorted(scores.values())[:-3:-1]
    assert first > second
    return max(scores, key=scores.get)


def load(driver, *edges):
    driver.processor.process([*(edge(*ends) for ends in edges), tick(0)])
    driver.processor.graph.similarity.finish()


def tagged(driver, middle="tag"):
    load(driver, *((f"item:{kind}{n}", f"{middle}:{kind}") for kind in ("rock", "jazz") for n in range(8)))


def last_choices(driver, rounds, reward, ask=lambda _: {}, users=500):
    """Plays over ITEMS; gives the last quarter's requests and choices."""
    rng, choices = np.random.default_rng(0), []
    for number in range(rounds):
        asked = request(number, int(rng.integers(users)), 100 * number, candidates=ITEMS, **ask(rng))
        [decision] = driver.processor.process([asked])
        [item], now = decision.items, 100 * number
        clicks = [click(number, item, now, reward=earned)] if (earned := reward(rng, asked, item)) else []
        driver.processor.process([impression(number, [item], now), *clicks, tick(now + 100)])
        choices.append((asked, item))
    return choices[-rounds // 4 :]


def test_it_is_the_default():
    assert Processor().config.policy.kind == "fused"


@pytest.mark.parametrize("path", ["user>item>tag>item", "user>item>tag>item>tag>item"])
def test_given_edges_count_as_history(path):
    driver = fused(meta_paths=[path])
    tagged(driver)
    load(driver, ("user:u", "item:rock0"), ("user:v", "item:jazz0"))
    assert [best(driver, user, ["rock1", "jazz1"]) for user in "uv"] == ["rock1", "jazz1"]


def test_a_full_history_is_read_from_its_newest_clicks():
    driver = fused(meta_paths=PATHS)
    clicked = [f"rock{n}" for n in range(200)] + [f"jazz{n}" for n in range(70)]
    load(driver, *((f"item:{item}", f"tag:{item[:4]}") for item in [*clicked, "rock", "jazz"]))
    load(driver, *(("user:u", f"item:{item}", seconds) for seconds, item in enumerate(clicked)))
    assert best(driver, "u", ["rock", "jazz"]) == "jazz"


def test_a_deleted_attribute_counts_as_if_it_had_never_been():
    def scores(*events):
        driver = fused(meta_paths=PATHS)
        load(driver, ("item:a", "tag:x"), ("item:b", "tag:x"), ("user:u", "item:a"))
        driver.processor.process(events)
        return driver.scores("u", "ab")

    assert scores(edge("item:b", "tag:y"), node("tag:y", 1, deleted=True)) == scores()


def test_heavier_edges_count_for_more():
    driver = fused(meta_paths=PATHS)
    weights = {("a", "x"): 1, ("b", "x"): 9, ("b", "y"): 1, ("c", "x"): 1, ("c", "y"): 9, ("d", "y"): 1}
    driver.processor.process(edge(f"item:{i}", f"tag:{t}", weight=w) for (i, t), w in weights.items())
    load(driver, ("user:u", "item:a"), ("user:v", "item:d"))
    assert [best(driver, user, "bc") for user in "uv"] == ["b", "c"]


@pytest.mark.parametrize(
    ("path", "ties"),
    [
        ("user>user>item", [("user:new", "user:u")]),
        ("user>club>user>item", [("user:new", "club:x"), ("user:u", "club:x")]),
    ],
)
def test_a_new_user_gets_what_their_circle_likes_and_its_like(path, ties):
    driver = fused(meta_paths=[path, "user>item>tag>item"])
    tagged(driver)
    load(driver, *ties, ("user:u", "item:jazz0"), ("user:v", "item:rock0"))
    assert best(driver, "new", ["rock0", "jazz0", "jazz1"]) == "jazz0"
    assert best(driver, "new", ["rock1", "jazz1"]) == "jazz1"


def test_with_no_paths_those_who_clicked_alike_still_help():
    driver = fused()
    load(driver, *((f"user:{user}", f"item:{item}") for user, item in ["ua", "va", "vb", "wc", "wd"]))
    assert best(driver, "u", "bd") == "b"


@pytest.mark.parametrize("user", [None, "stranger"])
def test_strangers_and_new_items_start_from_what_works_for_everyone(user):
    driver = fused(meta_paths=PATHS)
    tagged(driver)
    for number in range(80):
        driver.teach(None, [f"rock{number % 4}", f"jazz{number % 4}"], [f"jazz{number % 4}"])
    assert best(driver, user, ["rock0", "jazz0"]) == "jazz0"
    assert best(driver, user, ["rock7", "jazz7"]) == "jazz7"


def test_anonymous_visitors_among_known_users_get_good_items_rather_than_uncertain_ones():
    driver, rng = fused(meta_paths=PATHS, feedback={"click_model": "independent"}), np.random.default_rng(0)
    load(driver, *((f"item:{n}", f"tag:{n % 8}") for n in range(120)))
    quality, served = rng.uniform(0.3, 1, 120), []
    for number in range(4000):
        user = None if number % 5 == 0 else int(rng.integers(150))
        taste = rng.integers(8) if user is None else user % 8
        liked = rng.random(120) < quality * np.where(np.arange(120) % 8 == taste, 0.25, 0.01)
        decision = driver.play(user, set(map(str, np.flatnonzero(liked))), k=6, context={"device": "phone"})
        if user is None and number > 2000:
            served += [quality[int(item)] for item in decision.items]
    assert np.mean(served) > quality.mean() + 0.15


def test_new_items_tie_whether_or_not_they_have_a_row():
    driver = fused(meta_paths=PATHS, feature_dimensions=2)
    driver.processor.process([node("user:u", features=[1, 2])])
    driver.teach("u", ["a"], ["a"], context={"page": "home"})
    driver.processor.process([node("item:announced")])
    assert len(set(driver.scores("u", ["announced", "x", "y"], context={"page": "home"}).values())) == 1


@pytest.mark.parametrize("comes_back", [False, True])
def test_whether_users_click_an_item_again_is_learned(comes_back):
    driver = fused()
    for user in range(60):
        item = ITEMS[user % 4]
        driver.teach(user, [item], [item])
        driver.teach(user, [item], [item] * comes_back)
        driver.teach(user, [ITEMS[user % 4 - 1]], [ITEMS[user % 4 - 1]] * (not comes_back))
    driver.teach("u", ["a"], ["a"])
    scores = driver.scores("u", "ac")
    assert (scores["a"] > scores["c"]) == comes_back


@pytest.mark.parametrize(
    "reward",
    [
        lambda rng, top: rng.random() < 0.1 + 0.4 * top,
        lambda rng, top: (rng.random() < 0.1 + 0.4 * top) * 1e-4,
        lambda rng, top: (rng.random() < 0.1 + 0.4 * top) * 1e6,
        lambda rng, top: 1e6 if rng.random() < 0.001 else rng.random() < 0.1 + 0.4 * top,
        lambda rng, top: (rng.random() < 0.3) * 100 if top else (rng.random() < 0.5) * 10,
        lambda rng, top: rng.normal(-3 + top, 0.5),
        lambda rng, top: -(rng.random() < 0.3 - 0.28 * top),
    ],
    ids=["clicks", "tiny", "huge", "outlier", "rarer but larger", "costs", "complaints"],
)
def test_it_settles_on_the_highest_mean_reward(reward):
    choices = last_choices(fused(), 1200, lambda rng, _, item: float(reward(rng, item == "c")))
    assert np.mean([item == "c" for _, item in choices]) > 0.9


@pytest.mark.parametrize(
    ("draw", "right"),
    [
        (lambda rng: "wxyz"[rng.integers(4)], lambda value: "wxyz".index(value)),
        (lambda rng: int(rng.integers(24)), lambda value: int(value // 8)),
        (lambda rng: int(rng.integers(2)), int),
    ],
    ids=["text", "hour", "flag"],
)
def test_a_context_that_decides_the_best_item_is_learned(draw, right):
    def is_right(asked, item):
        return item == ITEMS[right(asked.context["key"])]

    driver = fused()
    choices = last_choices(
        driver,
        2000,
        lambda rng, asked, item: float(rng.random() < 0.1 + 0.5 * is_right(asked, item)),
        lambda rng: {"context": {"key": draw(rng), "session": str(rng.integers(10**9))}},
    )
    assert np.mean([is_right(*choice) for choice in choices]) > 0.85
    assert Processor.restore(driver.processor.snapshot()).digest() == driver.processor.digest()


def test_a_context_carries_over_to_items_with_the_same_attribute():
    driver = fused(meta_paths=PATHS)
    tagged(driver)
    for number in range(120):
        item, mood = f"{['rock', 'jazz'][number % 2]}{number % 5}", ["rock", "jazz"][number // 2 % 2]
        driver.teach(None, [item], [item] * item.startswith(mood), context={"mood": mood})
    for mood in ("rock", "jazz"):
        assert best(driver, None, ["rock7", "jazz7"], context={"mood": mood}) == f"{mood}7"


def test_features_of_the_request_are_learned():
    def ask(rng):
        return {"item_features": {item: [rng.normal(), rng.normal()] for item in ITEMS}}

    choices = last_choices(
        fused(feature_dimensions=2), 800, lambda _, asked, item: float(asked.item_features[item][0] > 0), ask
    )
    assert np.mean([asked.item_features[item][0] > 0 for asked, item in choices]) > 0.85


@pytest.mark.parametrize("item_features", [False, True])
def test_a_new_users_features_say_what_they_like(item_features):
    driver, tastes = fused(feature_dimensions=2), {"a": [1, 0], "b": [0, 1]}
    driver.processor.process(node(f"item:{item}", features=tastes[item]) for item in tastes if item_features)
    driver.processor.process(node(f"user:{n}", features=tastes["ab"[n % 2]]) for n in range(82))
    for user in range(80):
        item = "ab"[user // 2 % 2]
        driver.teach(user, [item], [item] * (item == "ab"[user % 2]))
    assert [best(driver, user, "ab") for user in (80, 81)] == ["a", "b"]


def test_forgetting_leads_back_to_the_prior_and_no_further():
    def after_a_long_silence(lessons):
        driver = fused(half_life_seconds=1000)
        for _ in range(lessons):
            driver.teach("u", "ab", "b", context={"page": "home"})
        driver.rounds = 10_000
        driver.teach(None, "c")
        return driver.scores("u", "abd", context={"page": "home"})

    assert after_a_long_silence(1) == pytest.approx(after_a_long_silence(50), abs=1e-3)


def test_a_lower_slot_teaches_less_when_positions_are_discounted():
    def gain(discount):
        driver = fused(position_discount=discount)
        driver.teach(None, "a", "a", positions=[3])
        return driver.processor._state.model.policy.state()["effects"]["arrays"]["items"][0, 0]

    assert 0 < gain(0.3) < gain(1.0) / 2


def test_a_slate_teaches_the_same_from_its_notes_as_without_them():
    ours, theirs = fused(meta_paths=PATHS), fused(meta_paths=PATHS)
    for driver in (ours, theirs):
        tagged(driver)
        load(driver, ("user:u", "item:rock0"), ("user:v", "item:jazz1"), ("user:u", "user:v"))
    offered = ["rock1", "jazz1", "jazz2"]
    [decision] = ours.processor.process([request(1, k=3, candidates=offered)])
    for driver in (ours, theirs):
        shown = impression(1, decision.items[1:], positions=[2, 3], user_id="u")
        driver.processor.process([shown, click(1, decision.items[2]), tick(100)])
    assert ours.scores("u", offered) == theirs.scores("u", offered)


def test_an_erased_user_leaves_no_shows_behind():
    driver = fused()
    for _ in range(20):
        driver.teach("u", "ab", "b")
    driver.processor.process([node("user:u", 5000, deleted=True), node("user:u", 5001)])
    assert driver.scores("u", "ab") == driver.scores("stranger", "ab")


def test_reasons_and_weights_name_the_path_that_matters():
    paths = ["user>item>tag>item", "user>item>shelf>item"]
    driver, rng = fused(meta_paths=paths), np.random.default_rng(0)
    load(driver, *((f"item:{n}", end) for n in range(200) for end in (f"tag:{n % 4}", f"shelf:{n // 50}")))
    for user, item in rng.integers([40, 200], size=(1500, 2)).tolist():
        driver.teach(user, [item], [item] * (user % 4 == item % 4))
    for weights in (driver.processor.path_weights(), driver.processor.path_weights("7")):
        assert weights[paths[0]] > 0.7
        assert math.fsum(weights.values()) == pytest.approx(1)
    decision = driver.processor.choose(request("why", 7, candidates=[3, 4], k=2, explain=True))
    reasons = dict(zip(decision.items, decision.reasons, strict=True))
    assert reasons["3"][paths[0]] > reasons["4"][paths[0]] + 1
