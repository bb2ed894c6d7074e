"""Record values, with Confluent's serializers as the other side. No broker is needed."""

import io
import json
import uuid
from datetime import UTC, datetime

import fastavro
import pytest
from confluent_kafka.schema_registry import (
    Schema,
    SchemaReference,
    SchemaRegistryClient,
    header_schema_id_serializer,
)
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from hypothesis import given
from hypothesis import strategies as st

from stream_hucb.config import Config
from stream_hucb.errors import UserError
from stream_hucb.events import Click, Decision, Edge, Node, Rejected, Request, avro
from stream_hucb.kafka.client import registry as registry_module
from stream_hucb.kafka.client.wire import Decoder, Encoder, RegistryUnavailable
from tests.kafka.mock_registry import MockRegistry

NOW = 1_700_000_000_000
CLICK = {"request_id": "r", "item_id": "a", "timestamp": NOW}
EVENTS = [
    ("p.requests", Request(request_id="r", timestamp=NOW, candidates=["a"], context={"x": 1, "y": "z"})),
    ("p.clicks", Click(**CLICK)),
    ("p.graph", Node(node_type="item", node_id="a", timestamp=NOW)),
    ("p.graph", Edge(source_type="item", source_id="a", target_type="tag", target_id="t", timestamp=NOW)),
]
BY_TOPIC = {"subject.name.strategy.type": "TOPIC"}


def settings(registry=None, inputs=(), format="json", **login):
    kafka = {"prefix": "p", "format": format, "registry": registry and {"url": registry.url, **login}}
    return Config.model_validate({"kafka": kafka, "inputs": inputs})


@pytest.fixture
def registry():
    with MockRegistry() as started:
        yield started


def serialize(registry, schema, record, headers=None, **options):
    client = SchemaRegistryClient({"url": registry.url})
    text = schema if isinstance(schema, Schema) else json.dumps(schema)
    serializer = AvroSerializer(client, text, conf=BY_TOPIC | options)
    return serializer(record, SerializationContext("p.clicks", MessageField.VALUE, headers))


def record_schema(name="Click", **types):
    fields = [{"name": field, "type": kind} for field, kind in types.items()]
    return {"type": "record", "name": name, "fields": fields}


@pytest.mark.parametrize(("topic", "event"), EVENTS)
def test_default_settings_read_every_form_of_our_events(topic, event):
    untyped = event.model_dump(exclude={"type"})
    bare = io.BytesIO()
    fastavro.schemaless_writer(bare, avro.SCHEMAS[event.type], untyped)
    forms = [
        event.model_dump_json().encode(),
        json.dumps(untyped).encode(),
        json.dumps(dict.fromkeys(dict(event)) | event.model_dump(exclude_defaults=True)).encode(),
        f"\ufeff\n {json.dumps(untyped)}\r\n".encode(),
        bare.getvalue(),
        b"\0\0\0\0\7" + bare.getvalue(),
    ]
    assert [Decoder(settings()).decode(topic, value) for value in forms] == [[event]] * len(forms)


