import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.interval_coverage import LEAST_COVERAGE, MOST_WIDTH, study
from stream_hucb.evaluation.estimation.bounds import shortfall
from stream_hucb.evaluation.estimation.estimators import estimate_all, history
from stream_hucb.evaluation.estimation.evidence import Evidence, Rounds, Weighting


def evidence_of(weights, rewards, predicted=None, expected=None, chunk=64):
    weights, rewards = (np.array(each, float).reshape(len(each), -1) for each in (weights, rewards))
    predicted, expected = (np.zeros_like(weights) if each is None else each for each in (predicted, expected))
    evidence = Evidence()
    for start in range(0, len(weights), chunk):
        part = slice(start, start + chunk)
        own = weights[part]
        named = {Weighting.LOGGED: own * 0 + 1, Weighting.PREFIX: own, Weighting.SLATE: own * 0 + own[:, -1:]}
        times = np.arange(len(weights))[part]
        evidence.add(Rounds(times, rewards[part], named, predicted[part], expected[part]))
    return evidence


def test_estimates_match_their_textbook_forms():
    rng = np.random.default_rng(0)
    w, r = rng.uniform(0, 2, (1000, 3)).cumprod(axis=1), rng.random((1000, 3)) < 0.2
    q, v = rng.random((2, 1000, 3)) / 3
    evidence = evidence_of(w, r, q, v)
    found = estimate_all(evidence)
    terms = {"ips": w * r, "slate_ips": w[:, -1:] * r, "dr": w * (r - q) + v, "snips": w * r / w.mean(axis=0)}
    for name, term in terms.items():
        assert found[name].level.value == pytest.approx(term.sum(axis=1).mean())
        assert found[name].difference.value == pytest.approx((term - r).sum(axis=1).mean())
    assert found["dr"].standard_error == pytest.approx(terms["dr"].sum(axis=1).std() / 1000**0.5)
    assert found["slate_ips"].effective_sample_size == pytest.approx(
        w[:, -1].sum() ** 2 / (w[:, -1] ** 2).sum()
    )
    ends = [point.rounds for point in evidence.checkpoints]
    assert ends == [*range(8, 1000, 8), 1000]
    assert history(evidence, Weighting.LOGGED) == pytest.approx([r[:end].sum() / end for end in ends])


@given(st.floats(1e-3, 1e9), st.floats(0.1, 1e3))
def test_the_shortfall_is_where_the_martingale_bound_reaches_its_level(squares, jump):
    k, u = squares / jump**2, shortfall(squares, jump) / jump
    assert k * math.log1p(u / k) - u == pytest.approx(math.log(0.025), rel=1e-3)


def test_no_clicks_give_the_exact_poisson_limit():
    for estimate in estimate_all(evidence_of([1] * 1000, [0] * 1000)).values():
        assert estimate.level == pytest.approx((0, 0, 3.689 / 1000), rel=1e-3)


@pytest.mark.parametrize("reward", [0, 1])
def test_three_matches_in_a_thousand_rounds_give_a_wide_interval(reward):
    for estimate in estimate_all(evidence_of([333] * 3 + [0] * 997, [reward] * 1000)).values():
        assert estimate.effective_sample_size == pytest.approx(3)
        assert estimate.level.high - estimate.level.low > 0.9


def test_snips_stays_within_the_rewards_range():
    level = estimate_all(evidence_of([10] * 10 + [0] * 90, [1] * 100))["snips"].level
    assert level.value == level.high == 1
    assert 0 < level.low < 0.7


def test_choices_that_the_log_never_made_widen_the_interval():
    """Half of the policy's weight is missing, and could have earned anything."""
    for estimate in estimate_all(evidence_of([0.5] * 10_000, [1, 0, 0, 0, 0] * 2000)).values():
        assert estimate.level.low < 0.1
        assert estimate.level.high > 0.6


@pytest.mark.parametrize("scale", [0.001, 250, -1])
def test_intervals_follow_the_rewards_scale(scale):
    weights, rewards = [0.5, 1.5] * 500, np.array([1, 0, 0, 0, 0] * 200)
    unit, scaled = (estimate_all(evidence_of(weights, rewards * each)) for each in (1, scale))
    for name in ("ips", "snips"):
        ends = sorted(end * scale for end in unit[name].level[1:])
        assert scaled[name].level[1:] == pytest.approx(ends, rel=1e-2)


@given(st.lists(st.tuples(st.floats(0, 1e6), st.floats(-5, 5)), min_size=1, max_size=30))
def test_every_interval_is_finite_and_holds_its_value(rounds):
    for estimate in estimate_all(evidence_of(*zip(*rounds, strict=True))).values():
        for value, low, high in (estimate.level, estimate.difference):
            assert -math.inf < low <= value <= high < math.inf
            assert low < high


@pytest.mark.parametrize(("logger", "k"), list(itertools.product(["uniform", "skewed", "default"], [1, 2])))
def test_intervals_cover_the_truth(logger, k):
    figures = study(logger, k, logs=15, rounds=250)
    assert np.mean([each.coverage for each in figures.values()]) >= LEAST_COVERAGE
    assert np.mean([each.difference_coverage for each in figures.values()]) >= LEAST_COVERAGE
    if logger == "uniform":
        assert max(each.width for each in figures.values()) <= MOST_WIDTH


def test_a_slate_earns_no_more_than_any_round_did():
    rewards = np.eye(4)[np.arange(400) % 4]
    assert estimate_all(evidence_of(np.full((400, 4), 0.1), rewards))["ips"].level.high == 1
