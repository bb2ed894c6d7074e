import io
import json
from pathlib import Path

import avro.io
import avro.schema
import fastavro
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_hucb.events import avro as codec
from stream_hucb.events import parse_event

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
    cut = whole[: data.draw(st.integers(0, len(whole) - 1))]
    for damaged in (cut, whole + data.draw(st.binary(min_size=1))):
        with pytest.raises(ValueError, match="Avro record"):
            codec.decode(damaged, codec.own_schema(whole))
