"""From fetched records to what one transaction writes."""

import logging
import time
import traceback
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from kafka import TopicPartition

from stream_hucb.config import Config
from stream_hucb.events import reject
from stream_hucb.events.models import Decision, Event, Rejected, Request
from stream_hucb.kafka.client.faults import now_ms
from stream_hucb.kafka.client.sending import Outgoing
from stream_hucb.kafka.client.topics import RECORD_BYTES
from stream_hucb.kafka.client.wire import Decoder, Encoder, RegistryUnavailable
from stream_hucb.kafka.journal.replica import Replica
from stream_hucb.kafka.worker.inputs import Inputs
from stream_hucb.kafka.worker.turns import Turns
from stream_hucb.processor import Processor
from stream_hucb.processor.handler import Handled
from stream_hucb.serving.logs import Warnings
from stream_hucb.storage.entries import Entry, pack

log = logging.getLogger(__name__)

# A batch is whatever has arrived, so a lone request never waits. Under a backlog it is cut after this long.
_BATCH_SECONDS = 0.2
# No shorter record makes an entry that the journal might refuse.
_LONG_RECORD_BYTES = 50_000
_RECORDS_A_STEP = 32


@dataclass
class Work:
    outgoing: list[Outgoing] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)
    rejected: list[Rejected] = field(default_factory=list)
    # When each answered request was produced, by its record's timestamp.
    asked_at: list[int] = field(default_factory=list)
    # By topic.
    records: dict[str, int] = field(default_factory=dict)
    # The partitions whose next record waits for the Schema Registry, and why.
    delays: dict[TopicPartition, str] = field(default_factory=dict)


class BatchHandler:
    def __init__(self, config: Config) -> None:
        # Whoever uses the processor takes a turn.
        self.turns = Turns()
        self._decoder, self.encoder = Decoder(config), Encoder(config)
        self.inputs = Inputs(self._decoder.topics)
        self._decisions, self._rejected = config.kafka.topic("decisions"), config.kafka.topic("rejected")
        self._warn = Warnings(log).warn

    def handle(self, waiting: Mapping[TopicPartition, deque[Any]], replica: Replica) -> Work:
        """Pops the records that it handles. Requests go last: they are slow enough to starve the rest."""
        work, deadline = Work(), time.monotonic() + _BATCH_SECONDS
        for partition in sorted(waiting, key=lambda each: each.topic in self.inputs.requests):
            topic, records = partition.topic, waiting[partition]
            before = len(records)
            try:
                self._handle_partition(partition, records, replica, work, deadline)
            except RegistryUnavailable as error:
                work.delays[partition] = str(error)
            if handled := before - len(records):
                work.records[topic] = work.records.get(topic, 0) + handled
        return work

    def _handle_partition(
        self, partition: TopicPartition, records: deque[Any], replica: Replica, work: Work, deadline: float
    ) -> None:
        topic, number = partition
        processor = replica.processor
        known = replica.place.inputs[topic].fresh_from
        fresh_from = known[number] if number < len(known) else 0
        while records and time.monotonic() < deadline:
            # Each step takes a few records in turn, which keeps its code in the CPU's caches.
            decoded = self._decode_some(records)
            handled = [self._handle_record(*each, processor, fresh_from) for each in decoded]
            for results in handled:
                record = records.popleft()
                for output, entry in results:
                    if entry is not None:
                        work.entries.append(entry)
                    if output is not None:
                        self._publish(output, record, work)

    def _decode_some(self, records: deque[Any]) -> list[tuple[Any, list[Event | Rejected]]]:
        """The first records, each with its events."""
        decoded: list[tuple[Any, list[Event | Rejected]]] = []
        decode, size = self._decoder.decode, 0
        for record in islice(records, _RECORDS_A_STEP):
            try:
                events = decode(record.topic, record.value, record.headers, record.timestamp, record.key)
            except RegistryUnavailable:
                if decoded:
                    break
                raise
            except Exception as error:
                events = [self._failed(record, error)]
            decoded.append((record, events))
            size += len(record.value or b"")
            if size > _LONG_RECORD_BYTES:
                break
        return decoded

    def _handle_record(
        self, record: Any, events: list[Event | Rejected], processor: Processor, fresh_from: int
    ) -> list[Handled]:
        if record.offset < fresh_from:
            events = [each for each in events if type(each) is not Request]
        try:
            with self.turns:
                handled = [processor.handle_one(each, now_ms()) for each in events]
        except Exception as error:
            return [(self._failed(record, error), None)]
        value = record.value
        if value and len(value) > _LONG_RECORD_BYTES and any(len(pack(e)) > RECORD_BYTES for _, e in handled):
            return [(reject("too_large", f"its journal entry would pass {RECORD_BYTES} bytes", value), None)]
        return handled

    def _failed(self, record: Any, error: Exception) -> Rejected:
        """For a fault of ours, or of a custom policy. Handling has changed nothing."""
        self._warn("a record caused an error", source=_source(record), traceback=traceback.format_exc())
        return reject("failed", f"handling it raised {type(error).__name__}", record.value or b"")

    def _publish(self, output: Decision | Rejected, record: Any, work: Work) -> None:
        if type(output) is Decision:
            value = self.encoder.encode(self._decisions, output)
            work.asked_at.append(record.timestamp)
            work.outgoing.append(Outgoing(self._decisions, output.request_id.encode(), value))
        elif type(output) is Rejected:
            output = output.model_copy(update={"source": _source(record)})
            work.rejected.append(output)
            work.outgoing.append(Outgoing(self._rejected, None, self.encoder.encode(self._rejected, output)))


def _source(record: Any) -> str:
    return f"{record.topic}:{record.partition}:{record.offset}"
