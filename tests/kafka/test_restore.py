"""Snapshots, trimming and restoring, on a real broker and with no worker process."""

import logging
import time
from contextlib import closing

import msgspec
import pytest

from stream_hucb import Processor, parse_event
from stream_hucb.errors import UserError
from stream_hucb.kafka.client import clients, creation, topics
from stream_hucb.kafka.client.faults import Gap, now_ms
from stream_hucb.kafka.client.transactions import Transactions
from stream_hucb.kafka.journal.records import journal_partition, read_journal, to_records
from stream_hucb.kafka.journal.replica import restore
from stream_hucb.kafka.journal.snapshot_topic import ARCHIVE, RECENT, SnapshotTopic, seed_deployment
from stream_hucb.kafka.worker.adoption import InputStarter
from stream_hucb.kafka.worker.batches import BatchHandler
from stream_hucb.storage.entries import NodeChanged, Restarted

pytestmark = pytest.mark.kafka


def caught_up(config, replica):
    for batch in read_journal(config, replica.place.offset):
        replica.apply(batch)
    return replica


class History:
    """A deployment's journal and snapshots, written by hand."""

    def __init__(self, config):
        self.config = config
        with closing(clients.admin(config)) as admin:
            creation.create_missing(admin, config)
            self.replica, inputs = restore(config), BatchHandler(config).inputs
            adopter = InputStarter(config, admin, inputs, self.replica, now_ms())
            adopter.adopt(topics.require(admin, inputs.types), self._catch_up)

    def _catch_up(self):
        journal = journal_partition(self.config)
        with closing(clients.admin(self.config)) as admin:
            end = topics.high_watermarks(admin, [journal])[journal]
        for batch in read_journal(self.config, self.replica.place.offset, end):
            self.replica.apply(batch)

    def grow(self):
        entry = NodeChanged("item", f"i{self.replica.processor.position}", now_ms(), None, False)
        with closing(Transactions(self.config, f"{self.config.kafka.prefix}.writer")) as transactions:
            transactions.commit(to_records(self.config, [entry]), {}, None)
        self._catch_up()

    def save(self):
        self.grow()
        data = self.replica.processor.snapshot()
        with SnapshotTopic(self.config) as store:
            manifest = store.write([data[:100], data[100:]], self.replica.place)
            store.trim()
        return manifest

    def restores_from(self, oldest=False):
        replica = restore(self.config, oldest)
        offset = replica.place.offset
        assert caught_up(self.config, replica).processor.digest() == self.replica.processor.digest()
        return offset


def test_a_damaged_snapshot_gives_way_to_the_one_before_and_the_log_says_so(deployment, caplog):
    history = History(deployment.config)
    sound = history.save()
    history.grow()
    data = history.replica.processor.snapshot()
    flipped = data[:50] + bytes([data[50] ^ 1]) + data[51:]
    with SnapshotTopic(history.config) as store:
        whole = store.write([data], history.replica.place)
        assert history.restores_from() == whole.place.offset
    deployment.empty("snapshots", only=RECENT)
    for number, damaged in enumerate([data[:-1], flipped], whole.end):
        deployment.send("snapshots", [damaged], key=whole.id, partition=RECENT)
        manifest = msgspec.structs.replace(whole, start=number, end=number + 1)
        deployment.send("snapshots", [msgspec.json.encode(manifest)], partition=0)
    deployment.send("snapshots", [b"{half a manifest"], partition=0)
    with caplog.at_level(logging.WARNING, "stream_hucb"):
        assert history.restores_from() == sound.place.offset
    causes = [record.cause for record in caplog.records if "snapshot is damaged" in record.message]
    assert set(causes) == {"its checksum does not match", f"it has {len(data) - 1} of its {len(data)} bytes"}


