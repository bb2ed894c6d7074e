"""The settings that a journal holds, against those of a file."""

from typing import Any

from stream_hucb.config import Config
from stream_hucb.config.live import following


def fitted(config: Config, journaled: dict[str, Any]) -> Config:
    """The file's settings, with the journal's for all that can change. The others must be the same.

    A file may be ahead of this place in the journal, so only at its end can a worker compare the rest.
    """
    return following(config, journaled, config.kafka.topic("journal")) if journaled else config
