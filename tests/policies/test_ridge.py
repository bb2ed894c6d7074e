import numpy as np
import pytest

from stream_hucb.kernels.jit import Floats, Ints, entry_point
from stream_hucb.policies.ridge import absorb, forget, prior_block

SIZE, RIDGE = 5, 0.5


@entry_point
def _repeat(block: Floats, rows: Ints, x: Floats, target: float, times: int, keep: float, scratch: Floats):
    for step in range(times):
        predicted = 0.0
        for index in rows:
            predicted += x[index] * block[-1, index]
        absorb(block, rows, x, 1.0, target - predicted, scratch[0])
        if keep < 1 and step % 100 == 0:
            forget(block, RIDGE, keep, scratch[1], scratch[2:])


def repeat(block, x, target, times=1, keep=1.0, prior_mean=0.0):
    scratch = np.zeros((SIZE + 2, 8))
    scratch[1, :SIZE] = prior_mean
    _repeat(block, np.arange(SIZE, dtype=np.int32), np.pad(x, (0, 8 - SIZE)), target, times, keep, scratch)


def test_updates_and_forgetting_follow_the_equations():
    rng, block = np.random.default_rng(0), prior_block(SIZE, RIDGE)
    block[-1, :SIZE] = mean = rng.normal(size=SIZE)
    A, b = RIDGE * np.eye(SIZE), RIDGE * mean
    for keep in rng.choice([1, 1, 0.9, 0.01], 200):
        x, target = rng.normal(size=SIZE), rng.normal()
        repeat(block, x, target, keep=keep, prior_mean=mean)
        A = keep * (A + np.outer(x, x)) + (1 - keep) * RIDGE * np.eye(SIZE)
        b = keep * (b + target * x) + (1 - keep) * RIDGE * mean
        assert block[:, :SIZE] == pytest.approx(
            np.vstack([np.linalg.inv(A), np.linalg.solve(A, b)]), abs=1e-9
        )


@pytest.mark.parametrize("keep", [1, 0.999, 0.5])
def test_a_million_equal_updates_keep_the_variance_between_zero_and_the_priors(keep):
    block, x = prior_block(SIZE, RIDGE), np.arange(1, 6) / np.sqrt(55)
    repeat(block, x, 1.0, 10**6, keep)
    variances = np.linalg.eigvalsh(block[:SIZE, :SIZE])
    assert 0 < variances[0] < 0.02
    assert variances[1:] == pytest.approx(1 / RIDGE)
    assert block[-1, :SIZE] @ x == pytest.approx(1, abs=0.01)
