"""Settings of the HTTP API. docs/http.md explains each."""

import re

from pydantic import Field, SecretStr, field_validator

from stream_hucb.config.base import Section


class HttpSettings(Section):
    host: str = Field("127.0.0.1", min_length=1)
    # Unset: `run` serves no API, and `serve` takes 8080. 0: any free port.
    port: int | None = Field(None, ge=0, le=65_535)
    key: SecretStr | None = None
    max_waiting: int = Field(512, ge=1, le=100_000)

    @field_validator("key")
    @classmethod
    def _fits_a_header(cls, key: SecretStr | None) -> SecretStr | None:
        if key is None:
            return None
        # A key that was read from a file often ends in a line break.
        text = key.get_secret_value().strip()
        if not re.fullmatch("[!-~]+", text):
            raise ValueError("must be ASCII letters, digits or punctuation, with no spaces, and not empty")
        return SecretStr(text)
