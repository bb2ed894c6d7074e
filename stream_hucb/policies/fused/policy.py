"""The policy's state, and its side of the protocol."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from stream_hucb.config import Config
from stream_hucb.graph.graph import Graph
from stream_hucb.kernels.jit import Floats, Ints, Singles
from stream_hucb.kernels.store import Store
from stream_hucb.policies.base import ANONYMOUS, ONE_RANKER, Lesson, Policy, Query, half_life_ms
from stream_hucb.policies.fused import learner
from stream_hucb.policies.fused.attributes import attribute_store, attribute_type, rescale
from stream_hucb.policies.fused.context import (
    NO_TERMS,
    Terms,
    context_terms,
    pair_store,
    widen,
    widen_if_crowded,
)
from stream_hucb.policies.fused.effects import (
    ATTRIBUTE,
    CONTEXT,
    FEATURE,
    ITEM,
    PRIOR_VARIANCES,
    effect_store,
    fade,
)
from stream_hucb.policies.fused.shows import LEVELS_PER_HALF_LIFE, erase_shows, make_room, show_store
from stream_hucb.policies.fused.signals import FEATURES, POPULARITY, Signal, list_signals
from stream_hucb.policies.fused.workspace import Known, fit_places, workspace_store
from stream_hucb.policies.ridge import share_to_keep

_NEVER = 2**62
_SAMPLED_USERS, _SAMPLED_ITEMS = 32, 128


class Fused(Policy):
    def __init__(self, config: Config, graph: Graph) -> None:
        super().__init__(config, graph)
        settings = config.policy
        self._signals, priors = self.priors()
        paths = [path for path in settings.paths if not path.user_centric]
        self._effect_reasons = [POPULARITY, FEATURES, "context", *(path.name for path in paths)]
        self._attribute_nodes = [graph.nodes[attribute_type(path)] for path in paths]
        self._half_life_ms, self._forgot_at = half_life_ms(config), 0
        self._optimism, self._discount = settings.fused.optimism, settings.position_discount

        features, circles = settings.feature_dimensions, len(settings.paths) - len(paths)
        self._model = learner.learner_store(self._signals)
        self._attributes = attribute_store(config, graph)
        self._shows, self._pairs = show_store(), pair_store()
        self._effects = effect_store(len(paths), features, priors)
        self._work = workspace_store(len(self._signals), len(paths), circles, features)
        self._note_bytes = self._work.data.evidence.shape[1] * self._work.data.evidence.itemsize
        self._places = 1
        fit_places(self._work, self._places)

    def priors(self) -> tuple[list[Signal], tuple[float, ...]]:
        """What is believed before any feedback: of each signal, and the variance of each kind of effect."""
        return list_signals(self.config.policy.paths), PRIOR_VARIANCES

    def _known(self) -> Known:
        graph = self.graph
        return Known(
            graph.edges.store.data,
            graph.similarity.store.data,
            graph.users.store.data.features,
            graph.items.store.data.features,
            self._attributes.data,
            self._shows.data,
            self._effects.data,
            self._pairs.data,
        )

    def _score(
        self, user: int, time: int, asked_at: int, items: Ints, given: Singles, terms: Terms
    ) -> Floats:
        """Also leaves the items' evidence and effects in the workspace."""
        if len(items) > self._places:
            self._places = len(items)
            fit_places(self._work, self._places)
        scores = np.empty((1, len(items)))
        learner.score(
            self._model.data,
            self._known(),
            self._work.data,
            user,
            time,
            self._half_life_ms,
            asked_at,
            self.graph.items.live_count,
            items,
            given,
            terms,
            self._optimism,
            scores,
        )
        return scores

    def score(self, query: Query) -> tuple[Floats, Floats]:
        terms = context_terms(query.context) if query.context else NO_TERMS
        return self._score(query.user, query.time, _NEVER, query.items, query.features, terms), ONE_RANKER

    def notes(self, places: list[int]) -> bytes:
        evidence = self._work.data.evidence
        return evidence[places[0]].tobytes() if len(places) == 1 else evidence[places].tobytes()

    def learn(self, lesson: Lesson) -> None:
        if not lesson.items:
            return
        if self._half_life_ms < math.inf:
            self._forget(lesson.time)
        user, notes, given = lesson.user, lesson.notes, lesson.features
        terms = context_terms(lesson.context) if lesson.context else NO_TERMS
        noted = len(notes) >= lesson.positions[-1] * self._note_bytes
        if not noted:
            self._score(user, lesson.time, lesson.asked_at, np.array(lesson.items, np.int32), given, NO_TERMS)
            notes = self.notes(list(range(len(lesson.items))))
        make_room(self._shows)
        for slot, item in enumerate(lesson.items):
            widen_if_crowded(self._pairs)
            position = lesson.positions[slot]
            learner.learn(
                self._model.data,
                self._known(),
                self._work.data,
                notes,
                position - 1 if noted else slot,
                user,
                item,
                given,
                slot,
                terms,
                position,
                lesson.rewards[slot],
                self._discount ** (position - 1),
            )

    def _forget(self, time: int) -> None:
        keep = share_to_keep(time - self._forgot_at, self._half_life_ms)
        if keep == 1:
            return
        self._forgot_at = time
        model, effects, rows = self._model.data, self._effects.data, self._effects.rows
        learner.forget_weights(model, keep, np.empty_like(model.block))
        self._shows.data.level[0] -= LEVELS_PER_HALF_LIFE * math.log2(keep)
        effects.totals[:] *= keep
        for_everyone = self.config.policy.feature_dimensions
        for cells, kind in (
            (effects.items[: rows["items"]], ITEM),
            (effects.attributes[: rows["nodes"]], ATTRIBUTE),
            (effects.slopes[:for_everyone], FEATURE),
            (effects.slopes[for_everyone:], CONTEXT),
            (self._pairs.data.cells, CONTEXT),
        ):
            fade(cells, effects.priors[kind], keep)

    def grow(self) -> None:
        users, items = len(self.graph.users), len(self.graph.items)
        nodes = max(map(len, self._attribute_nodes), default=0)
        self._attributes.fit("items", items)
        self._shows.fit("users", users)
        self._effects.fit("items", items)
        self._effects.fit("nodes", nodes)
        self._work.fit("nodes", max(users, items, nodes))

    def item_changed(self, item: int) -> None:
        rescale(self._attributes.data, self.graph.edges.store.data, item)

    def forget_user(self, user: int) -> None:
        erase_shows(self._shows.data, user)

    def _parts(self, query: Query) -> dict[str, Floats]:
        """What each reason adds to each item's score."""
        [scores], _ = self.score(query)
        model, work, count = self._model.data, self._work.data, len(scores)
        evidence = work.evidence[:count].clip(-learner.MOST_EVIDENCE, learner.MOST_EVIDENCE)
        parts: dict[str, Floats] = defaultdict(lambda: np.zeros(count))
        for signal, added in zip(self._signals, (evidence * model.spreads * model.block[-1]).T, strict=False):
            for reason in signal.reasons:
                parts[reason] += added / len(signal.reasons)
        for reason, added in zip(self._effect_reasons, work.parts[:count].T, strict=True):
            parts[reason] += added
        return {**parts, "uncertainty": scores - sum(parts.values())}

    def explain(self, query: Query) -> list[dict[str, float]]:
        parts = self._parts(query)
        return [dict(zip(parts, row, strict=True)) for row in np.transpose(list(parts.values())).tolist()]

    def path_weights(self, user: int) -> dict[str, float]:
        """Each path's share in how far the paths set the catalogue's items apart, for a sample of them."""
        names, graph = self.config.policy.meta_paths, self.graph
        items = _evenly(graph.items.store.data.live[: graph.items.live_count], _SAMPLED_ITEMS)
        everyone = _evenly(graph.users.store.data.live[: graph.users.live_count], _SAMPLED_USERS).tolist()
        spreads = np.full(len(names), 1e-12)
        for row in ([user] if user >= 0 else everyone or [ANONYMOUS]) if len(items) and names else []:
            parts = self._parts(Query(row, items, self._forgot_at))
            spreads += np.std([parts[name] for name in names], axis=1)
        return dict(zip(names, (spreads / spreads.sum()).tolist(), strict=True))

    def _stores(self) -> dict[str, Store[Any]]:
        return {
            "model": self._model,
            "attributes": self._attributes,
            "shows": self._shows,
            "effects": self._effects,
            "pairs": self._pairs,
        }

    def state(self) -> dict[str, Any]:
        return {"forgot_at": self._forgot_at} | {
            name: store.state() for name, store in self._stores().items()
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        self._forgot_at = state["forgot_at"]
        widen(self._pairs, len(state["pairs"]["arrays"]["keys"]))
        for name, store in self._stores().items():
            store.restore(state[name])
        self.grow()


def _evenly(rows: Ints, most: int) -> Ints:
    return rows[:: -(-len(rows) // most) or 1].copy()
