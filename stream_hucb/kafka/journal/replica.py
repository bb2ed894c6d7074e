"""A copy of a deployment's state: a snapshot, and then the journal."""

import logging
from contextlib import closing
from typing import Any

from msgspec.structs import replace

from stream_hucb.config import Config
from stream_hucb.errors import UserError
from stream_hucb.feedback import Closed, Refused
from stream_hucb.kafka.client import clients, topics
from stream_hucb.kafka.client.faults import Gap
from stream_hucb.kafka.journal.records import Adoption, Batch, Trimmed, journal_partition, read_journal
from stream_hucb.kafka.journal.settings import fitted
from stream_hucb.kafka.journal.snapshot_topic import Damaged, Manifest, Place, SnapshotTopic
from stream_hucb.processor import Processor
from stream_hucb.storage.entries import FORMAT_VERSION, Configured, GraphLoaded, Started, Upgraded
from stream_hucb.storage.snapshot import SnapshotError

log = logging.getLogger(__name__)


class Replica:
    """`place.offset` is where to read the journal from. Applying a batch may replace `processor`."""

    def __init__(self, processor: Processor, place: Place, origin: Manifest | None = None) -> None:
        self.processor = processor
        self.place = place
        self._origin = origin
        self.seed = origin.id if origin and origin.place.offset == 0 else None
        # The latest moment known from which the state could be rebuilt without the journal before it.
        self.saved_at = origin.time if origin else 0
        # Whether the worker's file has had its say. It has that once, and not at each reconnection.
        self.reconciled = False

    @property
    def started(self) -> bool:
        return bool(self.place.inputs)

    @property
    def outdated(self) -> bool:
        """Whether the journal, this far, is an earlier release's."""
        return self.started and self.place.format_version < FORMAT_VERSION

    def apply(self, batch: Batch) -> list[Closed | Refused]:
        entries = batch.entries
        if entries and not self.started:
            self._begin(batch)
        # A worker writes each of these alone.
        match entries:
            case [GraphLoaded()]:
                self.place = replace(self.place, graph_loaded=True)
            case [Upgraded() as mark] if mark.format_version > self.place.format_version:
                self._upgrade(mark, batch.next_offset - 1)
        if batch.adoption:
            self._adopt(batch.adoption)
        results = self.processor.apply(entries) if entries else []
        if entries and type(entries[0]) is Configured:
            self.place = replace(self.place, settings=self.processor.config.state_settings())
        self.place = replace(self.place, offset=batch.next_offset)
        return results

    def take_snapshot_of(self, mark: Upgraded) -> None:
        """Go to the state that the entry names, which lies just before it in the journal."""
        config = self.processor.config
        self._require_known(mark.format_version)
        with SnapshotTopic(config) as store:
            named = [each for each in store.manifests() if each.id == mark.snapshot_id]
            if not named or not (saved := _load(config, store, named[0])):
                raise Gap(
                    f"cannot rebuild the model: {config.kafka.topic('journal')} was upgraded with the "
                    f"snapshot {mark.snapshot_id}, which is lost or damaged, and no later one is sound"
                )
        self.processor, self.place, self._origin = saved.processor, saved.place, named[0]
        self.saved_at = max(self.saved_at, saved.saved_at)

    def _upgrade(self, mark: Upgraded, offset: int) -> None:
        if self._origin is None or self._origin.id != mark.snapshot_id:
            self.take_snapshot_of(mark)
            for batch in read_journal(self.processor.config, self.place.offset, offset):
                self.apply(batch)
        self.place = replace(self.place, format_version=mark.format_version)
        log.info("the journal is upgraded", extra={"format": mark.format_version, "offset": offset})

    def _adopt(self, adoption: Adoption) -> None:
        self.place = replace(self.place, inputs=self.place.inputs | adoption.inputs)
        self.saved_at = self.saved_at or adoption.time

    def _begin(self, batch: Batch) -> None:
        config, first = self.processor.config, batch.entries[0]
        journal = config.kafka.topic("journal")
        if type(first) is not Started or batch.adoption is None:
            raise Gap(f"{journal} lacks its first entry: it was recreated, and no snapshot replaces it")
        if batch.adoption.seed != self.seed:
            raise Gap(f"{journal} began with another snapshot ({batch.adoption.seed}) than is at hand")
        self._require_known(first.format_version)
        own = fitted(config, first.settings)
        if own.state_settings() != config.state_settings():
            self.processor = self._first_state(own)
        self.place = replace(self.place, settings=first.settings, format_version=first.format_version)

    def _first_state(self, config: Config) -> Processor:
        if self._origin is None:
            return Processor(config)
        with SnapshotTopic(config) as store:
            return store.load(self._origin, config)

    def _require_known(self, format_version: int) -> None:
        if format_version > FORMAT_VERSION:
            journal = self.processor.config.kafka.topic("journal")
            raise UserError(f"{journal} is in the format of a newer release ({format_version})")


