"""An online recommender for Kafka pipelines."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stream_hucb.config import Config, load_config
    from stream_hucb.events import parse_event
    from stream_hucb.processor import Processor

__all__ = ["Config", "Processor", "load_config", "parse_event"]

_HOMES = {"Config": "config", "load_config": "config", "parse_event": "events", "Processor": "processor"}


def __getattr__(name: str) -> Any:
    # On demand, so that `--help` does not wait for Numba.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return value
