"""Draws a request's slate, and makes its journal entry and its answer. It only reads the state."""

from collections.abc import Sequence
from typing import cast

from stream_hucb.config import Config
from stream_hucb.events import Decision, Request
from stream_hucb.events.models import unchecked
from stream_hucb.kernels.hashing import text_key
from stream_hucb.policies.base import give_features
from stream_hucb.processor.state import State
from stream_hucb.ranking.draw import FIRST_VOTE, PLACE, PROBABILITY, SCORE, Slates
from stream_hucb.storage.entries import Decided, Details, pack

_ODD = 0x9E3779B97F4A7C15
_64_BITS = 2**64 - 1


class Decider:
    def __init__(self, config: Config, state: State) -> None:
        self._state, self._model = state, state.model
        self._seed = config.seed * _ODD

    def key(self, request: Request, position: int | None = None) -> int:
        """All of a decision's randomness: from the seed, the request's id and the journal position."""
        position = self._state.position if position is None else position
        return text_key(request.request_id, (self._seed + position) & _64_BITS)

    def slates(self, request: Request, key: int) -> Slates:
        model = self._model
        return model.ranker.slates(request, model.policy, model.now, key)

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
        details = Details(
            request.k,
            candidates,
            request.exclude,
            context,
            features,
            None,
            request.related_to,
            request.filter,
        )
        if eligible is not candidates and self._narrowed(request, eligible):
            details.eligible = list(eligible)
        return Decided(
            request.request_id,
            request.user_id,
            request.timestamp,
            at,
            items,
            probabilities,
            scores,
            self._model.config.policy.kind,
            self._state.position,
            pack(details),
            bool(context or features),
            votes,
            self._reasons(request, items, scores) if request.explain else None,
            notes,
            request.session_id,
            request.surface,
        )

    @staticmethod
    def _narrowed(request: Request, eligible: Sequence[str]) -> bool:
        """Whether the request alone does not say what was eligible."""
        return request.candidates is None or len(eligible) < len(
            set(request.candidates) - set(request.exclude or ())
        )

    def _reasons(
        self, request: Request, items: tuple[str, ...], scores: tuple[float, ...]
    ) -> list[dict[str, float]]:
        model = self._model
        query = model.ranker.query(request, model.now)
        query.items = model.graph.items.find_all(items)[0]
        if request.item_features:
            give_features(query, model.graph, items, request.item_features)
        reasons = model.policy.explain(query)
        for parts, score in zip(reasons, scores, strict=True):
            if request.surface is not None and abs(boost := score - sum(parts.values())) > 1e-4:
                parts["boost"] = boost
        return [{name: round(part, 6) for name, part in parts.items()} for parts in reasons]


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
        "surface": decided.surface,
        "variant": decided.variant,
    }
    return unchecked(Decision, fields)
