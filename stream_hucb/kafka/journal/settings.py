"""The settings that a journal fixes, against those of a file."""

from typing import Any

from stream_hucb.config import Config
from stream_hucb.errors import UserError

# These shape the state, yet a running deployment can change them, by a `Configured` entry.
LIVE = ("feedback.max_open_windows",)


def fitted(config: Config, journaled: dict[str, Any]) -> Config:
    """The file's settings, with the journal's live ones. Raises UserError if the two differ in any other."""
    if not journaled:
        return config
    # A setting that came after the journal began has its default there, and one that has gone is passed over.
    own = config.state_settings()
    fixed = {name: value for name, value in (Config().state_settings() | journaled).items() if name in own}
    config = config.changed({name: journaled[name] for name in LIVE if name in journaled})
    if differences := config.differences(fixed):
        raise UserError(
            f"these settings shape the model, and {config.kafka.topic('journal')} was started with others: "
            f"{'; '.join(differences)}. Change them back, or start a new deployment under another prefix"
        )
    return config
