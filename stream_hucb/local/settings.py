"""The settings that a data folder remembers, and how a settings file is laid over them."""

from collections.abc import Callable
from typing import Any

from stream_hucb.config import Config
from stream_hucb.config.live import FROM_FILE, is_live
from stream_hucb.config.root import by_name
from stream_hucb.errors import UserError

_NOT_REMEMBERED = {"http", "kafka", "inputs", "worker"}
_RETENTION = {"snapshot_seconds", "journal_days"}
_COSTLY_TO_RESET = ("policy.meta_paths", "graph.history")


def remembered(config: Config) -> dict[str, Any]:
    """No address and no secret."""
    worker = config.worker.model_dump(mode="json", include=_RETENTION)
    return config.model_dump(mode="json", exclude=_NOT_REMEMBERED) | {"worker": worker}


def laid_over(stored: Config, given: Config, from_file: bool) -> Config:
    """The settings that were given, and for the rest those that are stored.

    A file says all that may change freely, so a surface that was taken out of it is gone. It need not repeat
    what shaped the model, such as the meta-paths. Without a file, `given` is from the environment alone.
    """
    needed = stored.policy.custom or (stored.policy.oracle and not from_file)
    if needed and not (given.policy.oracle or given.policy.custom):
        raise UserError(
            "the model's settings name Python code, which is never run unasked: give them with -c"
        )
    if not from_file:
        return stored.changed(_set_values(given))
    return _filled(given, stored, lambda name: name not in FROM_FILE)


def to_configure(running: Config, given: Config) -> Config:
    """A file's settings for `configure`. Leaving one out restores its default, if that loses nothing."""
    return _filled(given, running, lambda name: not is_live(name) or name in _COSTLY_TO_RESET)


def _filled(given: Config, stored: Config, kept: Callable[[str], bool]) -> Config:
    own, shaping = {*_set_values(given), "policy.custom"}, stored.state_settings().items()
    return given.changed({name: value for name, value in shaping if name not in own and kept(name)})


def _set_values(config: Config) -> dict[str, Any]:
    return dict(by_name(config.model_dump(exclude_unset=True)))
