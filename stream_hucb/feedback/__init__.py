"""Joins impressions and clicks in windows, by a clock that only the journal moves."""

from stream_hucb.feedback.rounds import Closed, Refused

__all__ = ["Closed", "Refused"]
