"""One spell of being connected: the worker's loop, with clients that are thrown away at the first error."""

import logging
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Self

from kafka import TopicPartition
from kafka.errors import KafkaTimeoutError

from stream_hucb.config import Config
from stream_hucb.errors import UserError
from stream_hucb.kafka.client import clients, topics
from stream_hucb.kafka.client.faults import Gap, discard, now_ms, within
from stream_hucb.kafka.journal.records import JournalFollower, journal_partition, to_records
from stream_hucb.kafka.journal.replica import Replica
from stream_hucb.kafka.worker.adoption import InputStarter
from stream_hucb.kafka.worker.batches import BatchHandler, Work
from stream_hucb.kafka.worker.blocked import BlockedInputs
from stream_hucb.kafka.worker.clock import LOOK_SECONDS, EndWatcher, FeedbackClock
from stream_hucb.kafka.worker.group import Group, committed_offsets
from stream_hucb.kafka.worker.hanging import HangingTransactions, reopen
from stream_hucb.kafka.worker.http.outbox import Outbox
from stream_hucb.kafka.worker.metrics import Metrics
from stream_hucb.kafka.worker.turns import slices
from stream_hucb.kafka.worker.upgrade import await_earlier_workers, upgrade
from stream_hucb.processor.rehearsal import warm_up
from stream_hucb.storage.entries import Configured, GraphLoaded, Progressed

log = logging.getLogger(__name__)

_POLL_MS = 50
_APPLY_SECONDS = 0.2
# With no events for this long, the clock is journaled less often.
_IDLE_AFTER_SECONDS = 90
_IDLE_TICK_SECONDS = 5
# Brokers look for timed-out transactions every 10 s.
_ABORT_SECONDS = 12
_STUCK_SECONDS = 60
# So few windows close in no time.
_FEW_WINDOWS = 100


