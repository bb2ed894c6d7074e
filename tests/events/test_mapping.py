import tomllib
import uuid
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_hucb.config import Config
from stream_hucb.errors import UserError
from stream_hucb.events import Click, Impression, Rejected, Request, Tick
from stream_hucb.events.mapping import Mapper
from stream_hucb.events.paths import getter

NOW = 1_700_000_000_000
SHOP = """
[[inputs]]
topic = "web"
type = "impression"
where = { event = "tile", page.kind = ["home", "sale"] }
fields = { request_id = "rec.id", user_id = "who", items = "sku", positions = "slot", timestamp = "at" }
constants = { policy = "legacy" }
timestamp_unit = "s"
positions_from = 0
anonymous = ["guest", 0]

[[inputs]]
topic = "web"
type = "click"
where = { event = "tap" }
fields = { request_id = "rec.id", item_id = "sku", timestamp = "at" }
timestamp_unit = "s"
"""
TILE = {"event": "tile", "page": {"kind": "home"}, "rec": {"id": 9}, "who": 7, "sku": "a", "slot": 0}
TILE["at"] = NOW // 1000


def mapper(text):
    return Mapper(Config.model_validate(tomllib.loads(text)))


def mapped(record, kind="click", time=None, **settings):
    config = Config.model_validate({"inputs": [{"topic": "t", "type": kind, **settings}]})
    return Mapper(config).events_on("t", record, time)


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("a.b", 1),
        ("$.a.b", 1),
        ("flat.key", 2),
        ("tiles.sku", ["x", "y"]),
        ("tiles[].sku", ["x", "y"]),
        ("tiles[*].sku", ["x", "y"]),
        ("tiles.1.sku", "y"),
        ("tiles[0].sku", "x"),
        ("tiles.2.sku", None),
        ("tiles.tags", ["p", "q", "r"]),
        ("tiles.slot", [None, 4]),
        ("tiles.nothing", None),
        ("a.b.c", None),
        ("", None),
    ],
)
def test_paths(path, value):
    tiles = [{"sku": "x", "tags": ["p", "q"]}, {"sku": "y", "tags": ["r"], "slot": 4}]
    assert getter(path)({"a": {"b": 1}, "flat.key": 2, "tiles": tiles}) == value


def test_a_tile_becomes_an_impression():
    expected = Impression(
        request_id="9", timestamp=NOW, user_id="7", items=["a"], positions=[1], policy="legacy"
    )
    assert mapper(SHOP).events_on("web", TILE, None) == [expected]


@pytest.mark.parametrize("who", [None, "", "guest", 0, "0"])
def test_anonymous_visitors(who):
    assert mapper(SHOP).events_on("web", TILE | {"who": who}, None)[0].user_id is None


def test_a_shared_topic_is_split_by_filters():
    shop = mapper(SHOP)
    assert shop.events(TILE | {"event": "tap"}, "web") == [Click(request_id="9", item_id="a", timestamp=NOW)]
    assert shop.events(TILE | {"event": "scroll"}, "web") == []
    assert shop.events(TILE | {"page": {"kind": "cart"}}, "web") == []


@pytest.mark.parametrize(
    ("unit", "time"),
    [
        ("s", 1_700_000_000.123),
        ("s", "1700000000.123"),
        ("s", "2023-11-14T22:13:20.123Z"),
        ("s", datetime(2023, 11, 14, 22, 13, 20, 123_000, UTC)),
        ("ms", NOW + 123),
        ("us", (NOW + 123) * 1000 + 999),
        ("ns", (NOW + 123) * 10**6 + 999_999),
    ],
)
def test_units_of_time(unit, time):
    [click] = mapped({"request_id": 1, "item_id": 2, "timestamp": time}, timestamp_unit=unit)
    assert click.timestamp == NOW + 123


def test_the_records_own_time_stands_in_and_is_not_scaled():
    assert mapped({"request_id": 1, "item_id": 2}, time=NOW, timestamp_unit="s")[0].timestamp == NOW


