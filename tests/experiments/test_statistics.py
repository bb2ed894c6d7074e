import numpy as np
import pytest

from benchmarks.experiments import verdicts
from stream_hucb.experiments.statistics import findings


def of_samples(*samples):
    sums = ([(sample**power).sum() for sample in samples] for power in (0, 1, 2))
    return findings(*sums, [len(sample) for sample in samples])


def test_a_means_interval_is_the_papers():
    goals = np.random.default_rng(0).exponential(size=700)
    n, alpha = len(goals), 0.05
    rho2 = (-2 * np.log(alpha) + np.log(-2 * np.log(alpha) + 1)) / 3000
    radius = goals.std(ddof=1) * np.sqrt(
        2 * (n * rho2 + 1) / (n**2 * rho2) * np.log(np.sqrt(n * rho2 + 1) / alpha)
    )
    mean = of_samples(goals, goals).mean
    assert (mean.low[0], mean.high[0]) == pytest.approx((goals.mean() - radius, goals.mean() + radius))


@pytest.mark.parametrize("lift", np.linspace(-0.3, 0.3, 13))
def test_the_lifts_interval_holds_the_truth_and_agrees_with_the_verdict(lift):
    rng = np.random.default_rng(1)
    found = of_samples(rng.exponential(1, 2000), rng.exponential(1 + lift, 1000))
    low, high = found.lift.low[1], found.lift.high[1]
    assert low < lift < high
    assert found.verdict.tolist() == [0, int(low > 0) - int(high < 0)]


def test_nothing_is_claimed_of_few_users_or_of_equal_goals():
    for samples in ([np.zeros(29), np.ones(29)], [np.ones(500), np.ones(500)], [np.zeros(0), np.ones(1)]):
        assert not of_samples(*samples).verdict.any()


def test_looking_forty_times_seldom_gives_a_wrong_verdict_and_a_lift_is_found():
    assert verdicts(100, 1000)[0].any((1, 2)).mean() <= 0.05
    assert (verdicts(20, 5000, lift=0.3, spread=1.0)[0] == 1).any((1, 2)).mean() >= 0.9
