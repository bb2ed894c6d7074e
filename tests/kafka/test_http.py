"""The HTTP API on workers, against a real broker."""

import os
import signal
from collections import Counter

import pytest

from stream_hucb.kafka.journal.records import Batch
from stream_hucb.kafka.worker.turns import slices
from stream_hucb.storage.entries import Clicked, Progressed
from tests.kafka.commands import command, settings_file
from tests.kafka.deployment import Deployment, eventually
from tests.kafka.http_traffic import api
from tests.serving.served import clicked, item, shown

HTTP = {"http.port": 0}
CATALOGUE = [item(f"i{number}", properties={"price": number}) for number in range(30)]
# The first commit of HTTP decisions seems to fail, after it went through or before.
DOUBT = """
from stream_hucb.kafka.client.transactions import Transactions
from kafka.errors import KafkaTimeoutError
real, failed = Transactions.commit, []
def commit(self, records, offsets, group):
    if failed or not any(each.topic.endswith("decisions") for each in records):
        return real(self, records, offsets, group)
    if {went_through}:
        real(self, records, offsets, group)
    failed.append(True)
    raise KafkaTimeoutError("no answer")
Transactions.commit = commit
"""


def ok(worker, path, body=None):
    reply = api(worker, path, body)
    assert reply.status == 200, reply.body
    return reply.body


def answering(worker):
    worker.until(lambda: api(worker, "/ready").status == 200)
    return worker


def stocked(worker):
    assert ok(answering(worker), "/v1/events", CATALOGUE) == {"accepted": 30, "rejected": []}
    worker.until(lambda: len(ok(worker, "/v1/preview", {"k": 30})["decision"]["items"]) == 30)
    return worker


def published(deployment):
    return Counter(each["request_id"] for each in deployment.values("decisions"))


def test_slices_hold_a_whole_batch_and_only_the_last_moves_the_offset():
    clock = [Progressed(time, (), (), ()) for time in range(3)]
    entries = [Clicked(str(number), "a", 0, 0, 1.0) for number in range(40)] + clock
    parts = list(slices(Batch(entries, None, 9), 8))
    assert [entry for part in parts for entry in part.entries] == entries
    assert [(len(part.entries), part.next_offset) for part in parts] == [
        (16, 8),
        (16, 8),
        (9, 8),
        (1, 8),
        (1, 9),
    ]
    assert list(slices(Batch([], None, 9), 8)) == [Batch([], None, 9)]


