"""Ending transactions that a crashed broker left hanging.

A broker that restarts after a crash can count a transaction as ended, yet skip its markers on partitions that
have no leader at that moment. Those then hide all later records for ever. A marker from the same producer
ends it, so we run an empty transaction under that id, over all that we write, with the same outcome.
"""

import logging
from contextlib import closing
from typing import Any

from kafka import TopicPartition
from kafka.errors import ConcurrentTransactionsError, IncompatibleBrokerVersion, TransactionalIdNotFoundError

from stream_hucb.config import Config
from stream_hucb.kafka import topics
from stream_hucb.kafka.group import group_id
from stream_hucb.kafka.journal import journal_partition
from stream_hucb.kafka.transactions import Transactions

log = logging.getLogger(__name__)

_ENDED = ("CompleteCommit", "CompleteAbort", "Empty")


def reopen(config: Config, admin: Any, transactional_id: str) -> Transactions:
    """A producer for this id, whose last transaction is sure to have ended everywhere."""
    try:
        state = admin.describe_transactions([transactional_id])[transactional_id].state
    except (TransactionalIdNotFoundError, IncompatibleBrokerVersion):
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


def end_hanging(config: Config, admin: Any) -> None:
    """For those of workers that died with the broker. Every transaction writes to the journal."""
    journal = journal_partition(config)
    try:
        before = _open_transactions(admin, journal)
    except IncompatibleBrokerVersion:
        return
    if not before:
        return
    listed = [each for some in admin.list_transactions(producer_id_filters=before).values() for each in some]
    after = _open_transactions(admin, journal)
    for name, producer, state in listed:
        if state in _ENDED and after.get(producer) == before[producer]:
            with closing(reopen(config, admin, name)):
                log.warning("ended a transaction that the broker left hanging", extra={"transaction": name})


def _open_transactions(admin: Any, partition: TopicPartition) -> dict[int, int]:
    """Each one's first offset, by producer."""
    producers = admin.describe_producers([partition])[partition].active_producers
    starts = {each.producer_id: each.current_transaction_start_offset for each in producers}
    return {producer: start for producer, start in starts.items() if start >= 0}
