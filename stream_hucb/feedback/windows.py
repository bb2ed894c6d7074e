"""Where a request id is in its life: decided, shown and waiting for clicks, or closed.

An impression opens a window and only the clock closes it, since closing on a click would let good news
arrive first. A click that comes before its impression is parked. Everything here expires.
"""

import math
from collections import deque
from collections.abc import Mapping
from typing import Any

import msgspec

from stream_hucb.config.core import FeedbackSettings
from stream_hucb.events.fields import MAX_SLOTS
from stream_hucb.feedback.clock import Clock, Timeline
from stream_hucb.feedback.rounds import Refused, Window, close
from stream_hucb.storage.entries import Clicked, Closed, Decided, Shown, pack

_MOST_PER_WINDOW = 2 * MAX_SLOTS
_UNDATED = -1


class Windows:
    def __init__(self, settings: FeedbackSettings) -> None:
        self.clock = Clock()
        self.decisions: dict[str, Decided] = {}
        self.open: dict[str, Window] = {}
        # For the owner to report and clear.
        self.refused: list[Refused] = []
        self._parked: dict[str, tuple[Clicked, ...]] = {}
        self._closed: set[str] = set()
        self._closings: deque[tuple[int, list[str]]] = deque()
        self._decided_at, self._opened_at, self._parked_at = Timeline(), Timeline(), Timeline()
        self._window_ms = settings.window_seconds * 1000
        self._decision_ms = max(settings.decision_seconds * 1000, self._window_ms)
        self._closed_ms = max(settings.closed_seconds * 1000, self._window_ms)
        self._shown_on_decision = settings.shown_on == "decision"
        self._most_open = settings.max_open_windows

    def decide(self, decided: Decided) -> Window | None:
        """Remember a decision. Returns the window that it opens, if any."""
        request_id = decided.request_id
        if request_id in self.decisions:
            return None
        while len(self.decisions) >= self._most_open:
            self.decisions.pop(self._decided_at.oldest(), None)
        self.decisions[request_id] = decided
        self._decided_at.fresh.append((decided.at, request_id))
        if (
            self._shown_on_decision
            and decided.items
            and not (request_id in self.open or request_id in self._closed)
        ):
            return self._open(request_id, decided.at, ())
        return None

    def show(self, shown: Shown) -> Window | None:
        """Returns the window, unless the impression adds nothing to it."""
        window = self.open.get(shown.request_id)
        if window is None:
            if shown.request_id not in self._closed:
                return self._open(shown.request_id, shown.at, (shown,))
            self.refused.append(Refused("late_impression", shown))
        elif any(_repeats(shown, earlier) for earlier in window.shown):
            pass
        elif len(window.shown) < _MOST_PER_WINDOW:
            window.shown += (shown,)
            return window
        else:
            self.refused.append(Refused("crowded_window", shown))
        return None

    def _open(self, request_id: str, at: int, shown: tuple[Shown, ...]) -> Window:
        window = Window(self.decisions.get(request_id), shown, self._parked.pop(request_id, ()))
        self.open[request_id] = window
        self._opened_at.fresh.append((at, request_id))
        return window

    def click(self, click: Clicked) -> Window | None:
        """Returns the window, if it is open."""
        request_id = click.request_id
        window = self.open.get(request_id)
        if window is not None:
            window.clicks = self._with_click(window.clicks, click) if window.clicks else (click,)
        elif request_id in self._closed:
            self.refused.append(Refused("late_click", click))
        else:
            if request_id not in self._parked:
                self._parked_at.fresh.append((click.at, request_id))
            self._parked[request_id] = self._with_click(self._parked.get(request_id, ()), click)
        return window

    def _with_click(self, clicks: tuple[Clicked, ...], click: Clicked) -> tuple[Clicked, ...]:
        """One click an item: the one with the highest reward."""
        if any(other.item_id == click.item_id and other.reward >= click.reward for other in clicks):
            return clicks
        others = tuple(other for other in clicks if other.item_id != click.item_id)
        if len(others) < _MOST_PER_WINDOW:
            return (*others, click)
        self.refused.append(Refused("crowded_window", click))
        return clicks

    def advance(self, earliest: float, latest: float) -> list[Closed]:
        """Act on the clock, which has moved. What came since it last did came between the two times."""
        for timeline in (self._decided_at, self._opened_at, self._parked_at):
            timeline.settle(earliest, latest)
        clock = self.clock
        # Tiles may still be on their way, so impressions must be complete too, unless we hold them back.
        complete = clock.clicks_complete
        if len(self.open) < self._most_open:
            complete = min(complete, clock.impressions_complete)
        closed = self._close(complete - self._window_ms, clock.impressions_complete - self._window_ms)
        for request_id in self._decided_at.until(clock.impressions_complete - self._decision_ms):
            self.decisions.pop(request_id, None)
        if self._closings and self._closings[-1][0] == _UNDATED:
            self._closings[-1] = clock.now, self._closings[-1][1]
        forgettable = min(clock.clicks_complete, clock.impressions_complete) - self._closed_ms
        while self._closings and self._closings[0][0] < forgettable:
            self._closed.difference_update(self._closings.popleft()[1])
        return closed

    def flush(self) -> list[Closed]:
        for timeline in (self._opened_at, self._parked_at):
            timeline.settle(self.clock.now, math.inf)
        return self._close(math.inf, math.inf)

    def _close(self, opened_by: float, parked_by: float) -> list[Closed]:
        closed = [
            close(window, None if window.decided else self.decisions.get(request_id), self.refused)
            for request_id in self._opened_at.until(opened_by)
            if (window := self.open.pop(request_id, None)) is not None
        ]
        if closed:
            self._seal([slate.request_id for slate in closed])
        for request_id in self._parked_at.until(parked_by):
            self.refused.extend(Refused("orphan_click", click) for click in self._parked.pop(request_id, ()))
        return closed

    def _seal(self, request_ids: list[str]) -> None:
        """Take no more feedback for these ids. The next tick dates this, since the last may be long ago."""
        self._closed.update(request_ids)
        if not self._closings or self._closings[-1][0] != _UNDATED:
            self._closings.append((_UNDATED, []))
        self._closings[-1][1].extend(request_ids)

    def erase(self, user_ids: set[str]) -> None:
        """Drop the users' decisions and windows unlearned."""
        decided = [name for name, entry in self.decisions.items() if entry.user_id in user_ids]
        opened = [name for name, window in self.open.items() if window.user_id in user_ids]
        for request_id in decided + opened:
            self.discard(request_id)

    def discard(self, request_id: str) -> None:
        for table in (self.decisions, self.open, self._parked):
            table.pop(request_id, None)
        self._seal([request_id])

    def state(self) -> dict[str, Any]:
        # Sorted, so that it does not show which erasures shared a scan.
        closings = [(time, sorted(set(request_ids))) for time, request_ids in self._closings]
        tables = (list(self.decisions.values()), self.open, self._parked, closings, self.clock)
        timelines = (self._decided_at, self._opened_at, self._parked_at)
        return {"tables": pack(tables), "timelines": [timeline.state() for timeline in timelines]}

    def restore(self, state: Mapping[str, Any]) -> None:
        decisions, self.open, self._parked, closings, self.clock = msgspec.msgpack.decode(
            state["tables"], type=_Tables
        )
        self.decisions = {decided.request_id: decided for decided in decisions}
        self._closings.extend(closings)
        for _, request_ids in closings:
            self._closed.update(request_ids)
        timelines = (self._decided_at, self._opened_at, self._parked_at)
        for timeline, saved in zip(timelines, state["timelines"], strict=True):
            timeline.restore(saved)


_Tables = tuple[
    list[Decided], dict[str, Window], dict[str, tuple[Clicked, ...]], list[tuple[int, list[str]]], Clock
]


def _repeats(shown: Shown, earlier: Shown) -> bool:
    same_tiles = shown.items == earlier.items
    return (
        same_tiles and msgspec.structs.replace(shown, timestamp=earlier.timestamp, at=earlier.at) == earlier
    )
