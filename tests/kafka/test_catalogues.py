"""Keys, tombstones and change events: a catalogue that needs a mapping and no code."""

import json
from base64 import b64encode

import pytest

from stream_hucb.events import Node
from stream_hucb.events.changes import Change, from_debezium
from stream_hucb.graph.listing import contents
from stream_hucb.kafka.client.wire import Decoder
from stream_hucb.kafka.journal.history import present_state
from stream_hucb.storage.entries import EdgeChanged
from tests.kafka.commands import command, settings_file
from tests.kafka.mock_registry import MockRegistry
from tests.kafka.test_examples import EXAMPLES, deployment_of
from tests.kafka.test_wire import NOW, record_schema, serialize, settings

ITEMS = {"topic": "t", "type": "node", "constants": {"node_type": "item"}}
BY_KEY = ITEMS | {"fields": {"node_id": ["$key.sku", "$key"]}}
DEBEZIUM = ITEMS | {"envelope": "debezium", "fields": {"node_id": "sku", "properties": ["price", "text"]}}
TAGS = {
    "topic": "t",
    "type": "edge",
    "constants": {"source_type": "item", "target_type": "tag"},
    "fields": {"source_id": "sku", "target_id": "tags"},
}


def decoded(inputs, key, value, registry=None):
    key, value = (json.dumps(each).encode() if type(each) is dict else each for each in (key, value))
    return Decoder(settings(registry, inputs)).decode("t", value, [], NOW, key)


def item(name, **fields):
    return Node(node_type="item", node_id=name, timestamp=NOW, **fields)


@pytest.mark.parametrize(
    ("key", "name"),
    [
        (b"007", "007"),
        (b"1.10", "1.10"),
        (b"null", "null"),
        (b"{5f2c}", "{5f2c}"),
        ('"tée"'.encode(), "tée"),
        ({"sku": 7}, "7"),
        ({"schema": {"type": "struct"}, "payload": {"sku": 7}}, "7"),
    ],
)
def test_a_key_names_the_item_and_a_tombstone_deletes_it(key, name):
    assert decoded([BY_KEY], key, {}) == [item(name)]
    assert decoded([BY_KEY, TAGS], key, None) == [item(name, deleted=True)]


def test_keys_in_avro_and_as_binary_integers():
    with MockRegistry() as registry:
        key = serialize(registry, record_schema("Key", sku="long"), {"sku": 70_000})
        assert decoded([BY_KEY], key, None, registry) == [item("70000", deleted=True)]
    assert decoded([BY_KEY | {"integer_keys": True}], (7).to_bytes(8), {}) == [item("7")]
    assert "integer_keys" in decoded([BY_KEY], (7).to_bytes(8), {})[0].detail


def test_a_tombstone_that_names_nothing_for_certain_is_a_dead_letter():
    by_value = ITEMS | {"fields": {"node_id": "sku"}}
    users = BY_KEY | {"constants": {"node_type": "user"}, "where": {"kind": "user"}}
    for inputs in ([by_value], [TAGS], [users, BY_KEY | {"where": {"kind": "item"}}]):
        [rejected] = decoded(inputs, b"7", None)
        assert "a tombstone" in rejected.detail
    assert decoded([BY_KEY | {"where": {"status": "live"}}], b"7", None) == [item("7", deleted=True)]
    assert decoded([BY_KEY | {"where": {"$key.shop": "a"}}], {"shop": "b", "sku": 7}, None) == []


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ({"op": "r", "after": {"sku": 7, "price": 2}}, item("7", properties={"price": 2})),
        (
            {"op": "u", "after": {"sku": 7, "price": None, "text": "__debezium_unavailable_value"}},
            item("7", properties={"price": None}),
        ),
        ({"op": "d", "before": {"sku": 7, "timestamp": 1}, "after": None}, item("7", deleted=True)),
        ({"op": "d", "before": None}, item("7", deleted=True)),
        (None, item("7", deleted=True)),
    ],
)
def test_each_kind_of_change_event(value, expected):
    assert decoded([DEBEZIUM], {"sku": 7}, value) == [expected]


