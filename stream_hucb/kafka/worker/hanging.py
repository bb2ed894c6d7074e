"""Ending transactions that a dead worker or a crashed broker left open.

A broker that restarts after a crash can count a transaction as ended, yet skip its markers on partitions that
have no leader at that moment. Those then hide all later records for ever. A marker from the same producer
ends it, so we run an empty transaction under that id, over all that we write, with the same outcome.
"""

import logging
import time
from concurrent.futures import Future
from typing import Any

from kafka import TopicPartition
from kafka.errors import ConcurrentTransactionsError, IncompatibleBrokerVersion, TransactionalIdNotFoundError

from stream_hucb.config import Config
from stream_hucb.kafka.client import topics
from stream_hucb.kafka.client.faults import in_background, now_ms, when_coordinated
from stream_hucb.kafka.client.transactions import Transactions
from stream_hucb.kafka.journal.records import journal_partition
from stream_hucb.kafka.worker.group import group_id

log = logging.getLogger(__name__)

_ENDED = ("CompleteCommit", "CompleteAbort", "Empty")
_SWEEP_SECONDS = 1


def reopen(config: Config, admin: Any, transactional_id: str) -> Transactions:
    """A producer for this id, whose last transaction is sure to have ended everywhere."""
    try:
        state = when_coordinated(lambda: admin.describe_transactions([transactional_id]))[
            transactional_id
        ].state
    except TransactionalIdNotFoundError, IncompatibleBrokerVersion:
        return Transactions(config, transactional_id)
    if state == "PrepareCommit":
        raise ConcurrentTransactionsError("the last transaction is still being committed")
    topic = config.kafka.topic
    written = topics.require(admin, [topic("journal"), topic("decisions"), topic("rejected")])
    partitions = [each for topic in written.values() for each in topic.partitions]
    transactions = Transactions(config, transactional_id)
    try:
        transactions.mark(partitions, group_id(config), commit=state == "CompleteCommit")
    except BaseException:
        transactions.close()
        raise
    return transactions


class HangingTransactions:
    """Ends other workers' transactions that block the journal, to which every transaction writes."""

    def __init__(self, config: Config, admin: Any) -> None:
        self._config, self._admin = config, admin
        self._journal = journal_partition(config)
        self._sweep: Future[None] | None = None
        self._next_sweep = 0.0

    def nudge(self) -> None:
        """Call it while the journal's end stays out of reach."""
        if (self._sweep is None or self._sweep.done()) and time.monotonic() >= self._next_sweep:
            self._next_sweep = time.monotonic() + _SWEEP_SECONDS
            self._sweep = in_background(self._end_stuck)  # it may fail: other workers are trying too

    def _end_stuck(self) -> None:
        admin = self._admin
        before = _open_transactions(admin, self._journal)
        if not before:
            return
        listed = admin.list_transactions(producer_id_filters=before).values()
        found = admin.describe_transactions(each.transactional_id for some in listed for each in some)
        after = _open_transactions(admin, self._journal)
        for name, each in found.items():
            if each.producer_id not in after or after[each.producer_id] != before.get(each.producer_id):
                continue
            if each.state in _ENDED:
                reopen(self._config, admin, name).close()
                log.warning("ended a transaction that the broker left hanging", extra={"transaction": name})
            elif (
                each.state == "Ongoing"
                and now_ms() > each.transaction_start_time_ms + each.transaction_timeout_ms
            ):
                # The broker would abort it too, but looks only every 10 s.
                Transactions(self._config, name).close()
                log.info("aborted a transaction that had timed out", extra={"transaction": name})


def _open_transactions(admin: Any, partition: TopicPartition) -> dict[int, int]:
    """Each one's first offset, by producer."""
    producers = admin.describe_producers([partition])[partition].active_producers
    starts = {each.producer_id: each.current_transaction_start_offset for each in producers}
    return {producer: start for producer, start in starts.items() if start >= 0}
