"""Settings of the connection to Kafka. docs/connecting.md explains each."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, SecretStr, field_validator, model_validator

from stream_hucb.config.base import Section

TopicName = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,249}$")]
Role = Literal[
    "requests",
    "impressions",
    "clicks",
    "interactions",
    "graph",
    "decisions",
    "rejected",
    "journal",
    "snapshots",
]

ROLE_OF_EVENT: dict[str, Role] = {
    "request": "requests",
    "impression": "impressions",
    "click": "clicks",
    "interaction": "interactions",
    "node": "graph",
    "edge": "graph",
}

# The guarantee rests on these.
_FIXED_CLIENT_SETTINGS = {
    "acks",
    "allow_auto_create_topics",
    "auto_offset_reset",
    "check_crcs",
    "delivery_timeout_ms",
    "enable_auto_commit",
    "enable_idempotence",
    "group_id",
    "group_instance_id",
    "isolation_level",
    "key_deserializer",
    "key_serializer",
    "partitioner",
    "retries",
    "transaction_timeout_ms",
    "transactional_id",
    "value_deserializer",
    "value_serializer",
}
_SET_ELSEWHERE = {
    "bootstrap_servers": "kafka.bootstrap_servers",
    "sasl_jaas_config": "kafka.security.username and password",
    "sasl_mechanisms": "kafka.security.mechanism",
    "sasl_oauth_token_provider": "kafka.security.oauth",
    "sasl_password": "kafka.security.password",
    "sasl_username": "kafka.security.username",
    "ssl_ca_location": "kafka.security.ca_file",
}


class OAuthSettings(Section):
    """Where bearer tokens come from."""

    token: SecretStr | None = None
    token_file: Path | None = None
    token_url: str | None = None
    client_id: str | None = None
    client_secret: SecretStr | None = None
    scope: str | None = None
    aws_region: str | None = None
    extensions: dict[str, str] = Field({})

    @field_validator("token_url")
    @classmethod
    def _plain(cls, url: str | None) -> str | None:
        return url and _plain_address(url)

    @field_validator("extensions")
    @classmethod
    def _confluents_spelling(cls, given: dict[str, str]) -> dict[str, str]:
        spelt = {"logicalcluster": "logicalCluster", "identitypoolid": "identityPoolId"}
        return {spelt.get(name, name): value for name, value in given.items()}  # variables come in lower case

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if sum(map(bool, (self.token, self.token_file, self.token_url, self.aws_region))) != 1:
            raise ValueError("set one of token, token_file, token_url and aws_region")
        client = (self.client_id, self.client_secret)
        if not all(client) if self.token_url else any(client) or self.scope:
            raise ValueError("token_url, client_id and client_secret go together, with or without a scope")
        return self


def _plain_address(url: str) -> str:
    if "@" in url:
        raise ValueError("must hold no credentials: they have settings of their own")
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("must start with http:// or https://")
    return url


class Credentials(Section):
    """The ways to log in, which brokers and the registry share."""

    username: str | None = None
    password: SecretStr | None = None
    oauth: OAuthSettings | None = None
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    key_password: SecretStr | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        if self.oauth and (self.username or self.password):
            raise ValueError("log in with oauth, or with a username and password, but not both")
        return self


class SecuritySettings(Credentials):
    protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = "PLAINTEXT"
    mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"] = "PLAIN"

    @field_validator("protocol", "mechanism", mode="before")
    @classmethod
    def _any_case(cls, value: Any) -> Any:
        return value.upper() if isinstance(value, str) else value

    @model_validator(mode="after")
    def _nothing_is_ignored(self) -> Self:
        if (self.mechanism == "OAUTHBEARER") != bool(self.oauth):
            raise ValueError('mechanism = "OAUTHBEARER" and [kafka.security.oauth] go together')
        if self.protocol.startswith("SASL"):
            if not (self.oauth or (self.username and self.password)):
                raise ValueError(f"{self.protocol} needs a username and a password")
        elif self.username or self.password or self.oauth:
            raise ValueError(
                'a username or password needs protocol = "SASL_SSL" or "SASL_PLAINTEXT", as does oauth'
            )
        if not self.protocol.endswith("SSL") and (self.ca_file or self.cert_file or self.key_file):
            raise ValueError('certificates need protocol = "SSL" or "SASL_SSL"')
        return self


class RegistrySettings(Credentials):
    url: str
    patience_seconds: float = Field(30, ge=0, le=86_400)

    @field_validator("url")
    @classmethod
    def _plain(cls, url: str) -> str:
        return _plain_address(url).rstrip("/")


class KafkaSettings(Section):
    bootstrap_servers: str | list[str] = "localhost:9092"
    prefix: Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,200}$")] = "stream-hucb"
    topics: dict[Role, TopicName] = Field({})
    # Unset: the broker's default, but at least 3, or as many as there are brokers.
    replication_factor: int | None = Field(None, ge=1, le=100)
    format: Literal["json", "avro"] = "json"
    security: SecuritySettings = SecuritySettings()
    registry: RegistrySettings | None = None
    # Left out of repr, since it may hold a secret.
    client: dict[str, Any] = Field({}, repr=False)

    def topic(self, role: Role) -> str:
        return self.topics.get(role) or f"{self.prefix}.{role}"

    @property
    def servers(self) -> list[str]:
        given = self.bootstrap_servers
        parts = given.split(",") if isinstance(given, str) else given
        # Broker settings and cloud consoles give addresses as SASL_SSL://host:port.
        return [part.strip().rpartition("://")[2] for part in parts if part.strip()]

    @field_validator("client")
    @classmethod
    def _may_be_passed(cls, given: dict[str, Any]) -> dict[str, Any]:
        settings = _with_underscores(given)
        for name in settings:
            if name in _FIXED_CLIENT_SETTINGS:
                raise ValueError(f"{name} cannot be changed: the exactly-once guarantee rests on it")
            if name in _SET_ELSEWHERE:
                raise ValueError(f"for {name}, set {_SET_ELSEWHERE[name]}")
        return settings

    @model_validator(mode="after")
    def _addresses_are_well_formed(self) -> Self:
        if not self.servers:
            raise ValueError("bootstrap_servers is empty")
        for server in self.servers:
            try:
                parts = urlsplit(f"//{server}")
                sound = parts.hostname and parts.port != 0 and not (parts.path or "@" in server)
            except ValueError:
                sound = False
            if not sound:
                raise ValueError("write bootstrap_servers as host:port, with commas between several")
        return self


def _with_underscores(settings: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Kafka's manuals write linger.ms, which TOML reads as a nested table unless it is quoted."""
    flat: dict[str, Any] = {}
    for name, value in settings.items():
        key = prefix + name.lower().replace(".", "_")
        flat |= _with_underscores(value, f"{key}_") if isinstance(value, dict) else {key: value}
    return flat
