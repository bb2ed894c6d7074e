import json
import math
from datetime import UTC, date, datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_hucb import parse_event
from stream_hucb.events import parse_json
from stream_hucb.events.fields import MAX_EVENT_BYTES
from tests.driver import T0, click, edge, impression, processor, request


def test_an_integer_is_its_decimal_text():
    [decision] = processor().process([request(1, candidates=[7, "7", 7.0, np.int64(7), "007"], k=5)])
    assert sorted(decision.items) == ["007", "7"]


@pytest.mark.parametrize(
    "written",
    [
        T0,
        float(T0),
        str(T0),
        "2027-01-15T08:00:00Z",
        "2027-01-15 08:00:00",
        "2027-01-15 08:00:00.000 UTC",
        "2027-01-15T09:00:00.000+01:00",
        datetime(2027, 1, 15, 8, tzinfo=UTC),
    ],
)
def test_timestamps(written):
    assert parse_event({"type": "tick", "timestamp": written}).timestamp == T0


@pytest.mark.parametrize(
    ("event", "words"),
    [
        (
            request(1, timestamp=T0 // 1000),
            "timestamp: looks like seconds, but the unit must be milliseconds",
        ),
        (request(1, timestamp=T0 * 1000), "microseconds"),
        (request(1, timestamp=20270115080000), "a date written as one number"),
        (request(1, timestamp="20270115080000"), "a date written as one number"),
        (request(1, timestamp="46402.333"), "a spreadsheet's count of days"),
        (request(1, timestamp=46402.333), "a spreadsheet's count of days"),
        (request(1, timestamp="01/02/2027"), "ISO 8601"),
        (request(1, timestamp=math.nan), "timestamp"),
        (request(""), "request_id"),
        (request("x" * 257), "request_id"),
        (request(7.5), "request_id"),
        (request(True), "request_id"),
        (request(1, k=0), "k"),
        (request(1, k=101), "k"),
        (request(1, candidates="abc"), "candidates"),
        (request(1, candidates=list(range(10_001))), "candidates"),
        (request(1, candidates=[f"{n:0256}" for n in range(5000)]), "bytes"),
        (request(1, context={"a": [1]}), "context.a"),
        (request(1, context={"a": math.inf}), "context.a"),
        (impression(1, "ab", positions=[1]), "positions: has 1 values for 2 items"),
        (impression(1, "a", positions=[0]), "positions"),
        *((impression(1, "a", probabilities=[p]), "probabilities") for p in (0, -0.1, 1.2)),
        (click(1, "a", reward=1e7), "reward"),
        (edge("user:a", "item:b", weight=-1), "weight"),
        (parse_json(b"\xff{"), "not JSON"),
        (parse_json(b'{"type": "view"}'), "view"),
    ],
)
def test_a_bad_event_is_rejected_with_its_cause_and_changes_nothing(event, words):
    played = processor()
    before = played.digest()
    [rejected] = played.process([event])
    assert words in rejected.detail
    assert 0 < len(rejected.original) < 17_000
    assert played.digest() == before


def test_nulls_and_unknown_fields_are_passed_over():
    assert request(1, k=None, candidates=None, colour="red") == request(1)
    with_nulls = request(1, context={"city": None, "hour": 7}, item_features={"a": None})
    assert with_nulls == request(1, context={"hour": 7}, item_features={})


def test_a_date_is_its_midnight_in_utc():
    assert request(1, timestamp=date(2027, 1, 15)) == request(1, timestamp="2027-01-15T00:00:00Z")


_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
    max_leaves=4,
)
_VALID = [request(1, candidates=["a"]), impression(1, "a"), click(1, "a"), edge("user:a", "item:b")]


@given(st.lists(st.tuples(st.sampled_from(_VALID), st.integers(0, 99), _VALUES), min_size=10, max_size=20))
def test_no_value_in_any_field_stops_the_stream(changes):
    played = processor()
    for valid, place, value in changes:
        fields = valid.model_dump()
        fields[list(fields)[place % len(fields)]] = value
        for output in played.process([parse_event(fields), parse_json(json.dumps(fields))]) + played.flush():
            assert json.loads(output.model_dump_json())["type"] == output.type


@pytest.mark.parametrize(
    ("kind", "field"),
    [
        *(("impression", name) for name in ("items", "positions", "probabilities", "marginal_probabilities")),
        *(
            ("request", name)
            for name in ("candidates", "exclude", "related_to", "context", "item_features", "filter")
        ),
        *(("node", name) for name in ("features", "properties")),
    ],
)
def test_too_many_elements_are_refused_for_their_number_whatever_they_are(kind, field):
    is_map = field in ("context", "item_features", "filter", "properties")
    many = {str(number): [[]] for number in range(20_000)} if is_map else [[]] * 20_000
    rest = {"request_id": "r", "timestamp": 0, "items": [], "node_type": "item", "node_id": "a"}
    detail = parse_event({"type": kind} | rest | {field: many}).detail
    assert (detail.startswith(f"{field}: "), "at most" in detail, "20000" in detail) == (True, True, True)


def test_an_event_past_the_size_limit_is_not_parsed():
    assert parse_json(b"{" * (MAX_EVENT_BYTES + 1)).reason == "too_large"
