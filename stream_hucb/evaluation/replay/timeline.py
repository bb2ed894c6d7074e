"""Joins a log's events into rounds, with the windows that serving uses.

The log is read ahead, so that a round is whole by the time a policy meets its request. The policy still
meets everything in the log's own order, and learns a round only when its window closes.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from stream_hucb.config.core import FeedbackSettings
from stream_hucb.entries import Clicked, Decided, Details, Shown, Ticked, pack
from stream_hucb.evaluation.logs.health import Health
from stream_hucb.evaluation.logs.ordering import Timed
from stream_hucb.evaluation.logs.rounds import shown_and_rewarded
from stream_hucb.evaluation.replay.rounds import Round
from stream_hucb.events import (
    Click,
    Decision,
    Edge,
    Impression,
    Node,
    Outcome,
    Rejected,
    Request,
    parse_event,
    reject,
)
from stream_hucb.feedback import Closed
from stream_hucb.feedback.ticks import tick_interval
from stream_hucb.feedback.windows import Windows

_BATCH = 256
_NO_DETAILS = pack(Details())


class Showing(msgspec.Struct, gc=False):
    """The moment at which a round's window opened."""

    round: Round
    at: int


Step = Round | Showing | Ticked | Node | Edge


class Timeline:
    def __init__(self, settings: FeedbackSettings, uniform: bool, health: Health) -> None:
        self._windows = Windows(settings)
        self._uniform, self._health = uniform, health
        self._interval = tick_interval(settings.window_seconds * 1000)
        self._patience = max(settings.decision_seconds, settings.window_seconds) * 1000
        self._rounds: dict[str, Round] = {}
        self._held: deque[Step] = deque()
        self._ready: list[Step] = []

    def steps(self, events: Iterable[Timed]) -> Iterator[list[Step]]:
        """The log as batches of steps. Requests that were never shown are left out."""
        takers: dict[type, Any] = {
            Request: self._request,
            Decision: self._decision,
            Impression: self._impression,
            Click: self._click,
            Outcome: self._outcome,
        }
        next_tick = 0.0
        for time, event in events:
            take = takers.get(type(event))
            if take is None:
                self._health.counts["edges"] += 1
                (self._held or self._ready).append(event)  # type: ignore[arg-type]
            else:
                if time >= next_tick:
                    next_tick = time + self._interval
                    self._tick(time)
                take(event)
            if len(self._ready) >= _BATCH:
                yield self._ready
                self._ready = []
        self._health.counts["open_at_end"] = len(self._windows.open)
        self._finish(self._windows.flush())
        self._release(float("inf"))
        yield self._ready

    def _tick(self, time: int) -> None:
        windows = self._windows
        before = windows.clock.now
        windows.clock.tick(time)
        self._finish(windows.advance(before, time))
        self._held.append(Ticked(time))
        self._release(time - self._patience)

    def _finish(self, closed: list[Closed]) -> None:
        counts = self._health.counts
        for slate in closed:
            found = self._rounds.pop(slate.request_id)
            counts[found.complete(slate, self._uniform)] += 1
            if found.request is not None and found.request.candidates is None:
                counts["no_candidates"] += 1
            if any(slate.rewards):
                counts["joined"] += len(slate.rewards) - slate.rewards.count(0.0)
        counts["rounds"] += len(closed)
        while self._windows.refused:
            self._health.reject(self._windows.refused.pop(0).rejected())

    def _release(self, given_up: float) -> None:
        held, ready = self._held, self._ready
        while held:
            step = held[0]
            if type(step) is Round and step.slate is None:
                if step.is_open or step.at > given_up:
                    return
                del self._rounds[step.request_id]
                self._health.counts["never_shown"] += 1
                held.popleft()
            else:
                ready.append(held.popleft())

    def _round(self, request_id: str, at: int) -> Round:
        found = self._rounds.get(request_id)
        if found is None:
            found = self._rounds[request_id] = Round(request_id, at)
            self._held.append(found)
        return found

    def _opened(self, request_id: str, at: int) -> Round:
        found = self._round(request_id, at)
        if not found.is_open:
            found.is_open = True
            self._held.append(Showing(found, at))
        return found

    def _request(self, request: Request) -> None:
        found = self._round(request.request_id, request.timestamp)
        if found.request is None:
            found.request = request

    def _decision(self, decision: Decision) -> None:
        name, at, items, chances = (
            decision.request_id,
            decision.timestamp,
            decision.items,
            decision.probabilities,
        )
        if len(items) != len(chances) or not all(0 < chance <= 1 for chance in chances):
            detail = "probabilities: must be one for each item, above 0 and at most 1"
            self._health.reject(reject("invalid", detail, decision))
            return
        slate = (tuple(items), tuple(chances), (), decision.policy)
        decided = Decided(name, decision.user_id, at, at, *slate, 0, _NO_DETAILS, False, (), None)
        found = self._round(name, at)
        found.decided = found.decided or decided
        if self._windows.decide(decided) is not None:
            self._opened(name, at)
        elif (window := self._windows.open.get(name)) and window.decided is None:
            window.decided = found.decided  # another machine's clock dated the impression first

    def _impression(self, event: Impression) -> None:
        if not event.items:
            return
        if self._windows.show(Shown.of(event, event.timestamp)) is not None:
            found = self._opened(event.request_id, event.timestamp)
            if event.candidates is not None or event.context:
                found.impression = found.impression or event

    def _click(self, click: Click) -> None:
        time = click.timestamp
        self._windows.click(Clicked(click.request_id, click.item_id, time, time, click.reward))

    def _outcome(self, outcome: Outcome) -> None:
        request = parse_event(outcome.__dict__ | {"type": "request"})
        events = shown_and_rewarded(outcome.__dict__ | {"type": "impression"}, outcome.rewards)
        for part in (request, events):
            if type(part) is Rejected:
                self._health.reject(reject("invalid", part.detail, outcome))
                return
        assert type(request) is Request
        self._request(request)
        self._rounds[request.request_id].request = request  # its candidates are those that were eligible
        for event in events:
            self._click(event) if type(event) is Click else self._impression(event)  # type: ignore[arg-type]
