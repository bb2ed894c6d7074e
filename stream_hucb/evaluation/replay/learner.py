"""Leads a processor through a log's steps, with no decision of its own."""

from collections.abc import Sequence

from stream_hucb.config import Config
from stream_hucb.config.meta_paths import USER
from stream_hucb.entries import Details, Ticked, pack
from stream_hucb.evaluation.logs.health import Health
from stream_hucb.evaluation.replay.rounds import Closing, Round, Showing, Step
from stream_hucb.events import Edge, Node, Rejected, Request, reject
from stream_hucb.feedback import Closed
from stream_hucb.graph.index import DELETED
from stream_hucb.policies.exploration import Slates
from stream_hucb.processor import Processor


class Learner:
    """Learns every logged slate as serving did: our own from notes made at its request, others' without.

    What its processor rejects goes to `health`.
    """

    def __init__(self, config: Config, health: Health) -> None:
        self.processor = Processor(config)
        self._health = health
        self._dimensions = config.policy.feature_dimensions
        self._noted: dict[str, tuple[bytes, tuple[float, ...]]] = {}
        self._asked_at = -1
        self._returned_at: dict[str | None, int] = {}  # users who were deleted, and came back

    def play(self, steps: list[Step]) -> None:
        for step in steps:
            if type(step) is Round:
                self._asked_at = step.at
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
        if logged.is_ours:
            self.take_notes(logged, self.distribution(logged))

    def heeds(self, logged: Round) -> bool:
        return True

    def distribution(self, logged: Round) -> Slates:
        decided = logged.decided
        return self.processor.distribution(
            self.request_of(logged), None if decided is None else decided.model_version
        )

    def take_notes(self, logged: Round, slates: Slates) -> None:
        """Keep what a decision for the logged slate would have. `slates` must be the last that was scored."""
        slate = logged.slate
        assert slate is not None
        whole = logged.items
        slots = [position - 1 for position in slate.positions]
        if slots[-1] >= len(whole) or not all(item in slates.items for item in whole):
            return
        votes: tuple[float, ...] = ()
        if slates.rankers > 1 and any(slate.rewards):
            every, rankers = slates.votes_for(whole), slates.rankers
            votes = tuple(vote for slot in slots for vote in every[slot * rankers : (slot + 1) * rankers])
        self._noted[logged.request_id] = self.processor.notes(list(map(slates.items.index, whole))), votes

    def lesson(self, logged: Round) -> Closed:
        assert logged.slate is not None
        return self.lesson_with(logged, logged.slate.probabilities, logged.marginal)

    def lesson_with(
        self, logged: Round, conditional: Sequence[float] | None, marginal: Sequence[float] | None
    ) -> Closed:
        slate, request = logged.slate, self.request_of(logged, quietly=False)
        assert slate is not None
        notes, votes = self._noted.pop(slate.request_id, (b"", None))
        context, features, details = request.context, request.item_features, b""
        if context or features or any(slate.rewards):  # only a click is judged against the other candidates
            details = pack(Details(request.k, request.candidates, request.exclude, context, features))
        return Closed(
            slate.request_id,
            request.user_id,
            logged.at,
            slate.items,
            slate.positions,
            slate.rewards,
            tuple(conditional) if conditional else None,
            tuple(marginal) if marginal else None,
            slate.policy,
            details,
            bool(context or features),
            votes,
            notes,
        )

    def request_of(self, logged: Round, quietly: bool = True) -> Request:
        """The round's request, less any item features that these settings cannot take."""
        request = logged.request
        assert request is not None
        if not request.item_features or set(map(len, request.item_features.values())) == {self._dimensions}:
            return request
        if not quietly:
            detail = f"item_features: left out, since policy.feature_dimensions is {self._dimensions}"
            self._health.reject(reject("invalid", detail, request))
        return request.model_copy(update={"item_features": None})

    def _close(self, closing: Closing) -> None:
        if closing.time is not None:
            self.processor.apply([Ticked(closing.time)])
        lessons = list(map(self.lesson, filter(self.heeds, closing.rounds)))
        if returned_at := self._returned_at:
            lessons = [each for each in lessons if each.timestamp > returned_at.get(each.user_id, -1)]
        self.processor.learn(lessons)

    def _show(self, showing: Showing) -> None:
        request, slate = showing.round.request, showing.round.slate
        if request and slate and request.user_id is not None and self.heeds(showing.round):
            self.processor.note_seen(request.user_id, slate.items if showing.opens else (), showing.clicked)

    def _change_graph(self, change: Node | Edge) -> None:
        users = self.processor.graph.users
        if type(change) is Node and change.node_type == USER and users.find(change.node_id) == DELETED:
            self._returned_at[change.node_id] = self._asked_at
        for output in self.processor.process([change]):
            if type(output) is Rejected:
                self._health.reject(output)
