"""Beginning a journal, and choosing where to begin reading each input.

Workers take turns at this by sharing one transactional id: opening it fences whoever held it.
"""

import logging
from collections.abc import Callable, Mapping
from contextlib import closing
from typing import Any

from kafka import OffsetAndMetadata, TopicPartition

from stream_hucb.config import Config
from stream_hucb.config.kafka import ROLE_OF_EVENT
from stream_hucb.kafka.client import topics
from stream_hucb.kafka.client.faults import Gap
from stream_hucb.kafka.client.topics import Topic
from stream_hucb.kafka.client.transactions import Offsets, Transactions
from stream_hucb.kafka.journal.records import Adoption, Input, to_records
from stream_hucb.kafka.journal.replica import Replica
from stream_hucb.kafka.worker.group import committed_offsets, group_id, lost_offsets
from stream_hucb.kafka.worker.inputs import Inputs
from stream_hucb.storage.entries import FORMAT_VERSION, Entry, Started

log = logging.getLogger(__name__)

# A request sent this long before the first worker was launched is still answered.
GRACE_MS = 30_000


class InputStarter:
    def __init__(
        self, config: Config, admin: Any, inputs: Inputs, replica: Replica, launched_at: int
    ) -> None:
        self._config, self._admin, self._inputs, self._replica = config, admin, inputs, replica
        self._launched_at = launched_at

    def adopt(self, found: Mapping[str, Topic], catch_up: Callable[[], None]) -> None:
        """`catch_up` applies all that is in the journal now."""
        if not self._new(found):
            return
        with closing(Transactions(self._config, f"{self._config.kafka.prefix}.setup")) as transactions:
            catch_up()
            if new := self._new(found):
                self._commit(transactions, new)
                catch_up()

    def _new(self, found: Mapping[str, Topic]) -> list[Topic]:
        known = self._replica.place.inputs
        return [each for name, each in found.items() if name not in known or known[name].id != each.id]

    def _commit(self, transactions: Transactions, new: list[Topic]) -> None:
        committed = committed_offsets(self._admin, self._config)
        offsets: dict[TopicPartition, OffsetAndMetadata] = {}
        adopted = {}
        for topic in new:
            self._check_history(topic, committed)
            fresh = topics.offsets_since(self._admin, topic.partitions, self._launched_at - GRACE_MS)
            firsts = topics.first_offsets(self._admin, topic.partitions)
            chosen = {each: committed[each].offset for each in topic.partitions if each in committed}
            starts = (firsts if self._is_read_whole(topic.name) else fresh) | chosen
            offsets |= {each: OffsetAndMetadata(start, topic.id) for each, start in starts.items()}
            adopted[topic.name] = Input(topic.id, [(fresh | chosen)[each] for each in topic.partitions])
            if skipped := sum(starts[each] - firsts[each] for each in starts):
                log.info("old records are left unread", extra={"topic": topic.name, "records": skipped})
        entries: list[Entry] = []
        if not self._replica.started:
            entries.append(Started(FORMAT_VERSION, self._config.state_settings()))
        adoption = Adoption(self._launched_at, adopted, self._replica.seed)
        transactions.commit(to_records(self._config, entries, adoption), offsets, group_id(self._config))

    def _is_read_whole(self, name: str) -> bool:
        """The graph is; so is feedback that was sent to this deployment, rather than found on a topic."""
        types = self._inputs.types[name]
        own = {f"{self._config.kafka.prefix}.{role}" for role in ROLE_OF_EVENT.values()}
        return bool(types & {"node", "edge"}) or (name in own and "request" not in types)

    def _check_history(self, topic: Topic, committed: Offsets) -> None:
        """Our commits carry the topic's id. Offsets without one were set by an operator, and are obeyed."""
        replica = self._replica
        marks = {committed[each].metadata for each in topic.partitions if each in committed}
        if topic.name in replica.place.inputs and (not marks or any(marks)):
            raise lost_offsets(self._config, topic.name, "was deleted and made again")
        if not replica.started and replica.seed is None and any(marks):
            raise Gap(
                f"the journal, {self._config.kafka.topic('journal')}, is empty, but the group "
                f"{group_id(self._config)} has already read from {topic.name}: the journal was recreated. "
                "See 'When a worker stops' in docs/operations.md"
            )