def restore(config: Config, oldest: bool = False) -> Replica:
    """From the newest sound snapshot or, with `oldest`, as far back as the journal reaches."""
    with SnapshotTopic(config) as store:
        while True:
            try:
                return _restore(config, store, oldest)
            except Trimmed:
                log.info("the snapshot was replaced while it was being read; trying again")


def _restore(config: Config, store: SnapshotTopic, oldest: bool) -> Replica:
    name = config.kafka.topic("journal")
    journal_id, first, _ = _journal_bounds(config)
    # Of two at one offset, the later wins: a push may be repeated.
    direction = 1 if oldest else -1
    manifests = sorted(store.manifests(), key=lambda each: (direction * each.place.offset, -each.time))
    end = _journal_bounds(config)[2]
    own = [each for each in manifests if each.place.journal_id == journal_id and each.place.offset <= end]
    if manifests and not own:
        needed = max(each.place.offset for each in manifests)
        raise Gap(
            f"the journal, {name}, was recreated: the snapshots go with one that reached {needed}. "
            "See 'When a worker stops' in docs/operations.md"
        )
    from_nothing = first == 0 and not any(each.place.offset == 0 for each in own)
    if not (oldest and from_nothing):
        for manifest in own:
            if manifest.place.offset >= first and (replica := _load(config, store, manifest)):
                return replica
    if from_nothing:
        return Replica(Processor(config), Place(journal_id))
    reached = max((each.place.offset for each in own if each.place.offset < first), default=0)
    missing = f"has lost offsets {reached} to {first - 1}" if first else "began with a pushed snapshot"
    raise Gap(f"cannot rebuild the model: the journal, {name}, {missing}, and no sound snapshot covers that")


def _journal_bounds(config: Config) -> tuple[str, int, int]:
    journal = journal_partition(config)
    with closing(clients.admin(config)) as admin:
        found = topics.require(admin, [journal.topic, config.kafka.topic("snapshots")])
        first, end = topics.first_offsets(admin, [journal]), topics.high_watermarks(admin, [journal])
    return found[journal.topic].id, first[journal], end[journal]


def _first_settings(config: Config) -> dict[str, Any]:
    """A pushed snapshot is older than its journal, and goes with the settings of the first entry, if any."""
    entries = (entry for batch in read_journal(config, 0) for entry in batch.entries)
    return first.settings if isinstance(first := next(entries, None), Started) else {}


def _load(config: Config, store: SnapshotTopic, manifest: Manifest) -> Replica | None:
    config = fitted(config, manifest.place.settings or _first_settings(config))
    try:
        return Replica(store.load(manifest, config), manifest.place, manifest)
    except (Damaged, SnapshotError) as error:
        details = {"snapshot": manifest.id, "cause": str(error)}
        log.warning("a snapshot is damaged; trying the one before it", extra=details)
        return None
