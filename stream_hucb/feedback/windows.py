"""Where a request id is in its life: decided, shown and waiting for clicks, or closed.

An impression opens a window and only the clock closes it, since closing on a click would let good news
arrive first. A click that comes before its impression is parked. A closed round is held a while longer, to
answer a repeated request and to say whose a late click is. Everything here expires.

What a visitor saw or clicked does not wait for the window: `decide`, `show` and `click` report it as a
`Noticed`, once for each round and item. A click is reported as soon as its item is known to be shown or
decided. If nobody knows yet whose the round is, the report names no visitor, and a `Claimed` follows.
"""

import logging
import math
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import msgspec

from stream_hucb.config.core import FeedbackSettings
from stream_hucb.events.fields import MAX_SLOTS
from stream_hucb.feedback.clock import Clock
from stream_hucb.feedback.closed_ids import ClosedIds
from stream_hucb.feedback.held import HeldRounds
from stream_hucb.feedback.joining import (
    CLOSED,
    DECIDED,
    OPEN,
    PARKED,
    Claimed,
    Refused,
    Round,
    is_ours,
    part_of,
    rows_of,
    slate_of,
)
from stream_hucb.feedback.schedule import Schedule
from stream_hucb.kernels.hashing import text_key
from stream_hucb.storage.entries import Clicked, Closed, Decided, Noticed, Shown

log = logging.getLogger(__name__)

_MOST_PER_WINDOW = 2 * MAX_SLOTS
_NOBODY = (None, None)
_USUALLY_SHOWN_WITHIN_MS = 10_000
_EVICTIONS_PER_WARNING = 100_000
_EVICTED = (
    "More than %d decisions wait for an impression, so the oldest are forgotten (%d so far). If one is shown "
    "after all, its outcome has no probabilities. Raise feedback.max_open_windows."
)


