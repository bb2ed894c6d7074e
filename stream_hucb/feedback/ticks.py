"""Makes ticks from the timestamps in a file, so that no single wrong clock can close the open windows."""

from collections.abc import Iterable, Iterator

from stream_hucb.events import Click, Event, Impression, Rejected, Request, Tick
from stream_hucb.events.models import unchecked

_TICKS_PER_WINDOW = 60
_LONGEST_STEP_MS = 1000
# A jump of up to this share of the window is believed at once.
_BELIEVED_SHARE = 0.1
# At the end of the input nothing can confirm a jump, so only one that is this short is believed.
_LAST_JUMP_MS = 86_400_000
_MOST_HELD = 1000


class _Ticker:
    def __init__(self, window_seconds: float, clock: int) -> None:
        self.clock = clock
        self.step = min(window_seconds * 1000 / _TICKS_PER_WINDOW, _LONGEST_STEP_MS)
        self.believed = window_seconds * 1000 * _BELIEVED_SHARE
        # The events of one request that are far ahead of the clock. Requests among them were let through.
        self.held: list[Event] = []

    def tick(self, time: int) -> list[Event]:
        if time < self.clock + self.step:
            return []
        self.clock = time
        return [unchecked(Tick, {"type": "tick", "timestamp": time})]

    def release(self, confirmed: int) -> list[Event]:
        """The held events, with the clock moving no further than another source has confirmed."""
        released: list[Event] = []
        for event in self.held:
            released += self.tick(min(event.timestamp, confirmed))
            if type(event) is not Request:
                released.append(event)
        self.held = []
        return released

    def admit(self, event: Event) -> list[Event]:
        if isinstance(event, Tick):
            released = self.release(event.timestamp)
            self.clock = max(self.clock, event.timestamp)
            return [*released, event]
        released = []
        if self.held and (_source(event) != _source(self.held[0]) or len(self.held) >= _MOST_HELD):
            released = self.release(event.timestamp if len(self.held) < _MOST_HELD else self.clock)
        if not self.held and event.timestamp <= self.clock + self.believed:
            return [*released, *self.tick(event.timestamp), event]
        self.held.append(event)
        # A client may be waiting for the decision before it writes another line.
        return [*released, event] if type(event) is Request else released

    def end(self) -> list[Event]:
        start = self.clock if self.clock >= 0 else self.held[0].timestamp
        believable = [e.timestamp for e in self.held if e.timestamp <= start + _LAST_JUMP_MS]
        return self.release(max(believable, default=self.clock))


def _source(event: Event) -> str | None:
    return event.request_id if isinstance(event, Request | Impression | Click) else None


def with_ticks(
    events: Iterable[Event | Rejected], window_seconds: float, clock: int = -1
) -> Iterator[Event | Rejected]:
    """The events with ticks among them. `clock` is the processor's, if it has run before.

    A jump in time counts once an event of another request confirms it. Changes to the graph often carry
    old or made-up timestamps, and move nothing.
    """
    ticker = _Ticker(window_seconds, clock)
    for event in events:
        kind = type(event)
        if kind is Request or kind is Impression or kind is Click or kind is Tick:
            if kind is not Tick and not ticker.held and event.timestamp < ticker.clock + ticker.step:  # type: ignore[union-attr]
                yield event
            else:
                yield from ticker.admit(event)  # type: ignore[arg-type]
        else:
            yield event
    if ticker.held:
        yield from ticker.end()
