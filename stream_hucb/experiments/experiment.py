"""Who is in which variant, and what each variant's users have done since their first decision.

A member is a user or a session, known here only by a hash. A session that logs in hands its membership to
the user, unless the user has one already: then it ends as an expired session does, and stays in the totals.
Merging the two only when their variants agree would favour the variant with the largest share.
"""

from bisect import bisect_right
from collections import OrderedDict
from collections.abc import Iterable, Mapping
from itertools import accumulate
from typing import Any

import msgspec
import numpy as np

from stream_hucb.config.experiment import CLICK_GOAL, ExperimentSettings
from stream_hucb.graph.nodes import session_name
from stream_hucb.kernels.hashing import text_key
from stream_hucb.storage.entries import Clicked, Decided, Interacted

_KEYS = 2**63
_REMEMBERED_ACTS = 16
_FIRST_PAUSE_MS, _MOST_MARKS = 10_000, 100


class _Member(msgspec.Struct, gc=False):
    variant: int
    # The first decision's timestamp. What was done before it is not the variant's doing.
    since: int
    goal: float = 0.0
    # The latest acts that counted. A history forgets them, and takes none on a deleted item.
    acts: tuple[int, ...] = ()


class Experiment:
    """`position` is where in the journal it began. A decision from an earlier state is no part of it."""

    def __init__(self, settings: ExperimentSettings, position: int, now: int) -> None:
        self.settings, self._position, self.started = settings, position, now
        self._numbers = {variant.name: number for number, variant in enumerate(settings.variants)}
        *ends, whole = accumulate(variant.share for variant in settings.variants)
        self._borders = [int(_KEYS * end / whole) for end in ends]
        self._seed = text_key(settings.name, 0)
        self._members: dict[int, _Member] = {}
        # Longest idle first: when each session was last seen, and the member that it speaks for.
        self._sessions: OrderedDict[int, tuple[int, int]] = OrderedDict()
        # For each variant: its members, and the sums of their goals and of those goals' squares.
        self.totals = [[0.0, 0.0, 0.0] for _ in settings.variants]
        self.slates = [0] * len(settings.variants)
        # The totals at earlier times, ever further apart.
        self.marks: list[tuple[int, list[list[float]]]] = []
        self._now, self._pause = now, _FIRST_PAUSE_MS

    def _user_key(self, user_id: str) -> int:
        return text_key(user_id, self._seed)

    def _session_key(self, session_id: str) -> int:
        return self._user_key(session_name(session_id))

    def _key(self, user_id: str | None, session_id: str | None) -> int | None:
        """The member that the visitor is, or would become."""
        if user_id is not None:
            return self._user_key(user_id)
        if session_id is None:
            return None
        key = self._session_key(session_id)
        _, owner = self._sessions.get(key, (0, key))
        return owner if owner in self._members else key

    def variant_of(self, user_id: str | None, session_id: str | None) -> int:
        """Changes nothing. A visitor with neither id gets the control."""
        if (key := self._key(user_id, session_id)) is None:
            return 0
        member = self._members.get(key)
        if member is None and session_id is not None:
            member = self._members.get(self._session_key(session_id))
        return bisect_right(self._borders, key) if member is None else member.variant

    def enrol(self, decided: Decided) -> None:
        key, variant = (
            self._key(decided.user_id, decided.session_id),
            self._numbers.get(decided.variant or ""),
        )
        if key is None or variant is None or decided.model_version < self._position:
            return
        if key not in self._members:
            self._members[key] = _Member(variant, min(decided.timestamp, decided.at))
            self.totals[variant][0] += 1
        self._touch(decided.session_id, key)

    def log_in(self, user_id: str, session_id: str) -> None:
        key = self._user_key(user_id)
        if (member := self._members.pop(self._session_key(session_id), None)) is not None:
            self._members.setdefault(key, member)
        if key in self._members:
            self._touch(session_id, key)
        else:
            self._sessions.pop(self._session_key(session_id), None)

    def _touch(self, session_id: str | None, owner: int) -> None:
        if session_id is not None:
            self._sessions[key := self._session_key(session_id)] = self._now, owner
            self._sessions.move_to_end(key)

    def _active(self, user_id: str | None, session_id: str | None) -> _Member | None:
        if (key := self._key(user_id, session_id)) is None or key not in self._members:
            return None
        self._touch(session_id, key)
        return self._members[key]

    def count_clicks(self, user_id: str | None, session_id: str | None, clicks: Iterable[Clicked]) -> None:
        if (member := self._active(user_id, session_id)) is not None:
            self._set_goal(member, member.goal + sum(click.reward > 0 for click in clicks))

    def count_act(self, act: Interacted, may_be_new: bool) -> None:
        member = self._active(act.user_id, act.session_id)
        if member is None or not may_be_new or act.kind != self.settings.goal or act.kind == CLICK_GOAL:
            return
        key = text_key(f"{act.item_id} {act.event_id or (act.value, act.timestamp)}", 0)
        if key not in member.acts and not 0 < act.timestamp < member.since:
            member.acts = (key, *member.acts)[:_REMEMBERED_ACTS]
            self._set_goal(member, member.goal + act.value)

    def count_slate(self, variant: str | None) -> None:
        if variant in self._numbers:
            self.slates[self._numbers[variant]] += 1

    def _set_goal(self, member: _Member, goal: float) -> None:
        totals = self.totals[member.variant]
        totals[1] += goal - member.goal
        totals[2] += goal**2 - member.goal**2
        member.goal = goal

    def erase(self, user_id: str, session_ids: Iterable[str]) -> None:
        for key in (self._user_key(user_id), *map(self._session_key, session_ids)):
            self._sessions.pop(key, None)
            if (member := self._members.pop(key, None)) is not None:
                self._set_goal(member, 0.0)
                self.totals[member.variant][0] -= 1

    def advance(self, now: int, idle_ms: float, most_ended: int) -> None:
        """The clock has moved: let idle sessions go, and mark the totals if it is time."""
        sessions, self._now = self._sessions, now
        if self.started < 0:
            self.started = now
            sessions.update({key: (now, owner) for key, (_, owner) in sessions.items()})
        for _ in range(min(most_ended, len(sessions))):
            if next(iter(sessions.values()))[0] > now - idle_ms:
                break
            self._members.pop(sessions.popitem(last=False)[0], None)
        if now >= (self.marks[-1][0] if self.marks else self.started) + self._pause:
            self.marks.append((now, [row.copy() for row in self.totals]))
            if len(self.marks) >= _MOST_MARKS:
                del self.marks[::2]
                self._pause = max(self._pause, (now - self.started) // len(self.marks))

    def state(self) -> dict[str, Any]:
        members = self._members.values()
        return {
            "progress": [self._position, self.started, self._now, self._pause],
            "totals": self.totals,
            "slates": self.slates,
            "marks": self.marks,
            "keys": np.array(list(self._members), np.int64),
            "variants": np.array([member.variant for member in members], np.uint8),
            "since": np.array([member.since for member in members], np.int64),
            "goals": np.array([member.goal for member in members], np.float64),
            "acts": np.array(
                [(key, act) for key, each in self._members.items() for act in each.acts], np.int64
            ),
            "sessions": np.array([(key, *seen) for key, seen in self._sessions.items()], np.int64),
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        self._position, self.started, self._now, self._pause = state["progress"]
        self.totals, self.slates = state["totals"], state["slates"]
        self.marks = [(time, totals) for time, totals in state["marks"]]
        members = map(
            _Member, *(state[name].tolist() for name in ("variants", "since", "goals")), strict=True
        )
        self._members = dict(zip(state["keys"].tolist(), members, strict=True))
        for key, act in state["acts"].tolist():
            self._members[key].acts += (act,)
        self._sessions = OrderedDict((key, (time, owner)) for key, time, owner in state["sessions"].tolist())
