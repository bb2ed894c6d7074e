"""From fetched records to what one transaction writes."""

import time
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from kafka import TopicPartition

from stream_hucb.config import Config
from stream_hucb.events.models import Decision, Rejected, Request
from stream_hucb.kafka.client.faults import now_ms
from stream_hucb.kafka.client.transactions import Outgoing
from stream_hucb.kafka.client.wire import Decoder, Encoder, RegistryUnavailable
from stream_hucb.kafka.journal.replica import Replica
from stream_hucb.kafka.worker.inputs import Inputs
from stream_hucb.storage.entries import Entry

# A batch is whatever has arrived, so a lone request never waits. Under a backlog it is cut after this long.
_BATCH_SECONDS = 0.2
_REGISTRY_RETRY_SECONDS = 1


@dataclass
class Work:
    outgoing: list[Outgoing] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)
    rejected: list[Rejected] = field(default_factory=list)
    # When each answered request was produced, by its record's timestamp.
    asked_at: list[int] = field(default_factory=list)
    # By topic.
    records: dict[str, int] = field(default_factory=dict)
    delays: list[str] = field(default_factory=list)


class BatchHandler:
    def __init__(self, config: Config) -> None:
        self._decoder, self.encoder = Decoder(config), Encoder(config)
        self.inputs = Inputs(self._decoder.topics)
        self._decisions, self._rejected = config.kafka.topic("decisions"), config.kafka.topic("rejected")
        self._retry_at: dict[str, float] = {}

    def delayed(self) -> set[str]:
        """The topics whose next record waits for the Schema Registry."""
        return {topic for topic, moment in self._retry_at.items() if moment > time.monotonic()}

    def handle(self, waiting: Mapping[TopicPartition, deque[Any]], replica: Replica) -> Work:
        """Pops the records that it handles. Requests go last: they are slow enough to starve the rest."""
        work, deadline = Work(), time.monotonic() + _BATCH_SECONDS
        for partition in sorted(waiting, key=lambda each: each.topic in self.inputs.requests):
            topic, records = partition.topic, waiting[partition]
            before = len(records)
            try:
                self._handle_partition(partition, records, replica, work, deadline)
            except RegistryUnavailable as error:
                self._retry_at[topic] = time.monotonic() + _REGISTRY_RETRY_SECONDS
                work.delays.append(str(error))
            if handled := before - len(records):
                work.records[topic] = work.records.get(topic, 0) + handled
        return work

    def _handle_partition(
        self, partition: TopicPartition, records: deque[Any], replica: Replica, work: Work, deadline: float
    ) -> None:
        topic, number = partition
        decode, handle, now = self._decoder.decode, replica.processor.handle_one, now_ms()
        known = replica.place.inputs[topic].fresh_from
        fresh_from = known[number] if number < len(known) else 0
        while records and time.monotonic() < deadline:
            record = records[0]
            for event in decode(topic, record.value, record.headers, record.timestamp):
                if record.offset < fresh_from and type(event) is Request:
                    continue
                output, entry = handle(event, now)
                if entry is not None:
                    work.entries.append(entry)
                if output is not None:
                    self._publish(output, record, work)
            records.popleft()

    def _publish(self, output: Decision | Rejected, record: Any, work: Work) -> None:
        if isinstance(output, Rejected):
            output = output.model_copy(
                update={"source": f"{record.topic}:{record.partition}:{record.offset}"}
            )
            work.rejected.append(output)
            work.outgoing.append(Outgoing(self._rejected, None, self.encoder.encode(self._rejected, output)))
        else:
            value = self.encoder.encode(self._decisions, output)
            work.asked_at.append(record.timestamp)
            work.outgoing.append(Outgoing(self._decisions, output.request_id.encode(), value))