def test_the_journal_is_kept_for_its_retention_and_then_from_a_kept_snapshot(deployment, monkeypatch):
    history = History(deployment.config)
    first, _, third, fourth = (history.save() for _ in range(4))
    with SnapshotTopic(history.config) as store:
        assert [each.id for each in store.manifests()] == [first.id, third.id, fourth.id]
    assert (history.restores_from(oldest=True), history.restores_from()) == (0, fourth.place.offset)

    real, later = time.time_ns, []
    for days in (2, 8, 10):
        monkeypatch.setattr(time, "time_ns", lambda days=days: real() + days * 86_400 * 10**9)
        later.append(history.save())
    with SnapshotTopic(history.config) as store:
        assert [(each.id, each.partition) for each in store.manifests()] == [
            (each.id, ARCHIVE) for each in later
        ]
    assert history.restores_from(oldest=True) == later[0].place.offset
    with pytest.raises(Gap, match="no longer has offset 0"):
        list(read_journal(history.config, 0))


def test_a_restore_outlasts_the_trimming_of_its_snapshot(deployment, monkeypatch):
    history = History(deployment.config.changed({"worker.journal_days": 0}))
    history.save()
    read, newer = SnapshotTopic.opened, []

    def read_slowly(store, manifest):
        if not newer:
            newer.extend(history.save() for _ in range(2))
        return read(store, manifest)

    monkeypatch.setattr(SnapshotTopic, "opened", read_slowly)
    assert history.restores_from() == newer[-1].place.offset


@pytest.mark.parametrize("saved", [False, True])
def test_an_emptied_journal_is_named_and_never_gives_a_blank_model(deployment, saved):
    history = History(deployment.config)
    if saved:
        history.save()
    history.grow()
    deployment.empty("journal")
    with pytest.raises(Gap, match=r"journal, has lost offsets \d+ to \d+"):
        restore(history.config)


@pytest.mark.parametrize("saved", [False, True])
def test_a_recreated_journal_is_named_and_never_gives_a_blank_model(deployment, saved):
    history = History(deployment.config)
    if saved:
        history.save()
    deployment.delete("journal")
    with pytest.raises(Gap, match="was recreated"):
        History(history.config)


def test_a_recreated_input_is_named(deployment):
    History(deployment.config)
    deployment.delete("clicks")
    with pytest.raises(Gap, match="clicks was deleted and made again"):
        History(deployment.config)


def test_other_state_settings_are_refused_by_name_but_exploration_may_change(deployment):
    history = History(deployment.config)
    other = history.config.changed({"feedback.window_seconds": 9, "policy.exploration": 0.5})
    for _ in ("from the journal", "from a snapshot"):
        with pytest.raises(UserError, match=r"others: feedback.window_seconds is 9.0, but was 0.5\. Change"):
            caught_up(other, restore(other)).processor.reconcile(other, "the journal")
        history.save()
    assert restore(history.config.changed({"policy.exploration": 0.5})).started


def test_a_deployment_begins_with_a_pushed_snapshot_and_never_without_it(deployment):
    config, processor = deployment.config, Processor(deployment.config)
    processor.process(
        [parse_event({"type": "node", "node_type": "item", "node_id": "a", "timestamp": now_ms()})]
    )
    processor.apply([Restarted()])
    seed_deployment(config, processor)
    history = History(config)
    request = parse_event({"type": "request", "request_id": 1, "timestamp": now_ms()})
    assert history.replica.processor.choose(request).items == ["a"]
    assert history.restores_from() == 0
    with pytest.raises(UserError, match="is in use"):
        seed_deployment(config, processor)
    deployment.empty("snapshots")
    with pytest.raises(Gap, match="began with another snapshot"):
        caught_up(config, restore(config))


@pytest.mark.parametrize(
    ("partitions", "complaint"),
    [(1, "journal that the model needs: set retention.ms=-1"), (2, "one partition")],
)
def test_a_journal_that_the_broker_would_trim_or_split_is_refused(deployment, partitions, complaint):
    deployment.create(journal=partitions)
    with pytest.raises(UserError, match=complaint):
        seed_deployment(deployment.config, Processor(deployment.config))
