"""Leads a processor through a log's steps, with no decision of its own."""

from collections.abc import Sequence

from stream_hucb.config import Config
from stream_hucb.entries import Clicked, Details, Entry, Flushed, Shown, Ticked, pack
from stream_hucb.evaluation.logs.health import Health
from stream_hucb.evaluation.logs.rounds import OTHER_POLICY
from stream_hucb.evaluation.replay.rounds import Round
from stream_hucb.evaluation.replay.timeline import Showing, Step
from stream_hucb.events import Edge, Node, Rejected, Request, reject
from stream_hucb.processor import Processor


class Learner:
    """Learns every logged slate. What its processor rejects goes to `health`."""

    def __init__(self, config: Config, health: Health) -> None:
        self.processor = Processor(config)
        self._health = health
        self._dimensions = config.policy.feature_dimensions
        # Showing a slate changes no decision before the next tick, unless users tire of what they see.
        self._may_wait = not config.catalogue.exclude_clicked and config.catalogue.max_shows is None
        self._waiting: list[Entry] = []

    def play(self, steps: list[Step]) -> None:
        for step in steps:
            if type(step) is Round:
                self.meet(step)
            elif type(step) is Showing:
                self.show(step)
                if not self._may_wait:
                    self._catch_up()
            elif type(step) is Ticked:
                self._waiting.append(step)
                self._catch_up()
            else:
                self._change_graph(step)  # type: ignore[arg-type]

    def finish(self) -> None:
        self._waiting.append(Flushed())
        self._catch_up()

    def meet(self, logged: Round) -> None:
        """The round's request has come."""

    def show(self, showing: Showing) -> None:
        assert showing.round.slate is not None
        self.teach(showing, showing.round.slate.probabilities, showing.round.marginal)

    def teach(
        self, showing: Showing, conditional: Sequence[float] | None, marginal: Sequence[float] | None
    ) -> None:
        slate, at = showing.round.slate, showing.at
        assert slate is not None
        request, name = self.request_of(showing.round, quietly=False), slate.request_id
        clicked, context, features = any(slate.rewards), request.context, request.item_features
        details = None
        if clicked or context or features:  # only a click is judged against the other candidates
            details = pack(Details(request.k, request.candidates, request.exclude, context, features))
        self._waiting.append(
            Shown(
                name,
                request.user_id,
                at,
                at,
                slate.items,
                slate.positions,
                OTHER_POLICY,
                conditional and tuple(conditional),  # type: ignore[arg-type]
                marginal and tuple(marginal),  # type: ignore[arg-type]
                details,
            )
        )
        if clicked:
            rewarded = zip(slate.items, slate.rewards, strict=True)
            self._waiting += [Clicked(name, item, at, at, reward) for item, reward in rewarded if reward]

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

    def _change_graph(self, change: Node | Edge) -> None:
        self._catch_up()
        for output in self.processor.process([change]):
            if type(output) is Rejected:
                self._health.reject(output)

    def _catch_up(self) -> None:
        if self._waiting:
            self.processor.apply(self._waiting)
            self._waiting.clear()
