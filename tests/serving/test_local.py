"""`serve` and its data folder: starts, stops, outages, damage and a full disk."""

import json
import resource
import shutil
import signal
import sqlite3
import time
from collections import Counter
from contextlib import closing

import pytest

from stream_hucb import Config, Processor, parse_event
from stream_hucb.errors import UserError
from stream_hucb.journal.audit import Audit
from stream_hucb.journal.export import Exporter
from stream_hucb.local.folder import open_folder
from stream_hucb.local.history import JOURNAL, FolderHistory, present_state, reading
from stream_hucb.local.journal import create_journal
from stream_hucb.local.snapshots import Snapshots
from stream_hucb.storage.entries import NodeChanged
from tests.serving.served import Served, clicked, item, shown, until

PATHS = ("user>item>tag>item",)


def test_a_folder_serves_export_and_audit_while_in_use_and_no_second_process(tmp_path):
    settings = "feedback.window_seconds = 1\npolicy.exploration = 0.3"
    with Served(
        tmp_path, settings=settings, environment={"STREAM_HUCB_WORKER__LOG_FORMAT": "text"}
    ) as server:
        server.send(*map(item, range(10)))
        for number in range(20):
            decision = server.recommend(user_id=number % 3, k=2)
            server.send(shown(decision), *[clicked(decision)][: number % 2])
        server.send({"type": "click", "request_id": "never shown", "item_id": 1})
        until(lambda: server.count("slates") == 20 and server.count("orphan_click"))

        [later] = server.ok("/v1/status")["host"]["rejected_later"]["latest"]
        assert later["reason"] == "orphan_click"
        assert "never shown" in later["original"]
        assert server.ok("/v1/events", clicked(decision))["rejected"][0]["reason"] == "late_click"
        assert server.count("late_click") == 1
        assert "in use by another process" in Served(tmp_path).refusal()

        history = FolderHistory(server.folder)
        audit = Audit(history.processor, history.entries)
        assert (list(audit.differences()), audit.counts["same"]) == ([], 20)
        history = FolderHistory(server.folder)
        lines = [json.loads(line) for line in Exporter(history.processor).lines(history.entries())]
        types = Counter(line["type"] for line in lines)
        assert (types["decision"], types["outcome"], types["rejected"]) == (20, 20, 2)
        assert sum(sum(line["rewards"]) for line in lines if line["type"] == "outcome") == 10
        assert server.stop() == 0

    # What a stop saves is an ordinary snapshot, which `snapshot push` takes to Kafka.
    last = Snapshots(server.folder).listed()[-1]
    assert Processor.load(last.path).digest() == present_state(server.folder).digest()
    assert Processor.load(last.path).counts["clicks"] == 10


@pytest.mark.parametrize("outage", ["killed", "frozen"])
def test_a_click_that_waited_out_an_outage_still_counts(tmp_path, outage):
    with Served(tmp_path, settings="feedback.window_seconds = 2") as server:
        decision = server.recommend(candidates=["a", "b"], timestamp="2100-01-01")
        server.send(shown(decision))
        server.process.send_signal(signal.SIGKILL if outage == "killed" else signal.SIGSTOP)
        time.sleep(3)
        if outage == "killed":
            server.process.wait()
            server.start()
        server.process.send_signal(signal.SIGCONT)
        time.sleep(0.3)
        assert server.recommend(request_id=decision["request_id"]) == decision
        server.send(clicked(decision))
        until(lambda: server.count("slates"))
        assert server.count("clicked_slates") == 1
    assert present_state(server.folder).clock < time.time() * 1000 + 1000


def test_the_key_is_neither_logged_nor_stored(tmp_path):
    with Served(tmp_path, environment={"STREAM_HUCB_HTTP__KEY": "8675309421"}) as server:
        assert server.call("/v1/recommend", {}).status == 401
        assert server.call("/v1/recommend", {}, Authorization="Bearer 8675309421").status == 200
        assert server.stop() == 0
    assert not any(b"8675309421" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert "8675309421" not in repr(present_state(server.folder).config.model_dump(mode="json"))


def test_old_entries_and_snapshots_are_trimmed_and_leave_no_trace(tmp_path):
    with Served(tmp_path, settings="worker = { snapshot_seconds = 0.1, journal_days = 0 }") as server:
        server.send(
            item("kept"), {"type": "node", "node_type": "user", "node_id": "forget me", "deleted": True}
        )
        version = server.recommend()["model_version"]

        def trimmed():
            with reading(server.folder) as journal:
                return journal.first() > version

        until(trimmed)
        assert server.stop() == 0
        assert len(Snapshots(server.folder).listed()) == 2
        assert b"forget me" not in (server.folder / JOURNAL).read_bytes()
        assert FolderHistory(server.folder).from_snapshot
        assert server.start().recommend()["items"] == ["kept"]


def test_snapshots_thin_out_over_the_retention(tmp_path):
    (tmp_path / "snapshots").mkdir()
    now = int(time.time() * 1000)
    for hour in range(240):
        (tmp_path / f"snapshots/{hour:016}-{now - (239 - hour) * 3_600_000}.snapshot").touch()
    assert Snapshots(tmp_path).thin(7) == 71
    assert [each.offset for each in Snapshots(tmp_path).listed()] == [*range(71, 238, 24), 238, 239]


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_a_full_disk_gives_503_and_a_state_that_matches_the_journal(tmp_path):
    with Served(tmp_path) as server:
        server.send(item("before"))
        _, most = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (2**19, most))
        heavy = {"properties": {"text": ["x" * 250] * 250}}
        while (reply := server.call("/v1/events", item(name := f"n{time.time()}", **heavy))).status == 200:
            last_accepted = name
        assert (reply.status, reply.body["reason"]) == (503, "unavailable")
        assert [server.call("/v1/recommend", {}).status, server.call("/ready").status] == [503, 503]
        status = until(lambda: (reply := server.call("/v1/status")).status == 200 and reply.body)
        assert status["model_version"] == present_state(server.folder).position

        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (most, most))
        until(lambda: server.call("/ready").status == 200)
        items = server.recommend(k=100)["items"]
        assert {"before", last_accepted} <= set(items)
        assert name not in items


