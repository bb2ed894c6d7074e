"""Records with damaged values, keys and headers. `python -m tests.kafka.fuzz --minutes 10` is a long run.

Each starts from a sound record. Then its fields get odd values, or its bytes are cut, flipped or repeated.
"""

import argparse
import io
import json
import os
import random
import tempfile
import time
import uuid
from contextlib import ExitStack
from itertools import islice
from typing import NamedTuple

import fastavro
from kafka import KafkaProducer

from stream_hucb.events import avro
from tests.broker import Broker
from tests.kafka.deployment import QUICK, Deployment
from tests.kafka.mock_registry import MockRegistry

NOW = 1_800_000_000_000
VISITOR = {"user_id": "u", "session_id": "s", "timestamp": NOW}
SLATE = VISITOR | {"request_id": "r", "context": {"hour": 3}, "surface": "home"}
ROW = {"sku": "a", "tags": ["x"], "price": 2.5, "params": [{"key": "slot", "value": {"int_value": 1}}]}
ENDS = {"source_type": "item", "source_id": "a", "target_type": "tag", "target_id": "x"}
SOUND = [
    ("requests", SLATE | {"type": "request", "k": 2, "candidates": ["a", "b"], "exclude": ["c"]}),
    ("requests", SLATE | {"type": "request", "related_to": ["a"], "filter": {"price": {"max": 5}}}),
    ("impressions", SLATE | {"type": "impression", "items": ["a"], "positions": [1], "probabilities": [1]}),
    ("clicks", {"type": "click", "request_id": "r", "item_id": "a", "timestamp": NOW, "reward": 1}),
    ("interactions", VISITOR | {"type": "interaction", "item_id": "a", "kind": "buy", "value": 2}),
    (
        "graph",
        {"type": "node", "node_type": "item", "node_id": "a", "timestamp": NOW, "properties": {"p": 1}},
    ),
    ("graph", ENDS | {"type": "edge", "timestamp": NOW, "weight": 2}),
    ("rows", ROW | {"ts": NOW // 1000, "who": "u"}),
    ("changes", {"op": "u", "before": None, "after": ROW, "ts_ms": NOW}),
    ("changes", {"schema": {"fields": [{"field": "before"}]}, "payload": {"op": "d", "before": ROW}}),
]
ODD = [
    *(None, True, False, 0, -1, 1, 7, 0.5, 1e-320, 1e12, 1e308, float("nan"), float("-inf"), 2**63, 10**400),
    *(
        "",
        " ",
        "\0",
        "7",
        "1e999999999",
        "²",
        "9" * 5000,
        "\ud800",
        "🙂" * 256,
        "{",
        '{"a": 1}',
        "0001-01-01",
    ),
    *("user", "item", "session", "u", "a", "d", "t", "9999-12-31T23:59:59-23:59", NOW, NOW // 1000),
    *([], [[]], [None], ["a", "a"], list(range(101)), {}, {"": None}, {"not": []}, {"min": "x"}),
    *([{"key": [], "value": 1}], [{"key": "slot", "value": 1}, 3], {"schema": 1, "payload": None}),
]
KEYS = [None, b"", b"a", b'"a"', b'{"sku": "a"}', b'{"sku": []}', b"\0\0\0\0\1\2a", b"\0" * 8, b"\xff"]
HEADER_NAMES = [b"__value_schema_id", b"__key_schema_id", b"adoption", b"", b"caf\xe9", b"\xed\xa0\x80"]
FRAMES = [b"\0\0\0\0\1", b"\0\0\0\0\2", b"\0\xff\0\0\1", b"\1" + uuid.UUID(int=1).bytes]
WRITERS_SCHEMA = {
    "type": "record",
    "name": "Row",
    "fields": [
        {"name": "sku", "type": {"type": "string", "logicalType": "uuid"}},
        {"name": "price", "type": {"type": "bytes", "logicalType": "decimal", "precision": 4, "scale": 2}},
        {"name": "ts", "type": {"type": "long", "logicalType": "timestamp-micros"}},
        {"name": "tags", "type": {"type": "array", "items": "null"}},
        {"name": "next", "type": ["null", "Row"]},
    ],
}


class Record(NamedTuple):
    role: str
    key: bytes | None
    value: bytes | None
    headers: list
    timestamp: int


class HeaderName(str):
    """kafka-python sends only names that are text, and asks them for their bytes."""

    def __new__(cls, raw):
        name = super().__new__(cls, raw.decode(errors="replace"))
        name.raw = raw
        return name

    def encode(self, *_):
        return self.raw


def settings(prefix, registry):
    registry.schemas += [{"schema": json.dumps(WRITERS_SCHEMA)}, {"schema": "{}", "schemaType": "JSON"}]
    rows = {"topic": f"{prefix}.rows", "timestamp_unit": "s"}
    item = {"constants": {"node_type": "item"}, "type": "node"}
    columns = {"node_id": "$key.sku", "properties": {"tag": "tags", "price": "price", "slot": "params.slot"}}
    shown = {"request_id": "sku", "items": "tags", "positions": "params.slot", "context": "params"}
    acted = {"item_id": "tags", "user_id": "who", "value": "price", "event_id": "$key", "timestamp": "ts"}
    inputs = [
        rows | item | {"fields": columns | {"node_id": ["$key.sku", "$key"]}},
        rows | {"type": "impression", "fields": shown, "positions_from": 0, "where": {"who": ["u", 7]}},
        rows | {"type": "interaction", "fields": acted, "anonymous": [0]},
        item | {"topic": f"{prefix}.changes", "envelope": "debezium", "fields": columns},
    ]
    return {"inputs": inputs, "kafka.registry": {"url": registry.url, "patience_seconds": 0}}


def records(seed):
    """Without end."""
    rng = random.Random(seed)
    while True:
        role, sound = rng.choice(SOUND)
        if "request_id" in sound:
            sound = sound | {"request_id": f"r{rng.randrange(10 ** rng.randint(1, 6))}"}
        headers = [
            (HeaderName(rng.choice(HEADER_NAMES)), _damaged(rng, rng.choice(FRAMES), 0.3))
            for _ in range(rng.choice([0, 0, 0, 1, 3]))
        ]
        value = None if rng.random() < 0.03 else _damaged(rng, _encoded(rng, sound), 0.3)
        written_at = rng.choice([0, 1, NOW // 1000, *[1_700_000_000_000] * 7])
        yield Record(role, _damaged(rng, rng.choice(KEYS), 0.2), value, headers, written_at)


def _encoded(rng, sound):
    form = rng.random()
    if form < 0.2 and "type" in sound:
        return avro.encode(avro.MODELS[sound["type"]](**sound))
    if form < 0.3:
        row = {
            "sku": uuid.UUID(int=7),
            "price": b"\1\2",
            "ts": rng.choice([0, NOW, 2**63 - 1]),
            "tags": [None],
            "next": None,
        }
        fastavro.schemaless_writer(buffer := io.BytesIO(), WRITERS_SCHEMA, row)
        return rng.choice(FRAMES) + buffer.getvalue()
    for _ in range(rng.choice([0, 1, 1, 2, 4])):
        sound = _with_an_odd_part(rng, sound)
    return rng.choice([b""] * 9 + FRAMES[1:2]) + json.dumps(sound).encode()


def _with_an_odd_part(rng, value):
    if type(value) is dict and value and rng.random() < 0.9:
        name = rng.choice([*value, "deleted", "features", "item_features", "explain"])
        return value | {name: _with_an_odd_part(rng, value.get(name))}
    if type(value) is list and value and rng.random() < 0.6:
        return [*value[1:], _with_an_odd_part(rng, value[0])]
    return rng.choice(ODD)


def _damaged(rng, data, chance):
    while data and rng.random() < chance:
        start = rng.randrange(len(data))
        end = start + rng.choice([0, 1, 1, 4, len(data)])
        filling = [b"", rng.randbytes(1), rng.randbytes(4), b"\xfe\xff\xff\x0f", data[start:end][:50] * 300]
        data = data[:start] + rng.choice(filling) + data[end:]
    return data


def fuzz_a_worker(address, directory, seed, minutes=0.0, batch=1000):
    """Sends batches until the time is up, and at least one. Returns how many records the worker took."""
    prefix, stream, sent = f"fuzz-{uuid.uuid4().hex[:8]}", records(seed), 0
    with ExitStack() as stack:
        registry = stack.enter_context(MockRegistry())
        deployment = stack.enter_context(Deployment(address, prefix, directory, QUICK))
        # Some records are dated long ago, and the broker would delete those before anyone had read them.
        own = dict.fromkeys(("requests", "impressions", "clicks", "interactions", "graph"), 3)
        deployment.create({"retention.ms": "-1"}, rows=1, changes=1, **own)
        worker = deployment.start(settings(prefix, registry) | {"worker.failover_seconds": 8}).ready()
        producers = [
            KafkaProducer(bootstrap_servers=address, compression_type=codec, linger_ms=50)
            for codec in (None, "gzip", "snappy", "lz4", "zstd")
        ]
        for producer in producers:
            stack.callback(producer.close)
        deadline = time.monotonic() + minutes * 60
        while not sent or time.monotonic() < deadline:
            futures = [
                producers[number % 5].send(deployment.topic(role), value, key or b"", headers, None, at)
                for number, (role, key, value, headers, at) in enumerate(islice(stream, batch))
            ]
            sent += len([future.get(60) for future in futures])
            worker.reaches("records_total", sent)
        assert not worker.logged("a record caused an error"), worker.log
        assert min(worker.metric("decisions_total"), worker.metric("rejected_total")) > 0
        worker.until(lambda: worker.get("/ready")[0] == 200)
        worker.stop()
        deployment.start(settings(prefix, registry)).ready().stop()
    return sent


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=1)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with ExitStack() as stack:
        directory = stack.enter_context(tempfile.TemporaryDirectory(prefix="fuzz-"))
        address = os.environ.get("HUCB_TEST_BROKER") or stack.enter_context(Broker(directory)).address
        sent = fuzz_a_worker(address, directory, options.seed, options.minutes)
    print(f"The worker took all {sent:,} records, and started again after them.")


if __name__ == "__main__":
    main()
