"""Whatever bytes a broker accepts, a worker uses them or writes a dead letter, and goes on."""

import json
import random
import tracemalloc
from collections import Counter
from contextlib import closing
from itertools import islice

import pytest
from kafka import KafkaProducer, TopicPartition
from kafka.consumer.fetcher import IsolationLevel
from kafka.record import MemoryRecords, MemoryRecordsBuilder

from stream_hucb import Config, Processor
from stream_hucb.events import Rejected
from stream_hucb.kafka.client import clients, fetching
from stream_hucb.kafka.client.fetching import POLL_RECORDS, _StreamedBatch
from stream_hucb.kafka.client.wire import Decoder, Encoder
from stream_hucb.storage.entries import pack, unpack_entries
from tests.kafka import fuzz
from tests.kafka.deployment import QUICK, now
from tests.kafka.mock_registry import MockRegistry
from tests.kafka.traffic import request

TWO_GIB_AT_MOST = "import resource; resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))"


def test_no_damaged_record_raises_on_its_way_into_the_state():
    with MockRegistry() as registry:
        config = Config().changed(QUICK | {"kafka.prefix": "p"} | fuzz.settings("p", registry))
        decoder, processor, seen = Decoder(config), Processor(config), Counter()
        encoders = [Encoder(Config().changed({"kafka.format": each})) for each in ("json", "avro")]
        for role, key, value, headers, time in islice(fuzz.records(seed=0), 6000):
            events = decoder.decode(f"p.{role}", value, headers, time, key)
            outputs, entries = processor.handle(events, fuzz.NOW)
            assert all(encoder.encode("topic", each) for each in outputs for encoder in encoders)
            processor.apply(unpack_entries(pack(entries)))
            seen.update(each.reason if type(each) is Rejected else each.type for each in events)
    processor.flush()
    assert min(seen[name] for name in ("request", "node", "interaction", "invalid", "undecodable")) > 100


@pytest.mark.kafka
def test_no_damaged_record_stops_a_worker(broker, tmp_path):
    assert fuzz.fuzz_a_worker(broker.address, tmp_path, seed=2) == 1000


def producer(broker, **options):
    return closing(KafkaProducer(bootstrap_servers=broker.address, max_request_size=2**31, **options))


def encoded(event):
    return json.dumps(event | {"timestamp": now()}, separators=(",", ":")).encode()


@pytest.mark.kafka
def test_a_header_name_in_latin_1_is_passed_over(broker, deployment):
    worker = deployment.start().ready()
    with producer(broker) as sender:
        headers = [(fuzz.HeaderName("café".encode("latin-1")), b"1")]
        sender.send(deployment.topic("requests"), encoded(request("a")), headers=headers).get(60)
    worker.reaches("decisions_total", 1)
    assert deployment.values("rejected") == []


@pytest.mark.kafka
def test_oversized_records_are_dead_letters_in_little_memory(broker, deployment):
    def shown(positions):
        return encoded({"request_id": "r", "items": ["a"], "positions": [0] * positions})

    worker = deployment.start({"worker.failover_seconds": 8}, sabotage=TWO_GIB_AT_MOST).ready()
    with producer(broker, compression_type="zstd") as sender:
        for value in (shown(450_000), shown(5_000_000), b" " * 100_000_000):
            sender.send(deployment.topic("impressions"), value, partition=0).get(60)
    texts = {f"p{n}": ["x" * 250] * 31 for n in range(128)}
    deployment.send("graph", [{"node_type": "item", "node_id": "a", "properties": texts}])
    deployment.send("requests", [request("after")])
    worker.reaches("records_total", 5)
    letters = {each["source"].partition(".")[2]: each for each in deployment.values("rejected")}
    assert "positions: List should have at most 100 items" in letters.pop("impressions:0:0")["detail"]
    assert [each["reason"] for each in letters.values()] == ["too_large"] * 3
    assert worker.metric("decisions_total") == 1


def test_a_batch_is_inflated_only_as_far_as_it_is_read():
    builder = MemoryRecordsBuilder(magic=2, compression_type=1, batch_size=2**30)
    for _ in range(30):
        builder.append(0, None, b"x" * 1_000_000)
    builder.close()
    tracemalloc.start()
    sizes = [len(record.value) for run in _StreamedBatch(builder.buffer()) for record in run.value]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sizes == [1_000_000] * 30
    assert peak < 8_000_000


