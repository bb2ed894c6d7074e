"""The topics that we create."""

import shutil
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from confluent_kafka.admin import ConfigResource

from stream_hucb.errors import UserError
from stream_hucb.kafka.client import clients, creation
from tests.broker import jars
from tests.kafka.commands import command, settings_file
from tests.kafka.deployment import Deployment
from tests.kafka.traffic import request

pytestmark = pytest.mark.kafka


def test_a_cluster_of_three_is_asked_for_three_copies(deployment, monkeypatch):
    """The one real broker has two others beside it only in its answer, so it refuses what it is asked."""
    with closing(clients.admin(deployment.config)) as admin:
        monkeypatch.setattr(admin, "describe_cluster", lambda: {"brokers": [1, 2, 3]})
        with pytest.raises(UserError, match="replication factor of 3"):
            creation.create_missing(admin, deployment.config)


def test_the_setting_overrules_the_default_and_check_warns_of_too_few_copies(deployment):
    assert "warning our topics: a replication factor of 1" in command(
        "check", "-c", settings_file(deployment)
    )
    with pytest.raises(UserError, match="replication factor of 2"):
        command("send", "-c", settings_file(deployment, {"kafka.replication_factor": 2}), stdin="")
    command("send", "-c", settings_file(deployment), stdin="")
    assert "warning our topics: a replication factor of 1" in command(
        "check", "-c", settings_file(deployment)
    )


@pytest.mark.skipif(not shutil.which("javac"), reason="the policy is a Java class, which needs a JDK")
def test_a_worker_starts_on_a_cluster_that_refuses_some_settings(make_broker, prefix, tmp_path):
    source = Path(__file__).with_name("ManagedPolicy.java")
    subprocess.run(["javac", "-proc:none", "-cp", f"{jars()}/*", "-d", tmp_path, source], check=True)
    managed = make_broker(properties={"create.topic.policy.class.name": "ManagedPolicy"}, classes=tmp_path)
    with managed, Deployment(managed.address, prefix, tmp_path) as deployment:
        worker = deployment.start().ready()
        deployment.send("requests", [request("a")])
        worker.reaches("decisions_total", 1)
        assert {line["setting"] for line in worker.logged("the cluster refuses")} == {
            "segment.ms",
            "compression.type",
        }
        [found] = deployment.admin.describe_configs(
            [ConfigResource("topic", deployment.topic("journal"))]
        ).values()
        assert [found.result()[name].value for name in ("retention.ms", "max.message.bytes")] == [
            "-1",
            "2000000",
        ]