class Windows:
    """`note` gives the policy's notes on another system's slate: a row of bytes for each of its items."""

    def __init__(self, settings: FeedbackSettings, note: Callable[[Closed], bytes] | None = None) -> None:
        self.clock = Clock()
        # For the owner to report and clear.
        self.refused: list[Refused] = []
        self.open_count = 0
        # How many decisions the cap has pushed out, in all.
        self.evicted_decisions = 0
        self._unshown_decisions = 0
        self._note = note
        self._rounds, self._closed_ids = HeldRounds(), ClosedIds()
        self._schedules = {name: Schedule() for name in ("decided", "parked", "opened", "closed")}
        self._decided_at, self._parked_at, self._opened_at, self._closed_at = self._schedules.values()
        self.reconfigure(settings)

    def reconfigure(self, settings: FeedbackSettings) -> None:
        """The new times hold for the rounds that are already here too."""
        self._window_ms = window_ms = settings.window_seconds * 1000
        self._decision_ms = max(settings.decision_seconds * 1000, window_ms)
        self._held_after_closing_ms = max(self._decision_ms - window_ms, window_ms / 2)
        self._closed_ms = max(settings.closed_seconds * 1000, window_ms)
        self._shown_on_decision = settings.shown_on == "decision"
        self._most_open = settings.max_open_windows

    def keep_at_hand(self, rounds: float) -> None:
        """Leave this many of the latest rounds unpacked, which trades memory for time."""
        self._rounds.most_recent = rounds

    def decision(self, request_id: str) -> Decided | None:
        """The answer that this request got, if it is held. Its details and notes go as its window closes."""
        held = self._rounds.read(text_key(request_id, 0))
        return None if held is None else held.decided

    def is_open(self, request_id: str) -> bool:
        held = self._rounds.read(text_key(request_id, 0))
        return held is not None and held.phase == OPEN

    def decide(self, decided: Decided) -> Noticed | None:
        """Remember a decision. The first one for a request id stands."""
        if self._unshown_decisions >= self._most_open:
            self._evict()
        key = text_key(decided.request_id, 0)
        held = self._rounds.edit(key)
        if held is None:
            held = self._rounds.add(key, Round(DECIDED))
        elif held.decided is not None:
            return None
        visitor = held.visitor() if held.shown else _NOBODY
        held.decided = decided
        opens = self._shown_on_decision and bool(decided.items)
        if held.phase < OPEN:
            self._unshown_decisions += 1
            if opens and key not in self._closed_ids:
                self._open(key, held, decided.at)
            else:
                self._decided_at.add(decided.at, key)
                if not held.clicks:
                    return None
        earlier = _items_of(held.shown) if held.shown else ()
        return self._notice(held, visitor, earlier, decided.items if opens and held.phase == OPEN else ())

    def show(self, shown: Shown) -> Noticed | None:
        """Open the window, or add tiles to it."""
        key = text_key(shown.request_id, 0)
        held = self._rounds.edit(key)
        earlier: tuple[str, ...] = ()
        if held is not None and held.phase == OPEN:
            if any(_repeats(shown, other) for other in held.shown):
                return None
            if len(held.shown) >= _MOST_PER_WINDOW:
                self.refused.append(Refused("crowded_window", shown))
                return None
            earlier = _items_of(held.sources() if self._shown_on_decision else held.shown)
        elif key in self._closed_ids or (held is not None and held.phase == CLOSED):
            self.refused.append(Refused("late_impression", shown))
            return None
        else:
            held = held or self._rounds.add(key, Round(DECIDED))
            self._open(key, held, shown.at)
        visitor = held.visitor() if earlier or held.counted else None
        held.shown += (shown,)
        return self._notice(held, visitor, earlier, shown.items)

    def click(self, click: Clicked) -> Noticed | None:
        """A late click is refused, and is still reported if its round is held."""
        key = text_key(click.request_id, 0)
        held = self._rounds.edit(key)
        if held is None or held.phase not in (OPEN, PARKED):
            if key in self._closed_ids or (held is not None and held.phase == CLOSED):
                self.refused.append(Refused("late_click", click))
                return None if held is None else _notice_click(held, click)
            held = held or self._rounds.add(key, Round(PARKED))
            held.phase = PARKED
            self._parked_at.add(click.at, key)
        return _notice_click(held, click) if self._keep(held, click) else None

    def _open(self, key: int, held: Round, at: int) -> None:
        held.phase = OPEN
        self.open_count += 1
        self._unshown_decisions -= held.decided is not None
        self._opened_at.add(at, key)

    def _keep(self, held: Round, click: Clicked) -> bool:
        """One click an item, the one with the highest reward; and one dislike, which has a negative one."""
        others = held.clicks
        if others:
            alike = [o for o in others if o.item_id == click.item_id and (o.reward < 0) == (click.reward < 0)]
            if alike and alike[0].reward >= click.reward:
                return False
            others = tuple(other for other in others if other not in alike)
            if len(others) >= _MOST_PER_WINDOW:
                self.refused.append(Refused("crowded_window", click))
                return False
        held.clicks = (*others, click)
        return True

    def _notice(
        self,
        held: Round,
        visitor_before: tuple[str | None, str | None] | None,
        earlier: tuple[str, ...],
        items: tuple[str, ...],
    ) -> Noticed | None:
        """A decision or an impression has joined the round: it shows `items`, after the `earlier` ones."""
        visitor = user_id, session_id = held.visitor()
        if earlier or len(items) > 1:
            items = tuple([item for item in dict.fromkeys(items) if item not in earlier])
        renamed = visitor_before is not None and visitor != visitor_before and bool(earlier or held.counted)
        if self._note is not None and held.phase == OPEN and (items or renamed) and not is_ours(held):
            _take_notes(held, self._note, (*earlier, *items) if renamed else items)
        counted = held.counted
        clicks = _count(held, held.clicks) if held.clicks else ()
        timestamp = (held.decided or held.shown[0]).timestamp
        if renamed and visitor_before == _NOBODY:
            earlier_clicks = tuple(click for click in held.clicks if _mark(click) in counted)
            return Claimed(user_id, session_id, timestamp, items, clicks, earlier, earlier_clicks)
        return Noticed(user_id, session_id, timestamp, items, clicks) if items or clicks or renamed else None

    def advance(self, earliest: float, latest: float) -> list[Closed]:
        """Act on the clock, which has moved. What came since it last did came between the two times."""
        for schedule in (self._decided_at, self._opened_at, self._parked_at):
            schedule.settle(earliest, latest)
        clock = self.clock
        complete = min(clock.clicks_complete, clock.impressions_complete)
        # Tiles may still be on their way, so impressions must be complete too, unless we hold them back.
        closable = complete if self.open_count < self._most_open else clock.clicks_complete
        closed = self._close(closable - self._window_ms, clock.impressions_complete - self._window_ms)
        self._closed_at.settle(clock.now, clock.now)
        self._decided_at.sift(clock.now - _USUALLY_SHOWN_WITHIN_MS, self._are_unshown)
        if keys := self._decided_at.until(clock.impressions_complete - self._decision_ms):
            self._forget_decisions(keys)
        if keys := self._closed_at.until(complete - self._held_after_closing_ms):
            self._rounds.drop(keys, CLOSED)
        self._closed_ids.advance(clock.now, complete, self._closed_ms)
        return closed

    def flush(self) -> list[Closed]:
        """Close every window, as at the end of a log."""
        for schedule in (self._opened_at, self._parked_at):
            schedule.settle(self.clock.now, math.inf)
        return self._close(math.inf, math.inf)

    def _close(self, opened_by: float, parked_by: float) -> list[Closed]:
        slates = {}
        if keys := self._opened_at.until(opened_by):
            slates = self._rounds.close(keys, self.refused)
            self.open_count -= len(slates)
            self._closed_ids.add(list(slates))
            self._closed_at.extend(self.clock.now, list(slates))
        for key, held in self._parked(self._parked_at.until(parked_by)):
            self.refused.extend(Refused("orphan_click", click) for click in held.clicks)
            held.phase, held.clicks = DECIDED, ()
            if held.decided is None:
                self._rounds.drop([key], DECIDED)
        return list(slates.values())

    def _parked(self, keys: list[int]) -> Iterator[tuple[int, Round]]:
        """Those in which clicks wait for an impression, to be changed."""
        for key, phase in zip(keys, keys and self._rounds.phases(keys), strict=True):
            if phase == PARKED and (held := self._rounds.edit(key)) is not None:
                yield key, held

    def _are_unshown(self, keys: list[int]) -> list[bool]:
        return [phase in (DECIDED, PARKED) for phase in self._rounds.phases(keys)]

    def _forget_decisions(self, keys: list[int]) -> int:
        """Let go of those that were never shown, and say how many they were."""
        count = self._rounds.drop(keys, DECIDED)
        for _, held in self._parked(keys):
            if held.decided is not None:
                held.decided, count = None, count + 1
        self._unshown_decisions -= count
        return count

    def _evict(self) -> None:
        while self._unshown_decisions >= self._most_open:
            if self._forget_decisions(self._decided_at.oldest()):
                self.evicted_decisions += 1
                if self.evicted_decisions % _EVICTIONS_PER_WARNING == 1:
                    log.warning(_EVICTED, self._most_open, self.evicted_decisions)

    def erase(self, user_id: str, session_ids: Collection[str] = ()) -> None:
        """Drop unlearned the rounds that name the user, and those of these sessions that name no other."""
        for held in self._rounds.naming([user_id, *session_ids]):
            sources = held.sources()
            users = {source.user_id for source in sources}
            in_session = any(source.session_id in session_ids for source in sources)
            if user_id in users or (in_session and users == {None}):
                self.discard(sources[0].request_id)

    def discard(self, request_id: str) -> None:
        """Drop the round unlearned, and take no more feedback for it."""
        key = text_key(request_id, 0)
        if (held := self._rounds.read(key)) is not None:
            self.open_count -= held.phase == OPEN
            self._unshown_decisions -= held.phase < OPEN and held.decided is not None
            self._rounds.drop([key], held.phase)
        self._closed_ids.add([key])

    def state(self) -> dict[str, Any]:
        return {
            "clock": msgspec.to_builtins(self.clock),
            "open": self.open_count,
            "unshown_decisions": self._unshown_decisions,
            "evicted_decisions": self.evicted_decisions,
            "rounds": self._rounds.state(),
            "schedules": {name: schedule.state() for name, schedule in self._schedules.items()},
            "closed_ids": self._closed_ids.state(),
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        """Fill new windows from what `state` gave."""
        self.clock = msgspec.convert(state["clock"], Clock)
        self.open_count, self._unshown_decisions = state["open"], state["unshown_decisions"]
        self.evicted_decisions = state["evicted_decisions"]
        self._rounds.restore(state["rounds"])
        for name, schedule in self._schedules.items():
            schedule.restore(state["schedules"][name])
        self._closed_ids.restore(state["closed_ids"])


def warm_up() -> None:
    """Compile or load every kernel that windows use. Some first run only once many rounds are held."""
    settings = FeedbackSettings()
    windows, restored = Windows(settings), Windows(settings)
    windows.show(Shown("shown", "user", 0, 0, ("item",)))
    windows.decide(Decided("unshown", "user", 0, 0, (), (), (), "", 0, b"", False, (), None))
    restored.restore(windows.state())
    restored.erase("user")
    windows.clock.tick(2**40)
    windows.advance(0, 0)
    windows.click(Clicked("shown", "item", 0, 0, 1.0))


def _items_of(sources: tuple[Decided | Shown, ...]) -> tuple[str, ...]:
    return tuple({item: None for source in sources for item in source.items})


def _mark(click: Clicked) -> str:
    """What `Round.counted` knows it by. A click, a dislike and a reward of 0 are each reported once."""
    return click.item_id if click.reward > 0 else f"{click.item_id}\0{click.reward < 0}"


def _count(held: Round, clicks: tuple[Clicked, ...]) -> tuple[Clicked, ...]:
    """The clicks that count from now on."""
    counting: tuple[Clicked, ...] = ()
    for click in clicks:
        for source in held.sources():
            if click.item_id in source.items and _mark(click) not in held.counted:
                held.counted += (_mark(click),)
                counting += (click,)
    return counting


def _notice_click(held: Round, click: Clicked) -> Noticed | None:
    if not (clicks := _count(held, (click,))):
        return None
    return Noticed(*held.visitor(), (held.decided or held.shown[0]).timestamp, (), clicks)


def _take_notes(held: Round, note: Callable[[Closed], bytes], items: tuple[str, ...]) -> None:
    slate = slate_of(held)
    if not set(items).isdisjoint(slate.items):
        slate = part_of(slate, items)
        if notes := note(slate):
            rows = zip(slate.items, rows_of(notes, len(slate.items)), strict=True)
            held.notes = tuple((dict(held.notes) | dict(rows)).items())


def _repeats(shown: Shown, earlier: Shown) -> bool:
    same_tiles = shown.items == earlier.items
    return (
        same_tiles and msgspec.structs.replace(shown, timestamp=earlier.timestamp, at=earlier.at) == earlier
    )
