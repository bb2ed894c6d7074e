"""One real broker for all the tests in this folder that ask for it."""

import os
import shutil
import subprocess
import uuid
from types import SimpleNamespace

import pytest

from tests.broker import INSTALL_HINT, Broker, can_run_jars
from tests.kafka.deployment import Deployment


def _unavailable(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def _docker_runs():
    return shutil.which("docker") and subprocess.run(["docker", "info"], capture_output=True).returncode == 0


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    """Has an `address`. It is the one named in HUCB_TEST_BROKER, else a container, else Kafka's jars."""
    if address := os.environ.get("HUCB_TEST_BROKER"):
        yield SimpleNamespace(address=address)
    elif _docker_runs():
        from testcontainers.community.kafka import KafkaContainer

        # 7.9.0 refuses the listener on 0.0.0.0 that testcontainers gives the controller.
        container = KafkaContainer("confluentinc/cp-kafka:7.8.1").with_kraft()
        container.with_env("KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR", "1")
        container.with_env("KAFKA_TRANSACTION_STATE_LOG_MIN_ISR", "1")
        container.with_env("KAFKA_GROUP_MIN_SESSION_TIMEOUT_MS", "1000")
        container.ports = dict.fromkeys(container.ports, ("127.0.0.1", None))
        with container:
            yield SimpleNamespace(address=container.get_bootstrap_server())
    elif can_run_jars():
        with Broker(tmp_path_factory.mktemp("kafka")) as started:
            yield started
    else:
        _unavailable(INSTALL_HINT)


@pytest.fixture(scope="session")
def make_broker(tmp_path_factory):
    """For a test that secures or restarts its broker: `with make_broker(listeners=...) as broker`."""
    if not can_run_jars():
        _unavailable("this test runs a broker of its own: install Java 25 and Maven 3.10")
    return lambda **options: Broker(tmp_path_factory.mktemp("kafka"), **options)


@pytest.fixture
def prefix():
    """A topic prefix that no other test uses."""
    return f"test-{uuid.uuid4().hex[:8]}"


@pytest.fixture
def deployment(broker, prefix, tmp_path):
    with Deployment(broker.address, prefix, tmp_path) as made:
        yield made
