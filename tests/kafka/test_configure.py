"""Settings change on two real workers under load."""

import json

import pytest

from stream_hucb.errors import UserError
from tests.kafka.commands import command, settings_file
from tests.kafka.test_chaos import finish
from tests.kafka.traffic import Traffic, graph
from tests.kafka.verifier import faults

pytestmark = pytest.mark.kafka


def experiment(name, **policy):
    variants = [{"name": f"{name} a", "share": 0.5}, {"name": f"{name} b", "share": 0.5, "policy": policy}]
    return {"experiment": {"name": name, "variants": variants}}


def test_an_experiment_is_started_changed_and_ended_with_no_restart_and_equal_states(deployment):
    def configure(changes):
        printed = command("configure", "-c", settings_file(deployment, changes))
        traffic.flows()
        return printed

    workers = [deployment.start(), deployment.start()]
    for worker in workers:
        worker.ready()
    deployment.send("graph", graph())
    ended = {"policy.kind": "popularity", "policy.exploration": 0.1, "feedback.window_seconds": 1}
    with Traffic(deployment, rate=50) as traffic:
        traffic.flows()
        assert configure(experiment("one", exploration=0.5)).startswith("experiment: none -> {")
        with pytest.raises(UserError, match=r"^graph\.neighbours cannot|graph\.neighbours is 5"):
            configure({"graph.neighbours": 5})
        configure(experiment("two", kind="popularity") | {"surfaces.home.exclude_kinds": ["purchase"]})
        assert "policy.exploration: " in configure(ended)
        # One starts with the older file, and one with the newer. Both begin at the journal's start.
        workers += [deployment.start().ready(), deployment.start(ended).ready()]
        traffic.flows()
    assert "the deployment's values hold" in workers[2].log
    assert "the deployment's values hold" not in workers[3].log
    finish(traffic.answered, *workers)
    assert faults(deployment) == {}
    decisions = deployment.values("decisions")
    assert {each["variant"] for each in decisions} == {None, "one a", "one b", "two a", "two b"}
    assert {each["policy"] for each in decisions if each["variant"] is None} == {"fused", "popularity"}
    status = json.loads(command("status", "--json", "-c", settings_file(deployment)))
    assert (status["policy"], status["last_experiment"]["name"]) == ("popularity", "two")
    assert " 0 differ" in command("audit", "-c", settings_file(deployment))


def test_a_worker_journals_its_files_experiment_and_is_refused_another_window(deployment):
    deployment.start().ready().stop()
    deployment.start(experiment("edited", exploration=0.5)).ready().stop()
    status = json.loads(command("status", "--json", "-c", settings_file(deployment)))
    assert (status["experiment"]["name"], status["configured"]) == ("edited", [])
    refusal = deployment.start({"feedback.window_seconds": 9}).refusal()
    assert "others: feedback.window_seconds is 9.0, but was 0.5. Change" in refusal
