"""What every policy must do."""

import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_hucb import Processor
from stream_hucb.config.core import POLICY_KINDS
from stream_hucb.errors import UserError
from stream_hucb.policies.baselines import Random
from stream_hucb.storage.snapshot import Part, digest
from tests.driver import (
    PATHS,
    SURFACES,
    Driver,
    click,
    edge,
    impression,
    node,
    of_type,
    processor,
    request,
    tick,
    unruly_stream,
)

KINDS = [kind for kind in POLICY_KINDS if kind != "custom"]
ITEMS = list("abcd")

every_policy = pytest.mark.parametrize("kind", KINDS)
every_learner = pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "random"])


def make(kind, **policy):
    return processor(kind, meta_paths=PATHS, feature_dimensions=3, **policy)


def trained(kind, **policy):
    """Four items, of which "a" is clearly the best."""
    driver = Driver(make(kind, **policy))
    for item, features in zip(ITEMS, [[1, 0, 0], [0, 1, 0], [0, 0, 1], [0, 1, 1]], strict=True):
        driver.processor.process([node(f"item:{item}", features=features)])
    for item in ITEMS * 30:
        driver.teach("u", [item], [item] * (item == "a"))
    return driver


@every_policy
@settings(max_examples=8)
@given(seed=st.integers(0, 10**6))
def test_batching_and_restarts_are_invisible(kind, seed):
    rng = np.random.default_rng(seed)
    options = {
        "half_life_seconds": [None, 200][seed % 2],
        "feedback": {"shown_on": ["impression", "decision"][seed // 2 % 2], "decision_seconds": 100},
        "settings": {
            "catalogue": {"shortlist": 10, "max_shows": [None, 3][seed // 4 % 2]},
            "graph": {"history": 3},
            "sessions": {"idle_seconds": 100},
            "surfaces": SURFACES,
        },
    }
    events, whole, cut = (
        list(unruly_stream(seed, 200, visits=True)),
        make(kind, **options),
        make(kind, **options),
    )
    expected, outputs, start = whole.process(events), [], 0
    for stop in [*sorted(rng.integers(len(events), size=12)), len(events)]:
        outputs += cut.process(events[start:stop])
        cut, start = Processor.restore(cut.snapshot(), cut.config) if rng.random() < 0.5 else cut, stop
    assert outputs == expected
    assert cut.digest() == whole.digest()
    assert of_type("outcome", outputs)
    assert all(math.isfinite(score) for decision in of_type("decision", outputs) for score in decision.scores)


@every_policy
def test_the_state_is_a_function_of_the_journal_and_reading_leaves_it_alone(kind):
    settings, journal = {"surfaces": SURFACES}, []
    leader, follower = make(kind, settings=settings), make(kind, settings=settings, exploration=0.5)
    for number, event in enumerate(unruly_stream(1, visits=True)):
        before = leader.digest() if number % 5 == 0 else None
        _, entries = leader.handle([event])
        assert before in (None, leader.digest())
        leader.apply(entries)
        journal += entries
    follower.apply(journal)
    assert follower.digest() == leader.digest()


@every_policy
def test_probabilities_are_the_true_ones(kind):
    played, slates = trained(kind, exploration=0.3).processor, Counter()
    for number in range(3000):
        decision = played.choose(request(number, candidates=ITEMS, k=2))
        slates[*decision.items, *decision.probabilities] += 1
    assert len(slates) == 12
    asked = request(0, candidates=ITEMS, k=2)
    for (first, second, *chances), count in slates.items():
        assert chances == [played.probabilities(asked)[first], played.probabilities(asked, [first])[second]]
        expected = 3000 * math.prod(chances)
        assert abs(count - expected) < 4.5 * math.sqrt(expected)


@every_policy
def test_by_default_every_eligible_item_has_a_chance_in_every_slot(kind):
    played = trained(kind).processor
    for above in ([], ["a"], ["c", "a"]):
        chances = played.probabilities(request(1, candidates=[*ITEMS, "new"]), above)
        assert chances.keys() == {*ITEMS, "new"} - set(above)
        assert min(chances.values()) > 0
        assert sum(chances.values()) == pytest.approx(1)


@every_learner
def test_exploration_is_spread_evenly_around_a_clear_best(kind):
    chances = trained(kind, exploration=0.2).processor.probabilities(request(1, candidates=ITEMS))
    assert chances == pytest.approx({"a": 0.85, "b": 0.05, "c": 0.05, "d": 0.05})


@every_policy
@pytest.mark.parametrize("announced", [False, True])
def test_identical_items_are_shown_equally_often(kind, announced):
    def run():
        played = make(kind)
        played.process(node(f"item:{item}", features=[1, 2, 3]) for item in ITEMS if announced)
        return [
            decision.items[0]
            for decision in played.process(request(n, candidates=ITEMS) for n in range(1000))
        ]

    shown = run()
    assert all(200 < shown.count(item) < 300 for item in ITEMS)
    assert run() == shown


@every_policy
def test_a_late_item_without_edges_is_explored(kind):
    driver = trained(kind)
    driver.processor.process([node("item:late")])
    assert any(driver.play("u", {"a"}).items == ["late"] for _ in range(2000))


@every_policy
def test_exclusions_repeats_and_short_lists(kind):
    played, five = trained(kind).processor, [*ITEMS, "e"]
    four, nine, none, twice, empty = played.process(
        [
            request(1, candidates=five, k=4, exclude=["a"]),
            request(2, candidates=five, k=9, exclude=["a"]),
            request(3, candidates=five, k=4, exclude=five),
            request(4, candidates=["a", "a", "new", "new"], k=4),
            request(5, candidates=[]),
        ]
    )
    assert sorted(four.items) == sorted(nine.items) == list("bcde")
    assert none.items == none.probabilities == empty.items == []
    assert sorted(twice.items) == ["a", "new"]


@every_policy
def test_an_item_deleted_while_its_window_is_open_never_returns(kind):
    played, now = trained(kind).processor, 20_000
    played.process(
        [impression(1, "ba", now, user_id="u"), click(1, "a", now), node("item:a", now, deleted=True)]
    )
    played = Processor.restore(played.snapshot())
    outputs = played.process([tick(now + 100), request(2, candidates=ITEMS, k=4), request(3, k=4)])
    assert [sorted(decision.items) for decision in of_type("decision", outputs)] == [list("bcd")] * 2


@every_policy
@pytest.mark.parametrize(
    "features", [[1, 1.7e9, 0], [0, 0, 0], [1e-300, 0, 0], [1e200, 0, 0], [math.nan, 0, 0], [1]]
)
def test_wild_features_give_finite_scores_or_a_rejection(kind, features):
    driver = trained(kind)
    outputs = driver.processor.process(
        [node("item:x", features=features), request(1, item_features={"y": features})]
    )
    assert all("features" in rejected.detail for rejected in of_type("rejected", outputs))
    assert len(of_type("rejected", outputs)) == (0 if len(features) == 3 and features[0] < 2 else 2)
    driver.teach("u", ["x"])
    scores = driver.scores("u", [*ITEMS, "x"])
    assert all(map(math.isfinite, scores.values()))
    assert scores["a"] == max(scores[item] for item in ITEMS)


@every_learner
def test_a_click_teaches_the_slots_down_to_it_and_none_below(kind):
    def after(slate, clicked):
        driver = trained(kind)
        driver.teach("u", slate, clicked)
        return driver.scores("u", ITEMS)

    def learned(slate):
        driver = trained(kind)
        driver.teach("u", slate, "b")
        return digest([Part("policy", 1, driver.processor._state.model.policy.state())])

    if kind == "fused":  # it also reads shows, which count at once, even below the click
        assert learned("abc") == learned("ab")
    else:
        assert after("abc", "b") == after("ab", "b")
    assert after("ab", "b")["b"] > after("ab", "")["b"]
    assert after("ab", "b")["a"] < after("ab", "ab")["a"]


@every_learner
def test_with_a_half_life_a_change_of_taste_is_followed(kind):
    def rounds_to_follow(**policy):
        driver = trained(kind, **policy)
        for rounds in range(200):
            scores = driver.scores("u", ITEMS)
            if scores["b"] > scores["a"]:
                return rounds
            driver.teach("u", ["a"])
            driver.teach("u", ["b"], ["b"])
        return math.inf

    assert rounds_to_follow(half_life_seconds=1000) <= rounds_to_follow()
    assert rounds_to_follow(half_life_seconds=1000) < 12


@every_policy
def test_reasons_add_up_to_the_score(kind):
    plain, explained = trained(kind).processor.process([request(1, k=3), request(2, k=3, explain=True)])
    assert plain.reasons is None
    assert [sum(parts.values()) for parts in explained.reasons] == pytest.approx(explained.scores, abs=1e-4)


@every_learner
def test_an_edge_that_reports_the_click_itself_does_not_leak_into_its_lesson(kind):
    def after(with_edge):
        driver, now = trained(kind), 100 * 120
        [decision] = driver.processor.process([request(1, "v", now, candidates=["b"])])
        edges = [edge("user:v", "item:b", now + 2)] * with_edge
        driver.processor.process(
            [impression(1, decision.items, now), click(1, "b", now), *edges, tick(now + 100)]
        )
        return driver.scores("u", ITEMS)

    assert after(with_edge=True) == pytest.approx(after(with_edge=False), abs=2e-6)


@every_learner
def test_forgetting_spares_what_was_just_learned(kind):
    driver = trained(kind, half_life_seconds=1000)
    driver.rounds += 1000
    driver.teach("u", ["b"], ["b"])
    scores = driver.scores("u", "abc")
    assert scores["b"] > max(scores["a"], scores["c"]) + 0.02


@every_policy
def test_default_settings_work_from_edges_alone(kind):
    driver = Driver(processor(kind))
    assert driver.play("u", {}, exclude=["x"]).items == []
    driver.processor.process([edge("item:a", "tag:t")])
    assert [driver.play("u", {"a"}).items for _ in range(2)] == [["a"], ["a"]]


class _FirstIsBest(Random):
    def score(self, query):
        return [[5] + [0] * (len(query.items) - 1)], [2]


def test_a_custom_policys_scores_may_be_any_numbers():
    played = processor("custom", custom=f"{__name__}:_FirstIsBest", exploration=0)
    assert played.probabilities(request(1, candidates=["a", "b"])) == {"a": 1, "b": 0}
    with pytest.raises(UserError, match="shape"):
        played.probabilities(request(1, candidates=[]))
