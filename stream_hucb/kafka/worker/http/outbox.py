"""Decisions that were answered over HTTP, from the answer until they come back through the journal."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from stream_hucb.config import Config
from stream_hucb.kafka.client import clients, topics
from stream_hucb.kafka.client.faults import Gap
from stream_hucb.kafka.client.sending import Outgoing
from stream_hucb.kafka.client.transactions import Transactions
from stream_hucb.kafka.client.wire import Encoder
from stream_hucb.kafka.journal.records import journal_partition, to_records
from stream_hucb.kafka.journal.snapshot_topic import Place
from stream_hucb.kafka.worker.hanging import reopen
from stream_hucb.processor.decider import decision_of
from stream_hucb.serving.logs import Warnings
from stream_hucb.serving.metrics import PREFIX
from stream_hucb.storage.entries import Decided, Entry

log = logging.getLogger(__name__)

MOST_BYTES = 256 * 2**20
_BATCH_BYTES = 4 * 2**20
# A transaction costs far more than a decision, so under load each carries those of this long.
_GATHER_SECONDS = 0.02
_RETRY_SECONDS = 0.5


class Outbox:
    """Any thread may use it. `lost` counts the decisions for which there was no room."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._waiting: dict[str, Decided] = {}
        self._unwritten: deque[Decided] = deque()
        self._bytes = self.lost = 0
        self.closed = False
        self._warn = Warnings(log).warn

    def __len__(self) -> int:
        return len(self._waiting)

    def find(self, request_id: str) -> Decided | None:
        return self._waiting.get(request_id)

    def add(self, decided: Decided) -> None:
        with self._changed:
            if self._bytes + _size(decided) <= MOST_BYTES:
                self._bytes += _size(decided)
                self._waiting[decided.request_id] = decided
                self._unwritten.append(decided)
                self._changed.notify()
                return
        self.lost += 1
        self._warn("decisions are answered but not journaled: too many wait for Kafka", lost=self.lost)

    def came_back(self, entries: Iterable[Entry]) -> None:
        """These are in the state now, which answers a repeat from here on."""
        if not self._waiting:
            return
        with self._changed:
            for entry in entries:
                # Another worker may have been asked under the same id.
                if type(entry) is Decided and self._waiting.get(entry.request_id) == entry:
                    self._bytes -= _size(self._waiting.pop(entry.request_id))

    def forget_written(self) -> None:
        """After a restore, since those that a snapshot holds never come back."""
        with self._changed:
            self._waiting = {each.request_id: each for each in self._unwritten}
            self._bytes = sum(map(_size, self._unwritten))

    def oldest(self) -> list[Decided]:
        """Wait for unwritten decisions, or for the close, and give as many as one transaction takes."""
        batch, size = [], 0
        with self._changed:
            self._changed.wait_for(lambda: self._unwritten or self.closed)
            for decided in self._unwritten:
                batch.append(decided)
                if (size := size + _size(decided)) > _BATCH_BYTES:
                    break
        return batch

    def written(self, batch: list[Decided]) -> None:
        with self._changed:
            for _ in batch:
                self._unwritten.popleft()

    @property
    def unwritten(self) -> int:
        return len(self._unwritten)

    def close(self) -> None:
        with self._changed:
            self.closed = True
            self._changed.notify()

    def collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily(PREFIX + "http_decisions_waiting", "Not yet back from Kafka.", len(self))
        yield CounterMetricFamily(PREFIX + "http_decisions_lost", "Answered, never journaled.", self.lost)


def _size(decided: Decided) -> int:
    """About what it takes in memory."""
    per_item = 150 if decided.reasons is None else 1000
    return 600 + per_item * len(decided.items) + len(decided.details) + len(decided.notes)


class OutboxWriter:
    """Journals and publishes each decision once, in transactions of its own.

    It runs beside the worker's loop, which stands still while the group waits for a dead member.
    `place` says how far the worker has applied the journal.
    """

    def __init__(
        self, config: Config, outbox: Outbox, transactional_id: str, place: Callable[[], Place]
    ) -> None:
        self._config, self._outbox, self._id, self._place = config, outbox, transactional_id, place
        self._encode, self._topic = Encoder(config).encode, config.kafka.topic("decisions")
        # The batch of a transaction that failed, or only seemed to.
        self._doubtful: list[Decided] = []
        self._warn = Warnings(log).warn

    def run(self) -> None:
        """Until the outbox is closed and empty."""
        while self._outbox.oldest():
            try:
                self._write_all()
            except Exception as error:  # whatever it is, the answers go on, and the queue has a bound
                self._warn("decisions wait for the journal", kind=type(error).__name__, cause=str(error))
                time.sleep(_RETRY_SECONDS)

    def _write_all(self) -> None:
        config, journal = self._config, journal_partition(self._config)
        with closing(clients.admin(config)) as admin:
            if topics.require(admin, [journal.topic])[journal.topic].id != self._place().journal_id:
                raise Gap(f"{journal.topic} was deleted and recreated")
            transactions = reopen(config, admin, self._id)
            with closing(transactions):
                if self._doubtful:
                    self._settle(topics.high_watermarks(admin, [journal])[journal])
                while batch := self._outbox.oldest():
                    self._write(transactions, batch)
                    time.sleep(_GATHER_SECONDS)

    def _write(self, transactions: Transactions, batch: list[Decided]) -> None:
        published = [
            Outgoing(self._topic, each.request_id.encode(), self._encode(self._topic, decision_of(each)))
            for each in batch
        ]
        self._doubtful = batch
        transactions.commit(to_records(self._config, list(batch)) + published, {}, None)
        self._doubtful = []
        self._outbox.written(batch)

    def _settle(self, end: int) -> None:
        """The last transaction has ended by now. It was committed if its decisions come back before `end`."""
        while self._place().offset < end and not self._outbox.closed:
            time.sleep(_GATHER_SECONDS)
        first = self._doubtful[0]
        # A worker that is stopping may never learn which it was, and had rather lose them than double them.
        if self._outbox.find(first.request_id) is not first or self._place().offset < end:
            self._outbox.written(self._doubtful)
        self._doubtful = []
