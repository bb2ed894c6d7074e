import json
from types import SimpleNamespace

import pytest

from stream_hucb import Config, Processor
from stream_hucb.kafka.client.wire import Decoder
from stream_hucb.kafka.tools.diagnosis import Diagnosis
from tests.kafka.commands import command, settings_file
from tests.kafka.deployment import Deployment

NOW = 1_700_000_000_000
WEB = [
    {"event": event, "id": n, "sku": 7 + slot, "slot": slot, "row": slot + 1, "ts": NOW // 1000, "page": "p"}
    for n in range(30)
    for event, slot in (("view", 0), ("view", 1), ("tap", 1))
]
FIELDS = {"request_id": "id", "items": "sku", "positions": "slot", "timestamp": "ts"}
SHARED = {"topic": "web", "timestamp_unit": "s"}
VIEWS = SHARED | {"type": "impression", "where": {"event": "view"}, "fields": FIELDS, "positions_from": 0}
TAPS = SHARED | {"type": "click", "where": {"event": "tap"}, "fields": {"request_id": "id", "item_id": "sku"}}


def problems(settings, topic, values):
    config = Config().changed(settings)
    diagnosis = Diagnosis(Processor(config), Decoder(config))
    records = [
        SimpleNamespace(value=json.dumps(each).encode(), key=None, headers=[], timestamp=NOW)
        for each in values
    ]
    findings = [*diagnosis.topic(topic, records), *diagnosis.overall()]
    return "\n".join(f"{level}: {text}" for level, text in findings if level != "ok")


def test_a_right_mapping_has_no_problem():
    assert problems({"inputs": [VIEWS, TAPS]}, "web", WEB) == ""


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        ({"timestamp_unit": "ms"}, "set the input's timestamp_unit"),
        ({"timestamp_unit": "us"}, "check timestamp_unit"),
        ({"positions_from": 1}, "set the input's positions_from = 0"),
        ({"fields": FIELDS | {"positions": "row"}}, "no position is 0"),
        ({"fields": FIELDS | {"positions": ""}}, "one per tile"),
        ({"fields": FIELDS | {"user_id": "usr"}}, "no record has usr, for user_id; the last has event, id"),
        ({"fields": FIELDS | {"request_id": "page"}}, "none would be joined"),
        ({"where": {"event": "View"}}, "event is 'view', 'tap'"),
        ({"where": {"event": "View"}}, "clicks but no impressions"),
    ],
)
def test_a_wrong_mapping_is_explained(mistake, words):
    assert words in problems({"inputs": [VIEWS | mistake, TAPS]}, "web", WEB)


def test_the_graph_is_held_against_the_policy():
    edge = {"source_type": "item", "target_type": "Tag", "target_id": "x", "timestamp": NOW}
    graph = [edge | {"source_id": n} for n in range(2)]
    graph.append({"node_type": "item", "node_id": 1, "timestamp": NOW, "features": [1, 2]})
    found = problems({"policy.meta_paths": ["user>item>tag>item"]}, "stream-hucb.graph", graph)
    assert "needs item–tag edges, and the sample has none: its node types are Tag, item" in found
    assert "error: stream-hucb.graph: 1 rejected: features: has 2 numbers" in found


@pytest.mark.kafka
def test_check_reads_the_cluster_and_creates_nothing(broker, prefix, tmp_path):
    deployment = Deployment(broker.address, prefix, tmp_path)
    deployment.create(web=2, journal=1, snapshots=3)
    deployment.send("web", [*WEB, {"event": "tap", "\x1b[2J": 1}])
    inputs = [
        VIEWS | {"topic": f"{prefix}.web"},
        TAPS | {"topic": f"{prefix}.absent"},
        TAPS | {"topic": f"{prefix}.web", "fields": TAPS["fields"] | {"reward": "\x1b[2Jprice"}},
    ]
    printed = command("check", "-c", settings_file(deployment, {"inputs": inputs}), status=1)
    assert f"error   {prefix}.absent: no such topic" in printed
    assert "set retention.ms=-1" in printed
    assert "91 records read" in printed
    assert "\x1b" not in printed
    assert sum(name.startswith(prefix) for name in deployment.admin.list_topics().topics) == 3


def test_mistakes_that_make_nothing_personal_are_found():
    asks = [{"id": n, "visitor": {"account": n if n % 2 else "anon"}} for n in range(100)]
    settings = {"topic": "web", "type": "request"}
    misspelt = settings | {"fields": {"request_id": "id", "user_id": "visitor.acount"}}
    assert (
        "error: web, request: no record has visitor.acount, for user_id; the last has id, visitor.account"
        in problems({"inputs": [misspelt]}, "web", asks)
    )
    right = settings | {"fields": {"request_id": "id", "user_id": "visitor.account"}}
    assert "50% of requests are from the user 'anon'" in problems({"inputs": [right]}, "web", asks)
    assert problems({"inputs": [right | {"anonymous": ["anon"]}]}, "web", asks) == ""


def test_a_decimal_that_debezium_wrote_in_base64_is_refused():
    rows = {"topic": "db", "type": "node", "envelope": "debezium", "constants": {"node_type": "item"}}
    rows["fields"] = {"node_id": "sku", "properties": ["price"]}
    found = problems({"inputs": [rows]}, "db", [{"op": "c", "after": {"sku": 1, "price": "B88="}}])
    assert "price: looks like a decimal in Base64" in found
    assert "error" in found
