"""Intervals that hold however often one looks at them.

They are the asymptotic confidence sequences of Waudby-Smith, Arbour, Sinha, Kennedy and Ramdas
("Time-uniform central limit theory", 2021). The unit is the user. Every array has the variants along its
last axis, the control first, and may have any axes before it. NaN stands for what is not known yet.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

type Numbers = NDArray[np.float64]

LEAST_USERS = 30
# The chance of ever giving a wrong verdict, and of ever doubting a split that is right.
_WRONG_VERDICT, _WRONG_ALARM = 0.05, 0.001
# The intervals are at their tightest for about this many users, and little wider for 30 times more.
_TIGHTEST_AT = 3000


class Interval(NamedTuple):
    value: Numbers
    low: Numbers
    high: Numbers


class Findings(NamedTuple):
    mean: Interval
    # Against the control: 0.1 is a tenth more.
    lift: Interval
    # 1 for better than the control, -1 for worse, and 0 for cannot tell.
    verdict: NDArray[np.int64]
    # This alone has no axis of variants.
    split_is_off: NDArray[np.bool_]


def reach(users: Numbers, risk: float) -> Numbers:
    """How many standard errors an interval reaches to each side, where a single look would take 1.96."""
    mixed = users * (-2 * np.log(risk) + np.log1p(-2 * np.log(risk))) / _TIGHTEST_AT
    return np.asarray(np.sqrt((1 + 1 / mixed) * np.log((mixed + 1) / risk**2)))


@np.errstate(all="ignore")
def findings(users: ArrayLike, sums: ArrayLike, squares: ArrayLike, shares: ArrayLike) -> Findings:
    """From each variant's number of users, and the sums of their goals and of those goals' squares."""
    count, total, squared = (np.asarray(each, np.float64) for each in (users, sums, squares))
    mean, risk = total / count, _WRONG_VERDICT / (count.shape[-1] - 1)
    # A variant that has yet to meet one of the rare big spenders looks far steadier than it is.
    overall = _variance(*(each.sum(-1, keepdims=True) for each in (count, total, squared)))
    own, pooled = _variance(count, total, squared) / count, overall / count
    radius = reach(count, _WRONG_VERDICT) * np.sqrt(np.maximum(own, pooled))

    # So a difference is taken to be at least as noisy as if both had everyone's variance.
    shortfall = np.maximum(pooled + pooled[..., :1] - own - own[..., :1], 0)
    control, noise, control_noise = mean[..., :1], own + shortfall / 2, own[..., :1] + shortfall / 2
    bar = reach(count + count[..., :1], risk) ** 2
    off = _split_is_off(count, np.asarray(shares, np.float64))
    usable = (np.minimum(count, count[..., :1]) >= LEAST_USERS) & (overall > 0) & ~off[..., None]
    clear = usable & ((mean - control) ** 2 > bar * (noise + control_noise))

    # Fieller's interval: every ratio that the same test would let pass. So it agrees with the verdict.
    curvature = control**2 - bar * control_noise
    curvature = np.where(usable & (curvature > 0) & (control > 0), curvature, np.nan)
    root = np.sqrt(bar * (noise * curvature + mean**2 * control_noise))
    ratio = np.where(control > 0, mean / control, np.nan)
    return Findings(
        Interval(mean, mean - radius, mean + radius),
        Interval(ratio - 1, (mean * control - root) / curvature - 1, (mean * control + root) / curvature - 1),
        np.where(clear, np.sign(mean - control), 0).astype(np.int64),
        off,
    )


def _variance(count: Numbers, total: Numbers, squared: Numbers) -> Numbers:
    return np.where(count > 1, np.maximum(squared - total**2 / count, 0) / (count - 1), np.nan)


def _split_is_off(count: Numbers, shares: Numbers) -> NDArray[np.bool_]:
    everyone, chances = count.sum(-1, keepdims=True), shares / shares.sum()
    allowed = reach(everyone, _WRONG_ALARM / len(shares)) * np.sqrt(everyone * chances * (1 - chances))
    return np.asarray((np.abs(count - everyone * chances) > allowed).any(-1))