class Loop:
    """Use it in a `with` block: `open`, then `step` for as long as it does not raise."""

    def __init__(
        self,
        config: Config,
        replica: Replica,
        handler: BatchHandler,
        metrics: Metrics,
        blocked: BlockedInputs,
        outbox: Outbox,
    ) -> None:
        self._config, self._replica, self._handler, self._metrics = config, replica, handler, metrics
        self._inputs, self._blocked = handler.inputs, blocked
        self._turns, self._outbox = handler.turns, outbox
        self._journal = journal_partition(config)
        self._clock = FeedbackClock(self._inputs)
        self._stack = ExitStack()
        self._loading = False
        self._ticked_at = 0.0
        # When the journal last gave anything, and anything but the clock.
        self._moved_at = self._busy_at = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def open(self, transactional_id: str, launched_at: int, stopping: Callable[[], bool]) -> None:
        """Reach the journal's end, and only then join the group."""
        config, defer = self._config, self._stack.callback
        self._admin = clients.admin(config)
        defer(discard, self._admin.close)
        found = topics.require(self._admin, self._inputs.types)
        journal = topics.require(self._admin, [self._journal.topic])
        if journal[self._journal.topic].id != self._replica.place.journal_id:
            raise Gap(f"the journal, {self._journal.topic}, was deleted and recreated while this worker ran")
        self._transactions = reopen(config, self._admin, transactional_id)
        defer(self._transactions.close)
        self._follower = JournalFollower(config, self._replica.place.offset)
        defer(self._follower.close)
        self._ends = EndWatcher(self._admin, found | journal, config.worker.failover_seconds)
        defer(self._ends.close)
        self._ends.report_silence(self._note_silence)
        self._hanging = HangingTransactions(config, self._admin)
        self._catch_up()
        if self._replica.outdated:
            self._metrics.status = "waiting for the earlier release's workers to stop"
            await_earlier_workers(config, self._admin, self._replica, self._catch_up)
            self._metrics.status = "upgrading"
            upgrade(config, self._replica, self._transactions, self._catch_up)
        self._reconcile_settings()
        InputStarter(config, self._admin, self._inputs, self._replica, launched_at).adopt(
            found, self._catch_up
        )
        self._reconcile_settings()  # another worker may have begun the journal just now
        self._replica.processor.expect_traffic()
        self._pursued = seen = self._ends.latest()
        self._current_at = now_ms()
        # The graph's backlog, until it has been loaded.
        self._backlog: dict[TopicPartition, int] | None = {
            each: end for each, end in seen.ends.items() if each.topic in self._inputs.graph
        }
        known = {name: self._replica.place.inputs[name] for name in found}
        self._group = Group(config, known, lambda: self._pulse() and not stopping())
        defer(self._group.close)

    @property
    def writes_snapshots(self) -> bool:
        return TopicPartition(min(self._inputs.types), 0) in self._group.positions

    @property
    def has_graph(self) -> bool:
        return self._backlog is None

    def step(self) -> None:
        self._group.poll(_POLL_MS if self._follower.drained else 0, self._held())
        while self._group.unreadable:
            error = self._group.unreadable.pop()
            self._blocked.block(error.partition, error.offset, error.cause)
        near_the_end = self._follow()
        idle = time.monotonic() - self._busy_at > _IDLE_AFTER_SECONDS
        if ticking := time.monotonic() - self._ticked_at >= (_IDLE_TICK_SECONDS if idle else LOOK_SECONDS):
            self._ticked_at = time.monotonic()
        if near_the_end and self._group.positions and (ticking or self._group.waiting):
            self._work(ticking)
        if self._group.settled and self._backlog is not None:
            self._load_graph(self._backlog)

    def report(self) -> None:
        seen = self._ends.latest()
        lags = {each: max(0, seen.ends.get(each, 0) - at) for each, at in self._group.positions.items()}
        journal_lag = max(0, seen.ends[self._journal] - self._replica.place.offset)
        with self._turns:
            self._metrics.observe(self._replica, lags, journal_lag, self._staleness())
        if self._group.settled:
            held = self._held()
            wanted = {each: end for each, end in seen.ends.items() if each.topic not in held}
            self._blocked.review(self._group.positions, wanted, self._readable_end)
        if self._backlog is not None:
            self._metrics.status = "loading the graph" if self._group.settled else "joining the group"
        else:
            self._metrics.status = "behind the journal" if self._is_stale() else "ready"

    def _held(self) -> set[str | TopicPartition]:
        """The topics and partitions whose records stay in Kafka for now."""
        held, processor = set(self._blocked.resting()), self._replica.processor
        if self._backlog is not None:
            held |= self._inputs.held_while_loading
        if processor.open_windows >= (most := processor.config.feedback.max_open_windows):
            held |= self._inputs.held_when_full
            self._metrics.warn(
                "impressions wait: raise feedback.max_open_windows", every=300, open_windows=most
            )
        return held

    def _readable_end(self, partition: TopicPartition) -> int:
        return within(1, lambda: topics.readable_end(self._admin, partition))

    def _note_silence(self, is_silent: bool) -> None:
        if is_silent:
            brokers = ", ".join(clients.silent_brokers(self._admin) or self._config.kafka.servers)
            self._metrics.troubles[self] = f"the broker at {brokers} does not answer"
            self._metrics.warn("a broker does not answer", broker=brokers)
        else:
            self._metrics.troubles.pop(self, None)

    def _reconcile_settings(self) -> None:
        replica = self._replica
        if replica.started and not replica.reconciled:
            if entry := replica.processor.reconcile(self._config, self._journal.topic):
                self._transactions.commit(to_records(self._config, [entry]), {}, None)
                self._catch_up()
            replica.reconciled = True

    def _work(self, ticking: bool) -> None:
        # 1. Decide from the state as it is, changing nothing.
        work = self._handler.handle(self._group.waiting, self._replica)
        self._group.advance()
        for partition, cause in work.delays.items():
            self._blocked.block(partition, self._group.positions[partition], cause)
        # 2. Say how far the feedback has been read.
        if ticking:
            in_steps = (
                self._config.http.port is not None and self._replica.processor.open_windows > _FEW_WINDOWS
            )
            work.entries += self._clock.progress(self._ends.latest(), self._group.positions, in_steps)
        # 3. Write it all at once. The state changes when the entries come back from the journal.
        if work.records or work.entries or (ticking and self._group.moved):
            self._commit(work)
        self._metrics.count(work)

    def _commit(self, work: Work) -> None:
        journaled = to_records(self._config, work.entries)
        self._transactions.commit(journaled + work.outgoing, self._group.take_offsets(), self._group.metadata)

    def _follow(self) -> bool:
        """Apply what has been fetched of the journal, and say whether that brought us near its end."""
        deadline = time.monotonic() + _APPLY_SECONDS
        self._apply(wait_seconds=_POLL_MS / 1000 if self._is_stale() else 0)
        while not self._follower.drained:
            if time.monotonic() > deadline:
                return False
            self._apply()
        if self._replica.place.offset >= self._pursued.ends[self._journal]:
            self._current_at, self._pursued = self._pursued.time, self._ends.latest()
        elif self._is_stale() and time.monotonic() - self._moved_at > self._config.worker.failover_seconds:
            raise KafkaTimeoutError("the end of the journal stays out of reach")
        elif self._staleness() > self._config.worker.failover_seconds:
            self._hanging.nudge()
        return not self._is_stale()

    def _staleness(self) -> float:
        return (now_ms() - self._current_at) / 1000

    def _is_stale(self) -> bool:
        """A dead worker's open transaction hides the journal's end for a while; we serve on through that."""
        return self._staleness() > self._config.worker.failover_seconds + _ABORT_SECONDS

    def _apply(self, wait_seconds: float = 0) -> None:
        for batch in self._follower.batches(wait_seconds):
            if batch.entries and type(change := batch.entries[0]) is Configured:
                self._prepare_for(change)
            for part in slices(batch, self._replica.place.offset):
                with self._turns:
                    self._outbox.came_back(part.entries)
                    self._replica.apply(part)
            self._moved_at = time.monotonic()
            if batch.entries and type(batch.entries[0]) is not Progressed:
                self._busy_at = time.monotonic()

    def _prepare_for(self, change: Configured) -> None:
        """A new variant or meta-path may need new kernels, and no call should wait while they compile."""
        if self._config.http.port is not None:
            with suppress(UserError):  # then the state refuses it too
                warm_up(self._replica.processor.config.changed(change.settings))

    def _catch_up(self) -> None:
        end = topics.high_watermarks(self._admin, [self._journal])[self._journal]
        self._moved_at = time.monotonic()
        self._pulse()
        while self._replica.place.offset < end:
            self._apply(wait_seconds=0.1)
            self._pulse()
            if time.monotonic() - self._moved_at > self._config.worker.failover_seconds / 2:
                self._hanging.nudge()
            if time.monotonic() - self._moved_at > _STUCK_SECONDS + self._config.worker.failover_seconds:
                raise KafkaTimeoutError(
                    f"the journal gives nothing after offset {self._replica.place.offset}"
                )

    def _pulse(self) -> bool:
        """For long waits: show that we live, and raise if the broker has gone."""
        self._metrics.beat()
        return bool(self._ends.latest())

    def _load_graph(self, backlog: dict[TopicPartition, int]) -> None:
        """Requests wait for the backlog on a first start, and when this worker alone has one to read."""
        positions = self._group.positions
        behind = any(positions.get(each, end) < end for each, end in backlog.items())
        self._loading |= behind and backlog.keys() <= positions.keys()
        if self._loading or not self._replica.place.graph_loaded:
            if behind or not positions or not self._is_committed(backlog):
                return
            self._commit(Work(entries=[GraphLoaded()]))
            self._catch_up()
        self._backlog = None

    def _is_committed(self, ends: dict[TopicPartition, int]) -> bool:
        committed = committed_offsets(self._admin, self._config)
        return all(
            end == 0 or (each in committed and committed[each].offset >= end) for each, end in ends.items()
        )
