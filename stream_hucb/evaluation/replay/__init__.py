"""Offline evaluation: what other policies would have earned on a log."""

from stream_hucb.evaluation.logs.log import Log
from stream_hucb.evaluation.replay.results import PolicyResult, Result
from stream_hucb.evaluation.replay.runner import replay, warm

__all__ = ["Log", "PolicyResult", "Result", "replay", "warm"]
