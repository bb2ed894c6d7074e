"""`send`, and what a worker makes of the events that it sent."""

import json

import pytest

from stream_hucb.kafka.journal.history import TopicHistory
from stream_hucb.storage.entries import Interacted, NodeChanged, Shown
from tests.kafka.commands import command, settings_file
from tests.kafka.deployment import now

LAST_YEAR = now() - 365 * 86_400_000
EVENTS = [
    {
        "type": "node",
        "node_type": "item",
        "node_id": "a",
        "properties": {"tag": ["x"], "price": 2, "old": None},
    },
    {"type": "interaction", "session_id": "s", "item_id": "a", "kind": "purchase", "value": 9.5},
    {"type": "impression", "request_id": 1, "items": ["a"], "session_id": "s", "surface": "home"},
]


@pytest.mark.kafka
@pytest.mark.parametrize("format", ["json", "avro"])
def test_an_interaction_keeps_its_own_time_and_is_read_at_the_workers(deployment, format):
    lines = "".join(json.dumps(each | {"timestamp": LAST_YEAR}) + "\n" for each in EVENTS)
    printed = command("send", "-c", settings_file(deployment, {"kafka.format": format}), stdin=lines)
    assert f"1 sent to {deployment.topic('interactions')}" in printed
    started = now()
    deployment.start().reaches("records_total", 3)
    entries = {type(each): each for each in TopicHistory(deployment.config).entries()}
    act = entries[Interacted]
    assert (act.session_id, act.kind, act.value, act.timestamp) == ("s", "purchase", 9.5, LAST_YEAR)
    assert started < act.at < now()
    assert entries[NodeChanged].properties == EVENTS[0]["properties"]
    assert (entries[Shown].session_id, entries[Shown].surface) == ("s", "home")
