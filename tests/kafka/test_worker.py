"""What an operator sees of a real worker process."""

import json

import pytest
from confluent_kafka import ConsumerGroupTopicPartitions, TopicPartition

from stream_hucb.kafka.journal.snapshot_topic import SnapshotTopic
from stream_hucb.storage.snapshot import read
from tests.kafka.deployment import eventually, now
from tests.kafka.traffic import graph, request

pytestmark = pytest.mark.kafka


def test_a_first_start_loads_the_whole_graph_and_answers_only_recent_requests(deployment):
    deployment.create(requests=2, graph=5, impressions=1)
    hour_ago = now() - 3_600_000
    deployment.send("graph", graph() * 20, timestamp=hour_ago)
    deployment.send("impressions", [{"request_id": "before", "items": ["i1"]}], timestamp=hour_ago)
    deployment.send("requests", [request(f"old{n}") for n in range(10)], timestamp=hour_ago)
    deployment.send("requests", [{"request_id": "recent", "k": 3}])
    worker = deployment.start()
    worker.reaches("decisions_total", 1)
    worker.reaches("slates_learned_total", 1)
    [decision] = deployment.values("decisions")
    assert (decision["request_id"], len(decision["items"])) == ("recent", 3)
    assert decision["model_version"] > 4000
    assert 'slates_learned_total{source="other"} 1.0' in worker.get("/metrics")[1]
    assert [line["records"] for line in worker.logged("old records")] == [10]


def test_two_workers_start_on_default_ports_and_report_what_happens(deployment):
    workers = [deployment.start({"worker.metrics_port": None}) for _ in range(2)]
    addresses = {(line["host"], line["port"]) for each in workers for line in each.ready().logged("serving")}
    assert [host for host, _ in addresses] == ["127.0.0.1"] * 2
    deployment.send("requests", [request("a"), b"\x1b[2J\n"])
    deployment.send("clicks", [{"request_id": "nobody", "item_id": "i0"}])
    deployment.send("graph", [graph()[0] | {"target_type": "brand"}])
    [decision] = eventually(lambda: deployment.values("decisions"))
    deployment.send("impressions", [{"request_id": "a", "items": decision["items"]}])
    for worker in workers:
        for name in ("slates_learned_total", "clicks_orphan_total", "unused_edges"):
            worker.reaches(name, 1)
    deployment.send("clicks", [{"request_id": "a", "item_id": "i0"}])
    for worker in workers:
        worker.reaches("clicks_late_total", 1)
        assert [worker.get(path)[0] for path in ("/live", "/ready", "/other")] == [200, 200, 404]
        assert 'meta_path_weight{path="user>item>tag>item"}' in worker.get("/metrics")[1]
        assert 'click_rate{source="ours"} 0.0' in worker.get("/metrics")[1]
        assert worker.metric("open_windows") == worker.metric("clicks_joined_total") == 0
        assert all(json.loads(line)["level"] in ("info", "warning") for line in worker.log.splitlines())
    for name in ("decision_latency_seconds_count", "rejected_total"):
        assert sum(worker.metric(name) for worker in workers) == 1


def test_impressions_wait_above_the_cap_on_windows_and_none_is_lost(deployment):
    worker = deployment.start({"feedback.max_open_windows": 5, "feedback.window_seconds": 3}).ready()
    deployment.send("impressions", [{"request_id": n, "items": ["i0"]} for n in range(5)])
    worker.reaches("open_windows", 5)
    deployment.send("impressions", [{"request_id": "extra", "items": ["i0"]}])
    deployment.send("clicks", [{"request_id": name, "item_id": "i0"} for name in (0, "extra")])
    seen = set()
    worker.until(
        lambda: seen.add(worker.metric("open_windows")) or worker.metric("slates_learned_total") == 6
    )
    assert (max(seen), worker.metric("clicks_joined_total")) == (5, 2)


def test_retention_past_our_offset_stops_the_worker_until_an_operator_accepts_the_gap(deployment):
    deployment.start().ready().stop()
    deployment.send("clicks", [{"request_id": n, "item_id": "i0"} for n in range(3)], partition=1)
    deployment.empty("clicks")
    assert "clicks has lost offsets 0 to 2 in partition 1" in deployment.start().refusal()

    offsets = [TopicPartition(deployment.topic("clicks"), 1, 3)]
    reset = ConsumerGroupTopicPartitions(deployment.topic("workers"), offsets)
    deployment.admin.alter_consumer_group_offsets([reset])[reset.group_id].result(60)
    worker = deployment.start().ready()
    deployment.send("requests", [request("a")])
    worker.reaches("decisions_total", 1)


@pytest.mark.parametrize("role", ["requests", "journal"])
def test_a_topic_that_is_recreated_under_a_running_worker_stops_it(deployment, role):
    worker = deployment.start().ready()
    deployment.delete(role)
    deployment.create({"retention.ms": "-1"}, **{role: 1})
    words = worker.refusal()
    assert deployment.topic(role) in words
    assert any(cause in words for cause in ("made again", "recreated", "no such topic"))


def test_a_misspelt_input_topic_is_named_rather_than_made(deployment):
    worker = deployment.start({"inputs": [{"type": "click", "topic": deployment.topic("klicks")}]})
    assert worker.refusal() == f"error: no such topic: {deployment.topic('klicks')}"


def test_an_erased_user_leaves_the_journal_and_the_snapshots(deployment):
    def stored():
        with SnapshotTopic(deployment.config) as store:
            states = []
            for manifest in store.manifests():
                with store.opened(manifest) as file:
                    states.append(repr(list(read(file))).encode())
        return any(
            b"private-slate" in value for value in states + [m.value() for m in deployment.read("journal")]
        )

    changes = {"worker.snapshot_seconds": 0.2, "worker.journal_days": 0, "feedback.window_seconds": 600}
    worker = deployment.start(changes).ready()
    deployment.send("requests", [request("a", user=1, context={"page": "private-slate"})])
    worker.reaches("decisions_total", 1)
    deployment.send("graph", [{"type": "node", "node_type": "user", "node_id": "u1", "deleted": True}])
    worker.until(lambda: worker.metric("records_total") == 2)
    written = len(worker.logged("snapshot written"))
    worker.until(lambda: len(worker.logged("snapshot written")) >= written + 4)
    worker.stop()
    assert not stored()


def test_one_topic_may_carry_every_kind_of_event(deployment):
    deployment.create(events=1)
    roles = ("requests", "impressions", "clicks", "graph")
    hour_ago = now() - 3_600_000
    deployment.send("events", [request("old", type="request"), *graph()], timestamp=hour_ago)
    worker = deployment.start({f"kafka.topics.{role}": deployment.topic("events") for role in roles}).ready()
    deployment.send("events", [{"type": "request", "request_id": "new"}])
    worker.reaches("decisions_total", 1)
    [decision] = deployment.values("decisions")
    assert (decision["request_id"], len(decision["items"])) == ("new", 1)
