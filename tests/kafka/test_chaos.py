"""Real workers under steady load, with a fault in the middle. The verifier has the last word."""

import json
import random
import signal
import time

import pytest
from confluent_kafka.admin import NewPartitions

from tests.kafka.deployment import Deployment, eventually, now
from tests.kafka.traffic import BAD, Traffic, graph, request
from tests.kafka.verifier import faults

pytestmark = [pytest.mark.kafka, pytest.mark.chaos]


def finish(slates, *workers):
    for worker in workers:
        worker.reaches("slates_learned_total", slates)
        worker.until(lambda worker=worker: worker.metric("input_lag_offsets") == 0)
    for worker in workers:
        worker.stop()


def at_step(method, action, call=8):
    """Sabotage: the worker signals itself just after that call of one of the producer's methods."""
    return f"""
import itertools, os, signal, kafka
original, calls = kafka.KafkaProducer.{method}, itertools.count(1)
def patched(self, *args):
    original(self, *args)
    if next(calls) == {call}:
        os.kill(os.getpid(), signal.{action})
kafka.KafkaProducer.{method} = patched
"""


def test_a_killed_worker_resumes_from_its_snapshot_with_nothing_lost_or_doubled(deployment):
    deployment.settings["worker.snapshot_seconds"] = 1
    worker = deployment.start().ready()
    deployment.send("graph", graph())
    with Traffic(deployment) as traffic:
        traffic.flows()
        worker.until(lambda: worker.logged("snapshot written"))
        time.sleep(random.random() / 10)
        worker.kill()
        worker = deployment.start().ready()
        traffic.flows()
    finish(traffic.answered, worker)
    assert worker.logged("restored")[0]["model_version"] > 0
    assert faults(deployment) == {}


def test_zombies_are_fenced_inside_and_between_transactions(deployment):
    steady = deployment.start().ready()
    with Traffic(deployment) as traffic:
        steps = ["begin_transaction", "send_offsets_to_transaction"]
        zombies = [deployment.start(sabotage=at_step(step, "SIGSTOP", call=15)) for step in steps]
        for zombie in zombies:
            zombie.ready()
        steady.until(lambda: len(steady.logged("partitions assigned")[-1]["partitions"]) < 15)
        steady.until(lambda: len(steady.logged("partitions assigned")[-1]["partitions"]) == 15)
        traffic.flows()
        for zombie in zombies:
            zombie.signal(signal.SIGCONT)
        for zombie in zombies:
            zombie.until(lambda zombie=zombie: len(zombie.logged("ready")) > 1)
        traffic.flows()
    finish(traffic.answered, steady, *zombies)
    assert all(zombie.logged("starting again") for zombie in zombies)
    assert faults(deployment) == {}


def test_workers_come_and_go_while_partitions_are_added(deployment):
    deployment.create(requests=2, impressions=5, clicks=1, graph=3)
    deployment.send("graph", graph())
    first, second = deployment.start(), deployment.start()
    first.ready()
    with Traffic(deployment) as traffic:
        second.reaches("decisions_total", 20)
        second.stop()
        traffic.flows()
        wider = [NewPartitions(deployment.topic(role), 4) for role in ("requests", "clicks")]
        for future in deployment.admin.create_partitions(wider).values():
            future.result()
        first.until(lambda: len(deployment.partitions("clicks")) == 4)
        traffic.widen()
        traffic.flows()
        third = deployment.start()
        third.reaches("decisions_total", 20)
    finish(traffic.answered, first, third)
    assert faults(deployment) == {}


FREEZE_IN_A_TRANSACTION_ON_SIGUSR1 = """
import os, signal, kafka
original, asked = kafka.KafkaProducer.commit_transaction, []
signal.signal(signal.SIGUSR1, lambda *_: asked.append(True))
def commit(self):
    if asked and asked.pop():
        os.write(2, b'{"message": "frozen"}\\n')
        os.kill(os.getpid(), signal.SIGSTOP)
    original(self)
kafka.KafkaProducer.commit_transaction = commit
"""


def test_work_resumes_after_a_broker_crash_that_leaves_transactions_hanging(make_broker, prefix, tmp_path):
    with make_broker() as broker, Deployment(broker.address, prefix, tmp_path) as deployment:
        workers = worker, victim = [
            deployment.start(sabotage=FREEZE_IN_A_TRANSACTION_ON_SIGUSR1) for _ in range(2)
        ]
        worker.ready()
        with Traffic(deployment, rate=100) as traffic:
            for each in workers:
                each.reaches("decisions_total", 20)
            for each in workers:
                each.signal(signal.SIGUSR1)
            eventually(lambda: all(each.logged("frozen") for each in workers))
            broker.stop()
            victim.kill()
            worker.signal(signal.SIGCONT)
            worker.until(lambda: worker.logged("disconnected"))
            assert (worker.get("/live")[0], worker.get("/ready")[0]) == (200, 503)
            broker.start()
            traffic.flows()
        finish(traffic.answered, worker)
        assert faults(deployment) == {}


