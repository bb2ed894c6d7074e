"""Settings from a TOML file and the environment."""

import os
import tomllib
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from stream_hucb.config.base import merged
from stream_hucb.config.root import Config
from stream_hucb.errors import UserError, describe

_PREFIX = "STREAM_HUCB_"


def load_config(path: str | Path | None = None) -> Config:
    """Read the file, if any. A variable such as STREAM_HUCB_POLICY__KIND overrides it."""
    data = {} if path is None else _read_toml(Path(path))
    variables = sorted(name for name in os.environ if name.upper().startswith(_PREFIX))
    try:
        return Config.model_validate(_with_environment(data, variables) if variables else data)
    except ValidationError as error:
        places = ([str(path)] if path else []) + variables
        raise UserError(f"{describe(error)} (settings from {', '.join(places)})") from None


def config_from(settings: dict[str, Any]) -> Config:
    """From a file's contents alone, with nothing from the environment."""
    try:
        return Config.model_validate(settings)
    except ValidationError as error:
        raise UserError(describe(error)) from None


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text: save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{path} is not valid TOML: {error}") from None


def _with_environment(data: dict[str, Any], variables: list[str]) -> dict[str, Any]:
    from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsError

    class Settings(Config, BaseSettings):  # type: ignore[misc]
        pass

    for name in variables:
        if name[len(_PREFIX) :].lower().split("__")[0] not in Config.model_fields:
            raise UserError(f"{name}: no such setting; join a section and its key with two underscores")
    try:
        overrides = EnvSettingsSource(Settings, env_prefix=_PREFIX, env_nested_delimiter="__")()
    except SettingsError as error:
        raise UserError(f"{error}: write a list in a {_PREFIX} variable as JSON") from None
    settings: dict[str, Any] = merged(data, overrides)
    return settings