def opened(folder, settings=None, seed=None):
    """`settings` stands for a file."""
    folder.mkdir(exist_ok=True)
    processor, journal = open_folder(folder, Config(**settings or {}), settings is not None, seed)
    journal.close()
    return processor


@pytest.fixture
def seed(tmp_path):
    warm = Processor(Config(policy={"meta_paths": PATHS, "kind": "popularity"}))
    events = [item("a", timestamp=0), {"type": "tick", "timestamp": 4_000_000_000_000}]
    warm.process(map(parse_event, events))
    warm.save(tmp_path / "warm.snapshot")
    return tmp_path / "warm.snapshot"


def test_a_warm_snapshot_brings_its_settings_and_a_file_adds_to_them(tmp_path, seed):
    folder, home = tmp_path / "data", {"home": {"at_most": {"brand.name": 2}}}
    processor = opened(folder, {"surfaces": home, "worker": {"journal_days": 30}}, seed)
    assert (processor.config.policy.meta_paths, list(processor.config.surfaces)) == (PATHS, ["home"])
    assert (processor.clock, processor.position) == (-1, 1)
    assert processor.choose(parse_event({"type": "request", "request_id": 1, "timestamp": 0})).items == ["a"]

    assert opened(folder).config.model_dump() == processor.config.model_dump()
    config = opened(folder, {"surfaces": {"cart": {}}}, seed).config
    assert (config.policy.kind, list(config.surfaces)) == ("popularity", ["cart"])
    assert opened(tmp_path / "plain", seed=seed).config.policy.meta_paths == PATHS


def test_settings_or_a_snapshot_that_contradict_the_folder_are_refused(tmp_path, seed):
    opened(tmp_path / "data")
    with pytest.raises(UserError, match=r"policy\.kind is 'hucb', but was 'fused'"):
        opened(tmp_path / "data", {"policy": {"kind": "hucb"}})
    with pytest.raises(UserError, match="already holds a model"):
        opened(tmp_path / "data", seed=seed)
    with pytest.raises(UserError, match=r"policy\.kind"):
        opened(tmp_path / "new", {"policy": {"kind": "hucb"}}, seed)


def test_code_that_the_folder_names_is_not_run_unasked(tmp_path):
    opened(tmp_path / "data", {"policy": {"oracle": "builtins:print"}})
    with pytest.raises(UserError, match="never run unasked"):
        opened(tmp_path / "data")


@pytest.fixture
def folder(tmp_path):
    """Three entries in three batches, and snapshots before the first and the last."""
    processor, journal = open_folder(tmp_path, Config(), False)
    with closing(journal):
        for name in "ab":
            if name == "b":
                Snapshots(tmp_path).add(journal.end, [processor.snapshot()])
            journal.append(entries := [NodeChanged("item", name, 0, None, False)])
            processor.apply(entries)
    return tmp_path


def run_sql(folder, statement):
    with closing(sqlite3.connect(folder / JOURNAL, autocommit=True)) as database:
        database.execute(statement)


def spoil_snapshots(folder, which):
    for snapshot in Snapshots(folder).listed()[which]:
        snapshot.path.write_bytes(snapshot.path.read_bytes()[:-1])


DAMAGE = {
    "no journal": lambda folder: (folder / JOURNAL).unlink(),
    "an emptied journal": lambda folder: (folder / JOURNAL).write_bytes(b""),
    "not a journal": lambda folder: (folder / JOURNAL).write_text("text" * 1000),
    "a journal behind its snapshot": lambda folder: run_sql(folder, "DELETE FROM batches WHERE start > 0"),
    "no entries": lambda folder: run_sql(folder, "DELETE FROM batches"),
    "a changed entry": lambda folder: run_sql(folder, "UPDATE batches SET entries = x'90' WHERE start = 2"),
    "no snapshots": lambda folder: shutil.rmtree(folder / "snapshots"),
    "no sound snapshot": lambda folder: spoil_snapshots(folder, slice(None)),
    "a gap": lambda folder: (
        spoil_snapshots(folder, slice(1, None)),
        run_sql(folder, "DELETE FROM batches WHERE start = 1"),
    ),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_it_never_starts_blank(folder, damage):
    DAMAGE[damage](folder)
    with pytest.raises(UserError, match="cannot rebuild the model"):
        opened(folder)


def test_a_damaged_snapshot_is_made_up_for_by_an_older_one(folder):
    digest = opened(folder).digest()
    spoil_snapshots(folder, slice(1, None))
    assert opened(folder).digest() == digest


def test_a_first_start_that_was_cut_short_is_begun_again(tmp_path):
    create_journal(tmp_path / JOURNAL)
    Snapshots(tmp_path).add(0, [b"of other settings"])
    assert opened(tmp_path).position == 1
