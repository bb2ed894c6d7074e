"""Draws a request's slate, and makes its journal entry and its answer. It only reads the state."""

from collections.abc import Sequence

import numpy as np

from stream_hucb.config import Config
from stream_hucb.events import Decision, Request
from stream_hucb.events.models import unchecked
from stream_hucb.kernels.hashing import text_key
from stream_hucb.policies.base import ONE_RANKER, Policy, Query, give_features
from stream_hucb.processor.learners import EXTERNAL, Arm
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
        if model.experiment is None:
            return model.ranker.slates(request, model.policy, model.now, key)
        if (arm := self.arm_of(request)).policy is None:
            return Slates([], np.zeros((1, 0)), ONE_RANKER, 0.0)
        with arm.deciding() as policy:
            return model.ranker.slates(request, policy, model.now, key)

    def arm_of(self, request: Request) -> Arm:
        model = self._model
        assert model.experiment is not None
        return model.learners.arms[model.experiment.variant_of(request.user_id, request.session_id)]

    def _decide_in_experiment(self, request: Request, at: int) -> Decided:
        model, arm = self._model, self.arm_of(request)
        if arm.policy is None:
            decided = self._leave_to_caller(request, at)
        else:
            with arm.deciding() as policy:
                decided = self.decide(request, at, policy)
            if len(model.policies) > 1 and decided.items:
                query = self._query(request, decided.items)
                decided.notes = model.learners.bundle(query, policy, decided.notes)
        decided.variant = arm.name
        return decided

    def _leave_to_caller(self, request: Request, at: int) -> Decided:
        return Decided(
            request.request_id,
            request.user_id,
            request.timestamp,
            at,
            items=(),
            probabilities=(),
            scores=(),
            policy=EXTERNAL,
            model_version=self._state.position,
            details=pack(_details_of(request)),
            contextual=bool(request.context or request.item_features),
            votes=(),
            reasons=[] if request.explain else None,
            session_id=request.session_id,
            surface=request.surface,
        )

    def decide(self, request: Request, at: int, policy: Policy | None = None) -> Decided:
        model = self._model
        if policy is None:
            if model.experiment is not None:
                return self._decide_in_experiment(request, at)
            policy = model.policy
        key = self.key(request)
        slates = model.ranker.slates(request, policy, model.now, key)
        eligible = slates.items
        slots = slates.draw_slots(request.k, key)
        places = [int(slot[PLACE]) for slot in slots]
        notes = policy.notes(places)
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
        details = _details_of(request)
        if eligible is not request.candidates and self._narrowed(request, eligible):
            details.eligible = list(eligible)
        return Decided(
            request.request_id,
            request.user_id,
            request.timestamp,
            at,
            items,
            probabilities,
            scores,
            policy.config.policy.kind,
            self._state.position,
            pack(details),
            bool(request.context or request.item_features),
            votes,
            self._reasons(request, policy, items, scores) if request.explain else None,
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

    def _query(self, request: Request, items: tuple[str, ...]) -> Query:
        model = self._model
        query = model.ranker.query(request, model.now)
        query.items = model.graph.items.find_all(items)[0]
        if request.item_features:
            give_features(query, model.graph, items, request.item_features)
        return query

    def _reasons(
        self, request: Request, policy: Policy, items: tuple[str, ...], scores: tuple[float, ...]
    ) -> list[dict[str, float]]:
        reasons = policy.explain(self._query(request, items))
        for parts, score in zip(reasons, scores, strict=True):
            if request.surface is not None and abs(boost := score - sum(parts.values())) > 1e-4:
                parts["boost"] = boost
        return [{name: round(part, 6) for name, part in parts.items()} for parts in reasons]


def _details_of(request: Request) -> Details:
    return Details(
        request.k,
        request.candidates,
        request.exclude,
        request.context,
        request.item_features,
        None,
        request.related_to,
        request.filter,
    )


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
