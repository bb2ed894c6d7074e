"""Joins a log's events into rounds, with the windows that serving uses.

The log is read ahead, so that a round is whole by the time a policy meets its request. The policy still
meets everything in the log's own order, and learns a round only when its window closes.
"""

import math
from collections import deque
from collections.abc import Iterator
from typing import Any

from stream_hucb.config.core import FeedbackSettings
from stream_hucb.evaluation.logs.health import Health
from stream_hucb.evaluation.logs.ordering import Timed
from stream_hucb.evaluation.logs.ticks import ticked
from stream_hucb.evaluation.replay.journal_order import JournalOrder
from stream_hucb.evaluation.replay.rounds import Closing, Round, Showing, Step, parts_of
from stream_hucb.events import (
    Click,
    Decision,
    Edge,
    Impression,
    Node,
    Outcome,
    Rejected,
    Request,
    Tick,
    reject,
)
from stream_hucb.events.models import unchecked
from stream_hucb.feedback import Closed
from stream_hucb.feedback.windows import Windows
from stream_hucb.files.event_files import ExportedEdge, ExportedNode, ExportedTick
from stream_hucb.storage.entries import Clicked, Decided, Details, Noticed, Shown, pack

_BATCH = 256
_NO_DETAILS = pack(Details())


class Timeline:
    """`showings` are steps only for policies whose users tire of what they see."""

    def __init__(
        self, settings: FeedbackSettings, uniform: bool, health: Health, showings: bool = False
    ) -> None:
        self._windows, self._window_seconds = Windows(settings), settings.window_seconds
        self._uniform, self._health, self._showings = uniform, health, showings
        self._patience = max(settings.decision_seconds, settings.window_seconds) * 1000
        self._rounds: dict[str, Round] = {}
        self._with_outcomes: deque[Round] = deque()
        self._has_impressions = self._has_outcomes = False
        self._journal = JournalOrder()
        self._held: deque[Step] = deque()
        self._ready: list[Step] = []

    def steps(self, events: Iterator[Timed]) -> Iterator[list[Step]]:
        """The log as batches of steps. Requests that were never shown are left out."""
        takers: dict[type, Any] = {
            Request: self._request,
            Decision: self._decision,
            Impression: self._impression,
            Click: self._click,
            Outcome: self._outcome,
            Tick: self._tick,
            ExportedTick: self._tick,
            Node: self._graph_change,
            Edge: self._graph_change,
            ExportedNode: self._exported_change,
            ExportedEdge: self._exported_change,
        }
        for event in ticked(events, self._window_seconds):
            takers[type(event)](event)
            if len(self._ready) >= _BATCH:
                yield self._ready
                self._ready = []
        self._held += self._journal.until(math.inf)
        last = self._close_by_outcome(math.inf) + self._finish(self._windows.flush())
        self._health.counts["open_at_end"] = len(last)
        self._held.append(Closing(None, last))
        self._release(math.inf)
        yield self._ready

    def _graph_change(self, change: Node | Edge) -> None:
        self._health.counts["edges"] += 1
        (self._held or self._ready).append(change)

    def _exported_change(self, change: ExportedNode | ExportedEdge) -> None:
        self._health.counts["edges"] += 1
        plain = unchecked(Node if change.type == "node" else Edge, change.__dict__)
        self._held += self._journal.defer(change.journal_position, plain)  # type: ignore[arg-type]
        self._release(-math.inf)

    def _tick(self, tick: Tick) -> None:
        windows, time = self._windows, tick.timestamp
        before = windows.clock.now
        if time < before:
            return
        windows.clock.tick(time)
        rounds = self._close_by_outcome(time - self._window_seconds * 1000)
        rounds += self._finish(windows.advance(before, time))
        if type(tick) is ExportedTick:
            closing = Closing(tick.worker_timestamp or time, rounds)
            self._held += self._journal.defer(tick.journal_position, closing)
        else:
            self._held.append(Closing(time, rounds))
        self._release(time - self._patience)

    def _close_by_outcome(self, asked_by: float) -> list[str]:
        """An outcome does not say when its window opened. With no impression to say so, it was at once."""
        due = []
        while self._with_outcomes and self._with_outcomes[0].at <= asked_by:
            found = self._with_outcomes.popleft()
            if found.outcome and not found.is_open and not (found.was_asked and self._has_impressions):
                due.append(found.outcome)
                self._windows.discard(found.request_id)
        return self._finish(due)

    def _finish(self, closed: list[Closed]) -> list[str]:
        counts = self._health.counts
        if self._has_outcomes and not self._has_impressions:
            closed = self._with_feedback(closed)
        for slate in closed:
            found = self._rounds.pop(slate.request_id)
            slate = found.outcome or slate
            counts[found.complete(slate, self._uniform)] += 1
            if found.request is not None and found.request.candidates is None:
                counts["no_candidates"] += 1
            if any(slate.rewards):
                counts["joined"] += len(slate.rewards) - slate.rewards.count(0.0)
        counts["rounds"] += len(closed)
        while self._windows.refused:
            self._health.reject(self._windows.refused.pop(0).rejected())
        return [slate.request_id for slate in closed]

    def _with_feedback(self, closed: list[Closed]) -> list[Closed]:
        """A log of outputs alone has no clicks, so a decision with no outcome is not an unclicked one."""
        kept = []
        for slate in closed:
            found = self._rounds[slate.request_id]
            if found.was_asked or found.outcome:
                kept.append(slate)
            else:
                found.is_open = False  # as if never shown
        return kept

    def _release(self, given_up: float) -> None:
        held, ready = self._held, self._ready
        while held:
            step = held[0]
            if type(step) is Round and step.slate is None:
                if step.is_open or step.at > given_up:
                    return
                if step.outcome is None:
                    del self._rounds[step.request_id]
                    self._health.counts["never_shown"] += 1
                    held.popleft()
                    continue
                held.append(Closing(None, self._finish([step.outcome])))  # its impression is not in the log
            ready.append(held.popleft())

    def _round(self, request_id: str, at: int) -> Round:
        found = self._rounds.get(request_id)
        if found is None:
            found = self._rounds[request_id] = Round(request_id, at)
            self._held.append(found)
        return found

    def _opened(self, request_id: str, at: int, noticed: Noticed | None) -> Round:
        found = self._round(request_id, at)
        if not found.is_open:
            found.is_open = True
            if self._showings and not found.was_seen:
                found.was_seen = True
                clicked = [click.item_id for click in noticed.clicks] if noticed else []
                self._held.append(Showing(found.request_id, True, clicked))
        return found

    def _request(self, request: Request) -> None:
        found = self._round(request.request_id, request.timestamp)
        found.was_asked = True
        if found.request is None:
            found.request = request

    def _decision(self, decision: Decision) -> None:
        name, at, version = decision.request_id, decision.timestamp, decision.model_version
        items, chances = decision.items, decision.probabilities
        if len(items) != len(chances) or not all(0 < chance <= 1 for chance in chances):
            detail = "probabilities: must be one for each item, above 0 and at most 1"
            self._health.reject(reject("invalid", detail, decision))
            return
        slate = (tuple(items), tuple(chances), (), decision.policy)
        decided = Decided(name, decision.user_id, at, at, *slate, version, _NO_DETAILS, False, (), None)
        found = self._round(name, at)
        if self._held[-1] is found:
            self._held += [*self._journal.until(version), self._held.pop()]
        found.decided = found.decided or decided
        noticed = self._windows.decide(decided)
        if self._windows.is_open(name):
            self._opened(name, at, noticed)

    def _impression(self, event: Impression) -> None:
        self._has_impressions = True
        if not event.items:
            return
        noticed = self._windows.show(Shown.of(event, event.timestamp))
        if self._windows.is_open(event.request_id):
            found = self._opened(event.request_id, event.timestamp, noticed)
            if event.candidates is not None or event.context:
                found.impression = found.impression or event

    def _click(self, click: Click) -> None:
        name, time = click.request_id, click.timestamp
        noticed = self._windows.click(Clicked(name, click.item_id, time, time, click.reward))
        if self._showings and noticed is not None:
            self._held.append(Showing(name, False, [click.item_id]))

    def _outcome(self, outcome: Outcome) -> None:
        self._has_outcomes, parts = True, parts_of(outcome)
        if isinstance(parts, Rejected):
            self._health.reject(parts)
        elif parts and (found := self._round(outcome.request_id, outcome.timestamp)).outcome is None:
            found.request, found.outcome = parts  # its candidates are those that were eligible
            self._with_outcomes.append(found)
            if self._showings and not self._has_impressions:
                slots = zip(outcome.items, outcome.rewards, strict=True)
                self._held.append(
                    Showing(found.request_id, not found.was_seen, [item for item, got in slots if got])
                )
                found.was_seen = True
