"""Each item's mean reward, smoothed toward everyone's."""

from typing import NamedTuple

import numpy as np

from stream_hucb.kernels.jit import Floats, inlined, kernel
from stream_hucb.kernels.store import Store

_SHOWS, _REWARD, _TIME = range(3)
_PRIOR_SHOWS = 2.0


class RateArrays(NamedTuple):
    items: Floats  # [item]: shows, summed reward, and the time at which both were current
    overall: Floats  # the same, for all items together
    half_life_ms: float


def rate_store(half_life_ms: float) -> Store[RateArrays]:
    return Store(
        RateArrays(np.zeros((0, 3)), np.zeros(3), half_life_ms), {"items": ["items"]}, ["items", "overall"]
    )


@inlined
def _faded(rates: RateArrays, counts: Floats, time: int) -> tuple[float, float]:
    keep = np.exp2((counts[_TIME] - time) / rates.half_life_ms) if rates.half_life_ms < np.inf else 1.0
    keep = min(keep, 1.0)
    return keep * counts[_SHOWS], keep * counts[_REWARD]


@inlined
def overall_shows(rates: RateArrays) -> float:
    return float(rates.overall[_SHOWS])


@inlined
def overall_rate(rates: RateArrays) -> float:
    return float(rates.overall[_REWARD] / (rates.overall[_SHOWS] + 1))


@inlined
def item_rate(rates: RateArrays, item: int, time: int) -> tuple[float, float]:
    """The smoothed mean, and how many shows it rests on."""
    shows, reward = _faded(rates, rates.items[item], time) if item >= 0 else (0.0, 0.0)
    return (reward + _PRIOR_SHOWS * overall_rate(rates)) / (shows + _PRIOR_SHOWS), shows + _PRIOR_SHOWS


@kernel
def count_show(rates: RateArrays, item: int, reward: float, time: int) -> None:
    for counts in (rates.items[item], rates.overall):
        shows, total = _faded(rates, counts, time)
        counts[_SHOWS], counts[_REWARD], counts[_TIME] = shows + 1, total + reward, time
