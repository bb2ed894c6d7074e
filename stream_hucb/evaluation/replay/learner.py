"""Leads a processor through a log's steps, with no decision of its own."""

import msgspec

from stream_hucb.config import Config
from stream_hucb.config.meta_paths import USER
from stream_hucb.errors import UserError
from stream_hucb.evaluation.logs.health import Health
from stream_hucb.evaluation.replay.steps import Closing, LoggedRound, Notice, Passed, Step
from stream_hucb.events import Node, Rejected, Request, reject
from stream_hucb.events.models import unchecked
from stream_hucb.feedback import Closed
from stream_hucb.graph.index import DELETED
from stream_hucb.policies.base import context_of
from stream_hucb.processor import Processor
from stream_hucb.ranking.draw import Slates
from stream_hucb.storage.entries import Details, Noticed, Ticked, pack

_NO_DETAILS = pack(Details())


class Scored(msgspec.Struct, gc=False):
    """The policy's distribution for a round, which must be the last that it scored."""

    slates: Slates
    places: list[int]  # of the round's items, or -1
    own: bool  # whether the slate is learned as one that this policy drew


class Learner:
    """Changes its processor only by journal entries, as serving does.

    Shows and clicks count when they happen. Each slate is learned when its window closes, from notes that
    were taken at its request. What the processor rejects goes to `health`.
    """

    def __init__(self, config: Config, health: Health) -> None:
        self.processor = Processor(config.changed({"experiment": None}))
        self._health = health
        self._dimensions = config.policy.feature_dimensions
        self._lessons: dict[str, Closed] = {}
        self.asked_at = -1
        self._returned_at: dict[str | None, int] = {}  # users who were deleted, and came back

    def play(self, steps: list[Step]) -> None:
        for step in steps:
            if type(step) is LoggedRound:
                self.asked_at = step.at
                self.meet(step)
            elif type(step) is Notice:
                self.notice(step)
            elif type(step) is Closing:
                self._close(step)
            elif type(step) is Passed:
                self._pass(step)

    def finish(self) -> None:
        """The log has ended."""

    def meet(self, logged: LoggedRound) -> None:
        """The round's request has come."""
        request, scored = self.request_of(logged), None
        if logged.is_ours:
            slates = self.distribution(logged, request)
            scored = Scored(slates, slates.places(logged.items), True)
        self.prepare(logged, request, scored)

    def notice(self, notice: Notice) -> None:
        if not (self._returned_at and self._was_erased(notice.entry)):
            self.processor.apply((notice.entry,))

    def distribution(self, logged: LoggedRound, request: Request) -> Slates:
        """A log may lack the properties that its rules were about. What it lists as eligible still is."""
        version = None if logged.decided is None else logged.decided.model_version
        try:
            slates = self.processor.distribution(request, version)
        except UserError as error:
            if not (request.filter or request.surface):
                raise
            slates = self.processor.distribution(_without_rules(request), version)
            if not logged.lists_eligible:
                self._health.reject(reject("invalid", f"{error}. The rules were left out", request))
            return slates
        if request.surface and logged.lists_eligible and len(slates.items) < len(request.candidates or ()):
            return self.processor.distribution(_without_rules(request), version)
        return slates

    def prepare(self, logged: LoggedRound, request: Request, scored: Scored | None) -> Closed:
        """Make the lesson for when the window closes."""
        slate, context, features, details = logged.slate, request.context, request.item_features, _NO_DETAILS
        assert slate is not None
        if context or features or any(slate.rewards):  # only a click is judged against the other candidates
            asked = request.k, request.candidates, request.exclude, context, features
            details = pack(Details(*asked, related_to=request.related_to))
        votes = _votes(logged, scored) if scored is not None and scored.own else None
        lesson = self._lessons[slate.request_id] = Closed(
            slate.request_id,
            slate.user_id or request.user_id,
            request.timestamp,
            slate.items,
            slate.positions,
            slate.rewards,
            slate.probabilities,
            logged.marginal,
            slate.policy,
            details,
            bool(context or features),
            votes,
            self._notes(slate.items, request, scored),
            slate.session_id or request.session_id,
            request.surface,
        )
        return lesson

    def _notes(self, items: tuple[str, ...], request: Request, scored: Scored | None) -> bytes:
        """A row for each item. Those that the policy would not have offered are scored for the purpose."""
        places = [-1]
        if scored is not None:
            places = scored.places if len(scored.places) == len(items) else scored.slates.places(items)
        if -1 in places:
            just_these = _without_rules(request, candidates=list(items), exclude=None)
            places = self.processor.distribution(just_these).places(items)
        return b"" if -1 in places else self.processor.notes(places)

    def request_of(self, logged: LoggedRound) -> Request:
        """The round's request, less any item features that these settings cannot take."""
        request = logged.request
        assert request is not None
        if not request.item_features or set(map(len, request.item_features.values())) == {self._dimensions}:
            return request
        detail = f"item_features: left out, since policy.feature_dimensions is {self._dimensions}"
        self._health.reject(reject("invalid", detail, request))
        return request.model_copy(update={"item_features": None})

    def _close(self, closing: Closing) -> None:
        if closing.time is not None:
            self.processor.apply([Ticked(closing.time)])
        lessons = [lesson for name in closing.request_ids if (lesson := self._lessons.pop(name, None))]
        if self._returned_at:
            lessons = [lesson for lesson in lessons if not self._was_erased(lesson)]
        self.processor.apply(lessons)

    def _was_erased(self, entry: Noticed | Closed) -> bool:
        """Whether the round is from before its user's deletion, which their return hides."""
        return entry.timestamp <= self._returned_at.get(entry.user_id, -1)

    def _pass(self, passed: Passed) -> None:
        event, users = passed.event, self.processor.graph.users
        if type(event) is Node and event.node_type == USER and users.find(event.node_id) == DELETED:
            self._returned_at[event.node_id] = self.asked_at
        output, entry = self.processor.handle_one(event, passed.at)
        if type(output) is Rejected:
            self._health.reject(output)
        if entry is not None:
            self.processor.apply((entry,))


def _without_rules(request: Request, **changes: object) -> Request:
    """The surface is then only a part of the context."""
    unruled = {"filter": None, "surface": None, "context": context_of(request.context, request.surface)}
    return unchecked(Request, request.__dict__ | unruled | changes)


def _votes(logged: LoggedRound, scored: Scored) -> tuple[float, ...] | None:
    """What a decision for this slate would have kept, or None if it could not have been one."""
    assert logged.slate is not None
    positions, rankers = logged.slate.positions, scored.slates.rankers
    if positions[-1] > len(logged.items) or -1 in scored.places:
        return None
    if rankers == 1 or not any(logged.rewards):
        return ()
    votes = scored.slates.votes_for(logged.items)
    return tuple(vote for slot in positions for vote in votes[(slot - 1) * rankers : slot * rankers])
