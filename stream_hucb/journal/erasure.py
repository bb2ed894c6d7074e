"""Who was erased in a stretch of the journal, so that an export leaves out all that they did."""

import math
from collections.abc import Callable, Iterable
from typing import Any

from stream_hucb.config.meta_paths import USER
from stream_hucb.storage.entries import EdgeChanged, Entry, NodeChanged


class Erasures:
    """`entries` gives the same entries at each call. The first of them takes the state to `start` + 1."""

    def __init__(self, entries: Callable[[], Iterable[Entry]] = tuple, start: int = 0) -> None:
        # For each id, the position before which its events are the erased user's.
        self._users: dict[str, float] = {}
        self._sessions: dict[str, float] = {}
        self._requests: set[str] = set()
        erased_at = self._find_users(enumerate(entries(), start + 1))
        for position, entry in enumerate(entries() if erased_at else (), start + 1):
            user, session = getattr(entry, "user_id", ""), getattr(entry, "session_id", None)
            if session is not None and position < self._users.get(user, 0):
                self._sessions[session] = max(self._sessions.get(session, 0), erased_at[user], position)

    def _find_users(self, entries: Iterable[tuple[int, Entry]]) -> dict[str, int]:
        erased_at, deleted_as_of = {}, {}
        for position, entry in entries:
            if type(entry) is NodeChanged and entry.node_type == USER:
                user = entry.node_id
                if entry.deleted:
                    self._users[user], erased_at[user], deleted_as_of[user] = (
                        math.inf,
                        position,
                        entry.timestamp,
                    )
                elif self._users.get(user) == math.inf and entry.timestamp > deleted_as_of[user]:
                    self._users[user] = position  # added again, as somebody new
        return erased_at

    def covers(self, source: Any, position: int) -> bool:
        """Whether an entry, or a closed round, is an erased user's. Ask in the journal's order."""
        if not self._users:
            return False
        if type(source) is NodeChanged:
            # The deletion itself stays, so that whoever reads the log erases the user too.
            return not source.deleted and self._is_erased(source.node_type, source.node_id, position)
        if type(source) is EdgeChanged:
            ends = ((source.source_type, source.source_id), (source.target_type, source.target_id))
            return any(self._is_erased(*end, position) for end in ends)
        user, request = getattr(source, "user_id", None), getattr(source, "request_id", None)
        until = self._users.get(user, 0) if user else self._sessions.get(getattr(source, "session_id", ""), 0)
        if position < until and request is not None:
            self._requests.add(request)  # clicks name only their request
        return position < until or request in self._requests

    def _is_erased(self, node_type: str, node_id: str, position: int) -> bool:
        return node_type == USER and position < self._users.get(node_id, 0)
