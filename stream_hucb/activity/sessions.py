"""Anonymous visitors. A session has a row among the users until it logs in, or has been idle for too long."""

from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any

from stream_hucb.activity.activity import Activity
from stream_hucb.config.meta_paths import USER
from stream_hucb.graph.graph import Graph
from stream_hucb.graph.nodes import session_name

# Visitors without a row: no id was given; the id has not been seen.
ANONYMOUS, NEW_USER = -1, -2
_MOST_USERS_PER_SESSION = 8


class Sessions:
    def __init__(self, graph: Graph, activity: Activity, forget: Callable[[int], None]) -> None:
        """`forget` is called with a session's row just before it goes."""
        self._graph, self._users, self._activity, self._forget = graph, graph.users, activity, forget
        self._seen_at: OrderedDict[str, int] = OrderedDict()
        # Who logged in from each session, with the latest timestamp that named both; and the reverse, since
        # erasing a user erases their sessions.
        self._users_of: dict[str, dict[str, int]] = {}
        self._sessions_of: dict[str, set[str]] = {}

    def __len__(self) -> int:
        return len(self._seen_at)

    def find(self, user_id: str | None, session_id: str | None) -> tuple[int, int]:
        """The row that speaks for the visitor, and that of a session which is yet to join it, or -1."""
        user = ANONYMOUS if user_id is None else max(self._users.find(user_id), -1)
        if user >= 0 and session_id is None:
            return user, -1
        session = self._users.find(session_name(session_id)) if session_id in self._seen_at else -1  # type: ignore[arg-type]
        if user >= 0:
            return user, max(session, -1)
        return session if session >= 0 else ANONYMOUS if user_id is None is session_id else NEW_USER, -1

    def row(self, user_id: str | None, session_id: str | None, now: int) -> int:
        """The visitor's row, added if it is new. An erased user's is DELETED."""
        if user_id is not None:
            return self._graph.row(USER, user_id)
        if session_id is None:
            return ANONYMOUS
        self._touch(session_id, now)
        return self._graph.row(USER, session_name(session_id))

    def _touch(self, session_id: str, now: int) -> None:
        self._seen_at[session_id] = now
        self._seen_at.move_to_end(session_id)

    def log_in(self, user_id: str, user: int, session_id: str, timestamp: int, now: int) -> None:
        """The session's history becomes the user's, and the session is empty again."""
        if session_id in self._seen_at and (session := self._users.find(session_name(session_id))) >= 0:
            # A login that comes again must not take what the next person has done since.
            is_retry = 0 < timestamp <= self._users_of.get(session_id, {}).get(user_id, 0)
            if not (is_retry and self._activity.last_acted(session) > timestamp):
                self._activity.move(session, user)
                self._drop_row(session)
        self._touch(session_id, now)
        users = self._users_of.setdefault(session_id, {})
        users[user_id] = max(timestamp, users.get(user_id, 0))
        self._sessions_of.setdefault(user_id, set()).add(session_id)
        if len(users) > _MOST_USERS_PER_SESSION:
            del users[first := next(iter(users))]
            self._part(first, session_id)

    def user_at(self, session_id: str | None, timestamp: int) -> str | None:
        """Whose an event with only this session is, if it has come late: theirs who logged in after it."""
        # The timestamp 0 stands for the time of arrival, which is after every login so far.
        users = self._users_of.get(session_id) if session_id is not None and timestamp else None
        later = [(time, user_id) for user_id, time in users.items() if time > timestamp] if users else None
        return min(later)[1] if later else None

    def has_moved(self, session_id: str | None, key: int) -> bool:
        """Whether a login has given the act with this key to a user."""
        rows = map(self._users.find, self._users_of.get(session_id or "", ()))
        return any(row >= 0 and self._activity.has_act(row, key) for row in rows)

    def _part(self, user_id: str, session_id: str) -> None:
        self._sessions_of[user_id].remove(session_id)
        if not self._sessions_of[user_id]:
            del self._sessions_of[user_id]

    def _drop_row(self, session: int) -> None:
        self._forget(session)
        self._graph.drop_user(session)

    def _end(self, session_id: str) -> None:
        del self._seen_at[session_id]
        for user_id in self._users_of.pop(session_id, ()):
            self._part(user_id, session_id)
        if (session := self._users.find(session_name(session_id))) >= 0:
            self._drop_row(session)

    def erase(self, user_id: str) -> list[str]:
        """End the user's sessions, and return their ids."""
        session_ids = sorted(self._sessions_of.get(user_id, ()))
        for session_id in session_ids:
            self._end(session_id)
        return session_ids

    def expire(self, idle_since: float, most: int) -> None:
        """End up to `most` of the sessions that have been idle since then."""
        for _ in range(most):
            oldest = next(iter(self._seen_at), None)
            if oldest is None or self._seen_at[oldest] > idle_since:
                return
            self._end(oldest)

    def start_clock(self, now: int) -> None:
        """Sessions from before the first tick count as active now."""
        for session_id, time in self._seen_at.items():
            self._seen_at[session_id] = now if time < 0 else min(time, now)

    def state(self) -> dict[str, Any]:
        ids = list(self._seen_at)
        return {
            "ids": ids,
            "seen_at": list(self._seen_at.values()),
            "users": [self._users_of.get(each, {}) for each in ids],
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        for session_id, time, users in zip(state["ids"], state["seen_at"], state["users"], strict=True):
            self._seen_at[session_id] = time
            for user_id, timestamp in users.items():
                self._users_of.setdefault(session_id, {})[user_id] = timestamp
                self._sessions_of.setdefault(user_id, set()).add(session_id)
