"""A deployment's retained past: the oldest state that can be rebuilt, and the journal from there to now."""

import logging
from collections.abc import Iterator
from contextlib import closing, suppress
from datetime import UTC, datetime

from stream_hucb.config import Config
from stream_hucb.entries import Decided, Entry, unpack_details
from stream_hucb.errors import UserError
from stream_hucb.events import Request
from stream_hucb.events.models import unchecked
from stream_hucb.kafka import clients, topics
from stream_hucb.kafka.faults import Gap
from stream_hucb.kafka.journal import journal_partition, read_journal
from stream_hucb.kafka.replica import restore
from stream_hucb.kafka.snapshot_topic import Damaged, SnapshotTopic
from stream_hucb.processor import Processor
from stream_hucb.snapshot import SnapshotError

log = logging.getLogger(__name__)


class History:
    """It only reads, and joins no group, so workers do not notice it."""

    def __init__(self, config: Config, oldest: bool = True) -> None:
        self._config = config
        replica, journal = restore(config, oldest), journal_partition(config)
        with closing(clients.consumer(config)) as consumer:
            self._end = consumer.end_offsets([journal])[journal]
        # Whether the state at the start holds anything that the retained journal does not.
        self.from_snapshot = replica.started or replica.seed is not None
        if not replica.started:
            for batch in read_journal(config, replica.place.offset, self._end):
                replica.apply(batch)  # checks the settings against the first entry's
                break
            else:
                raise UserError(f"{journal.topic} is empty: no worker has run with this prefix")
        self.processor, self._start = replica.processor, replica.place.offset

    def entries(self) -> Iterator[Entry]:
        """The same ones at each call. The caller applies them."""
        for batch in read_journal(self._config, self._start, self._end):
            yield from batch.entries


def present_state(config: Config) -> Processor:
    """The model now or, if the journal is lost, at the newest sound snapshot."""
    journal = config.kafka.topic("journal")
    with closing(clients.admin(config)) as admin:
        topics.require(admin, [config.kafka.topic("snapshots")])
        if not topics.describe(admin, [journal]):
            return _newest_snapshot(config, Gap(f"the journal, {journal}, does not exist"))
    try:
        history = History(config, oldest=False)
        for entry in history.entries():
            history.processor.apply((entry,))
    except Gap as gap:
        return _newest_snapshot(config, gap)
    return history.processor


def _newest_snapshot(config: Config, gap: Gap) -> Processor:
    with SnapshotTopic(config) as store:
        for manifest in reversed(store.manifests()):
            with suppress(Damaged, SnapshotError):
                processor = Processor.restore(store.read(manifest), config)
                time = datetime.fromtimestamp(manifest.time // 1000, UTC)
                log.warning("%s.\nTaking the snapshot of %s: what was learned after it is lost.", gap, time)
                return processor
    raise gap


def request_of(decided: Decided) -> Request:
    details = unpack_details(decided.details)
    fields = {
        "type": "request",
        "request_id": decided.request_id,
        "timestamp": decided.timestamp,
        "user_id": decided.user_id,
        "k": details.k,
        "candidates": details.candidates,
        "exclude": details.exclude,
        "context": details.context,
        "item_features": details.item_features,
        "explain": decided.reasons is not None,
    }
    return unchecked(Request, fields)
