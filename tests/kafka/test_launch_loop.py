"""From production to offline evaluation, and back."""

import gzip
import json
from collections import Counter

import pytest

from stream_hucb import Processor
from stream_hucb.errors import UserError
from stream_hucb.events import Request, Tick
from stream_hucb.kafka.journal.history import TopicHistory
from tests.kafka.commands import command, settings_file
from tests.kafka.deployment import QUICK, Deployment, eventually, now

pytestmark = pytest.mark.kafka

ROUNDS = 1000


def test_serve_export_replay_audit_and_start_again(broker, prefix, tmp_path):
    log, warmed, pulled = (
        tmp_path / "log.jsonl.gz",
        tmp_path / "warmed.snapshot",
        tmp_path / "pulled.snapshot",
    )
    with Deployment(broker.address, prefix, tmp_path) as first:
        worker, settings = first.start().ready(), settings_file(first)
        served = command("traffic", "-c", settings, "--rounds", ROUNDS)
        worker.reaches("slates_learned_total", ROUNDS)
        first.send("clicks", [{"request_id": first.values("decisions")[0]["request_id"], "item_id": "late"}])
        eventually(lambda: '"late_click"' in command("export", "-c", settings))
        command("export", "-c", settings, "-o", log)
        command("snapshot", "pull", pulled, "-c", settings)
        assert f"{ROUNDS:,} decisions made again: 0 differ" in command("audit", "-c", settings)
        with pytest.raises(UserError, match="only a new deployment"):
            command("snapshot", "push", pulled, "-c", settings)

    records = list(map(json.loads, gzip.decompress(log.read_bytes()).splitlines()))
    types = Counter(record["type"] for record in records)
    assert [types[name] for name in ("request", "decision", "impression", "outcome")] == [ROUNDS] * 4
    clicks = sum(sum(record["rewards"]) for record in records if record["type"] == "outcome")
    assert f"rounds: {clicks / ROUNDS:.1%}" in served
    assert Processor.load(pulled).counts["clicks"] == clicks

    policies = ("--policy", first.config.policy.kind, "--policy", "popularity")
    report = json.loads(command("replay", log, "-c", settings, *policies, "--json"))
    assert report["policies"][0]["effective_sample_size"] > 0.95 * ROUNDS
    assert {policy["rounds"] for policy in report["policies"]} == {ROUNDS}

    command("warm", log, "-c", settings, "--snapshot", warmed)
    with Deployment(broker.address, f"{prefix}-second", tmp_path) as second:
        settings = settings_file(second)
        command("snapshot", "push", warmed, "-c", settings)
        liked = next(each for each in records if each["type"] == "outcome" and any(each["rewards"]))
        request = Request(request_id=1, timestamp=now(), user_id=liked["user_id"], candidates=liked["items"])
        second.send("requests", [request.model_dump()])
        second.start().reaches("decisions_total", 1)
        [decision] = second.values("decisions")
        loaded = Processor.load(warmed)
        loaded.process([Tick(timestamp=now())])  # counts fade, so a score depends on the time
        assert decision["scores"] == pytest.approx(loaded.choose(request).scores, abs=0.01)
        assert decision["scores"][0] > Processor(second.config).choose(request).scores[0]
        assert "1 decisions made again: 0 differ" in command("audit", "-c", settings)


def test_a_trimmed_journal_is_exported_with_its_graph(broker, prefix, tmp_path):
    trimming = QUICK | {"worker.snapshot_seconds": 0.3, "worker.journal_days": 0}
    (tmp_path / "tags.csv").write_text("item_id,tag_id\na,x\nb,x\n")
    with Deployment(broker.address, prefix, tmp_path, trimming) as deployment:
        settings = settings_file(deployment)
        assert command("send", tmp_path / "tags.csv", "-c", settings) == f"2 sent to {prefix}.graph\n"
        with pytest.raises(UserError, match="no worker has run"):
            command("export", "-c", settings)
        worker = deployment.start().ready()

        def trimmed_past_the_edges():
            deployment.send("requests", [{"request_id": now()}])
            return len(TopicHistory(deployment.config).processor.graph.items) == 2

        worker.until(trimmed_past_the_edges)
        worker.stop()
        records = map(json.loads, command("export", "-c", settings).splitlines())
        assert sorted(each["source_id"] for each in records if each["type"] == "edge") == ["a", "b"]
        assert ": 0 differ" in command("audit", "-c", settings)
        for job in ("export", "audit"):
            with pytest.raises(UserError, match="neighbours"):
                command(job, "-c", settings_file(deployment, {"graph.neighbours": 9}))

        reading = TopicHistory(deployment.config)
        deployment.empty("journal")
        with pytest.raises(UserError, match="trimmed while being read"):
            list(reading.entries())

        deployment.delete("journal")
        command("snapshot", "pull", tmp_path / "rescued", "-c", settings_file(deployment))
        assert len(Processor.load(tmp_path / "rescued").graph.items) == 2


def test_send_delivers_the_good_records_and_names_the_bad(broker, prefix, tmp_path, caplog):
    events = [
        {"type": "request", "request_id": 1, "timestamp": now()},
        {"type": "tick", "timestamp": now()},
        {"type": "click", "request_id": 1, "timestamp": now()},
        {"type": "click", "request_id": 1, "item_id": 7, "timestamp": now()},
    ]
    (tmp_path / "events.jsonl").write_text("\n".join(map(json.dumps, events)))
    deployment = Deployment(broker.address, prefix, tmp_path)
    with pytest.raises(UserError, match="1 bad record"):
        command("send", tmp_path / "events.jsonl", "-c", settings_file(deployment))
    assert "events.jsonl:3" in caplog.text
    assert "No worker has run yet" in caplog.text
    assert [each["item_id"] for each in deployment.values("clicks")] == ["7"]
    assert len(deployment.values("requests")) == 1


def test_traffic_says_when_no_worker_answers(broker, prefix, tmp_path):
    with pytest.raises(UserError, match="is `stream-hucb run` running"):
        command(
            "traffic", "-c", settings_file(Deployment(broker.address, prefix, tmp_path)), "--patience", 0.2
        )
