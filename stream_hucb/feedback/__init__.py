"""Joins impressions and clicks in windows, by a clock that only the journal moves."""

from stream_hucb.feedback.joining import Claimed, Refused, outcome_of
from stream_hucb.storage.entries import Closed

__all__ = ["Claimed", "Closed", "Refused", "outcome_of"]
