"""A worker as the host of the HTTP API. No answer to a request waits for Kafka."""

import asyncio
import logging
import socket
import sys
from collections.abc import AsyncIterable, Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from functools import partial
from typing import Any, cast

from prometheus_client.core import Metric

from stream_hucb.config import Config
from stream_hucb.events import Decision, Event, Rejected, Request
from stream_hucb.kafka.client.faults import in_background, now_ms
from stream_hucb.kafka.journal.replica import Replica
from stream_hucb.kafka.journal.snapshot_topic import Place
from stream_hucb.kafka.tools.publisher import Sendable
from stream_hucb.kafka.worker.http.configuring import configure
from stream_hucb.kafka.worker.http.outbox import Outbox, OutboxWriter
from stream_hucb.kafka.worker.http.posting import NOT_STORED, Numbered, Poster, Refused
from stream_hucb.kafka.worker.metrics import Metrics
from stream_hucb.kafka.worker.turns import Turns
from stream_hucb.processor import Processor
from stream_hucb.processor.handler import repeated
from stream_hucb.serving.api import Api
from stream_hucb.serving.host import Unavailable
from stream_hucb.serving.server import STOP_SECONDS, server_for, url_of
from stream_hucb.storage.entries import Decided

log = logging.getLogger(__name__)

# An import goes to Kafka in parts of this many events, and other calls' events go between them.
_PART_EVENTS = 500
# How long the worker's loop may keep the interpreter from a call. Python's default is 5 ms.
_SWITCH_SECONDS = 0.0005


class WorkerHost:
    def __init__(self, config: Config, metrics: Metrics, turns: Turns, outbox: Outbox) -> None:
        self._config, self._metrics, self._turns, self._outbox = config, metrics, turns, outbox
        self._poster, self._configuring = Poster(config), asyncio.Lock()
        self._replica: Replica | None = None

    def answer_from(self, replica: Replica | None) -> None:
        """Give it a replica that has reached the journal's end once, or None while there is none."""
        if replica is not self._replica:
            self._outbox.forget_written()
            self._replica = replica

    @contextmanager
    def serving(self, listener: socket.socket, transactional_id: str) -> Iterator[None]:
        """Answer calls on other threads. At the end, finish those under way and journal their decisions."""
        sys.setswitchinterval(_SWITCH_SECONDS)
        self._metrics.sources.append(self._outbox.collect)
        server = server_for(Api(self, self._config.http))
        writing = in_background(OutboxWriter(self._config, self._outbox, transactional_id, self._place).run)
        in_background(self._poster.run)
        listener.listen()
        log.info("listening", extra={"url": url_of(listener)})
        answering = in_background(lambda: server.run([listener]))
        answering.add_done_callback(self._note_end)
        try:
            yield
        finally:
            server.should_exit = True
            wait([answering], STOP_SECONDS + 1)
            self._outbox.close()
            wait([writing], self._config.worker.failover_seconds)
            if self._outbox.unwritten:
                log.error("decisions were never journaled", extra={"decisions": self._outbox.unwritten})

    def _note_end(self, answering: Future[None]) -> None:
        if error := answering.exception():
            log.error("the HTTP API has failed", exc_info=error)
            self._metrics.troubles[self] = "the HTTP API has failed"

    @property
    def phase(self) -> str:
        """Unlike the worker's own, it stays "ready" while the broker is away, since requests are answered."""
        if self._replica is not None:
            return "ready"
        return "starting" if self._metrics.phase == "ready" else self._metrics.phase

    @property
    def live(self) -> bool:
        return self._metrics.live

    async def recommend(self, request: Request) -> Decision | Rejected:
        replica = self._state()
        with self._turns:
            if (earlier := self._outbox.find(request.request_id)) is not None:
                return repeated(earlier, request)
            answer, entry = replica.processor.handle_one(request, now_ms())
        if type(entry) is Decided:
            self._outbox.add(entry)
        assert answer is not None
        return answer

    async def accept(self, events: AsyncIterable[tuple[int, Event]]) -> Refused:
        if self._metrics.disconnected:
            raise Unavailable(NOT_STORED)
        replica = self._state()
        refused: Refused = []
        part: Numbered = []
        async for index, event in events:
            # The caller hears of a fault now. Later it could only be a dead letter.
            with self._turns:
                answer, _ = replica.processor.handle_one(event, now_ms())
            if isinstance(answer, Rejected):
                refused.append((index, answer))
            else:
                part.append((index, cast(Sendable, event)))
            if len(part) == _PART_EVENTS:
                refused += await self._poster.post(part)
                part = []
        return refused + (await self._poster.post(part) if part else [])

    async def configure(self, settings: dict[str, Any], dry_run: bool) -> dict[str, Any]:
        job = partial(configure, self._config, self._state(), self._turns, settings, dry_run)
        async with self._configuring:  # two at once would fence each other
            return await asyncio.shield(asyncio.wrap_future(in_background(job)))

    async def read[T](self, function: Callable[[Processor], T]) -> T:
        replica = self._state()
        with self._turns:
            return function(replica.processor)

    async def status(self) -> dict[str, Any]:
        waiting = {"decisions_waiting": len(self._outbox), "decisions_lost": self._outbox.lost}
        return await self.read(Processor.status) | {"host": self._metrics.summary() | waiting}

    def collect(self) -> Iterable[Metric]:
        return self._metrics.collect()

    def _state(self) -> Replica:
        if (replica := self._replica) is None:
            raise Unavailable(f"The worker is {self.phase}.")
        return replica

    def _place(self) -> Place:
        return self._state().place
