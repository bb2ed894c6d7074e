"""The loops that a worker is measured against, each on kafka-python with the same tuning.

python -m benchmarks.kafka_peers forward|vowpal ADDRESS PREFIX json|avro DATA POLICY
"""

import io
import json
import sys
from pathlib import Path
from types import SimpleNamespace

import fastavro
from kafka import KafkaConsumer, KafkaProducer, OffsetAndMetadata

from stream_hucb.events.avro import SCHEMAS

TYPES = {"requests": "request", "impressions": "impression", "clicks": "click"}
PARSED = {name: fastavro.parse_schema(schema) for name, schema in SCHEMAS.items()}


def decode(form, kind, value):
    return (
        json.loads(value) if form == "json" else fastavro.schemaless_reader(io.BytesIO(value), PARSED[kind])
    )


def encode(form, record):
    if form == "json":
        return json.dumps(record).encode()
    buffer = io.BytesIO()
    fastavro.schemaless_writer(buffer, PARSED[record["type"]], record)
    return buffer.getvalue()


class Loop:
    def __init__(self, address, prefix, form, transactional):
        self.form, self.decisions = form, f"{prefix}.decisions"
        self.kinds = {f"{prefix}.{role}": kind for role, kind in TYPES.items()}
        shared = {"bootstrap_servers": address, "metrics_enabled": False}
        self.consumer = KafkaConsumer(
            *self.kinds,
            group_id=f"{prefix}.workers",
            auto_offset_reset="earliest",
            enable_auto_commit=False,
            isolation_level="read_committed",
            max_partition_fetch_bytes=512_000,
            fetch_max_wait_ms=100,
            **shared,
        )
        self.producer = KafkaProducer(
            transactional_id=f"{prefix}.peer" if transactional else None,
            batch_size=512_000,
            linger_ms=1000,
            retry_backoff_ms=2,
            **shared,
        )

    def batches(self):
        """Lists of events, each with the offsets to commit after it."""
        while True:
            if fetched := self.consumer.poll(250, max_records=1_000_000):
                events = [
                    decode(self.form, self.kinds[partition.topic], record.value)
                    for partition, records in fetched.items()
                    for record in records
                ]
                yield events, {each: OffsetAndMetadata(rs[-1].offset + 1) for each, rs in fetched.items()}

    def answer(self, request, items):
        decision = {name: request[name] for name in ("request_id", "user_id", "timestamp")}
        decision |= {"type": "decision", "items": items, "probabilities": [1.0], "scores": [0.0]}
        decision |= {"policy": "peer", "model_version": 0, "reasons": None}
        self.producer.send(self.decisions, encode(self.form, decision), request["request_id"].encode())


def forward(address, prefix, form, *_):
    """Exactly once. It decodes every event and answers with the first candidate, and learns nothing."""
    loop = Loop(address, prefix, form, transactional=True)
    loop.producer.init_transactions()
    for events, offsets in loop.batches():
        loop.producer.begin_transaction()
        for event in events:
            if event["type"] == "request":
                loop.answer(event, event["candidates"][:1])
        loop.producer.flush()
        loop.producer.send_offsets_to_transaction(offsets, loop.consumer.group_metadata())
        loop.producer.commit_transaction()


def vowpal(address, prefix, form, data, policy):
    """At least once, with no snapshot. A slate is learned one batch after its impression."""
    from benchmarks.speed import PEERS
    from benchmarks.vowpal import Vowpal
    from stream_hucb.simulation.public_data import load_dataset

    model = Vowpal(load_dataset("lastfm", Path(data)), PEERS[policy])
    loop = Loop(address, prefix, form, transactional=False)
    asked, clicked, waiting = {}, set(), []
    for events, offsets in loop.batches():
        shown = []
        for event in events:
            if event["type"] == "request":
                request = asked[event["request_id"]] = SimpleNamespace(**event)
                loop.answer(event, model.choose(request))
            elif event["type"] == "click":
                clicked.add(event["request_id"])
            else:
                shown.append(event)
        for event in waiting:
            name = event["request_id"]
            model.teach(asked.pop(name), event["items"], [float(name in clicked)])
        waiting = shown
        loop.producer.flush()
        loop.consumer.commit(offsets)


if __name__ == "__main__":
    {"forward": forward, "vowpal": vowpal}[sys.argv[1]](*sys.argv[2:])
