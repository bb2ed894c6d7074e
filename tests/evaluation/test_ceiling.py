"""The pooled weights, and the verdicts on long slates that rest on them."""

import itertools

import numpy as np
import pytest

from benchmarks import long_slates
from benchmarks.interval_coverage import study_ceiling
from benchmarks.verdicts import judge_random
from stream_hucb.evaluation.estimation.estimators import estimate_all
from stream_hucb.evaluation.estimation.evidence import Evidence, Rounds, Weighting
from stream_hucb.evaluation.estimation.pooling import Readers, pooled_weights
from stream_hucb.evaluation.replay import presentation
from stream_hucb.simulation.generated import generate_dataset


def every_slate(liking, slots):
    """Each slate, and its conditional probabilities if items are drawn in proportion to `liking`."""
    slates = np.array(list(itertools.permutations(range(len(liking)), slots)))
    taken = liking[slates]
    return slates, taken / (liking.sum() - taken.cumsum(axis=1) + taken)


@pytest.mark.parametrize("seed", range(10))
def test_over_every_slate_the_weights_expect_the_truth_or_more(seed):
    rng = np.random.default_rng(seed)
    slates, logged = every_slate(rng.random(5) ** 3 + 0.01, 3)
    judged = every_slate(rng.random(5) ** 3 + 0.01, 3)[1].prod(axis=1)
    chance_at = np.array([np.bincount(slates[:, slot], judged) for slot in range(3)])
    exposure = chance_at[:, slates].transpose(1, 0, 2)
    reach = rng.uniform(0.1, 1, 3) if seed % 2 else np.ones(3)
    weights, chances = pooled_weights(exposure, logged, reach), logged.prod(axis=1)
    worth = rng.random(5)[slates]
    assert chances @ weights.sum(axis=2) == pytest.approx([1, 1, 1])
    weights = weights.sum(axis=1)
    assert chances @ (weights * worth).sum(axis=1) == pytest.approx(judged @ worth.sum(axis=1))
    falling = worth * [1, 0.5, 0.4]
    assert chances @ (weights * falling).sum(axis=1) > judged @ falling.sum(axis=1)


@pytest.mark.parametrize("staying", [0, 0.4, 1])
def test_how_far_users_read_is_found_from_their_clicks(staying):
    rng, readers = np.random.default_rng(0), Readers()
    liked = rng.random((40_000, 4)) < [0.5, 0.3, 0.2, 0.2]
    gone = (liked.cumsum(axis=1) > liked) & (rng.random((len(liked), 1)) >= staying)
    readers.add(np.ones_like(liked), liked & ~gone)
    assert readers.reach() == pytest.approx(1 - gone.mean(axis=0), abs=0.02)


def test_users_leave_a_judged_slate_too_but_no_sooner_than_the_logged_ones():
    readers = Readers()
    readers.add(np.ones((4, 2), bool), np.array([[1, 0], [1, 0], [0, 1], [0, 0]], bool))
    assert readers.clicks_on(np.array([0.2, 0.5])) == pytest.approx(0.2 + 0.8 * 0.5)
    assert readers.clicks_on(np.array([0.9, 0.1])) == pytest.approx(0.9 + 0.5 * 0.1)


@pytest.mark.parametrize("users", long_slates.USERS)
def test_default_logs_show_that_random_is_worse(users):
    figures = study_ceiling(users, logs=3, rounds=20_000)
    assert figures.coverage == figures.called_worse == 1


def ceiling_of(exposure, probabilities, rewards):
    ones = np.ones_like(probabilities)
    weights = dict.fromkeys([Weighting.LOGGED, Weighting.PREFIX, Weighting.SLATE], ones)
    evidence = Evidence()
    evidence.add(
        Rounds(np.arange(len(ones)), rewards * ones, weights, 0 * ones, 0 * ones, exposure, probabilities)
    )
    return estimate_all(evidence).get("ceiling")


def test_items_that_the_log_never_drew_could_earn_anything():
    rewards = np.random.default_rng(0).random((1000, 2)) < 0.2
    assert ceiling_of(np.zeros((1000, 2, 2)), np.ones((1000, 2)), rewards).level.high == 2


def test_there_is_no_ceiling_where_a_reward_can_be_negative():
    assert ceiling_of(np.ones((10, 2, 2)), np.ones((10, 2)), np.array([1, -1])) is None


def test_the_verdict_on_a_served_log_says_what_it_assumes():
    changes = {"policy.exploration": 0.1, "feedback.window_seconds": 10}
    result, truth = judge_random(generate_dataset(users=150, likes_each=30), 2500, 0, changes)
    [found] = result.to_json()["policies"]
    assert (found["verdict"], found["estimator"]) == ("worse", "ceiling")
    assert found["differences"]["snips"]["high"] > 0 > found["differences"]["ceiling"]["high"]
    assert truth < found["estimates"]["ceiling"]["high"]
    assert any(found["assumption"] in block for block in presentation.summary(result) if type(block) is str)
