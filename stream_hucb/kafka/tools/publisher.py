"""The application's side of the topics: events in, decisions out."""

import time
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import closing
from typing import Any, Self

from kafka import TopicPartition
from kafka.errors import KafkaError

from stream_hucb.config import Config
from stream_hucb.config.kafka import ROLE_OF_EVENT
from stream_hucb.errors import UserError
from stream_hucb.events import Click, Edge, Impression, Interaction, Node, Request
from stream_hucb.kafka.client import clients, creation, topics
from stream_hucb.kafka.client.wire import Decoder, Encoder
from stream_hucb.kafka.journal.records import journal_partition

Sendable = Node | Edge | Request | Impression | Click | Interaction

# The client has no back-pressure of its own.
_MOST_IN_FLIGHT = 5000
_ASK_AGAIN_SECONDS = 10


class Publisher:
    """Use it in a `with` block, which ends only when the broker has every event."""

    def __init__(self, config: Config) -> None:
        self._topics = {name: config.kafka.topic(role) for name, role in ROLE_OF_EVENT.items()}
        self._mapped = {each.topic_in(config.kafka) for each in config.inputs}
        self._encode = Encoder(config).encode
        with closing(clients.admin(config)) as admin:
            creation.create_missing(admin, config)
            self.worker_has_run = any(topics.high_watermarks(admin, [journal_partition(config)]).values())
        self._producer = clients.producer(config, linger_ms=5, batch_size=256 * 1024, max_block_ms=10_000)
        self._in_flight: list[tuple[str, Any]] = []
        self.delivered: Counter[str] = Counter()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self.flush()
        finally:
            self._producer.close(timeout=5)

    def send(self, events: Iterable[Sendable]) -> None:
        for event in events:
            topic = self._topics[event.type]
            if topic in self._mapped:
                raise UserError(f"[[inputs]] expect another form on {topic}, so ours cannot be sent there")
            try:
                future = self._producer.send(topic, self._encode(topic, event), key_of(event).encode())
            except KafkaError as error:
                raise UserError(f"cannot send to {topic}: {error}") from None
            self._in_flight.append((topic, future))
            if len(self._in_flight) >= _MOST_IN_FLIGHT:
                self.flush()

    def flush(self) -> None:
        self._producer.flush()
        sent, self._in_flight = self._in_flight, []
        self.delivered.update(topic for topic, future in sent if future.succeeded())
        for topic, future in sent:
            if future.failed():
                raise UserError(f"cannot send to {topic}: {future.exception}")


class Requester:
    """Sends requests, and waits for their decisions."""

    def __init__(self, config: Config, publisher: Publisher, patience_seconds: float) -> None:
        self._publisher, self._prefix, self._patience = publisher, config.kafka.prefix, patience_seconds
        self._record = Decoder(config).record
        self._consumer = clients.consumer(config, auto_offset_reset="earliest", fetch_max_wait_ms=100)
        topic = config.kafka.topic("decisions")
        partitions = [TopicPartition(topic, each) for each in self._consumer.partitions_for_topic(topic)]
        self._consumer.assign(partitions)
        for partition, end in self._consumer.end_offsets(partitions).items():
            self._consumer.seek(partition, end)

    def close(self) -> None:
        self._consumer.close()

    def ask(self, requests: Sequence[Request]) -> list[list[str]]:
        """A slate for each request. The unanswered are sent again, since a first worker skips old ones."""
        slates: dict[str, list[str]] = {}
        waiting = {request.request_id: request for request in requests}
        deadline, send_at = time.monotonic() + self._patience, 0.0
        while waiting:
            if time.monotonic() > deadline:
                raise UserError(
                    f"no decision came in {self._patience:g} s: "
                    f"is `stream-hucb run` running with the prefix {self._prefix}?"
                )
            if time.monotonic() > send_at:
                self._publisher.send(waiting.values())
                self._publisher.flush()
                send_at = time.monotonic() + _ASK_AGAIN_SECONDS
            for records in self._consumer.poll(100).values():
                for decision in (self._record(record.topic, record.value) for record in records):
                    if waiting.pop(decision["request_id"], None):
                        slates[decision["request_id"]] = decision["items"]
        return [slates[request.request_id] for request in requests]


def key_of(event: Sendable) -> str:
    """Changes to one node or edge keep their order, and so do one visitor's interactions."""
    if isinstance(event, Node):
        return f"{event.node_type}\t{event.node_id}"
    if isinstance(event, Edge):
        ends = [f"{event.source_type}\t{event.source_id}", f"{event.target_type}\t{event.target_id}"]
        return "\t".join(sorted(ends))
    if isinstance(event, Interaction):
        return event.user_id or event.session_id or ""
    return event.request_id
