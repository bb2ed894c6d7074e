"""`fused` with default settings on traffic in order: trends, sequences, and visitors who overdo it."""

from collections import Counter

import numpy as np
import pytest

from stream_hucb import Config, Processor
from stream_hucb.activity.statistics import AUDIENCE
from tests.driver import click, edge, event, impression, node, request, tick


def interaction(user, item, seconds):
    return event("interaction", seconds, user_id=user, item_id=item)


def play(played, name, user, seconds, rewards, **fields):
    """One round. `rewards` gives a shown item's reward."""
    [decision] = played.process([request(name, user, seconds, **fields)])
    clicks = [click(name, item, seconds, reward=got) for item in decision.items if (got := rewards(item))]
    played.process([impression(name, decision.items, seconds), *clicks, tick(seconds)])
    return decision.items, len(clicks)


def teach(played, name, user, seconds, item, reward):
    clicks = [click(name, item, seconds, reward=reward)] if reward else []
    played.process([impression(name, [item], seconds, user_id=user), *clicks, tick(seconds)])


def top(played, user, **fields):
    decision = played.choose(request("probe", user, **fields))
    return [item for _, item in sorted(zip(decision.scores, decision.items, strict=True), reverse=True)]


def test_one_user_who_clicks_a_poor_item_300_times_steers_nobody_else():
    played, rng = Processor(), np.random.default_rng(0)
    rates = {str(n): 0.05 + 0.01 * n for n in range(20)} | {"poor": 0.01}
    for n, item in enumerate(rng.choice(list(rates), 2000).tolist()):
        teach(played, n, int(rng.integers(500)), n, item, float(rng.random() < rates[item]))
    for n in range(2000, 2300):
        teach(played, n, "fan", n, "poor", 1)
    for seconds in (2300, 3000):
        played.process([tick(seconds)])
        assert "poor" not in top(played, None, k=21)[:10]
    assert top(played, "fan", k=21)[0] == "poor"


@pytest.fixture(scope="module")
def shop_with_regulars():
    """Their favourites are shown to them again and again. Items 0 to 9 are the good ones."""
    played, rng = Processor(), np.random.default_rng(1)
    played.process([node(f"item:{item}") for item in range(100)])
    for n in range(6000):
        play(
            played,
            n,
            int(rng.integers(300)),
            n,
            lambda item: rng.random() < (0.3 if int(item) < 10 else 0.02),
            k=3,
        )
    return played.snapshot()


def strangers_slates(played):
    return [played.choose(request(f"q{n}", None, k=3)).items for n in range(100)]


@pytest.mark.parametrize(("clicks", "reward"), [(300, 1), (1, 100)])
def test_one_user_steers_nobody_in_a_shop_with_regulars(shop_with_regulars, clicks, reward):
    played = Processor.restore(shop_with_regulars)
    for n in range(clicks):
        teach(played, f"x{n}", "fan", 6000 + n / 1000, "77", reward)
    played.process([tick(6700)])
    assert sum("77" in slate for slate in strangers_slates(played)) < 10


def test_a_crawler_that_outruns_its_history_counts_for_little():
    played = Processor()
    played.process([interaction("crawler", n % 201, n / 10) for n in range(201 * 50)])
    counts = played.activity.statistics.data.counts
    assert counts[:201, AUDIENCE].max() < 3


@pytest.mark.parametrize(("jackpot", "best"), [(2000, "rare"), (200, "steady")])
def test_the_highest_mean_wins_however_seldom_it_pays(jackpot, best):
    played = Processor()
    for n in range(16_000):
        item, turn = ("steady", "rare")[n % 2], n // 2
        reward = turn % 2 if item == "steady" else jackpot * (turn % 1000 == 500)
        teach(played, n, n, n, item, reward)
    played.flush()
    assert top(played, "new", k=2)[0] == best


@pytest.mark.parametrize("scale", [1, 500])
def test_a_lone_feature_is_ranked_by(scale):
    played, rng, ranks = (
        Processor(Config().changed({"policy.feature_dimensions": 1})),
        np.random.default_rng(0),
        [],
    )
    for n in range(2500):
        chances = {str(item): rng.uniform(0.01, 0.5) for item in rng.choice(500, 10, replace=False)}
        features = {item: [scale * chance] for item, chance in chances.items()}
        [item], _ = play(
            played,
            n,
            n % 300,
            2 * n,
            lambda item, chances=chances: rng.random() < chances[item],
            candidates=list(chances),
            item_features=features,
        )
        ranks.append(chances[item] / max(chances.values()))
    assert np.mean(ranks[-500:]) > 0.9


