"""Intervals for means over acts. The unit is the visitor, since one visitor's acts are much alike."""

import math

import numpy as np
from scipy.special import stdtrit

from stream_hucb.evaluation.estimation.bounds import Interval
from stream_hucb.kernels.jit import Floats, Ints


def share(values: Floats, visitors: Ints) -> Interval:
    """The mean of values from 0 to 1: Wilson's 95% interval, for as many lone acts as would vary so."""
    mean = float(values.mean())
    variance, effective_visitors, factor = _spread(values, visitors, 0.95)
    if math.isinf(factor):
        return Interval(mean, 0.0, 1.0)
    size = min(mean * (1 - mean) / variance, len(values)) if variance > 1e-20 else effective_visitors
    pull = factor**2 / size
    margin = math.sqrt(pull * mean * (1 - mean) + pull**2 / 4)
    low, high = ((mean + pull / 2 + side) / (1 + pull) for side in (-margin, margin))
    return Interval(mean, low, high).within(0, 1)


def difference(values: Floats, visitors: Ints, confidence: float = 0.95) -> Interval:
    """The mean of values from −1 to 1, each the difference of two policies on one act."""
    mean = float(values.mean())
    variance, _, factor = _spread(values, visitors, confidence)
    # Two policies that seldom differ show little variance, and the next act could still set them apart.
    margin = factor * math.sqrt(variance + len(values) ** -2)
    return Interval(mean, mean - margin, mean + margin).within(-1, 1)


def _spread(values: Floats, visitors: Ints, confidence: float) -> tuple[float, float, float]:
    """The mean's variance, how many equal visitors these are worth, and Student's factor for so many.

    The variance is the jackknife's: how far the mean moves when each visitor in turn is left out.
    """
    groups = np.unique(visitors, return_inverse=True)[1]
    sizes, sums = np.bincount(groups), np.bincount(groups, values)
    if len(sizes) == 1:
        return 0.0, 1.0, math.inf
    moves = (sums.sum() - sums) / (len(values) - sizes) - values.mean()
    effective = len(values) ** 2 / float(sizes @ sizes)
    factor = stdtrit(max(effective - 1, 1), (1 + confidence) / 2)
    return float(moves @ moves) * (1 - 1 / len(sizes)), effective, float(factor)
