"""How far a sum of rounds can stray from its expectation, when each round depends on those before it."""

import math
from typing import NamedTuple

_LOG_ODDS = math.log(2 / 0.05)  # 2.5% on each side
_NEWTON_STEPS = 8


class Interval(NamedTuple):
    value: float
    low: float
    high: float

    def within(self, least: float, most: float) -> Interval:
        """Cut to what is possible. An unbiased value may lie outside that, and stays inside the interval."""
        low, high = (min(max(end, least), most) for end in (self.low, self.high))
        return Interval(self.value, min(low, self.value), max(high, self.value))


def shortfall(squares: float, jump: float) -> float:
    """The most by which a sum falls short of its expectation, but for a chance of 2.5%.

    `squares` is the sum of squared deviations; no term exceeds its expectation by more than `jump`.
    This inverts the martingale inequality of Fan, Grama and Liu (2015): with k = squares / jump², a
    shortfall of u jumps has a chance of at most exp(k ln(1 + u/k) − u). With no click at all that is
    3.7 jumps, as for a Poisson count; with many it is 1.39 times the normal margin.
    """
    squares = max(squares, 0.0)
    gaussian = math.sqrt(2 * _LOG_ODDS * squares)
    if jump <= 1e-6 * gaussian:
        return gaussian
    k = max(squares / jump**2, 1e-12)
    u = gaussian / jump + 2 * _LOG_ODDS  # above the root, so that Newton's steps only descend
    for _ in range(_NEWTON_STEPS):
        u -= (u - k * math.log1p(u / k) - _LOG_ODDS) * (k + u) / u
    return u * jump
