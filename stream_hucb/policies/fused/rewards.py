"""Any rewards as targets of a logistic model, by a linear map that leaves 0 and 1 as they are.

The unit is the second largest of the latest rewards that were not zero, so one outlier does not change it.
Zero is lifted only as far as negative rewards need, so a rare one does not shift every target.

An item whose rewards are larger than the unit is learned in a unit of its own, and its score is raised to
match. So a reward's chance and its size are modelled apart, and a rare large one can beat a common one.
"""

import numpy as np

from stream_hucb.kernels.jit import Floats, inlined, kernel

_KEPT = 256
_UNIT, _NONZERO, _SHOWS, _MEAN_LOSS, _MEAN, _MEAN_SQUARE, _FIRST_KEPT = range(7)
_LONGEST_MEAN = 4096
_HEADROOM = 4.0
_MOST_UNITS = 16.0
_MOST_WEIGHT = 16.0
_NEAR_CERTAIN = 0.95
# In an item's row of effects: the mean of its positive rewards, their number, and the largest.
_SIZE, _SIZES, _LARGEST = range(2, 5)


def new_scale() -> Floats:
    return np.zeros(_FIRST_KEPT + _KEPT)


@kernel
def _keep(scale: Floats, size: float) -> None:
    place = _FIRST_KEPT + int(scale[_NONZERO]) % _KEPT
    scale[_NONZERO] += 1
    if scale[place] != size:
        scale[place], first, second = size, 0.0, 0.0
        for kept in scale[_FIRST_KEPT:]:
            first, second = max(first, kept), max(second, min(first, kept))
        scale[_UNIT] = second or first


@kernel
def to_target(scale: Floats, reward: float) -> tuple[float, float]:
    """The target, mostly in [0, 1], and its weight: small rewards are less noisy than rare clicks."""
    if reward:
        _keep(scale, abs(reward))
    scale[_SHOWS] += 1
    step = 1 / min(scale[_SHOWS], _LONGEST_MEAN)
    share = min(max(reward / scale[_UNIT], -_MOST_UNITS), _MOST_UNITS) if reward else 0.0
    scale[_MEAN_LOSS] += step * (max(-share, 0.0) - scale[_MEAN_LOSS])
    lift = min(_HEADROOM * scale[_MEAN_LOSS], 1.0)
    target = (share + lift) / (1 + lift)
    scale[_MEAN] += step * (abs(target) - scale[_MEAN])
    scale[_MEAN_SQUARE] += step * (target * target - scale[_MEAN_SQUARE])
    return target, min((scale[_MEAN] + 1e-9) / (scale[_MEAN_SQUARE] + 1e-9), _MOST_WEIGHT)


@inlined
def _own_unit(scale: Floats, item: Floats) -> float:
    return float(max(item[_SIZE] / scale[_UNIT], 1.0)) if scale[_UNIT] else 1.0


@kernel
def in_own_unit(scale: Floats, item: Floats, reward: float, weight: float) -> float:
    """A reward far above all earlier ones is believed only when it comes a second time."""
    if reward <= 0:
        return reward
    believed = min(reward, max(scale[_UNIT], item[_LARGEST])) if scale[_UNIT] else reward
    item[_LARGEST], item[_SIZES] = max(item[_LARGEST], reward), min(item[_SIZES] + weight, _KEPT)
    item[_SIZE] += weight * (believed - item[_SIZE]) / item[_SIZES]
    return believed / _own_unit(scale, item)


@inlined
def with_size(scale: Floats, item: Floats, log_odds: float) -> float:
    """The log-odds of the item's mean reward in the common unit. A mean near or past 1 ranks above all."""
    units = _own_unit(scale, item)
    if units <= 1 + 1e-9:
        return log_odds
    lift = min(_HEADROOM * scale[_MEAN_LOSS], 1.0)
    nothing, chance = lift / (1 + lift), 1 / (1 + np.exp(-log_odds))
    mean = chance + (units - 1) * max(chance - nothing, 0.0)
    top = max(chance, _NEAR_CERTAIN)
    capped = min(mean, top)
    return float(max(np.log(capped / max(1 - capped, 1e-12)) + _MOST_UNITS * np.log(mean / capped), log_odds))
