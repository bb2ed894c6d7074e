"""Makes ticks from the timestamps in a file, so that a client's wrong clock cannot close the open windows.

A small step in time is believed at once. A jump waits for events of other clients to confirm it, and the
clock moves only as far as the earliest of them.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import cast

from stream_hucb.events import Click, Event, Impression, Interaction, Rejected, Request, Tick
from stream_hucb.events.models import unchecked

_Timed = Request | Impression | Click | Interaction
_TIMED = frozenset((Request, Impression, Click, Interaction))

_TICKS_PER_WINDOW, _LONGEST_STEP_MS = 60, 1000
_BELIEVED_SHARE_OF_WINDOW = 0.1
# A jump this far takes several witnesses: one page may make a few requests with the same wrong clock.
_FAR_MS, _FAR_WINDOWS, _FAR_WITNESSES = 1_800_000, 3, 8
# At the end of the input nothing can confirm a jump, so only one that is this short is believed.
_LAST_JUMP_MS = 86_400_000
_MOST_HELD = 1000
# After this many events in a row that are far behind the clock, it is the clock that is wrong.
_MOST_BEHIND = 100


def tick_interval(window_ms: float) -> float:
    """The least milliseconds between two ticks."""
    return min(window_ms / _TICKS_PER_WINDOW, _LONGEST_STEP_MS)


def client_of(event: _Timed) -> str:
    """Whose clock dated the event, as far as it says."""
    return event.request_id if not isinstance(event, Interaction) else event.user_id or event.session_id or ""


def _share_a_clock(first: _Timed, other: _Timed) -> bool:
    if type(first) is not Interaction and type(other) is not Interaction:
        return client_of(first) == client_of(other)
    names = ((getattr(first, name, None), getattr(other, name, None)) for name in ("user_id", "session_id"))
    return any(one is not None and one == two for one, two in names)


class _Ticker:
    def __init__(self, window_ms: float, clock: int) -> None:
        # The last tick, in the file's time. Ticks cannot go back, so they may run `_offset` ahead of it.
        self._clock, self._offset = clock, 0
        self._step = tick_interval(window_ms)
        self._believed = window_ms * _BELIEVED_SHARE_OF_WINDOW
        self._far = max(_FAR_MS, _FAR_WINDOWS * window_ms)
        self._held: deque[_Timed] = deque()
        self._given = 0  # how many of the first held events were passed on, and now only bear witness
        self._behind = 0
        # A clock that few events have set is overruled by as few.
        self._witnesses = 0 if clock < 0 else _FAR_WITNESSES

    def passes_over(self, time: int) -> bool:
        """Whether an event at this time has no effect on the clock."""
        return -self._far < time - self._clock < self._step and not self._held and not self._behind

    def admit(self, event: _Timed) -> Iterator[Event]:
        if type(event) is not Interaction:  # which may be history, imported with its own dates
            self._behind = self._behind + 1 if event.timestamp <= self._clock - self._far else 0
        if self._behind == _MOST_BEHIND:
            self._offset, self._clock = self._offset + self._clock - event.timestamp, event.timestamp
            self._behind = 0
        self._held.append(event)
        while self._held and (confirmed := self._confirmed(self._held[0])) is not None:
            yield from self._release_one(confirmed)
        # Never held, since a client may be waiting for the decision before it writes another line.
        # The decision follows from all that users did before it, so that cannot wait either.
        if type(event) is Request:
            yield from (each for each in islice(self._held, self._given, None) if type(each) is not Request)
            self._given = len(self._held)
            yield event

    def _confirmed(self, first: _Timed) -> int | None:
        """How far the clock may move for the first held event; None if it is too early to say."""
        earliest, witnesses = first.timestamp, set()
        if earliest <= self._clock + self._believed:
            return earliest
        for other in islice(self._held, 1, None):
            if not _share_a_clock(first, other):
                earliest = min(earliest, other.timestamp)
                witnesses.add(client_of(other))
                if earliest < self._clock + self._far or len(witnesses) >= self._witnesses:
                    return earliest
        return self._clock if len(self._held) >= _MOST_HELD else None

    def _release_one(self, confirmed: int) -> Iterator[Event]:
        event = self._held.popleft()
        time = min(event.timestamp, confirmed)
        if time >= self._clock + self._step:
            if time >= self._clock + self._far:  # perhaps back to the time that the ticks have kept
                self._offset = max(self._offset + self._clock - time, 0)
            self._clock, self._witnesses = time, min(self._witnesses + 1, _FAR_WITNESSES)
            yield unchecked(Tick, {"type": "tick", "timestamp": time + self._offset})
        if self._given:
            self._given -= 1
        elif type(event) is not Request:
            yield event

    def admit_tick(self, tick: Tick) -> Iterator[Event]:
        while self._held:
            yield from self._release_one(tick.timestamp)
        self._clock, self._witnesses = max(self._clock, tick.timestamp), _FAR_WITNESSES
        yield Tick(timestamp=tick.timestamp + self._offset) if self._offset else tick

    def end(self) -> Iterator[Event]:
        while self._held:
            first = self._held[0]
            is_alone = type(first) is Interaction and all(_share_a_clock(first, each) for each in self._held)
            time = first.timestamp
            believable = self._clock < 0 or time <= self._clock + (self._far if is_alone else _LAST_JUMP_MS)
            yield from self._release_one(time if believable else self._clock)


def with_ticks(
    events: Iterable[Event | Rejected], window_seconds: float, clock: int = -1
) -> Iterator[Event | Rejected]:
    """The events with ticks among them. `clock` is the processor's, if it has run before.

    Changes to the graph often carry old or made-up timestamps, and move nothing.
    """
    ticker = _Ticker(window_seconds * 1000, clock)
    for event in events:
        if type(event) in _TIMED:
            timed = cast(_Timed, event)
            if ticker.passes_over(timed.timestamp):
                yield event
            else:
                yield from ticker.admit(timed)
        elif type(event) is Tick:
            yield from ticker.admit_tick(event)
        else:
            yield event
    yield from ticker.end()
