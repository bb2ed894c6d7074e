"""Leads a processor through a log's steps, with no decision of its own."""

from collections.abc import Sequence

from stream_hucb.config import Config
from stream_hucb.config.meta_paths import USER
from stream_hucb.evaluation.logs.health import Health
from stream_hucb.evaluation.replay.rounds import Closing, Round, Showing, Step
from stream_hucb.events import Edge, Node, Rejected, Request, reject
from stream_hucb.feedback import Closed
from stream_hucb.graph.index import DELETED
from stream_hucb.processor import Processor
from stream_hucb.ranking.draw import Slates
from stream_hucb.storage.entries import Clicked, Details, Noticed, Ticked, pack


class Learner:
    """Learns every logged slate as serving did: our own from notes made at its request, others' without.

    What its processor rejects goes to `health`.
    """

    def __init__(self, config: Config, health: Health) -> None:
        self.processor = Processor(config)
        self._health = health
        self._dimensions = config.policy.feature_dimensions
        self._lessons: dict[str, Closed] = {}
        self.asked_at = -1
        self._returned_at: dict[str | None, int] = {}  # users who were deleted, and came back

    def play(self, steps: list[Step]) -> None:
        for step in steps:
            if type(step) is Round:
                self.asked_at = step.at
                self.meet(step)
            elif type(step) is Closing:
                self._close(step)
            elif type(step) is Showing:
                self._show(step)
            else:
                self._change_graph(step)  # type: ignore[arg-type]

    def finish(self) -> None:
        """The log has ended."""

    def meet(self, logged: Round) -> None:
        """The round's request has come."""
        request = self.request_of(logged)
        self.prepare(logged, request, self.distribution(logged, request) if logged.is_ours else None)

    def distribution(self, logged: Round, request: Request) -> Slates:
        decided = logged.decided
        return self.processor.distribution(request, None if decided is None else decided.model_version)

    def prepare(self, logged: Round, request: Request, slates: Slates | None) -> Closed:
        """Make the lesson for when the window closes. `slates` must be the last that was scored."""
        slate, context, features, details = logged.slate, request.context, request.item_features, b""
        assert slate is not None
        if context or features or any(slate.rewards):  # only a click is judged against the other candidates
            details = pack(Details(request.k, request.candidates, request.exclude, context, features))
        lesson = self._lessons[slate.request_id] = Closed(
            slate.request_id,
            request.user_id,
            logged.at,
            slate.items,
            slate.positions,
            slate.rewards,
            slate.probabilities,
            logged.marginal,
            slate.policy,
            details,
            bool(context or features),
            None,
        )
        if slates is not None:
            self._take_notes(lesson, logged.items, slates)
        return lesson

    def _take_notes(self, lesson: Closed, whole: Sequence[str], slates: Slates) -> None:
        """Add what a decision for the `whole` slate would have kept, if it could have been one."""
        if lesson.positions[-1] > len(whole) or not all(item in slates.items for item in whole):
            return
        lesson.notes, lesson.votes = self.processor.notes(list(map(slates.items.index, whole))), ()
        if slates.rankers > 1 and any(lesson.rewards):
            votes, rankers = slates.votes_for(whole), slates.rankers
            for position in lesson.positions:
                lesson.votes += votes[(position - 1) * rankers : position * rankers]

    def request_of(self, logged: Round) -> Request:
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
        if returned_at := self._returned_at:
            lessons = [each for each in lessons if each.timestamp > returned_at.get(each.user_id, -1)]
        self.processor.apply(lessons)

    def _show(self, showing: Showing) -> None:
        lesson = self._lessons.get(showing.request_id)
        if lesson is not None and lesson.user_id is not None:
            clicks = tuple(Clicked(lesson.request_id, item, 0, 0, 1.0) for item in showing.clicked)
            shown = lesson.items if showing.opens else ()
            self.processor.apply([Noticed(lesson.user_id, None, lesson.timestamp, shown, clicks)])

    def _change_graph(self, change: Node | Edge) -> None:
        users = self.processor.graph.users
        if type(change) is Node and change.node_type == USER and users.find(change.node_id) == DELETED:
            self._returned_at[change.node_id] = self.asked_at
        for output in self.processor.process([change]):
            if type(output) is Rejected:
                self._health.reject(output)