def test_a_favourite_that_stops_being_clicked_is_soon_dropped():
    played, rng, shows = Processor(), np.random.default_rng(0), Counter()
    rates = {"favourite": 0.3} | {str(n): 0.1 for n in range(9)}
    for n in range(12_000):
        rates["favourite"] = 0.3 if n < 8000 else 0
        [item], _ = play(
            played,
            n,
            int(rng.integers(2000)),
            n,
            lambda item: rng.random() < rates[item],
            candidates=list(rates),
        )
        shows[item, n // 4000] += 1
    assert shows["favourite", 1] > 3000
    assert shows["favourite", 2] <= 1200


def test_it_keeps_up_with_stories_whose_appeal_fades():
    played, rng, born, appeal = Processor(), np.random.default_rng(0), {}, {}
    ours, newest = [], []

    def chance(story):
        return appeal[story] * 0.5 ** ((seconds - born[story]) / 14_400)

    for seconds in range(0, 54_000, 3):
        if seconds % 300 == 0:
            story = f"s{seconds}"
            born[story], appeal[story] = seconds, rng.uniform(0.02, 0.3)
            played.process([node(f"item:{story}", seconds)])
        [item], _ = play(
            played, seconds, int(rng.integers(3000)), seconds, lambda item: rng.random() < chance(item)
        )
        ours.append(chance(item))
        newest.append(chance(story))
    assert np.mean(ours[len(ours) // 3 :]) > 0.19 > np.mean(newest) + 0.02


def test_what_comes_next_is_learned_from_interactions_alone():
    played, rng = Processor(), np.random.default_rng(0)
    for user in range(600):
        first = int(rng.integers(300))
        played.process(
            [tick(100 * user), *(interaction(user, (first + 7 * n) % 300, 100 * user + n) for n in range(4))]
        )
    played.process([interaction("new", 14, 60_000)])
    decision = played.choose(request("why", "new", explain=True))
    assert decision.items == ["21"]
    assert max(decision.reasons[0], key=decision.reasons[0].get) in (
        "user>item>next>item",
        "user>item>user>item",
    )
    assert sum(decision.reasons[0].values()) == pytest.approx(decision.scores[0], abs=1e-3)


def test_a_shortlist_is_steady_and_holds_the_best_items():
    played, rng = (
        Processor(Config().changed({"policy.meta_paths": ["user>item>tag>item"]})),
        np.random.default_rng(0),
    )
    everything = [str(item) for item in range(3000)]
    played.process(edge(f"item:{item}", f"tag:{item % 30}") for item in range(3000))
    popularity = 1 / np.arange(5, 105)
    for n in range(12_000):
        user = int(rng.integers(800))
        item = 30 * rng.choice(100, p=popularity / popularity.sum()) + (user + 7 * (rng.random() < 0.3)) % 30
        played.process([tick(10 * n), interaction(user, item, 10 * n)])
    held, shared = [], []
    for user in range(50):
        first, second = (set(played.probabilities(request(name, user))) for name in "ab")
        held.append(len(first.intersection(top(played, user, k=20, candidates=everything)[:10])))
        shared.append(len(first & second) / len(first))
    assert np.mean(held) >= 9, np.mean(held)
    assert min(shared) > 0.95


@pytest.mark.parametrize("order", ["impression first", "view first", "click first"])
def test_on_pure_noise_no_act_gives_its_own_slate_away(order):
    played, rng = Processor(), np.random.default_rng(0)
    for n in range(4000):
        user, item, now = int(rng.integers(100)), int(rng.integers(3000)), 20 * n
        events = [impression(n, [item], now, user_id=user)]
        if rng.random() < 0.3:
            events += [click(n, item, now + 1), interaction(user, item, now + 2)]
            first = {"impression first": 0, "click first": 1, "view first": 2}[order]
            events.insert(0, events.pop(first))
        played.process([*events, tick(now + 10)])
    played.flush()
    taken = played.history("0")[0].item_id
    decision = played.choose(request("probe", 0, 80_000, k=100, candidates=[taken, *range(99)]))
    scores = dict(zip(decision.items, decision.scores, strict=True))
    assert np.std(decision.scores) < 0.35
    assert scores[taken] < np.median(decision.scores) + 1.5
