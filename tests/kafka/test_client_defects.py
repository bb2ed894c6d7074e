"""Each known defect of kafka-python 3.0, provoked against a real broker, and held by its guard."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from confluent_kafka.admin import NewPartitions
from kafka import OffsetAndMetadata, TopicPartition
from kafka.errors import IllegalStateError, KafkaConnectionError, KafkaError, KafkaTimeoutError
from kafka.partitioner.default import murmur2
from kafka.producer.transaction_manager import EndTxnHandler, TxnOffsetCommitHandler
from kafka.structs import ConsumerGroupMetadata

from stream_hucb.kafka.client import clients
from stream_hucb.kafka.client.sending import Outgoing
from stream_hucb.kafka.client.transactions import Transactions
from stream_hucb.kafka.journal.records import Input, read_range
from stream_hucb.kafka.worker.group import Group, committed_offsets, group_id
from tests.kafka.deployment import eventually

pytestmark = pytest.mark.kafka


class Writer:
    def __init__(self, deployment):
        deployment.create(requests=2, decisions=1)
        self.deployment, self.config = deployment, deployment.config.changed({"worker.failover_seconds": 2})
        self.output = TopicPartition(deployment.topic("decisions"), 0)
        self.transactions = None
        self.reopen()

    def reopen(self):
        if self.transactions:
            self.transactions.close()
        self.transactions = Transactions(self.config, f"{self.deployment.prefix}.writer")
        self.client = self.transactions._producer

    def commit(self, number, partition=0, group=None):
        offsets = {TopicPartition(self.deployment.topic("requests"), partition): OffsetAndMetadata(number)}
        records = [Outgoing(self.output.topic, None, b"%d" % number)]
        self.transactions.commit(records, offsets, group or group_id(self.config))

    def held(self):
        """What Kafka holds once all is settled: the outputs, and the offsets by partition."""
        self.reopen()
        with closing(clients.admin(self.config)) as admin:
            offsets = committed_offsets(admin, self.config)
        return self.deployment.values("decisions"), {
            each.partition: at.offset for each, at in offsets.items()
        }


@pytest.fixture
def writer(deployment):
    made = Writer(deployment)
    made.commit(1)
    yield made
    made.transactions.close()


def test_an_expired_batch_keeps_its_offsets_back(writer):
    writer.client._accumulator.config["delivery_timeout_ms"] = 50
    writer.client._accumulator.muted.add(writer.output)
    with pytest.raises(KafkaError, match="Expiring"):
        writer.commit(2)
    assert writer.held() == ([1], {0: 1})


def test_a_sequence_error_is_not_taken_for_a_commit(writer):
    writer.client._transaction_manager.set_sequence_number(writer.output, 999)
    with pytest.raises(KafkaError, match="OutOfOrderSequence"):
        writer.commit(2)
    assert writer.held() == ([1], {0: 1})


def test_the_offsets_of_a_failed_transaction_never_go_out(writer):
    with pytest.raises(KafkaError, match="mismatch"):
        writer.commit(2, partition=1, group=ConsumerGroupMetadata(group_id(writer.config), 7, "a-zombie"))
    with pytest.raises(IllegalStateError, match="failed before"):
        writer.commit(3)
    writer.reopen()
    writer.commit(4)
    assert writer.held() == ([1, 4], {0: 4})


def test_a_commit_that_never_returns_is_given_up_and_kafka_knows_the_result(writer, monkeypatch):
    monkeypatch.setattr(EndTxnHandler, "handle_response", lambda *_: None)
    with pytest.raises(KafkaTimeoutError):
        writer.commit(2)
    assert writer.held() == ([1, 2], {0: 2})


@pytest.mark.parametrize("step", [EndTxnHandler, TxnOffsetCommitHandler])
def test_a_producer_that_sent_a_step_twice_begins_no_other_transaction(writer, monkeypatch, step):
    answered = step.on_complete

    def lose_the_answer(handler, correlation_id, _):
        monkeypatch.undo()
        answered(handler, correlation_id, KafkaConnectionError())

    monkeypatch.setattr(step, "on_complete", lose_the_answer)
    writer.commit(2)
    with pytest.raises(IllegalStateError, match="failed before"):
        writer.commit(3)
    assert writer.held() == ([1, 2], {0: 2})


def test_many_records_go_in_order_to_the_partitions_that_the_client_would_choose(writer):
    topic, keys = writer.deployment.topic("requests"), [f"é{n}".encode() * (n % 9) for n in range(3000)]
    writer.transactions.commit([Outgoing(topic, key, b"x" * 1000) for key in keys], {}, None)
    with closing(clients.consumer(writer.config)) as consumer:
        for number in range(2):
            partition = TopicPartition(topic, number)
            found = read_range(consumer, partition, 0, consumer.end_offsets([partition])[partition])
            assert [each.key for each in found] == [k for k in keys if murmur2(k) % 2 == number]


def test_members_that_are_busy_between_polls_are_still_assigned(deployment):
    deployment.create(requests=2)
    known, done = {deployment.topic("requests"): Input("", [])}, threading.Event()
    members = [Group(deployment.config, known, lambda: not done.is_set()) for _ in range(2)]

    def work(member, seconds):
        with closing(member):
            while not done.is_set():
                member.poll(0, ())
                time.sleep(seconds)

    with ThreadPoolExecutor() as pool:
        running = [pool.submit(work, *each) for each in zip(members, (0.2, 0.3), strict=True)]
        try:
            eventually(lambda: [len(member.positions) for member in members] == [1, 1], seconds=30)
        finally:
            done.set()
    assert [each.exception() for each in running] == [None, None]


def test_a_join_for_added_partitions_is_finished_although_it_ends_between_two_polls(deployment):
    deployment.create(requests=1)
    pauses, deadline = [], time.monotonic() + 60

    def keep_waiting():
        time.sleep(pauses.pop() if pauses else 0)
        return time.monotonic() < deadline

    known = {deployment.topic("requests"): Input("", [])}
    with closing(Group(deployment.config, known, keep_waiting)) as member:
        eventually(lambda: member.poll(0, ()) or member.positions, seconds=30)
        pauses.append(1)
        for future in deployment.admin.create_partitions([NewPartitions(*known, 2)]).values():
            future.result(60)
        eventually(lambda: member.poll(0, ()) or len(member.positions) == 2, seconds=30)
