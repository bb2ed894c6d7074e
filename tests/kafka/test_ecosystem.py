"""A worker between Confluent's clients: every codec, and a Schema Registry that fails for a while."""

import json
import time

import pytest
from confluent_kafka import Producer
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from tests.kafka.deployment import Deployment, now
from tests.kafka.mock_registry import MockRegistry
from tests.kafka.test_wire import BY_TOPIC, record_schema

pytestmark = pytest.mark.kafka

CODECS = ["none", "gzip", "snappy", "lz4", "zstd"]
OLDER = record_schema("Ask", request_id="string", timestamp="long")
NEWER = record_schema(
    "Ask", page="string", request_id="string", timestamp="long", candidates={"type": "array", "items": "long"}
)


def test_framed_and_compressed_records_in_and_out(broker, prefix, tmp_path):
    with MockRegistry() as registry, Deployment(broker.address, prefix, tmp_path) as deployment:
        client = SchemaRegistryClient({"url": registry.url})
        context = SerializationContext(deployment.topic("requests"), MessageField.VALUE)

        def framed(schema, request_id):
            fields = {"request_id": request_id, "timestamp": now(), "page": "home" * 200, "candidates": [7]}
            return AvroSerializer(client, json.dumps(schema), conf=BY_TOPIC)(fields, context)

        def decided():
            read = AvroDeserializer(client, conf=BY_TOPIC)
            return [read(message.value(), context) for message in deployment.read("decisions")]

        changes = {"kafka.registry.url": registry.url, "kafka.format": "avro"}
        worker = deployment.start(changes | {"kafka.client.compression_type": "zstd"}).ready()
        for codec in CODECS:
            producer = Producer(deployment.client | {"compression.type": codec})
            producer.produce(deployment.topic("requests"), framed(NEWER, codec))
            assert producer.flush(30) == 0
        worker.reaches("decisions_total", len(CODECS))
        assert {each["request_id"]: each["items"] for each in decided()} == {codec: ["7"] for codec in CODECS}

        waiting = [framed(OLDER, f"delayed-{number}") for number in range(20)]
        registry.status, calls = 503, registry.calls
        deployment.send("requests", waiting)
        worker.until(lambda: registry.calls >= calls + 2)
        time.sleep(0.2)
        assert worker.metric("decisions_total") == len(CODECS)
        registry.status = None
        worker.reaches("decisions_total", len(CODECS) + len(waiting))
        request_ids = [each["request_id"] for each in decided()]
        assert len(set(request_ids)) == len(request_ids) == len(CODECS) + len(waiting)
        assert list(deployment.read("rejected")) == []
