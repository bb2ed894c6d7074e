"""Posted events go to the input topics, as if the application had produced them."""

import asyncio
import logging
import queue
from concurrent.futures import Future
from typing import Any

from stream_hucb.config import Config
from stream_hucb.config.kafka import ROLE_OF_EVENT
from stream_hucb.events import Rejected, reject
from stream_hucb.kafka.client import clients
from stream_hucb.kafka.client.faults import discard_producer
from stream_hucb.kafka.client.topics import RECORD_BYTES
from stream_hucb.kafka.client.wire import Encoder
from stream_hucb.kafka.tools.publisher import Sendable, key_of
from stream_hucb.serving.host import Unavailable
from stream_hucb.serving.logs import Warnings

log = logging.getLogger(__name__)

type Numbered = list[tuple[int, Sendable]]
type Refused = list[tuple[int, Rejected]]

NOT_STORED = "Kafka is not taking events now. Send the same body again."


class Poster:
    """Keep `run` going on a thread, since the client blocks. The calls that wait share one flush."""

    def __init__(self, config: Config) -> None:
        self._config, self._encode = config, Encoder(config).encode
        self._topics = {name: config.kafka.topic(role) for name, role in ROLE_OF_EVENT.items()}
        self._mapped = {each.topic_in(config.kafka) for each in config.inputs}
        self._calls: queue.SimpleQueue[tuple[Numbered, Future[Refused]]] = queue.SimpleQueue()
        self._producer: Any = None
        self._warn = Warnings(log).warn

    async def post(self, events: Numbered) -> Refused:
        """Once Kafka has the events, give back those that cannot go there."""
        stored: Future[Refused] = Future()
        stored.set_running_or_notify_cancel()
        self._calls.put((events, stored))
        return await asyncio.wrap_future(stored)

    def run(self) -> None:
        while True:
            calls = [self._calls.get()]
            calls += [self._calls.get() for _ in range(self._calls.qsize())]
            try:
                results = self._store([events for events, _ in calls])
            except Exception as error:
                self._warn("posted events were not stored", kind=type(error).__name__, cause=str(error))
                for _, stored in calls:
                    stored.set_exception(Unavailable(NOT_STORED))
                if self._producer is not None:
                    discard_producer(self._producer)
                    self._producer = None
            else:
                for (_, stored), refused in zip(calls, results, strict=True):
                    stored.set_result(refused)

    def _store(self, calls: list[Numbered]) -> list[Refused]:
        patience = self._config.worker.failover_seconds
        if self._producer is None:
            self._producer = clients.producer(
                self._config,
                acks="all",
                enable_idempotence=True,
                linger_ms=1000,  # each round ends in a flush
                batch_size=256 * 1024,
                max_block_ms=int(patience * 1000),
            )
        futures: list[Any] = []
        results = [
            [(index, rejected) for index, event in events if (rejected := self._send(event, futures))]
            for events in calls
        ]
        self._producer.flush(patience)
        for future in futures:
            future.get(patience)
        return results

    def _send(self, event: Sendable, futures: list[Any]) -> Rejected | None:
        topic = self._topics[event.type]
        if topic in self._mapped:
            return reject("invalid", f"type: [[inputs]] expect another form on {topic}", event)
        value = self._encode(topic, event)
        if len(value) > RECORD_BYTES:
            return reject("too_large", f"On Kafka an event may take {RECORD_BYTES:,} bytes at most.", event)
        futures.append(self._producer.send(topic, value, key_of(event).encode()))
        return None
