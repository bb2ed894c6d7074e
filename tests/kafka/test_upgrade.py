"""A deployment in format 1, laid out from the records that release 0.1 wrote, is upgraded in place."""

import json
from contextlib import closing
from pathlib import Path

import msgspec
import pytest
import xxhash
from kafka import OffsetAndMetadata

from stream_hucb import Config
from stream_hucb.errors import UserError
from stream_hucb.graph.listing import contents
from stream_hucb.kafka.client import clients, creation, topics
from stream_hucb.kafka.client.faults import Gap
from stream_hucb.kafka.client.sending import Outgoing
from stream_hucb.kafka.client.transactions import Transactions
from stream_hucb.kafka.journal.records import read_journal, to_records
from stream_hucb.kafka.journal.replica import restore
from stream_hucb.kafka.journal.settings import fitted
from stream_hucb.kafka.journal.snapshot_topic import ARCHIVE, SnapshotTopic
from stream_hucb.storage.entries import FORMAT_VERSION, NodeChanged, Upgraded, unpack_entries
from tests.kafka.commands import command, settings_file
from tests.kafka.deployment import eventually, now
from tests.kafka.test_restore import caught_up

SAMPLES = Path(__file__).parents[1] / "formats" / "1"
JOURNAL = (SAMPLES / "fused.journal").read_bytes()
ENTRIES = unpack_entries(JOURNAL)
SETTINGS = ENTRIES[0].settings


def commit(deployment, records, offsets=None):
    with closing(Transactions(deployment.config, deployment.topic("earlier"))) as transactions:
        transactions.commit(records, offsets or {}, deployment.topic("workers"))


def lay_out_format_1(deployment, with_snapshot):
    named = ("seed", "policy.meta_paths", "policy.feature_dimensions", "catalogue.max_shows")
    deployment.settings |= {name: SETTINGS[name] for name in (*named, "feedback.window_seconds")}
    with closing(clients.admin(deployment.config)) as admin:
        creation.create_missing(admin, deployment.config)
        deployment.delete("interactions")
        found = topics.require(admin, map(deployment.topic, ("requests", "impressions", "clicks", "graph")))
        [journal] = topics.require(admin, [deployment.topic("journal")]).values()
    inputs = {name: {"id": each.id, "fresh_from": [0] * each.size} for name, each in found.items()}
    adoption = json.loads((SAMPLES / "adoption.json").read_text()) | {"inputs": inputs, "time": now()}
    first, *rest = msgspec.msgpack.decode(JOURNAL, type=list[msgspec.Raw])
    headers = [("adoption", json.dumps(adoption).encode())]
    records = [
        Outgoing(journal.name, None, msgspec.msgpack.encode([first]), 0, headers),
        Outgoing(journal.name, None, msgspec.msgpack.encode(rest), 0),
    ]
    offsets = {each: OffsetAndMetadata(0, topic.id) for topic in found.values() for each in topic.partitions}
    commit(deployment, records, offsets)
    if with_snapshot:
        model, manifest = (
            (SAMPLES / "fused.model").read_bytes(),
            json.loads((SAMPLES / "manifest.json").read_text()),
        )
        manifest["place"] |= {"journal_id": journal.id, "offset": 2, "inputs": inputs, "settings": SETTINGS}
        manifest |= {"partition": ARCHIVE, "end": 1, "size": len(model), "time": now()}
        manifest["checksum"] = xxhash.xxh3_128_hexdigest(model)
        deployment.send("snapshots", [model], key=manifest["id"], partition=ARCHIVE)
        deployment.send("snapshots", [json.dumps(manifest)], partition=0)


def marks(deployment):
    entries = [entry for batch in read_journal(deployment.config, 0) for entry in batch.entries]
    return [entry for entry in entries if type(entry) is Upgraded]


@pytest.mark.kafka
def test_two_new_workers_wait_for_the_old_one_and_then_agree(deployment):
    lay_out_format_1(deployment, with_snapshot=True)
    settings, stored = settings_file(deployment), json.loads((SAMPLES / "fused.json").read_text())
    with pytest.raises(UserError, match="start a worker, which upgrades it"):
        command("audit", "-c", settings)

    with closing(deployment.consumer(**{"group.id": deployment.topic("workers")})) as old_worker:
        old_worker.subscribe([deployment.topic("requests")])
        eventually(lambda: old_worker.poll(0.05) or old_worker.assignment())
        workers = [deployment.start(), deployment.start()]
        for worker in workers:
            worker.until(lambda worker=worker: worker.logged("waiting for the earlier release"))
        assert marks(deployment) == []
    for worker in workers:
        assert worker.ready().metric("slates_learned_total") >= stored["counts"]["slates"]
    assert len({line["offset"] for each in workers for line in each.logged("the journal is upgraded")}) == 1

    deployment.send("interactions", [{"user_id": "u1", "item_id": "i3"}])
    deployment.send("requests", [{"request_id": f"new{n}", "user_id": "u1", "k": 3} for n in range(12)])
    eventually(lambda: sum(worker.metric("records_total") for worker in workers) == 13)
    for worker in workers:
        worker.stop()
    for worker in workers:
        [stopped] = worker.logged("stopped")
        replica = restore(deployment.config, oldest=True)
        for batch in read_journal(deployment.config, replica.place.offset):
            if replica.processor.position < stopped["model_version"]:
                replica.apply(batch)
        assert replica.processor.digest() == stopped["digest"]
    assert command("audit", "-c", settings) == "12 decisions made again: 0 differ.\n"
    lines = [json.loads(line) for line in command("export", "-c", settings).splitlines()]
    decided = {line["request_id"] for line in lines if line["type"] == "decision"}
    assert {name.startswith("new") for name in decided} == {True, False}
    assert [line["item_id"] for line in lines if line["type"] == "interaction"] == ["i3"]


@pytest.mark.kafka
def test_every_reader_takes_the_snapshot_that_the_first_mark_names(deployment):
    lay_out_format_1(deployment, with_snapshot=False)
    config, manifests = deployment.config, []
    for name in ("winner", "rival"):
        replica = caught_up(config, restore(config, oldest=True))
        replica.processor.apply([NodeChanged("item", name, now(), None, False)])
        with SnapshotTopic(config) as store:
            manifests.append(store.write([replica.processor.snapshot()], replica.place, migrated=True))
    late = [NodeChanged("item", "late", now(), None, False)]
    both = [[Upgraded(FORMAT_VERSION, each.id)] for each in manifests]
    commit(deployment, [record for entries in (late, *both) for record in to_records(config, entries)])
    for oldest in (True, False):
        replica = caught_up(config, restore(config, oldest))
        state = repr(list(contents(replica.processor.graph, 3)))
        assert [f"'{name}'" in state for name in ("winner", "late", "rival")] == [True, True, False]
        assert not replica.outdated

    deployment.empty("snapshots")
    with pytest.raises(Gap, match=f"snapshot {manifests[0].id}, which is lost"):
        caught_up(config, restore(config))


def test_a_setting_that_the_journal_lacks_has_its_default_and_a_live_one_has_the_journals_value():
    journaled = Config().state_settings() | {"feedback.max_open_windows": 5, "policy.since_removed": 1}
    del journaled["graph.neighbours"]
    assert fitted(Config(), journaled).feedback.max_open_windows == 5
    with pytest.raises(UserError, match=r"graph\.neighbours is 7"):
        fitted(Config().changed({"graph.neighbours": 7}), journaled)