@pytest.mark.kafka
def test_posted_events_count_and_audit_makes_the_decisions_again(deployment):
    workers = [stocked(deployment.start(HTTP)), answering(deployment.start(HTTP))]
    decisions = []
    for number in range(60):
        asked, told = workers[number % 2], workers[number // 2 % 2]
        fields = {"user_id": f"u{number % 5}", "k": 3, "filter": {"price": {"max": 20}}, "explain": True}
        decisions.append(decision := ok(asked, "/v1/recommend", fields))
        assert ok(told, "/v1/events", [shown(decision), clicked(decision)])["accepted"] == 2
    bought = {"type": "interaction", "user_id": "ann", "item_id": "i7", "kind": "purchase"}
    receipt = ok(workers[0], "/v1/events", [bought, item("i1", features=[1.0]), {"type": "click"}])
    assert (receipt["accepted"], [each["index"] for each in receipt["rejected"]]) == (1, [1, 2])

    for worker in workers:
        worker.reaches("clicks_joined_total", 60)
        [act] = worker.until(lambda worker=worker: ok(worker, "/v1/preview", {"user_id": "ann"})["history"])
        assert (act["item_id"], act["kind"]) == ("i7", "purchase")
        status = ok(worker, "/v1/status")
        assert (status["counts"]["decisions"], status["counts"].get("other_slates", 0)) == (60, 0)
        assert (status["host"]["kind"], status["host"]["decisions_waiting"]) == ("run", 0)
        assert "<title>stream-hucb" in ok(worker, "/")
    again = fields | {"request_id": decision["request_id"]}
    assert ok(workers[0], "/v1/recommend", again) == decision
    by_id = {each["request_id"]: each for each in decisions}
    assert {each["request_id"]: each for each in deployment.values("decisions")} == by_id
    assert "60 decisions made again: 0 differ" in command("audit", "-c", settings_file(deployment))


@pytest.mark.kafka
def test_an_experiment_is_started_over_http_and_a_wrong_change_is_refused(deployment):
    worker = stocked(deployment.start(HTTP))
    variants = [{"name": "old", "share": 0.5, "external": True}, {"name": "new", "share": 0.5}]
    settings = deployment.config.model_dump(mode="json", include={"policy", "feedback"}, exclude_unset=True)
    settings |= {"experiment": {"name": "spring", "goal": "click", "variants": variants}}
    settings |= {"kafka": {"prefix": "another"}}
    plan = ok(worker, "/v1/configure", {"settings": settings, "dry_run": True})
    assert ([each["setting"] for each in plan["changes"]], plan["applied"]) == (["experiment"], False)
    assert ok(worker, "/v1/status")["experiment"] is None
    assert ok(worker, "/v1/configure", {"settings": settings}) == plan | {"applied": True}
    assert ok(worker, "/v1/status")["experiment"]["name"] == "spring"
    assert {ok(worker, "/v1/recommend", {"user_id": user})["variant"] for user in range(20)} == {"old", "new"}
    assert ok(worker, "/v1/preview", {"related_to": ["i1"]})["decision"]["items"]
    refusal = api(worker, "/v1/configure", {"settings": settings | {"seed": 9}})
    assert (refusal.status, refusal.body["detail"][:18]) == (422, "seed cannot change")


@pytest.mark.kafka
@pytest.mark.parametrize("went_through", [True, False])
def test_a_commit_in_doubt_neither_loses_nor_doubles_and_a_stop_loses_nothing(deployment, went_through):
    worker = stocked(deployment.start(HTTP, DOUBT.format(went_through=went_through)))
    names = [ok(worker, "/v1/recommend", {"k": 2})["request_id"] for _ in range(5)]
    worker.until(lambda: ok(worker, "/v1/status")["counts"].get("decisions", 0) >= 5)
    assert worker.logged("decisions wait for the journal")
    names += [ok(worker, "/v1/recommend", {"k": 2})["request_id"] for _ in range(20)]
    worker.stop()
    assert published(deployment) == Counter(names)


@pytest.mark.kafka
@pytest.mark.chaos
def test_with_the_broker_frozen_it_answers_from_what_it_knows(make_broker, prefix, tmp_path):
    little_room = "from stream_hucb.kafka.worker.http import outbox\noutbox.MOST_BYTES = 30_000"
    with make_broker() as broker, Deployment(broker.address, prefix, tmp_path) as deployment:
        worker = stocked(deployment.start(HTTP, little_room))
        ok(worker, "/v1/recommend", {"request_id": "before"})
        eventually(lambda: published(deployment))
        os.kill(broker.pid, signal.SIGSTOP)
        requests = [{"request_id": f"r{number}", "user_id": "ann", "k": 3} for number in range(60)]
        answers = [ok(worker, "/v1/recommend", each) for each in requests]
        assert all(len(each["items"]) == 3 for each in answers)
        assert api(worker, "/v1/events", shown(answers[0])).status == 503
        assert worker.get("/ready")[0] == 503
        assert api(worker, "/ready").status == 200
        assert ok(worker, "/v1/recommend", requests[0] | {"k": 5}) == answers[0]
        assert api(worker, "/v1/recommend", requests[0] | {"user_id": "bob"}).status == 409
        lost = ok(worker, "/v1/status")["host"]["decisions_lost"]
        assert 0 < lost == worker.metric("http_decisions_lost_total") < 60

        os.kill(broker.pid, signal.SIGCONT)
        worker.until(lambda: ok(worker, "/v1/status")["host"]["decisions_waiting"] == 0)
        worker.until(lambda: api(worker, "/v1/events", shown(answers[0])).status == 200)
        worker.reaches("slates_learned_total", 1)
        assert published(deployment) == Counter(["before", *(f"r{number}" for number in range(60 - lost))])
        assert "made again: 0 differ" in command("audit", "-c", settings_file(deployment))