@pytest.mark.parametrize(
    ("topic", "value", "cause"),
    [
        ("p.clicks", None, "tombstone"),
        ("p.clicks", b"", "empty"),
        ("p.clicks", b"\xff\xfe", "neither JSON"),
        ("p.clicks", b"[1]", "not a JSON object"),
        ("p.clicks", b'{"a":' * 5000, "neither JSON"),
        ("p.clicks", b"\0\0\0\0\7\2r", "kafka.registry.url is not set"),
        ("p.clicks", b'{"request_id": "r"}', "item_id"),
        ("p.clicks", b'{"type": "tick", "timestamp": 0}', "must be click on p.clicks"),
        ("p.requests", avro.encode(Click(**CLICK)), "must be request on p.requests"),
        ("p.graph", b'{"node_id": 1, "source_id": 1}', "must be edge or node"),
        ("p.graph", b'{"type": []}', "must be edge or node"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_value_is_rejected_with_its_cause(topic, value, cause):
    [rejected] = Decoder(settings()).decode(topic, value)
    assert cause in rejected.detail


@given(st.sampled_from([b"", b"{", b"\0\0\0\0\1", b"\x0erequest", b"\x0erequest\2r\2\0\2\2"]), st.binary())
def test_any_bytes_give_one_answer(opening, rest):
    [answer] = Decoder(settings()).decode("p.requests", opening + rest)
    assert isinstance(answer, Request | Rejected)


def test_older_and_newer_writer_schemas(registry):
    older = record_schema(request_id="string", item_id="long", timestamp="long")
    newer = record_schema(
        device=["null", "string"],
        reward="float",
        timestamp={"type": "long", "logicalType": "timestamp-micros"},
        item_id="string",
        request_id={"type": "string", "logicalType": "uuid"},
    )
    key = uuid.uuid4()
    extra = {"request_id": key, "timestamp": datetime.fromtimestamp(NOW / 1000, UTC), "reward": 0.5}
    values = [
        serialize(registry, older, CLICK | {"item_id": 7}),
        serialize(registry, newer, CLICK | extra | {"device": "tv"}),
    ]
    decoder, calls = Decoder(settings(registry)), registry.calls
    expected = [
        Click(**CLICK | {"item_id": "7"}),
        Click(request_id=str(key), item_id="a", timestamp=NOW, reward=0.5),
    ]
    assert [decoder.decode("p.clicks", value)[0] for value in values * 2] == expected * 2
    assert registry.calls - calls == 2


def test_the_schema_may_be_named_in_a_header(registry):
    headers = []
    schema = record_schema(item_id="string", request_id="string", timestamp="long")
    value = serialize(
        registry, schema, CLICK, headers, **{"schema.id.serializer": header_schema_id_serializer}
    )
    assert Decoder(settings(registry)).decode("p.clicks", value, headers) == [Click(**CLICK)]


def test_a_mapped_topic_whose_schema_refers_to_another(registry):
    client = SchemaRegistryClient({"url": registry.url})
    client.register_schema("ref", Schema(json.dumps(record_schema("Ref", id="string")), "AVRO"))
    text = json.dumps(record_schema("Tap", rec="Ref", product="Ref"))
    schema = Schema(text, "AVRO", [SchemaReference("Ref", "ref", 1)])
    value = serialize(registry, schema, {"rec": {"id": "r"}, "product": {"id": "a"}})
    inputs = [{"topic": "taps", "type": "click", "fields": {"request_id": "rec.id", "item_id": "product.id"}}]
    assert Decoder(settings(registry, inputs)).decode("taps", value, [], NOW) == [Click(**CLICK)]


def test_json_schemas_are_read_and_others_are_named(registry):
    registry.schemas += [{"schema": "{}", "schemaType": kind} for kind in ("JSON", "PROTOBUF")]
    decoder, body = Decoder(settings(registry, patience_seconds=0)), json.dumps(CLICK).encode()
    assert decoder.decode("p.clicks", b"\0\0\0\0\1" + body) == [Click(**CLICK)]
    assert "PROTOBUF" in decoder.decode("p.clicks", b"\0\0\0\0\2" + body)[0].detail
    assert "no schema at ids/3" in decoder.decode("p.clicks", b"\0\0\0\0\3" + body)[0].detail


@pytest.mark.parametrize("status", [200, 401, 403, 404, 429, 500, 503])
def test_a_failing_registry_delays_a_record(registry, status, monkeypatch):
    monkeypatch.setattr(registry_module, "_REST_SECONDS", 0)
    value, decoder = serialize(registry, avro.SCHEMAS["click"], CLICK), Decoder(settings(registry))
    registry.status = status
    with pytest.raises(RegistryUnavailable):
        decoder.decode("p.clicks", value)
    registry.status = None
    assert decoder.decode("p.clicks", value) == [Click(**CLICK)]


def test_a_stopped_registry_delays_only_schemas_not_yet_seen():
    with MockRegistry() as registry:
        value, decoder = serialize(registry, avro.SCHEMAS["click"], CLICK), Decoder(settings(registry))
        decoder.decode("p.clicks", value)
    assert decoder.decode("p.clicks", value) == [Click(**CLICK)]
    with pytest.raises(RegistryUnavailable, match="refused"):
        decoder.decode("p.clicks", b"\0\0\0\0\2" + value[5:])


def test_confluent_reads_our_decisions(registry):
    registry.login = "me:secret"
    encoder = Encoder(settings(registry, format="avro", username="me", password="secret"))
    encoder.prepare()
    slate = {"items": ["a"], "probabilities": [0.5], "scores": [1], "policy": "hucb", "model_version": 3}
    decision = Decision(request_id="r", user_id=None, timestamp=NOW, **slate)
    client = SchemaRegistryClient({"url": registry.url, "basic.auth.user.info": "me:secret"})
    context = SerializationContext("p.decisions", MessageField.VALUE)
    read = AvroDeserializer(client, conf=BY_TOPIC)(encoder.encode("p.decisions", decision), context)
    assert read == decision.model_dump()
    assert set(registry.subjects) == {"p.decisions-value", "p.rejected-value"}


def test_an_incompatible_subject_is_an_error_and_no_delay(registry):
    registry.status = 409
    with pytest.raises(UserError, match="incompatible") as raised:
        Encoder(settings(registry, format="avro")).prepare()
    assert not isinstance(raised.value, RegistryUnavailable)
