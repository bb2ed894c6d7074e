"""The events that go in and come out, and their encodings."""

from stream_hucb.events.models import (
    Click,
    Decision,
    Edge,
    Event,
    Impression,
    Interaction,
    Node,
    Outcome,
    Output,
    Rejected,
    Request,
    Tick,
)
from stream_hucb.events.parsing import parse_event, parse_json, reject

__all__ = [
    "Click",
    "Decision",
    "Edge",
    "Event",
    "Impression",
    "Interaction",
    "Node",
    "Outcome",
    "Output",
    "Rejected",
    "Request",
    "Tick",
    "parse_event",
    "parse_json",
    "reject",
]