def test_kills_at_each_step_of_a_transaction_are_cleared_up_by_the_others(make_broker, prefix, tmp_path):
    never = {"transaction.abort.timed.out.transaction.cleanup.interval.ms": 3_600_000}
    with make_broker(properties=never) as broker, Deployment(broker.address, prefix, tmp_path) as deployment:
        survivor = deployment.start().ready()
        with Traffic(deployment) as traffic:
            steps = ["flush", "send_offsets_to_transaction", "commit_transaction"]
            victims = [deployment.start(sabotage=at_step(step, "SIGKILL")) for step in steps]
            assert [victim.process.wait(180) for victim in victims] == [-signal.SIGKILL] * 3
            traffic.flows()
        finish(traffic.answered, survivor)
        assert any(worker.logged("aborted a transaction") for worker in deployment.workers)
        assert faults(deployment) == {}


def test_bad_records_become_dead_letters_and_the_offsets_move_on(deployment):
    worker = deployment.start().ready()
    huge = json.dumps(request("huge", timestamp=now(), candidates=[f"{n:0100}" for n in range(9500)]))
    bad = [b"\xff\xfe\x00", b"", None, b"[1]", b'{"request_id": 1}', b"x" * 1_040_000]
    for role in ("requests", "impressions", "clicks", "graph"):
        deployment.send(role, bad, headers=BAD, partition=0)
    deployment.send("requests", [huge], headers=BAD, partition=0)
    large = request("large", candidates=[f"{n:0100}" for n in range(6000)])
    deployment.send("requests", [large, request("last")], partition=0)
    worker.reaches("decisions_total", 2)
    worker.reaches("rejected_total", 4 * len(bad) + 1)
    finish(0, worker)
    assert faults(deployment) == {}


def test_impressions_and_clicks_may_share_a_topic_even_above_the_cap_on_windows(deployment):
    deployment.create(events=2)
    shared = [
        {"type": kind, "topic": deployment.topic("events"), "where": {"type": kind}}
        for kind in ("impression", "click")
    ]
    worker = deployment.start({"inputs": shared, "feedback.max_open_windows": 20}).ready()
    deployment.settings["feedback.max_open_windows"] = 20
    with Traffic(deployment, feedback_to=("events", "events")) as traffic:
        traffic.flows(300)
    finish(traffic.answered, worker)
    assert faults(deployment, inputs=("requests", "events")) == {}


# One click partition goes unread for many windows, as under a long backlog or when nobody owns it.
LAGGING_CLICKS = """
import time
from stream_hucb.kafka.worker import loop
original, began = loop.Loop._held, []
def held(self):
    if self._replica.processor.open_windows and not began:
        began.append(time.monotonic())
    lagging = not began or time.monotonic() < began[0] + 3
    return original(self) | (self._inputs.clicks if lagging else set())
loop.Loop._held = held
"""
TRUST_THE_WALL_CLOCK = """
from stream_hucb.kafka.worker import clock
progress = clock.FeedbackClock.progress
clock.FeedbackClock.progress = lambda self, latest, _, steps: progress(self, latest, latest.ends, steps)
"""


@pytest.mark.parametrize("guarded", [True, False])
def test_a_click_backlog_makes_no_slate_unclicked_unless_the_guard_is_off(deployment, guarded):
    deployment.create(clicks=3)
    hour_ago = now() - 3_600_000
    clicks = [{"request_id": f"old{n}", "item_id": "i1", "timestamp": hour_ago} for n in range(0, 200, 2)]
    deployment.send("clicks", clicks, timestamp=hour_ago)
    worker = deployment.start(sabotage=LAGGING_CLICKS + ("" if guarded else TRUST_THE_WALL_CLOCK)).ready()
    deployment.send("requests", [request("one")])
    deployment.send("impressions", [{"request_id": f"old{n}", "items": ["i0", "i1"]} for n in range(200)])
    finish(200, worker)
    found = faults(deployment)
    assert {kind: count for kind, (count, _) in found.items()} == ({} if guarded else {"wrong reward": 100})


# The leader of the decisions is away until their batch has expired, once.
EXPIRE_A_BATCH = """
import kafka
original, done = kafka.KafkaProducer.send, []
def send(self, topic, *args, **options):
    self._accumulator.config["delivery_timeout_ms"] = 600_000
    if topic.endswith(".decisions") and not done:
        done.append(True)
        self.flush()
        self._accumulator.config["delivery_timeout_ms"] = 100
        self._accumulator.muted.update(kafka.TopicPartition(topic, n) for n in self.partitions_for(topic))
    return original(self, topic, *args, **options)
kafka.KafkaProducer.send = send
"""
CONFIRM_NOTHING = """
from stream_hucb.kafka.client.transactions import Transactions
Transactions._confirm = lambda self, futures: None
"""


@pytest.mark.parametrize("guarded", [True, False])
def test_an_expired_batch_loses_no_decision_unless_the_guard_is_off(deployment, guarded):
    worker = deployment.start(sabotage=EXPIRE_A_BATCH + ("" if guarded else CONFIRM_NOTHING)).ready()
    deployment.send("requests", [request("one")])
    worker.reaches("decisions_total", 1)
    finish(0, worker)
    assert faults(deployment) == ({} if guarded else {"unanswered": (1, ["one"])})
