"""Kafka clients with safe defaults, the user's security and settings, and a quick, clear failure."""

import json
import logging
import ssl
from contextlib import suppress
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka.errors import KafkaConfigurationError, KafkaError, SaslAuthenticationFailedError

from stream_hucb.config import Config
from stream_hucb.config.kafka import KafkaSettings, SecuritySettings
from stream_hucb.errors import UserError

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
_CONNECTION_LOGS = ("kafka.net.manager", "kafka.net.connection", "kafka.net.transport", "kafka.net.inet")


class Unreachable(UserError):
    """No broker answered. A running worker tries again; a command that has just started gives up."""


def consumer(config: Config, **overrides: Any) -> Any:
    """Reads committed records only, commits nothing by itself, and raises at a gap in the offsets."""
    return _connect(KafkaConsumer, config.kafka, overrides)


def producer(config: Config, **overrides: Any) -> Any:
    return _connect(KafkaProducer, config.kafka, overrides)


def admin(config: Config) -> Any:
    return _connect(KafkaAdminClient, config.kafka, {})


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
    if security.password:
        settings["sasl_mechanism"] = security.mechanism
        settings["sasl_plain_username"] = security.username
        settings["sasl_plain_password"] = security.password.get_secret_value()
    if security.protocol.endswith("SSL"):
        # An empty password, because with none OpenSSL would ask for one at the terminal.
        key_password = security.key_password.get_secret_value() if security.key_password else ""
        _check_certificates(security, key_password)
        files = {"cafile": security.ca_file, "certfile": security.cert_file}
        files["keyfile"] = security.key_file or security.cert_file
        settings |= {f"ssl_{name}": str(path) for name, path in files.items() if path}
        settings["ssl_password"] = key_password or None
    return settings


def _check_certificates(security: SecuritySettings, key_password: str) -> None:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    what = f"ca_file {security.ca_file}"
    try:
        if security.ca_file:
            context.load_verify_locations(security.ca_file)
        what = f"cert_file {security.cert_file} with its key_file and key_password"
        if security.cert_file:
            context.load_cert_chain(security.cert_file, security.key_file, key_password)
    except OSError as error:
        raise UserError(f"kafka.security: cannot load {what} as PEM: {error}") from None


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


class _Causes(logging.Filter):
    """Keeps what the client logs while it connects: its exception says only that time ran out."""

    def __init__(self) -> None:
        super().__init__()
        self.last = ""

    def filter(self, record: logging.LogRecord) -> bool:
        if str(record.msg).startswith("Bootstrap connection to") and isinstance(record.args, tuple):
            self.last = str(record.args[1])
        return False


def _connect(kind: Any, kafka: KafkaSettings, overrides: dict[str, Any]) -> Any:
    settings = client_settings(kind, kafka, overrides)
    causes = _Causes()
    client = kind.__new__(kind)
    for name in _CONNECTION_LOGS:
        logging.getLogger(name).addFilter(causes)
    try:
        client.__init__(**settings)
    except (KafkaError, ValueError, TypeError, AssertionError) as error:
        _stop_network_thread(client)
        raise _explained(error, causes.last, kafka) from None
    finally:
        for name in _CONNECTION_LOGS:
            logging.getLogger(name).removeFilter(causes)
    return client


def _stop_network_thread(half_built: Any) -> None:
    if network := getattr(half_built, "_client", None):
        network.close()


def _explained(error: Exception, cause: str, kafka: KafkaSettings) -> UserError:
    servers, security = ", ".join(kafka.servers), kafka.security
    if isinstance(error, KafkaConfigurationError) or not isinstance(error, KafkaError):
        return UserError(f"kafka.client: {error}")
    cause = cause or str(error)
    if isinstance(error, SaslAuthenticationFailedError) or "Sasl" in cause:
        return UserError(
            f"Kafka at {servers} refused the {security.mechanism} login of {security.username!r}: "
            f"check kafka.security.username, password and mechanism ({cause})"
        )
    if "CERTIFICATE_VERIFY_FAILED" in cause:
        return UserError(
            f"the certificate of {servers} is not trusted: check kafka.security.ca_file ({cause})"
        )
    return Unreachable(
        f"cannot reach Kafka at {servers} over {security.protocol}: "
        f"check kafka.bootstrap_servers and kafka.security ({cause})"
    )