def test_connects_schema_says_how_to_read_a_decimal():
    price = {"field": "price", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}}
    schema = {"fields": [{"field": "after", "fields": [price]}]}
    payload = {"op": "c", "after": {"sku": 7, "price": b64encode((1999).to_bytes(2)).decode()}}
    assert decoded([DEBEZIUM], None, {"schema": schema, "payload": payload}) == [
        item("7", properties={"price": 19.99})
    ]


def test_a_decimal_with_its_own_scale_is_a_number():
    for digits in ((1999).to_bytes(2), "B88="):
        row = {"op": "c", "after": {"sku": 7, "price": {"scale": 2, "value": digits}}}
        assert from_debezium(Change(row)).row["price"] == 19.99


def test_a_column_that_has_shown_base64_is_refused_unless_a_schema_calls_it_text():
    decoder = Decoder(settings(None, [DEBEZIUM]))

    def kind(wrap=False, **row):
        value = {"op": "c", "after": {"sku": 7, **row}}
        value = {"schema": {}, "payload": value} if wrap else value
        return decoder.decode("t", json.dumps(value).encode(), [], NOW)[0].type

    assert [kind(price="B88="), kind(price="AMLs")] == ["rejected"] * 2
    assert [kind(text="Nike"), kind(price=499), kind(wrap=True, text="XXL=")] == ["node"] * 3


def test_the_zeros_that_fill_a_deleted_row_are_no_values():
    deletion = {"op": "d", "before": {"id": 7, "sku": 0, "active": False}}
    assert decoded([DEBEZIUM], {"id": 7}, deletion)[0].type == "rejected"
    active = DEBEZIUM | {"where": {"active": True}, "fields": {"node_id": "id"}}
    assert decoded([active], {"id": 7}, deletion) == [item("7", deleted=True)]


def test_what_is_no_change_to_a_row_is_named_and_a_deleted_order_undoes_nothing():
    assert "truncated" in decoded([DEBEZIUM], None, {"op": "t"})[0].detail
    assert "not a Debezium change event" in decoded([DEBEZIUM], None, {"sku": 7})[0].detail
    orders = [{"topic": "t", "type": "interaction", "envelope": "debezium", "where": {"$op": ["c", "d"]}}]
    row = {"user_id": "u", "item_id": "a"}
    values = [{"op": op, "before": row, "after": row} for op in "cud"]
    assert [len(decoded(orders, {"id": 1}, value)) for value in (*values, None)] == [1, 0, 0, 0]


def change(op, sku, **row):
    return {"sku": sku}, {"op": op, "before": None, "after": None if op == "d" else {"sku": sku, **row}}


def listed(sku, category):
    return str(sku), {"categories": [{"name": category}], "offer": {"price": 4.5}}


HISTORIES = {
    "debezium": [
        *(change("c", sku, category="tea", price=4.5, in_stock=True) for sku in (1, 2, 3)),
        change("u", 1, category="coffee", price=4.5, in_stock=True),
        change("d", 2),
        ({"sku": 2}, None),
    ],
    "compacted": [*(listed(sku, "tea") for sku in (1, 2, 3)), listed(1, "coffee"), ("2", None)],
}


@pytest.mark.kafka
@pytest.mark.parametrize("example", HISTORIES)
def test_the_examples_follow_creation_update_and_deletion(broker, prefix, tmp_path, example):
    text = (EXAMPLES / f"catalogue/{example}.toml").read_text()
    with deployment_of(text, broker, prefix, tmp_path) as shop:
        shop.settings["inputs"][0]["topic"] = shop.topic("products")
        shop.create({"cleanup.policy": "compact"}, products=1)
        for key, value in HISTORIES[example]:
            key = key if type(key) is str else json.dumps(key)
            shop.send("products", [value and json.dumps(value)], key=key)
        checked = command("check", "-c", settings_file(shop))
        assert "Errors: 0" in checked
        assert "no edge was found" not in checked
        worker = shop.start().ready()
        shop.send("requests", [{"request_id": "all", "k": 5}])
        worker.reaches("decisions_total", 1)
        assert sorted(shop.values("decisions")[0]["items"]) == ["1", "3"]
        assert shop.values("rejected") == []
        changes = contents(present_state(shop.config).graph, 0)
    edges = {frozenset((each.source_id, each.target_id)) for each in changes if type(each) is EdgeChanged}
    assert edges == {frozenset(("1", "coffee")), frozenset(("3", "tea"))}
