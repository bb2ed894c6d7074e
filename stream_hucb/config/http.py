"""Settings of the HTTP API."""

from pydantic import Field, SecretStr

from stream_hucb.config.base import Section


class HttpSettings(Section):
    host: str = "127.0.0.1"
    # Unset: `run` serves no API. 0: any free port.
    port: int | None = Field(None, ge=0, le=65_535)
    key: SecretStr | None = None
