"""Writing records and input offsets atomically, in spite of kafka-python 3.0.

1. A batch that expires fails only its own future, and the commit goes through without it.
2. After an epoch or sequence error, a commit returns normally with nothing committed.
   So every record is confirmed before any offset is sent.
3. The offsets of a failed transaction go out again with the next. So a producer that failed is never reused.
4. Sending offsets, committing and aborting can block for ever. So they run under a watchdog.
5. A commit or its offsets are sent again if the connection broke, and the first copy could arrive late, in
   the next transaction (KIP-890). So that producer begins no other, and its successor fences the copy.

After any error the result is unknown, and the caller must start again from what Kafka holds.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from kafka import OffsetAndMetadata, TopicPartition
from kafka.errors import IllegalStateError, MessageSizeTooLargeError

from stream_hucb.config import Config
from stream_hucb.errors import UserError
from stream_hucb.kafka.client import clients
from stream_hucb.kafka.client.faults import discard, discard_producer, within
from stream_hucb.kafka.client.sending import Outgoing, send_all

Offsets = Mapping[TopicPartition, OffsetAndMetadata]


class Transactions:
    """Opening one settles any transaction that the same id left open, and fences its writer."""

    def __init__(self, config: Config, transactional_id: str) -> None:
        timeout_ms = int(config.worker.failover_seconds * 1000)
        self._patience = config.worker.failover_seconds + 2
        self._failed = self._resent = False
        self._producer = clients.producer(
            config,
            transactional_id=transactional_id,
            transaction_timeout_ms=timeout_ms,
            delivery_timeout_ms=timeout_ms + 600_000,
            max_block_ms=30_000,
            max_request_size=2_000_000,
            batch_size=512_000,
            linger_ms=1000,  # a commit flushes
            retry_backoff_ms=2,  # slept whenever the broker is still finishing our last transaction
            metadata_max_age_ms=30_000,
        )
        try:
            self._producer.init_transactions()
        except BaseException:
            self.close()
            raise
        manager = self._producer._transaction_manager
        look_up = manager._lookup_coordinator

        def look_up_again(kind: Any, key: str) -> None:
            self._resent |= manager.coordinator(kind) is not None
            look_up(kind, key)

        manager._lookup_coordinator = look_up_again

    def commit(self, records: Iterable[Outgoing], offsets: Offsets, group: Any) -> None:
        """`group` is the consumer's group metadata from when the input was polled: it fences a zombie."""
        self._guarded(lambda: self._commit(records, offsets, group))

    def mark(self, partitions: Iterable[TopicPartition], group_id: str, commit: bool) -> None:
        """Write nothing but the end of a transaction, to these partitions and to the group's offsets."""

        def run() -> None:
            self._producer.begin_transaction()
            for partition in partitions:
                self._producer._transaction_manager.maybe_add_partition_to_transaction(partition)
            self._producer.send_offsets_to_transaction({}, group_id)
            (self._producer.commit_transaction if commit else self._producer.abort_transaction)()

        self._guarded(run)

    def close(self) -> None:
        if self._failed:
            discard(self._producer.abort_transaction)  # frees readers before the timeout would
        discard_producer(self._producer)

    def _guarded(self, transaction: Callable[[], None]) -> None:
        if self._failed:
            raise IllegalStateError("this producer has failed before")
        self._failed = True
        within(self._patience, transaction)
        self._failed = self._resent

    def _commit(self, records: Iterable[Outgoing], offsets: Offsets, group: Any) -> None:
        producer = self._producer
        producer.begin_transaction()
        try:
            futures = send_all(producer, records)
            producer.flush(self._patience)
            self._confirm(futures)
        except MessageSizeTooLargeError as error:
            raise UserError(f"Kafka refused a record: allow max.message.bytes of 1 MiB ({error})") from None
        if offsets:
            producer.send_offsets_to_transaction(offsets, group)
        producer.commit_transaction()

    def _confirm(self, futures: list[Any]) -> None:
        for future in futures:
            if not future.succeeded():
                future.get(self._patience)
