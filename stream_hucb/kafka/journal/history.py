"""A deployment's retained past: the oldest state that can be rebuilt, and the journal from there to now."""

import logging
from collections.abc import Iterator
from contextlib import closing, suppress
from datetime import UTC, datetime

from stream_hucb.config import Config
from stream_hucb.errors import UserError
from stream_hucb.kafka.client import clients, topics
from stream_hucb.kafka.client.faults import Gap
from stream_hucb.kafka.journal.records import Trimmed, journal_partition, read_journal
from stream_hucb.kafka.journal.replica import Replica, restore
from stream_hucb.kafka.journal.settings import fitted
from stream_hucb.kafka.journal.snapshot_topic import Damaged, SnapshotTopic
from stream_hucb.processor import Processor
from stream_hucb.storage.entries import FORMAT_VERSION, Entry, Upgraded
from stream_hucb.storage.snapshot import SnapshotError

log = logging.getLogger(__name__)


class TopicHistory:
    """It only reads, and joins no group, so workers do not notice it."""

    def __init__(self, config: Config, oldest: bool = True) -> None:
        self._config = config
        while True:
            with suppress(Trimmed):  # a worker trimmed the journal just then, so there is a later start
                self._begin(restore(config, oldest))
                return

    def _begin(self, replica: Replica) -> None:
        journal = journal_partition(self._config)
        with closing(clients.consumer(self._config)) as consumer:
            self._end = consumer.end_offsets([journal])[journal]
        # Whether the state at the start holds anything that the retained journal does not.
        self.from_snapshot = replica.started or replica.seed is not None
        if not replica.started:
            first = next(read_journal(self._config, replica.place.offset, self._end), None)
            if first is None:
                raise UserError(f"{journal.topic} is empty: no worker has run with this prefix")
            replica.apply(first)  # checks the settings against the first entry's
        self._replica = replica

    @property
    def processor(self) -> Processor:
        return self._replica.processor

    def skip_earlier_release(self) -> None:
        """Begin at the upgrade, if there was one: what an earlier release decided cannot be made again."""
        if self._replica.outdated:
            marks = (each for each in self.entries() if type(each) is Upgraded)
            if (
                mark := next((each for each in marks if each.format_version == FORMAT_VERSION), None)
            ) is None:
                raise UserError("an earlier release wrote this journal: start a worker, which upgrades it")
            self._replica.take_snapshot_of(mark)

    def catch_up(self) -> None:
        """Bring `processor` to the journal's end."""
        for batch in read_journal(self._config, self._replica.place.offset, self._end):
            self._replica.apply(batch)

    def entries(self) -> Iterator[Entry]:
        """The same ones at each call. The caller applies them."""
        try:
            for batch in read_journal(self._config, self._replica.place.offset, self._end):
                yield from batch.entries
        except Trimmed as error:
            raise Trimmed(f"{error}: it was trimmed while being read, so run this again") from None


def present_state(config: Config) -> Processor:
    """The model now or, if the journal is lost, at the newest sound snapshot."""
    journal = config.kafka.topic("journal")
    with closing(clients.admin(config)) as admin:
        topics.require(admin, [config.kafka.topic("snapshots")])
        if not topics.describe(admin, [journal]):
            return _newest_snapshot(config, Gap(f"the journal, {journal}, does not exist"))
    try:
        history = TopicHistory(config, oldest=False)
        history.catch_up()
    except Trimmed:
        return present_state(config)
    except Gap as gap:
        return _newest_snapshot(config, gap)
    return history.processor


def _newest_snapshot(config: Config, gap: Gap) -> Processor:
    with SnapshotTopic(config) as store:
        for manifest in reversed(store.manifests()):
            with suppress(Damaged, SnapshotError):
                processor = store.load(manifest, fitted(config, manifest.place.settings))
                time = datetime.fromtimestamp(manifest.time // 1000, UTC)
                log.warning("%s.\nTaking the snapshot of %s: what was learned after it is lost.", gap, time)
                return processor
    raise gap
