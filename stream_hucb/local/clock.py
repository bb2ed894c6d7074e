"""The clock of `serve`: the time of day, put into the journal in steps.

Callers cannot send their clicks while the server is away. So after an outage the clock goes on, but no
window closes until they have had time to send them again.

A step sets off work: windows close, and the graph is brought up to date. Steps shrink while they are costly
and grow while they are cheap, so that this work comes in slices that hold up no call for long.
"""

import time

from stream_hucb.feedback.ticks import tick_interval
from stream_hucb.storage.entries import Progressed

# All feedback comes by one way, which stands where Kafka's partitions do.
_HTTP = ("http",)
_SLICE_SECONDS = 0.001
_SHORTEST_STEP_MS, _CAUTIOUS_STEP_MS = 1, 8
# A step in milliseconds, times the open windows, stays below this.
_CAUTION = 1_000_000
# A step that comes this late shows that the process stood still, or that the machine slept.
_OUTAGE_MS = 2000


def _steady_ms() -> int:
    return time.monotonic_ns() // 1_000_000


class Clock:
    """`stored` is the state's clock. This one never goes back, even if the machine's does."""

    def __init__(self, stored: int, window_seconds: float) -> None:
        self.set_window(window_seconds)
        self._step, self._behind = _CAUTIOUS_STEP_MS, False
        self._ahead_of_steady = stored - _steady_ms()
        self._time = self._due = self._follow_the_machine()
        # How far feedback is known to be complete, and until when that stays as it is.
        self._complete = self._time if stored < 0 else stored
        self._held_until = 0.0 if stored < 0 else self._time + self._window_ms

    def set_window(self, seconds: float) -> None:
        self._window_ms = seconds * 1000
        self._longest_step = max(int(tick_interval(self._window_ms)), _SHORTEST_STEP_MS)

    def now(self) -> int:
        """Epoch milliseconds."""
        return time.monotonic_ns() // 1_000_000 + self._ahead_of_steady

    def step(self) -> list[Progressed]:
        """The entries to apply now. Then call `rest`."""
        now = self._follow_the_machine()
        if (outage := now - self._due) > _OUTAGE_MS:
            self._time, self._held_until = now, max(self._held_until, now + min(outage, self._window_ms))
        # Twice the pause before it, so that waking late does not leave the clock behind.
        stride = 2 * self._step
        self._time = min(now, self._time + stride)
        if now < self._held_until:
            self._behind = self._time < now
            return [Progressed(self._time, (), _HTTP, _HTTP)]
        self._complete = min(self._time, self._complete + stride)
        self._behind = self._complete < now
        entries = [Progressed(self._complete, _HTTP, _HTTP, _HTTP)]
        if self._complete < self._time:
            entries.append(Progressed(self._time, (), _HTTP, _HTTP))
        return entries

    def rest(self, cost_seconds: float, open_windows: int) -> float:
        """Given what the last step cost, the seconds to wait before the next."""
        now = self.now()
        # The further behind the clock is, the more a step may cost, so that it always catches up.
        if cost_seconds > _SLICE_SECONDS * (1 + (now - self._time) / 1000):
            self._step = max(self._step // 2, _SHORTEST_STEP_MS)
        else:
            self._step *= 2
        if self._behind:
            pause = max(cost_seconds, _SLICE_SECONDS)
        else:
            # With many windows open, the step at which they begin to close must already be small.
            cautious = max(_CAUTION // (open_windows + 1), _CAUTIOUS_STEP_MS)
            self._step = min(self._step, self._longest_step, cautious)
            pause = self._step / 1000
        self._due = now + int(pause * 1000)
        return pause

    def expect_work(self) -> None:
        """Much has just changed, so the next step should be small."""
        self._step = min(self._step, _CAUTIOUS_STEP_MS)

    def _follow_the_machine(self) -> int:
        self._ahead_of_steady = max(self._ahead_of_steady, time.time_ns() // 1_000_000 - _steady_ms())
        return self.now()
