"""From an event to its answer and its journal entry. What cannot be applied is rejected here."""

from collections.abc import Callable
from typing import Any

from stream_hucb.config import Config
from stream_hucb.config.meta_paths import ITEM, USER
from stream_hucb.events import (
    Click,
    Decision,
    Edge,
    Event,
    Impression,
    Interaction,
    Node,
    Rejected,
    Request,
    Tick,
    reject,
)
from stream_hucb.graph.nodes import is_session_name
from stream_hucb.processor.decider import Decider, decision_of
from stream_hucb.processor.state import State
from stream_hucb.storage.entries import (
    MAX_DETAILS_BYTES,
    Clicked,
    Decided,
    Details,
    EdgeChanged,
    Entry,
    Interacted,
    NodeChanged,
    Shown,
    Ticked,
    pack,
)

Handled = tuple[Decision | Rejected | None, Entry | None]

# A tick this far behind the clock means that one of the two is wrong.
_FURTHEST_BACK_MS = 30 * 86_400_000
_TOO_LARGE = (
    f"candidates, exclude, context and item_features take more than {MAX_DETAILS_BYTES} bytes together"
)
# The latest change of a node or an edge wins, so one from the far future would stand for good.
_GRAPH_AHEAD_MS, _PRESENT_MS = 180 * 86_400_000, 60_000
_FAR_AHEAD = "timestamp: is over 180 days ahead"


class Handler:
    def __init__(self, config: Config, state: State) -> None:
        self.decider = Decider(config, state)
        self._state = state
        self._dimensions = config.policy.feature_dimensions
        # `now` is the worker's clock on Kafka, and None when embedded.
        self.by_type: dict[type, Callable[[Any, int | None], Handled]] = {
            Request: self._request,
            Impression: self._impression,
            Click: self._click,
            Interaction: self._interaction,
            Tick: self._tick,
            Node: self._node,
            Edge: self._edge,
            Rejected: lambda rejected, _: (rejected, None),
        }

    def _wrong_length(self, field: str, features: list[float]) -> str | None:
        if len(features) == self._dimensions:
            return None
        return f"{field}: has {len(features)} numbers, but policy.feature_dimensions is {self._dimensions}"

    def check(self, request: Request) -> Rejected | None:
        """Why the request gets no decision, if it gets none."""
        if request.user_id is not None and is_session_name(request.user_id):
            return _reserved("user_id", request)
        for item, features in (request.item_features or {}).items():
            if fault := self._wrong_length(f"item_features.{item}", features):
                return reject("invalid", fault, request)
        if fault := self._state.model.ranker.rules.check(request):
            return reject("invalid", fault, request)
        return None

    def _request(self, request: Request, now: int | None) -> Handled:
        earlier = self._state.windows.decision(request.request_id)
        if earlier is not None:
            return repeated(earlier, request), None
        doubtful = (
            request.item_features or request.filter or request.surface or "\0" in (request.user_id or "")
        )
        if doubtful and (rejected := self.check(request)):
            return rejected, None
        decided = self.decider.decide(request, request.timestamp if now is None else now)
        if len(decided.details) > MAX_DETAILS_BYTES:
            return reject("too_large", _TOO_LARGE, request), None
        return decision_of(decided), decided

    def _impression(self, event: Impression, now: int | None) -> Handled:
        if not event.items:
            return None, None
        if event.user_id is not None and "\0" in event.user_id and is_session_name(event.user_id):
            return _reserved("user_id", event), None
        shown = Shown.of(event, event.timestamp if now is None else now)
        if event.candidates is not None or event.context:
            shown.details = pack(Details(len(event.items), event.candidates, None, event.context))
            if len(shown.details) > MAX_DETAILS_BYTES:
                return reject("too_large", _TOO_LARGE, event), None
        return None, shown

    def _click(self, click: Click, now: int | None) -> Handled:
        at = click.timestamp if now is None else now
        return None, Clicked(click.request_id, click.item_id, click.timestamp, at, click.reward)

    def _interaction(self, act: Interaction, now: int | None) -> Handled:
        if act.user_id is not None and is_session_name(act.user_id):
            return _reserved("user_id", act), None
        if self._state.model.graph.is_erased(act.user_id):
            return reject("erased_user", "user_id: this user was deleted", act), None
        at = act.timestamp if now is None else now
        return None, Interacted(
            act.user_id, act.session_id, act.item_id, act.timestamp, at, act.kind, act.value, act.event_id
        )

    def _tick(self, tick: Tick, now: int | None) -> Handled:
        if now is not None:
            return reject("invalid", "type: a worker keeps its own clock, and takes no ticks", tick), None
        clock = self._state.windows.clock.now
        if tick.timestamp < clock - _FURTHEST_BACK_MS:
            return reject(
                "invalid", f"timestamp: is over 30 days behind an earlier tick ({clock})", tick
            ), None
        return None, Ticked(tick.timestamp)

    def _node(self, node: Node, now: int | None) -> Handled:
        if node.node_type == USER and is_session_name(node.node_id):
            return _reserved("node_id", node), None
        if now is not None and node.timestamp > now + _GRAPH_AHEAD_MS:
            return reject("invalid", _FAR_AHEAD, node), None
        time = node.timestamp
        if node.deleted and time < (
            changed := self._state.model.graph.changed_at(node.node_type, node.node_id)
        ):
            if now is not None and changed > now and abs(time - now) < _PRESENT_MS:
                time = changed  # a client whose clock is ahead must not keep a node alive
            elif node.node_type == USER:
                detail = f"timestamp: the user is not erased, since a node event is dated later ({changed})"
                return reject("invalid", detail, node), None
        features = (
            node.features if node.features and node.node_type in (USER, ITEM) and not node.deleted else None
        )
        if features and (fault := self._wrong_length("features", features)):
            return reject("invalid", fault, node), None
        return None, NodeChanged(node.node_type, node.node_id, time, features, node.deleted, node.properties)

    def _edge(self, edge: Edge, now: int | None) -> Handled:
        if now is not None and edge.timestamp > now + _GRAPH_AHEAD_MS:
            return reject("invalid", _FAR_AHEAD, edge), None
        if edge.source_type == USER and is_session_name(edge.source_id):
            return _reserved("source_id", edge), None
        if edge.target_type == USER and is_session_name(edge.target_id):
            return _reserved("target_id", edge), None
        return None, EdgeChanged(
            edge.source_type,
            edge.source_id,
            edge.target_type,
            edge.target_id,
            edge.timestamp,
            edge.weight,
            edge.deleted,
        )


def _reserved(field: str, event: Event) -> Rejected:
    cause = "begins with a NUL character and the word session, as only the names of sessions do"
    return reject("invalid", f"{field}: {cause}", event)


def repeated(earlier: Decided, request: Request) -> Decision | Rejected:
    """The answer to a request whose id has had one. That names its user, and must not go to another."""
    if earlier.user_id != request.user_id:
        return reject("invalid", "request_id: was just used for another user_id", request)
    if earlier.user_id is None and earlier.session_id != request.session_id:
        return reject("invalid", "request_id: was just used for another session_id", request)
    return decision_of(earlier)
