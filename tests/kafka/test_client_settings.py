import logging
import socket
import time

import pytest
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer

from stream_hucb.config import load_config
from stream_hucb.errors import UserError
from stream_hucb.kafka.client import clients
from stream_hucb.kafka.client.faults import Unreachable

SECRET = "hunter2"
LOGIN = f'security = {{ protocol = "sasl_plaintext", username = "me", password = "{SECRET}" }}'


@pytest.fixture
def load(tmp_path):
    def loaded(kafka):
        (tmp_path / "c.toml").write_text(f"[kafka]\n{kafka}")
        return load_config(tmp_path / "c.toml")

    return loaded


def test_each_client_gets_the_settings_that_it_knows(load, monkeypatch):
    monkeypatch.setenv("STREAM_HUCB_KAFKA__CLIENT__SESSION_TIMEOUT_MS", "7000")
    kafka = load(
        'bootstrap_servers = "SSL://a:1, b:2"\nclient = { linger.ms = 9, "client.id" = "007" }'
    ).kafka
    producer = clients.client_settings(KafkaProducer, kafka, {"linger_ms": 1})
    consumer = clients.client_settings(KafkaConsumer, kafka, {})
    assert (producer["linger_ms"], producer["client_id"]) == (9, "007")
    assert producer["bootstrap_servers"] == ["a:1", "b:2"]
    assert (consumer["session_timeout_ms"], consumer["isolation_level"]) == (7000, "read_committed")
    assert "linger_ms" not in consumer


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('client.isolation_level = "read_uncommitted"', "guarantee"),
        ("client.enable.auto.commit = true", "guarantee"),
        ('client."ACKS" = 0', "guarantee"),
        (f'client."sasl.password" = "{SECRET}"', "set kafka.security.password"),
        ("client.lingering = 1", "no such setting"),
        ('client.linger_ms = "soon"', "must be a number"),
        (f'security.password = "{SECRET}"', "needs protocol"),
        ('security.protocol = "SASL_SSL"', "needs a username"),
        ('security = { protocol = "SSL", ca_file = "absent.pem" }', "cannot load ca_file absent.pem"),
        (f'registry.url = "http://me:{SECRET}@localhost"', "no credentials"),
        (f'bootstrap_servers = "me:{SECRET}@localhost:1"', "host:port"),
        ('bootstrap_servers = "localhost:port"', "host:port"),
        ('topics.decisions = "stream-hucb.requests"', "no other use"),
        ('prefix = "two words"', "prefix"),
    ],
)
def test_a_wrong_setting_is_named_and_no_secret_is(load, text, message):
    with pytest.raises(UserError, match=message) as raised:
        clients.client_settings(KafkaAdminClient, load(text).kafka, {})
    assert SECRET not in str(raised.value)


def test_settings_show_no_secret_and_keep_it_through_a_change(load):
    config = load(f'{LOGIN}\nclient.ssl_password = "{SECRET}"')
    assert SECRET not in f"{config!r} {config} {config.processor_settings()} {config.state_settings()}"
    assert config.changed({"seed": 1}).kafka.security.password.get_secret_value() == SECRET


@pytest.mark.parametrize("connect", [clients.admin, clients.consumer, clients.producer])
def test_a_dead_address_fails_soon_and_logs_no_secret(load, connect, caplog):
    caplog.set_level(logging.DEBUG)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{ours.getsockname()[1]}"
        config = load(f'bootstrap_servers = "{address}"\nclient.bootstrap_timeout_ms = 200\n{LOGIN}')
        started = time.monotonic()
        with pytest.raises(Unreachable, match=f"{address}.*REFUSED"):
            connect(config)
    assert time.monotonic() - started < 10
    assert SECRET not in caplog.text


@pytest.mark.parametrize("password", ["12345", "true", "null", '{"a": 1}', "[x", " p\\ü$ "])
def test_a_password_in_a_variable_stays_as_typed(load, monkeypatch, password):
    for section in ("SECURITY", "REGISTRY"):
        monkeypatch.setenv(f"STREAM_HUCB_KAFKA__{section}__PASSWORD", password)
    kafka = load(f'{LOGIN}\nregistry.url = "http://localhost"').kafka
    assert (
        kafka.security.password.get_secret_value() == kafka.registry.password.get_secret_value() == password
    )
