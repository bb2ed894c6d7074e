"""Joins a log's events into rounds, with the windows that serving uses.

The log is read ahead, so that a round is whole by the time a policy meets its request. The policy still
meets everything in the log's own order, and learns a round only when its window closes.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from stream_hucb.config.core import FeedbackSettings
from stream_hucb.evaluation.logs.health import Health
from stream_hucb.evaluation.logs.ordering import Timed
from stream_hucb.evaluation.logs.ticks import ticked
from stream_hucb.evaluation.replay.hindsight import Hindsight
from stream_hucb.evaluation.replay.journal_order import JournalOrder
from stream_hucb.evaluation.replay.steps import Closing, LoggedRound, Notice, Passed, Step, parts_of
from stream_hucb.events import (
    Click,
    Decision,
    Edge,
    Impression,
    Interaction,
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
from stream_hucb.files.event_files import EXPORTED_MODELS, ExportedTick
from stream_hucb.storage.entries import Clicked, Decided, Details, Noticed, Shown, pack

_BATCH = 256
_NO_DETAILS = pack(Details())
_PLAIN: dict[str, Any] = {
    kind.model_fields["type"].default: kind for kind in (Request, Impression, Click, Interaction, Node, Edge)
}


class RoundJoiner:
    def __init__(self, settings: FeedbackSettings, uniform: bool, health: Health) -> None:
        self._windows, self._window_seconds = Windows(settings), settings.window_seconds
        self._windows.keep_at_hand(math.inf)  # each is held whole beside the windows anyway
        self._uniform, self._health = uniform, health
        self._patience = max(settings.decision_seconds, settings.window_seconds) * 1000
        self._rounds: dict[str, LoggedRound] = {}
        self._with_outcomes: deque[LoggedRound] = deque()
        self._has_impressions = self._has_outcomes = False
        self._journal, self.hindsight = JournalOrder(), Hindsight()
        self._held: deque[Step] = deque()
        self._ready: list[Step] = []
        self._takers: dict[type, Callable[[Any, int], None]] = {
            Request: self._request,
            Decision: self._decision,
            Impression: self._impression,
            Click: self._click,
            Outcome: self._outcome,
            Tick: self._tick,
            Interaction: self._pass,
            Node: self._pass,
            Edge: self._pass,
            **dict.fromkeys(EXPORTED_MODELS.values(), self._exported),
            ExportedTick: self._tick,
        }
        # Where the event in hand stood in the journal, if it comes from an export.
        self._position: int | None = None

    def steps(self, events: Iterator[Timed]) -> Iterator[list[Step]]:
        """The log as batches of steps. Requests that were never shown are left out."""
        takers = self._takers
        for event in ticked(events, self._window_seconds):
            takers[type(event)](event, event.timestamp)
            if len(self._ready) >= _BATCH:
                yield self._ready
                self._ready = []
        self._held += self._journal.until(math.inf)
        last = self._close_by_outcome(math.inf) + self._finish(self._windows.flush())
        self._health.counts["open_at_end"] = len(last)
        self._held.append(Closing(None, last))
        self._release(math.inf)
        yield self._ready

    def _exported(self, event: Any, at: int) -> None:
        """An export dates an event by the worker's clock, and may give its own time beside that."""
        plain, fields = _PLAIN[event.type], event.__dict__.copy()
        self._position = fields.pop("journal_position")
        fields["timestamp"] = fields.pop("event_timestamp", None) or at
        self._takers[plain](unchecked(plain, fields), at)
        self._position = None

    def _hold(self, step: Step, position: int | None) -> None:
        if position is None:
            (self._held or self._ready).append(step)
        else:
            self._held += self._journal.defer(position, step)
            self._release(-math.inf)

    def _pass(self, event: Node | Edge | Interaction, at: int) -> None:
        self._health.counts["interactions" if type(event) is Interaction else "edges"] += 1
        if type(event) is Edge and not event.timestamp:
            self.hindsight.note_edge(event)
        self._hold(Passed(event, None if self._position is None else at), self._position)

    def _tick(self, tick: Tick, time: int) -> None:
        windows = self._windows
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
            if found.request is not None and self.hindsight.pairs:
                self.hindsight.note_slate(found.request.user_id, slate)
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
            if type(step) is LoggedRound and step.slate is None:
                if step.is_open or step.at > given_up:
                    return
                if step.outcome is None:
                    del self._rounds[step.request_id]
                    self._health.counts["never_shown"] += 1
                    held.popleft()
                    continue
                held.append(Closing(None, self._finish([step.outcome])))  # its impression is not in the log
            ready.append(held.popleft())

    def _round(self, request_id: str, at: int) -> LoggedRound:
        found = self._rounds.get(request_id)
        if found is None:
            found = self._rounds[request_id] = LoggedRound(request_id, at)
            self._held.append(found)
        return found

    def _notice(self, request_id: str, noticed: Noticed, position: int | None) -> None:
        if type(noticed) is not Noticed:  # the earlier ones get their visitor when the round is complete
            noticed = Noticed(
                noticed.user_id, noticed.session_id, noticed.timestamp, noticed.shown, noticed.clicks
            )
        if (found := self._rounds.get(request_id)) is not None:
            found.notices += (noticed,)
        self._hold(Notice(request_id, noticed), position)

    def _request(self, request: Request, at: int) -> None:
        found = self._round(request.request_id, at)
        found.was_asked = True
        if found.request is None:
            found.request, found.position = request, self._position
            self._log_in(request)

    def _log_in(self, event: Request | Impression) -> None:
        """An event that names both a user and a session joins them at once, even if nothing is shown."""
        if event.user_id is not None and event.session_id is not None:
            login = Noticed(event.user_id, event.session_id, event.timestamp, (), ())
            self._hold(Notice(event.request_id, login), self._position)

    def _decision(self, decision: Decision, at: int) -> None:
        name, version = decision.request_id, decision.model_version
        items, chances = decision.items, decision.probabilities
        if len(items) != len(chances) or not all(0 < chance <= 1 for chance in chances):
            detail = "probabilities: must be one for each item, above 0 and at most 1"
            self._health.reject(reject("invalid", detail, decision))
            return
        slate = (tuple(items), tuple(chances), (), decision.policy)
        decided = Decided(name, decision.user_id, at, at, *slate, version, _NO_DETAILS, False, (), None)
        found = self._round(name, at)
        decided.surface, decided.variant = decision.surface, decision.variant
        if self._held[-1] is found:
            self._held += [*self._journal.until(version), self._held.pop()]
        if (request := found.request) is not None:
            decided.timestamp, decided.session_id = request.timestamp, request.session_id
        found.decided = found.decided or decided
        noticed = self._windows.decide(decided)
        found.is_open = found.is_open or self._windows.is_open(name)
        if noticed is not None:
            self._notice(name, noticed, found.position)

    def _impression(self, event: Impression, at: int) -> None:
        self._has_impressions = True
        if not event.items:
            return
        self._log_in(event)
        noticed = self._windows.show(Shown.of(event, at))
        if noticed is None and not self._windows.is_open(event.request_id):
            return
        found = self._round(event.request_id, at)
        found.is_open = True
        if event.candidates is not None or event.context:
            found.impression = found.impression or event
        if noticed is not None:
            self._notice(event.request_id, noticed, self._position)

    def _click(self, click: Click, at: int) -> None:
        name = click.request_id
        if noticed := self._windows.click(Clicked(name, click.item_id, click.timestamp, at, click.reward)):
            self._notice(name, noticed, self._position)

    def _outcome(self, outcome: Outcome, at: int) -> None:
        self._has_outcomes, parts = True, parts_of(outcome)
        if isinstance(parts, Rejected):
            self._health.reject(parts)
        elif parts and (found := self._round(outcome.request_id, at)).outcome is None:
            found.outcome_request, found.outcome = parts
            found.outcome_notice = Noticed(None, None, at, (), ())
            self._held.append(Notice(outcome.request_id, found.outcome_notice))
            self._with_outcomes.append(found)
