"""Backtests: how often a history's next item would have been among the ten that a policy offered."""

from stream_hucb.evaluation.backtest.results import Result
from stream_hucb.evaluation.backtest.runner import backtest

__all__ = ["Result", "backtest"]