def test_a_list_of_ids_makes_an_event_each():
    edges = mapped(
        {"sku": "a", "tags": [{"name": "x", "share": 0.5}, {"name": "y", "share": 2}]},
        "edge",
        NOW,
        fields={"source_id": "sku", "target_id": "tags.name", "weight": "tags.share"},
        constants={"source_type": "item", "target_type": "tag"},
    )
    assert [(edge.target_id, edge.weight) for edge in edges] == [("x", 0.5), ("y", 2)]


def test_a_list_of_rewards_for_one_item_is_refused():
    [rejected] = mapped({"request_id": 1, "item_id": 2, "reward": [1, 2]}, time=NOW)
    assert "reward" in rejected.detail


def test_context_features_fallbacks_and_blanks():
    record = {"id": uuid.UUID(int=1), "cookie": "c", "client": {"os": "mac"}, "k": 50, "exclude": 3}
    fields = {
        "request_id": "id",
        "user_id": ["login", "cookie"],
        "context": {"os": "client.os", "absent": "client.x"},
        "exclude": "",
    }
    [request] = mapped(record, "request", NOW, fields=fields, constants={"k": 6, "context": {"page": "home"}})
    context = {"page": "home", "os": "mac"}
    assert request == Request(request_id=str(record["id"]), timestamp=NOW, user_id="c", k=6, context=context)
    record = {"node_type": "item", "node_id": 1, "price": 3, "vector": [1, 2]}
    assert mapped(record, "node", NOW, fields={"features": ["price", "vector"]})[0].features == [3, 1, 2]


def test_a_rejection_keeps_the_original_and_names_the_path():
    [rejected] = mapper(SHOP).events(TILE | {"rec": {}}, "web")
    assert "request_id from rec.id" in rejected.detail
    assert '"sku": "a"' in rejected.original


def test_a_misspelt_field_is_refused():
    with pytest.raises(UserError, match="a click has no field 'item'"):
        mapped({}, fields={"item": "sku"})


def test_a_file_may_mix_their_records_with_ours():
    shop = mapper(SHOP)
    click = {"type": "click", "request_id": "9", "item_id": "a", "timestamp": NOW}
    assert shop.events(TILE) == shop.events(TILE, "web")
    assert shop.events(click) == [Click(**click)]
    assert shop.events({"type": "tick", "timestamp": NOW}) == [Tick(timestamp=NOW)]
    assert isinstance(shop.events({"type": "click"})[0], Rejected)
    assert shop.events({"event": "scroll"}) == []


def test_an_exported_record_is_never_mapped_again():
    from_zero = mapper('[[inputs]]\ntype = "impression"\npositions_from = 0')
    shown = {"type": "impression", "request_id": 1, "timestamp": NOW, "items": ["a"], "positions": [1]}
    assert from_zero.events(shown)[0].positions == [2]
    assert from_zero.events(shown | {"journal_position": 5})[0].positions == [1]


def test_without_filters_a_file_is_named_after_its_topic():
    two = mapper(
        '[[inputs]]\ntopic = "asks"\ntype = "request"\nfields.request_id = "id"\n'
        '[[inputs]]\ntopic = "asks.taps"\ntype = "click"\nfields.request_id = "id"'
    )
    record = {"id": 1, "item_id": 2, "timestamp": NOW}
    assert two.events(record, two.topic_of("logs/asks.taps-01.jsonl.gz"))[0].type == "click"
    assert two.events(record, two.topic_of("asks.jsonl"))[0].type == "request"
    assert "name the file after its topic" in two.events(record, two.topic_of("asksake.jsonl"))[0].detail


ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5) | st.just("1e999999999"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["id", "kind"]), inner),
    max_leaves=5,
)


