"""Answers requests from the state, which it only reads."""

from typing import cast

from stream_hucb.config import Config
from stream_hucb.events import Decision, Request
from stream_hucb.events.models import unchecked
from stream_hucb.graph.index import DELETED
from stream_hucb.kernels.hashing import text_key
from stream_hucb.policies import imported
from stream_hucb.policies.base import Query
from stream_hucb.processor.state import State
from stream_hucb.ranking.draw import (
    FIRST_VOTE,
    PLACE,
    PROBABILITY,
    SCORE,
    Oracle,
    OracleSlates,
    Slates,
    slot_exploration,
)
from stream_hucb.storage.entries import Decided, Details, pack

_ODD = 0x9E3779B97F4A7C15
_64_BITS = 2**64 - 1


class Decider:
    def __init__(self, config: Config, state: State) -> None:
        self._state, self._model = state, state.model
        self._items = state.model.graph.items
        self._seed = config.seed * _ODD
        self._kind, self._exploration = config.policy.kind, config.policy.exploration
        self._shortlist_size = config.catalogue.shortlist
        self._oracle: Oracle | None = imported(config.policy.oracle) if config.policy.oracle else None

    def key(self, request: Request, position: int | None = None) -> int:
        """All of a decision's randomness: from the seed, the request's id and the journal position."""
        position = self._state.position if position is None else position
        return text_key(request.request_id, (self._seed + position) & _64_BITS)

    def slates(self, request: Request, key: int) -> Slates:
        model, names, user_id = self._model, request.candidates, request.user_id
        user, exclude = model.user_row(user_id), request.exclude
        blocked = self._state.seen.blocked.get(user_id) if user_id is not None else None
        if names is None:
            excluded, _ = self._items.find_all([*(exclude or ()), *(blocked or ())])
            rows = model.shortlist.select(user, excluded, max(self._shortlist_size, 2 * request.k), key ^ 1)
            names = list(map(self._items.names.__getitem__, rows.tolist()))
        else:
            if exclude or blocked:
                left_out, blocked = set(exclude or ()), blocked or {}
                names = [name for name in names if name not in left_out and name not in blocked]
            rows, tidy = self._items.find_all(names)
            if not tidy:
                names = [
                    name
                    for name, row in dict(zip(names, rows.tolist(), strict=True)).items()
                    if row != DELETED
                ]
                rows, _ = self._items.find_all(names)
        query = Query(user, rows, self._state.windows.clock.now, request.context)
        if request.item_features:
            query.features = model.features(names, request.item_features)
        scores, weights = model.score(query)
        exploration = slot_exploration(self._exploration, request.k)
        if self._oracle is None:
            return Slates(names, scores, weights, exploration)
        return OracleSlates(names, scores, weights, exploration).consult(self._oracle, request)

    def decide(self, request: Request, at: int) -> Decided:
        key = self.key(request)
        slates = self.slates(request, key)
        eligible = cast(list[str], slates.items)
        slots = slates.draw_slots(request.k, key)
        places = [int(slot[PLACE]) for slot in slots]
        notes = self._model.policy.notes(places)
        if len(slots) == 1:
            (slot,) = slots
            items: tuple[str, ...] = (eligible[places[0]],)
            probabilities: tuple[float, ...] = (slot[PROBABILITY],)
            scores: tuple[float, ...] = (slot[SCORE],)
            votes = tuple(slot[FIRST_VOTE:]) if len(slot) > FIRST_VOTE + 1 else ()
        else:
            items = tuple([eligible[place] for place in places])
            probabilities = tuple([slot[PROBABILITY] for slot in slots])
            scores = tuple([slot[SCORE] for slot in slots])
            votes = tuple(
                [vote for slot in slots if len(slot) > FIRST_VOTE + 1 for vote in slot[FIRST_VOTE:]]
            )
        candidates, context, features = request.candidates, request.context, request.item_features
        details = Details(request.k, candidates, request.exclude, context, features)
        if eligible is not candidates and self._narrowed(request, eligible):
            details.eligible = eligible
        return Decided(
            request.request_id,
            request.user_id,
            request.timestamp,
            at,
            items,
            probabilities,
            scores,
            self._kind,
            self._state.position,
            pack(details),
            bool(context or features),
            votes,
            self._reasons(request, items) if request.explain else None,
            notes,
        )

    @staticmethod
    def _narrowed(request: Request, eligible: list[str]) -> bool:
        """Whether the request alone does not say what was eligible."""
        return request.candidates is None or len(eligible) < len(
            set(request.candidates) - set(request.exclude or ())
        )

    def _reasons(self, request: Request, items: tuple[str, ...]) -> list[dict[str, float]]:
        model = self._model
        rows, _ = self._items.find_all(items)
        features = model.features(items, request.item_features)
        query = Query(
            model.user_row(request.user_id), rows, self._state.windows.clock.now, request.context, features
        )
        return [
            {name: round(part, 6) for name, part in parts.items()} for parts in model.policy.explain(query)
        ]


def decision_of(decided: Decided) -> Decision:
    fields = {
        "type": "decision",
        "request_id": decided.request_id,
        "user_id": decided.user_id,
        "timestamp": decided.timestamp,
        "items": list(decided.items),
        "probabilities": list(decided.probabilities),
        "scores": list(decided.scores),
        "policy": decided.policy,
        "model_version": decided.model_version,
        "reasons": decided.reasons and [dict(parts) for parts in decided.reasons],
        "surface": None,
        "variant": None,
    }
    return unchecked(Decision, fields)
