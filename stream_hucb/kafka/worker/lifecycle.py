"""The worker's life: restore, serve, and after any trouble start again from what Kafka holds."""

import gc
import logging
import signal
import time
import uuid
from contextlib import ExitStack, closing

from kafka.errors import (
    AuthorizationError,
    InvalidSessionTimeoutError,
    InvalidTransactionTimeoutError,
    KafkaError,
)

from stream_hucb.config import Config
from stream_hucb.errors import UserError
from stream_hucb.kafka.client import clients, creation, topics
from stream_hucb.kafka.client.faults import Unreachable, now_ms
from stream_hucb.kafka.client.sending import partition_of
from stream_hucb.kafka.client.wire import RegistryUnavailable
from stream_hucb.kafka.journal.records import Trimmed
from stream_hucb.kafka.journal.replica import Replica, restore
from stream_hucb.kafka.worker.batches import BatchHandler
from stream_hucb.kafka.worker.blocked import BlockedInputs
from stream_hucb.kafka.worker.http.host import WorkerHost
from stream_hucb.kafka.worker.http.outbox import Outbox
from stream_hucb.kafka.worker.loop import Loop
from stream_hucb.kafka.worker.metrics import Metrics
from stream_hucb.kafka.worker.snapshotter import Snapshotter
from stream_hucb.serving.server import bind

log = logging.getLogger(__name__)

_RETRY_SECONDS = 0.5
_REPORT_SECONDS = 0.25


class Worker:
    def __init__(self, config: Config, metrics: Metrics, launched_at: int | None = None) -> None:
        self._config, self._metrics = config, metrics
        self._launched_at = launched_at or now_ms()
        self._transactional_id = f"{config.kafka.prefix}.worker-{uuid.uuid4().hex[:12]}"
        self._handler = BatchHandler(config)
        self._blocked = BlockedInputs(metrics, config.worker.failover_seconds)
        self._snapshotter = Snapshotter(config, self._handler.turns)
        self._outbox = Outbox()
        self._host = WorkerHost(config, metrics, self._handler.turns, self._outbox)
        self._replica: Replica | None = None
        self._connected = self._prepared = self._serving = self._stopping = False

    def run(self) -> None:
        """Until SIGTERM or SIGINT. Raises `UserError` for what retrying cannot mend."""
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._stop)
        # A full collection walks the whole model, and would show in the latency.
        gc.set_threshold(10_000, 10, 1000)
        with ExitStack() as stack:
            if self._config.http.port is not None:
                listener = stack.enter_context(bind(self._config.http))
                stack.enter_context(self._host.serving(listener, f"{self._transactional_id}-http"))
            while not self._stopping:
                self._attempt()
        if self._replica:
            processor = self._replica.processor
            log.info("stopped", extra={"model_version": processor.position, "digest": processor.digest()})

    def _stop(self, *_: object) -> None:
        if self._stopping or not self._serving:
            raise SystemExit(0)  # nothing is in flight, or we are asked twice
        self._stopping = True

    def _attempt(self) -> None:
        try:
            self._serve(self._replica or self._restore())
        except Trimmed as error:
            log.warning("the journal has moved on; restoring again", extra={"cause": str(error)})
            self._replica = None
            self._host.answer_from(None)
        except AuthorizationError as error:
            raise UserError(f"Kafka refused access: {error}. docs/connecting.md lists the ACLs") from None
        except (InvalidSessionTimeoutError, InvalidTransactionTimeoutError) as error:
            raise UserError(f"worker.failover_seconds is outside the broker's limits: {error}") from None
        except (KafkaError, Unreachable, RegistryUnavailable) as error:
            if not self._connected:
                raise
            self._metrics.reconnecting(error)
            time.sleep(_RETRY_SECONDS)

    def _restore(self) -> Replica:
        self._metrics.status = "restoring"
        with closing(clients.admin(self._config)) as admin:
            self._connected = True
            if not self._prepared:
                creation.create_missing(admin, self._config)
            creation.check_state_topics(admin, self._config)
            topics.require(admin, self._handler.inputs.types)
        self._prepared = True
        gc.unfreeze()
        gc.collect()
        replica = restore(self._config)
        log.info(
            "restored", extra={"offset": replica.place.offset, "model_version": replica.processor.position}
        )
        self._metrics.status = "compiling"
        replica.processor.warm_up()
        partition_of(b"", 1)
        self._replica = replica
        gc.freeze()
        return replica

    def _serve(self, replica: Replica) -> None:
        self._handler.encoder.prepare()
        with Loop(self._config, replica, self._handler, self._metrics, self._blocked, self._outbox) as loop:
            self._metrics.status = "reading the journal"
            loop.open(self._transactional_id, self._launched_at, lambda: self._stopping)
            self._serving, reported_at = True, 0.0
            try:
                while not self._stopping:
                    loop.step()
                    if loop.has_graph:
                        self._host.answer_from(replica)
                    if time.monotonic() - reported_at >= _REPORT_SECONDS:
                        reported_at = time.monotonic()
                        loop.report()
                        self._snapshotter.tend(replica, loop.writes_snapshots)
            finally:
                self._serving = False
                self._metrics.status = "stopping" if self._stopping else "disconnected"