@pytest.mark.parametrize("codec", range(5))
def test_records_come_back_the_same_wherever_a_run_ends(codec, monkeypatch):
    chance = random.Random(codec)
    sent = [
        (
            offset,
            1000 + chance.randrange(10**5),
            chance.choice([None, b"key"]),
            value,
            [("a", b"b")][: offset % 2],
        )
        for offset, value in enumerate(chance.randbytes(chance.choice([0, 3, 70, 300])) for _ in range(300))
    ]
    builder = MemoryRecordsBuilder(magic=2, compression_type=codec, batch_size=2**30)
    for _, *fields in sent:
        builder.append(*fields)
    builder.close()
    for size in (5, 6, 64, 1000, 2**18):
        monkeypatch.setattr(fetching, "_RUN_BYTES", size)
        read = [record for run in _StreamedBatch(builder.buffer()) for record in run.value]
        assert [(r.offset, r.timestamp, r.key, r.value, list(r.headers)) for r in read] == sent


def test_a_marker_that_compaction_has_emptied_is_passed_over():
    transactional_and_control = 0x30
    fields = (0, 49, 0, 2, 0, transactional_and_control, 0, 0, 0, 7, 0, -1, 0)
    builder = MemoryRecordsBuilder(magic=2, compression_type=0, batch_size=1000)
    builder.append(0, None, b"after")
    builder.close()
    data = _StreamedBatch.HEADER_STRUCT.pack(*fields) + (1).to_bytes(8) + builder.buffer()[8:]
    options = {"check_crcs": False, "isolation_level": IsolationLevel.READ_COMMITTED}
    [run] = fetching._Fetched(0, TopicPartition("t", 0), MemoryRecords(data), **options).take()
    assert [(record.offset, record.value) for record in run.value] == [(1, b"after")]


@pytest.mark.kafka
def test_a_poll_holds_only_part_of_what_compression_hid(broker, deployment):
    deployment.create(clicks=1)
    with producer(broker, compression_type="zstd", batch_size=2**28, linger_ms=100) as sender:
        for _ in range(3):
            sent = [sender.send(deployment.topic("clicks"), b"x" * 1_000_000) for _ in range(60)]
            sent[-1].get(60)
    with closing(clients.consumer(deployment.config, auto_offset_reset="earliest")) as consumer:
        consumer.assign([partition := TopicPartition(deployment.topic("clicks"), 0)])
        counts = []
        while sum(counts) < 180:
            counts.append(len(consumer.poll(1000, max_records=POLL_RECORDS).get(partition, ())))
    assert max(counts) <= 128


BREAK_ONE_RECORD = """
import os
from stream_hucb.kafka.client import fetching
sound = fetching._record
def broken(*arguments):
    if b"damaged" in (record := sound(*arguments)).value and os.path.exists({flag!r}):
        raise IndexError("the disk gave other bytes")
    return record
fetching._record = broken
"""


@pytest.mark.kafka
def test_a_partition_that_cannot_be_read_is_named_and_stops_no_other(deployment, tmp_path):
    (flag := tmp_path / "broken").touch()
    worker = deployment.start(sabotage=BREAK_ONE_RECORD.format(flag=str(flag))).ready()
    deployment.send("requests", [request("first"), request("damaged")], partition=1)
    [line, *_] = worker.until(lambda: worker.logged("an input is blocked"))
    assert (line["topic"], line["partition"], line["offset"]) == (deployment.topic("requests"), 1, 1)
    deployment.send("requests", [request("other")], partition=2)
    worker.reaches("decisions_total", 2)
    assert worker.get("/ready")[0] == 503
    flag.unlink()
    worker.reaches("decisions_total", 3)
    worker.until(lambda: worker.get("/ready")[0] == 200)


@pytest.mark.kafka
def test_a_record_that_raises_is_a_dead_letter(deployment):
    sabotage = "from stream_hucb.events.mapping import Mapper; Mapper.events_on = None"
    worker = deployment.start({"inputs": [{"type": "click"}]}, sabotage).ready()
    deployment.send("clicks", [{"request_id": "r", "item_id": "a"}])
    worker.reaches("rejected_total", 1)
    assert [each["reason"] for each in deployment.values("rejected")] == ["failed"]
    assert "TypeError" in worker.logged("a record caused an error")[0]["traceback"]
