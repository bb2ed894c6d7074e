import io
import json
from decimal import Decimal
from pathlib import Path

import avro.compatibility
import avro.io
import avro.schema
import fastavro
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_hucb.events import avro as codec
from stream_hucb.events import parse_event
from stream_hucb.events.avro_reading import parse_schema
from stream_hucb.events.models import ADDED_FIELDS

SCHEMAS = Path(__file__).parents[2] / "schemas"
NOW = 1_700_000_000_000
ROUND = {"request_id": "r", "timestamp": NOW, "user_id": "ü"}
ASKED = {"k": 2, "candidates": ["a", "b"], "exclude": [], "context": {"hour": 7.5, "page": "home"}}
SAMPLES = {
    "node": {"node_type": "item", "node_id": "a", "timestamp": NOW, "features": [0.1, -2.0]},
    "edge": {"source_type": "item", "source_id": "a", "target_type": "tag", "target_id": "t", "timestamp": 0},
    "request": ROUND | ASKED | {"item_features": {"a": [1.0]}},
    "impression": ROUND | {"items": ["a"], "positions": [3], "probabilities": [0.25], "policy": "old"},
    "click": {"request_id": "r", "item_id": "a", "timestamp": NOW, "reward": 0.1},
    "interaction": {"item_id": "a", "timestamp": NOW, "session_id": "s", "kind": "purchase", "value": 9.5},
    "tick": {"timestamp": NOW},
    "decision": ROUND
    | {"items": ["a"], "probabilities": [1 / 3], "scores": [0.1], "policy": "p", "model_version": 2**40},
    "outcome": ROUND
    | ASKED
    | {"items": ["a"], "positions": [1], "rewards": [1.0]}
    | dict.fromkeys(["item_features", "probabilities", "marginal_probabilities", "policy"]),
    "rejected": {"reason": "invalid", "detail": "d", "original": "{"},
}


def test_the_schema_files_are_those_of_the_models():
    on_disk = {path.stem: json.loads(path.read_text()) for path in SCHEMAS.glob("*.avsc")}
    assert on_disk == codec.SCHEMAS, "run: python -m stream_hucb.events.avro schemas"


@pytest.mark.parametrize("name", codec.MODELS)
def test_apaches_library_reads_what_we_write(name):
    model = codec.MODELS[name](**SAMPLES[name])
    data = codec.encode(model)
    reader = avro.io.DatumReader(avro.schema.parse((SCHEMAS / f"{name}.avsc").read_text()))
    assert reader.read(avro.io.BinaryDecoder(io.BytesIO(data))) == model.model_dump()
    assert codec.decode(data, codec.own_schema(data)) == model.model_dump()


def test_a_container_holds_a_mix_of_events():
    events = [codec.MODELS[name](**SAMPLES[name]) for name in ("node", "edge", "request", "click", "tick")]
    file = io.BytesIO()
    codec.write_container(file, events)
    assert [parse_event(record) for record in fastavro.reader(io.BytesIO(file.getvalue()))] == events


@given(st.data())
def test_a_cut_or_padded_record_is_refused(data):
    whole = codec.encode(codec.MODELS["request"](**SAMPLES["request"]))
    # Without its four last nulls it is a whole record of release 0.1.
    cut = whole[: data.draw(st.integers(0, len(whole) - 1).filter(lambda end: end != len(whole) - 4))]
    for damaged in (cut, whole + data.draw(st.binary(min_size=1))):
        with pytest.raises(ValueError, match="Avro record"):
            codec.decode(damaged, codec.own_schema(whole))


ADDED = {
    "properties": {"sale": True, "price": 2.0, "brand": "b", "tags": ["x"], "gone": None},
    "filter": {"sale": True, "tags": ["x", 1.0], "price": {"min": 1.0}, "brand": {"not": ["b"]}},
    "related_to": ["a"],
} | dict.fromkeys(["session_id", "surface", "variant"], "s")


@pytest.mark.parametrize("name", ADDED_FIELDS)
def test_the_schemas_of_release_0_1_and_todays_read_each_other(name):
    old, new = (
        (folder / f"{name}.avsc").read_text() for folder in (Path(__file__).with_name("schemas-0.1"), SCHEMAS)
    )
    for reader, writer in ((old, new), (new, old)):
        checker = avro.compatibility.ReaderWriterCompatibilityChecker()
        assert not checker.get_compatibility(avro.schema.parse(reader), avro.schema.parse(writer)).messages

    model = codec.MODELS[name](**SAMPLES[name], **{field: ADDED[field] for field in ADDED_FIELDS[name]})
    data, earlier = codec.encode(model), model.model_dump(exclude=set(ADDED_FIELDS[name]))
    assert codec.decode(data, codec.own_schema(data)) == model.model_dump()
    assert fastavro.schemaless_reader(io.BytesIO(data), json.loads(new), json.loads(old)) == earlier
    fastavro.schemaless_writer(bare := io.BytesIO(), json.loads(old), earlier)
    assert codec.decode(bare.getvalue(), codec.own_schema(bare.getvalue())) == earlier


@pytest.mark.parametrize(
    ("kind", "logical", "stored", "twin"),
    [
        ("string", {"logicalType": "uuid"}, "0A" * 16, "0A" * 16),
        ("string", {"logicalType": "uuid"}, "", ""),
        ("bytes", {"logicalType": "decimal", "precision": 4, "scale": 2}, (1999).to_bytes(2), 19.99),
        ("bytes", {"logicalType": "decimal", "precision": 38}, (10**30 + 1).to_bytes(16), 10**30 + 1),
        ("int", {"logicalType": "date"}, 19_727, "2024-01-05"),
        ("int", {"logicalType": "date"}, 2**31 - 1, 2**31 - 1),
        ("long", {"logicalType": "timestamp-micros"}, NOW * 1000, "2023-11-14T22:13:20+00:00"),
        ("long", {"logicalType": "timestamp-millis"}, 2**63 - 1, 2**63 - 1),
    ],
)
def test_a_logical_type_reads_as_its_json_twin(kind, logical, stored, twin):
    fastavro.schemaless_writer(buffer := io.BytesIO(), kind, stored)
    read = codec.decode(buffer.getvalue(), parse_schema(json.dumps({"type": kind} | logical)))
    assert (read, type(read)) == (twin, type(twin))


def test_other_code_in_the_process_reads_logical_types_as_before():
    schema = {"type": "bytes", "logicalType": "decimal", "precision": 2, "scale": 1}
    assert fastavro.schemaless_reader(io.BytesIO(b"\2\1"), schema) == Decimal("0.1")


def test_a_few_bytes_cannot_ask_for_millions_of_elements():
    fastavro.schemaless_writer(buffer := io.BytesIO(), "long", 9_000_000)
    with pytest.raises(ValueError, match="does not fit"):
        codec.decode(buffer.getvalue() + b"\0", parse_schema('{"type": "array", "items": "null"}'))
