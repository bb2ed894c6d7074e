"""From a settings file to the journal entry that puts it into force."""

import logging
from collections.abc import Collection

from stream_hucb.config import Config, live
from stream_hucb.config.root import DECISION_ONLY
from stream_hucb.errors import UserError
from stream_hucb.processor.state import State
from stream_hucb.storage.entries import Configured

log = logging.getLogger(__name__)

# Its default was once lower, so a file that never named it must not contradict an older journal.
_JOURNAL_HOLDS = "feedback.max_open_windows"


def checked(state: State, entry: Configured) -> Configured | None:
    """The entry, or None if it would change nothing. Raises UserError if it would be refused."""
    if not entry.settings:
        return None
    state.settings_after(entry)
    return entry


def overruled(wanted: Config, running: Config, configured: Collection[str]) -> Config:
    """The wanted settings, but for those that `configure` has set."""
    held = {name: value for name, value in live.differing(wanted, running).items() if name in configured}
    if held:
        log.warning("the deployment's values hold, and not the file's, for: %s", ", ".join(held))
    return wanted.changed(held) if held else wanted


def at_start(state: State, given: Config, deployment: str, alone: bool) -> Configured | None:
    running = state.model.config
    differing = live.differing(running, overruled(given, running, {*state.configured, _JOURNAL_HOLDS}))
    if shaping := [name for name in differing if name not in (*live.FROM_FILE, *DECISION_ONLY)]:
        stored = running.state_settings()
        raise live.contradiction(deployment, given.differences({name: stored[name] for name in shaping}))
    journaled = {
        name: value
        for name, value in differing.items()
        if name in live.FROM_FILE or (alone and live.is_live(name))
    }
    if journaled:
        log.info("the settings file changes: %s", ", ".join(journaled))
    try:
        return checked(state, Configured(journaled, by_command=False))
    except UserError as error:
        raise UserError(f"the settings cannot be applied to {deployment}: {error}") from None


def for_snapshot(
    stored: Config, configured: Collection[str], given: Config, as_saved: bool
) -> tuple[Config, Configured]:
    """The settings with which to restore a snapshot, and the change to make once it is restored."""
    if as_saved:
        return live.following(given, stored.named_settings(), "the snapshot"), Configured({})
    wanted = overruled(given, stored, configured)
    free = ("feedback.", *live.FROM_FILE)
    shaping = {name: value for name, value in stored.state_settings().items() if not name.startswith(free)}
    if differences := wanted.differences(shaping):
        raise UserError(f"the snapshot was made with other settings: {'; '.join(differences)}")
    later = {name: value for name, value in live.differing(stored, wanted).items() if name in live.FROM_FILE}
    first = wanted.changed({name: stored.named_settings()[name] for name in later}) if later else wanted
    return first, Configured(later, by_command=False)
