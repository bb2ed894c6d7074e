"""The settings that a data folder remembers, and how a settings file is laid over them."""

from collections.abc import Iterator, Mapping
from typing import Any

from stream_hucb.config import Config
from stream_hucb.errors import UserError

_NOT_REMEMBERED = {"http", "kafka", "inputs", "worker"}
_RETENTION = {"snapshot_seconds", "journal_days"}


def remembered(config: Config) -> dict[str, Any]:
    """No address and no secret."""
    worker = config.worker.model_dump(mode="json", include=_RETENTION)
    return config.model_dump(mode="json", exclude=_NOT_REMEMBERED) | {"worker": worker}


def names_code(config: Config) -> bool:
    return bool(config.policy.oracle or config.policy.kind == "custom")


def laid_over(stored: Config, given: Config, from_file: bool) -> Config:
    """The settings that were given, and for the rest those that are stored.

    A file says all that may change freely, so a surface that was taken out of it is gone. It need not repeat
    what shaped the model, such as the meta-paths. Without a file, `given` is from the environment alone.
    """
    if names_code(stored) and not names_code(given) and (not from_file or stored.policy.kind == "custom"):
        raise UserError(
            "the model's settings name Python code, which is never run unasked: give them with -c"
        )
    own = dict(_set_values(given.model_dump(exclude_unset=True)))
    if not from_file:
        return stored.changed(own)
    shaping = stored.state_settings().items()
    return given.changed(
        {name: value for name, value in shaping if name not in own and name != "policy.custom"}
    )


def _set_values(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """By dotted name. A surface is one value, since the names inside it may hold dots."""
    for name, value in settings.items():
        if isinstance(value, dict) and name != "surfaces":
            yield from _set_values(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value