@given(st.dictionaries(st.sampled_from([*TILE, "type", "context", "probabilities"]), ANYTHING, max_size=3))
def test_no_record_raises_or_vanishes(changes):
    events = mapper(SHOP).events(TILE | changes)
    assert len(events) == 1 or not changes.keys().isdisjoint({"event", "page"})


PAIRS = [
    {"key": "slate", "value": {"string_value": "r", "int_value": None}},
    {"key": "slot", "value": {"string_value": None, "int_value": "3"}},
]


@pytest.mark.parametrize(
    "params",
    [
        PAIRS,
        [{"name": "slate", "value": "r"}, {"name": "slot", "value": 3}],
        [{"key": "slate", "value": {"stringValue": "r"}}, {"key": "slot", "value": {"intValue": 3}}],
        '{"slate": "r", "slot": 3}',
    ],
)
def test_pairs_and_json_in_a_text_read_as_the_object_that_they_stand_for(params):
    fields = {"request_id": "params.slate", "k": "params.slot", "user_id": "params.user", "context": "params"}
    [request] = mapped({"params": params}, "request", NOW, fields=fields)
    assert request == Request(request_id="r", k=3, context={"slate": "r", "slot": 3}, timestamp=NOW)


def test_a_path_may_still_name_the_parts_of_a_pair():
    paths = ("p.key", "p.0.value.string_value", "p.slate.string_value")
    assert [getter(path)({"p": PAIRS}) for path in paths] == [["slate", "slot"], "r", "r"]


def test_fields_that_release_0_1_lacked_are_read_only_when_named():
    record = {"request_id": "r", "session_id": {"n": 1}, "filter": "price", "surface": 1, "related_to": "a"}
    assert mapped(record, "request", NOW) == [Request(request_id="r", timestamp=NOW)]
    assert mapped({"node_type": "item", "node_id": "a", "properties": 3}, "node", NOW)[0].properties is None
    fields = {"session_id": "session_id.n", "related_to": "related_to", "filter": {"sort": "filter"}}
    [request] = mapped(record, "request", NOW, fields=fields, constants={"filter": {"in_stock": True}})
    assert (request.session_id, request.related_to) == ("1", ["a"])
    assert request.filter == {"in_stock": True, "sort": "price"}


def test_another_systems_record_of_the_type_interaction_is_still_mapped():
    theirs = mapper(
        '[[inputs]]\ntype = "click"\nwhere = { type = "interaction" }\nfields = { request_id = "rec" }'
    )
    record = {"type": "interaction", "rec": "r", "user_id": "u", "item_id": "a", "timestamp": NOW}
    assert theirs.events(record) == [Click(request_id="r", item_id="a", timestamp=NOW)]


def test_a_null_property_is_removed_and_an_absent_one_is_left_alone():
    record = {"node_id": "a", "price": None, "brand": None, "note": "", "tags": [{"id": 1}, {}]}
    properties = {name: name for name in ("price", "note", "colour")} | {
        "brand": "brand.name",
        "tag": "tags.id",
    }
    [node] = mapped(record, "node", NOW, fields={"properties": properties}, constants={"node_type": "item"})
    assert node.properties == {"price": None, "note": None, "brand": None, "tag": ["1"]}


def test_each_line_of_an_order_is_an_act_of_its_own():
    order = {"id": 9, "user_id": "u", "lines": [{"sku": "a", "price": 2}, {"sku": "b", "price": 3}]}
    fields = {"event_id": "id", "item_id": "lines.sku", "value": "lines.price"}
    acts = mapped(order, "interaction", NOW, fields=fields, constants={"kind": "purchase"})
    assert [(each.event_id, each.item_id, each.value) for each in acts] == [("9#0", "a", 2), ("9#1", "b", 3)]


def test_one_record_cannot_be_spread_into_gigabytes():
    record = {"node_type": "item", "node_id": list(range(10_000)), "all": {"tags": ["x" * 200] * 200}}
    [rejected] = mapped(record, "node", NOW, fields={"properties": "all"})
    assert "over 16 MiB" in rejected.detail
