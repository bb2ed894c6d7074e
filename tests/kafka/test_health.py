"""A worker that cannot do its job says so, and says why."""

import json
import os
import signal

import pytest
from kafka import TopicPartition

from stream_hucb.events import avro
from stream_hucb.kafka.worker import blocked
from stream_hucb.kafka.worker.metrics import Metrics
from tests.kafka.deployment import Deployment, now
from tests.kafka.mock_registry import MockRegistry
from tests.kafka.traffic import request

PARTITION = TopicPartition("clicks", 2)


@pytest.mark.parametrize(("readable_end", "phase"), [(9, "blocked at offset 5 of clicks:2"), (5, "ready")])
def test_standing_still_is_a_block_unless_a_producers_transaction_is_open(monkeypatch, readable_end, phase):
    metrics = Metrics()
    metrics.status, inputs = "ready", blocked.BlockedInputs(metrics, patience_seconds=8)
    for second, position, expected in [(0, 4, "ready"), (7, 5, "ready"), (14, 5, "ready"), (16, 5, phase)]:
        monkeypatch.setattr(blocked.time, "monotonic", lambda second=second: second)
        inputs.review({PARTITION: position}, {PARTITION: 9}, lambda _: readable_end)
        assert metrics.phase.startswith(expected)
    inputs.review({PARTITION: 6}, {PARTITION: 9}, lambda _: readable_end)
    assert metrics.phase == "ready"


@pytest.mark.kafka
def test_a_record_waits_while_the_registry_starts_and_the_worker_is_not_ready(deployment):
    click = avro.encode(avro.MODELS["click"](request_id="r", item_id="a", timestamp=now()))
    with MockRegistry() as registry:
        registry.schemas.append({"schema": json.dumps(avro.SCHEMAS["click"])})
        registry.karapace, registry.starting, registry.knows_guids = True, True, False
        worker = deployment.start({"kafka.registry.url": registry.url}).ready()
        deployment.send("clicks", [b"\0\0\0\0\1" + click], partition=1)
        [line, *_] = worker.until(lambda: worker.logged("an input is blocked"))
        assert (line["topic"], line["partition"], line["offset"]) == (deployment.topic("clicks"), 1, 0)
        status, reason = worker.get("/ready")
        assert (status, worker.metric("ready")) == (503, 0)
        assert "still starting" in reason

        registry.starting = False
        deployment.send("clicks", [b"\0\x80\0\0\1" + click], partition=1)
        deployment.send("clicks", [click], partition=1, headers={"__value_schema_id": b"\1" + b"g" * 16})
        worker.reaches("records_total", 3)
        worker.until(lambda: worker.get("/ready")[0] == 200)
    assert [each["source"][-1] for each in deployment.values("rejected")] == ["1", "2"]


SLOW_RESTORE = """
import os, time
from stream_hucb.kafka.worker import lifecycle
restore = lifecycle.restore
def slowly(config):
    while not os.path.exists({flag!r}):
        time.sleep(0.05)
    return restore(config)
lifecycle.restore = slowly
"""


@pytest.mark.kafka
def test_the_deployments_counters_are_absent_until_they_are_known(deployment, tmp_path):
    worker = deployment.start(sabotage=SLOW_RESTORE.format(flag=str(tmp_path / "go")))
    worker.until(lambda: worker.logged("restoring"))
    names = ("slates_learned_total", "clicks_joined_total", "decisions_evicted_total", "model_version")
    assert not any(name in worker.get("/metrics")[1] for name in names)
    (tmp_path / "go").touch()
    assert all(name in worker.ready().get("/metrics")[1] for name in names)


@pytest.mark.kafka
def test_a_cap_that_is_reached_is_logged_and_counted(deployment):
    worker = deployment.start({"feedback.max_open_windows": 3}).ready()
    deployment.send("requests", [request(number) for number in range(10)])
    worker.reaches("decisions_evicted_total", 7)
    assert "feedback.max_open_windows" in worker.log


@pytest.mark.chaos
def test_a_frozen_broker_is_named_before_the_worker_gives_it_up(make_broker, prefix, tmp_path):
    with make_broker() as broker, Deployment(broker.address, prefix, tmp_path) as deployment:
        worker = deployment.start({"worker.failover_seconds": 8}).ready()
        os.kill(broker.pid, signal.SIGSTOP)
        try:
            [line] = worker.until(lambda: worker.logged("a broker does not answer"))
            assert line["broker"] == broker.address
            assert worker.get("/ready") == (503, f"the broker at {broker.address} does not answer\n")
            # That takes `failover_seconds`.
            assert not worker.logged("disconnected")
        finally:
            os.kill(broker.pid, signal.SIGCONT)
        worker.until(lambda: worker.get("/ready")[0] == 200)
