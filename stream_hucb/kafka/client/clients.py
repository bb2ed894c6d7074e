"""Kafka clients with safe defaults, the user's security and settings, and a quick, clear failure."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka.errors import (
    AuthorizationError,
    KafkaConfigurationError,
    KafkaError,
)

from stream_hucb.config import Config
from stream_hucb.config.kafka import KafkaSettings, SecuritySettings
from stream_hucb.errors import UserError
from stream_hucb.kafka.client.attempt import REFUSED_LOGIN, ConnectionAttempt
from stream_hucb.kafka.client.credentials import tls_context, tokens
from stream_hucb.kafka.client.faults import Unreachable
from stream_hucb.kafka.client.fetching import guard

_CLIENTS = (KafkaConsumer, KafkaProducer, KafkaAdminClient)
_DEFAULTS = {
    "client_id": "stream-hucb",
    "bootstrap_timeout_ms": 5000,
    "reconnect_backoff_max_ms": 1000,
    "retry_backoff_ms": 10,
    "metrics_enabled": False,
    "allow_auto_create_topics": False,
    "isolation_level": "read_committed",
    "enable_auto_commit": False,
    "auto_offset_reset": "none",
}
_SECRETS = ("sasl_plain_password", "ssl_password", "proxy_url", "socks5_proxy")


def consumer(config: Config, **overrides: Any) -> Any:
    """Reads committed records only, commits nothing by itself, and raises at a gap in the offsets."""
    client = _connect(KafkaConsumer, config.kafka, overrides)
    guard(client)
    return client


def producer(config: Config, **overrides: Any) -> Any:
    return _connect(KafkaProducer, config.kafka, overrides)


def admin(config: Config) -> Any:
    return _connect(KafkaAdminClient, config.kafka, {})


def silent_brokers(client: Any) -> list[str]:
    """The addresses of the brokers that owe this client an answer."""
    manager = client._manager
    waiting = [
        node for node, each in list(manager._conns.items()) if each.in_flight_requests or each.initializing
    ]
    brokers = filter(None, map(manager.cluster.broker_metadata, waiting))
    return sorted({f"{each.host}:{each.port}" for each in brokers})


@contextmanager
def plain_errors() -> Iterator[None]:
    """For a command that runs once: the client's exceptions become messages, and its own log stays quiet."""
    log = logging.getLogger("kafka")
    level = log.level
    log.setLevel(logging.CRITICAL)
    try:
        yield
    except AuthorizationError as error:
        raise UserError(f"Kafka denies access ({error}): docs/connecting.md lists the ACLs needed") from None
    except KafkaError as error:
        raise UserError(f"Kafka: {error}") from None
    finally:
        log.setLevel(level)


def client_settings(kind: Any, kafka: KafkaSettings, overrides: dict[str, Any]) -> dict[str, Any]:
    """Our defaults, then the caller's, then the user's; each client gets those that it knows."""
    shared = _DEFAULTS | _security(kafka.security) | overrides | _passed(kafka.client)
    settings = {
        name: value for name, value in shared.items() if name in kind.DEFAULT_CONFIG or name in overrides
    }
    hidden = {name: _Secret(settings[name]) for name in _SECRETS if settings.get(name)}
    return settings | hidden | {"bootstrap_servers": kafka.servers}


class _Secret(str):
    """The client logs its settings at debug level."""

    def __repr__(self) -> str:
        return "'***'"


def _security(security: SecuritySettings) -> dict[str, Any]:
    settings: dict[str, Any] = {"security_protocol": security.protocol}
    if security.oauth:
        provider = tokens(security.oauth, "kafka.security")
        provider.token()  # here a failure can be reported; on the client's own thread it cannot
        settings |= {"sasl_mechanism": security.mechanism, "sasl_oauth_token_provider": provider}
    if security.password:
        settings["sasl_mechanism"] = security.mechanism
        settings["sasl_plain_username"] = security.username
        settings["sasl_plain_password"] = security.password.get_secret_value()
    if security.protocol.endswith("SSL"):
        tls_context(security, "kafka.security")  # for a clear error
        files = {"cafile": security.ca_file, "certfile": security.cert_file}
        files["keyfile"] = security.key_file or security.cert_file
        settings |= {f"ssl_{name}": str(path) for name, path in files.items() if path}
        settings["ssl_password"] = security.key_password and security.key_password.get_secret_value()
    return settings


def _passed(given: dict[str, Any]) -> dict[str, Any]:
    defaults = {name: value for kind in _CLIENTS for name, value in kind.DEFAULT_CONFIG.items()}
    settings = {}
    for name, value in given.items():
        if name not in defaults:
            raise UserError(f"kafka.client.{name}: kafka-python has no such setting")
        if isinstance(defaults[name], int | float) or name.endswith("_bytes"):
            with suppress(ValueError):  # variables, and properties copied from Java, are text
                value = json.loads(value.lower()) if isinstance(value, str) else value
            if not isinstance(value, int | float):
                raise UserError(f"kafka.client.{name}: must be a number, or true or false")
        settings[name] = None if (name, value) == ("compression_type", "none") else value
    return settings


def _connect(kind: Any, kafka: KafkaSettings, overrides: dict[str, Any]) -> Any:
    settings, attempt = client_settings(kind, kafka, overrides), ConnectionAttempt()
    try:
        client = kind(**settings | {"kafka_client": attempt.make_network})
    except (KafkaError, ValueError, TypeError, AssertionError) as error:
        attempt.failed()
        if isinstance(error, KafkaConfigurationError) or not isinstance(error, KafkaError):
            raise UserError(f"kafka.client: {error}") from None
        raise _explained(attempt.cause or error, kafka) from None
    attempt.succeeded()
    return client


def _explained(cause: Exception, kafka: KafkaSettings) -> UserError:
    servers, security = ", ".join(kafka.servers), kafka.security
    if isinstance(cause, REFUSED_LOGIN) and security.oauth:
        return UserError(f"Kafka at {servers} refused the OAUTHBEARER token: check kafka.security.oauth")
    if isinstance(cause, REFUSED_LOGIN):
        return UserError(
            f"Kafka at {servers} refused the {security.mechanism} login of {security.username!r}: "
            f"check kafka.security.username, password and mechanism ({str(cause).rpartition('Error: ')[2]})"
        )
    if "CERTIFICATE_VERIFY_FAILED" in str(cause):
        return UserError(
            f"the certificate of {servers} is not trusted: check kafka.security.ca_file ({cause})"
        )
    suspects = "kafka.bootstrap_servers and kafka.security"
    if security.protocol == "SSL":
        suspects += ", whose cert_file the broker may require"
    return Unreachable(
        f"cannot reach Kafka at {servers} over {security.protocol}: check {suspects} ({cause})"
    )
