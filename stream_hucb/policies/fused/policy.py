"""The policy's state, and its side of the protocol."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from stream_hucb.activity.activity import Activity
from stream_hucb.activity.statistics import AUDIENCE, BORN_AT
from stream_hucb.config import Config
from stream_hucb.config.meta_paths import ITEM as ITEM_TYPE
from stream_hucb.graph.graph import Graph
from stream_hucb.kernels.jit import Floats, Ints
from stream_hucb.kernels.pinned import pin
from stream_hucb.policies.base import (
    ANONYMOUS,
    ONE_RANKER,
    BuiltInPolicy,
    Lesson,
    Query,
    half_life_ms,
    prepare_trail,
)
from stream_hucb.policies.fused import learner, network, vectors
from stream_hucb.policies.fused.attributes import attribute_store, attribute_type, rescale
from stream_hucb.policies.fused.columns import Layout, Signal
from stream_hucb.policies.fused.context import NO_TERMS, context_terms, pair_store, widen, widen_if_crowded
from stream_hucb.policies.fused.effects import (
    ATTRIBUTE,
    CONTEXT,
    EARNED,
    FEATURE,
    GENERATION,
    ITEM,
    PRIOR_VARIANCES,
    column_prior,
    effect_store,
    fade,
    start_afresh,
)
from stream_hucb.policies.fused.notes import STAMP_BYTES, take_note
from stream_hucb.policies.fused.signals import load_signals
from stream_hucb.policies.fused.workspace import (
    StateArrays,
    begin,
    finish,
    fit_attributes,
    fit_places,
    workspace_store,
)
from stream_hucb.policies.ridge import share_to_keep

_SAMPLED_USERS, _SAMPLED_ITEMS = 32, 128
# Each of the first so many acts teaches `sequel`. Later ones do with a chance that falls to the least.
_ALL_TEACH, _LEAST_CHANCE = 200_000, 1 / 64
_KEYS, _MOMENT_MS = 2**32, 1000


class Fused(BuiltInPolicy):
    def __init__(self, config: Config, graph: Graph, activity: Activity) -> None:
        super().__init__(config, graph, activity)
        settings = config.policy
        signals = list(self.signals().values())
        self._layout = layout = Layout(signals, settings.paths)
        self._paths = [path for path in settings.paths if not path.user_centric]
        self._attribute_nodes = [graph.nodes[attribute_type(path)] for path in self._paths]
        self._half_life_ms, self._forgot_at = half_life_ms(config), 0
        self._sequel_lessons = 0
        self._discount = settings.position_discount

        features, arms = settings.feature_dimensions, len(self._paths)
        self._model, self._has_features = learner.new_learner(layout), features > 0
        self._attributes, self._pairs = attribute_store(config, graph), pair_store()
        self._effects, self._vectors = effect_store(arms, features, PRIOR_VARIANCES), vectors.vector_store()
        self._workspace = workspace_store(
            [each.column for each in layout.columns], arms, len(settings.paths) - arms, features
        )
        self._places = 1
        fit_places(self._workspace, self._places)
        stores: list[Any] = [graph.edges.store, graph.similarity.store, graph.users.store, graph.items.store]
        stores += [self._attributes, self._effects, self._pairs, self._vectors]
        self._known = pin(StateArrays(activity.arrays, *(store.pinned for store in stores)))
        self._work, self._learner = self._workspace.pinned, pin(self._model)
        fills = list(zip(signals, layout.places, strict=True))
        self._fills = [(signal.fill, places) for signal, places in fills]
        self._click_fills = [(each.fill, places) for each, places in fills if not each.needs_interactions]
        self._note_bytes = len(layout.names) + STAMP_BYTES
        self._stamp = layout.stamp.to_bytes(STAMP_BYTES)
        self.grow()

    def signals(self) -> dict[str, Signal]:
        return load_signals()

    def _gather(self, query: Query) -> None:
        """Fill the evidence table."""
        if len(query.items) > self._places:
            self._places = len(query.items)
            fit_places(self._workspace, self._places)
        if not query.has_trail:
            prepare_trail(self.activity, query)
        known, work, catalogue = self._known, self._work, self.graph.items.live_count
        begin(known, work, query.user, query.time, catalogue, query.items, query.features, query.lengths)
        for fill, places in self._fills if self._vectors.rows["acts"] else self._click_fills:
            fill(known, work, places)
        finish(work)

    def score(self, query: Query) -> tuple[Floats, Floats]:
        self._gather(query)
        scores, optimism = np.empty((1, len(query.items))), self.config.policy.fused.optimism
        has_sequel = self._vectors.rows["acts"] > 0
        terms = context_terms(query.context) if query.context else NO_TERMS
        learner.score(self._learner, self._known, self._work, terms, has_sequel, optimism, scores)
        return scores, ONE_RANKER

    def notes(self, places: list[int]) -> bytes:
        notes, model = np.empty(len(places) * self._note_bytes, np.uint8), self._model
        for row, place in enumerate(places):
            take_note(self._work, model.bounds, model.columns, self._layout.stamp, place, notes, row)
        return notes.tobytes()

    def learn(self, lesson: Lesson) -> None:
        if not lesson.items:
            return
        if self._half_life_ms < math.inf:
            self._forget(lesson.time)
        notes, terms = lesson.notes, context_terms(lesson.context) if lesson.context else NO_TERMS
        if len(notes) != len(lesson.items) * self._note_bytes or not notes.endswith(self._stamp):
            notes = self.notes_on(lesson.query())
        for slot, item in enumerate(lesson.items):
            if terms is not NO_TERMS or self._has_features:
                widen_if_crowded(self._pairs)
            position = lesson.positions[slot]
            learner.learn(
                self._learner,
                self._known,
                self._work,
                notes,
                slot,
                lesson.user,
                item,
                lesson.features,
                lesson.lengths,
                terms,
                position,
                lesson.rewards[slot],
                self._discount ** (position - 1),
                lesson.says[slot],
                self.remembers,
            )

    def foresee(self, user: int, item: int, key: int, shortlist: Callable[[], Query] | None) -> None:
        thorough = shortlist is not None and self._learn_sequel(item, key, shortlist)
        if self._vectors.rows["acts"] < vectors.REMEMBERED:
            vectors.make_room(self._vectors, len(self.graph.items))
        vectors.learn_act(self._vectors.pinned, self.activity.arrays, user, item, key, thorough)
        if self._paths:
            learner.credit(self._known, item, 1.0)

    def _learn_sequel(self, item: int, key: int, shortlist: Callable[[], Query]) -> bool:
        """Returns whether the act is among those that teach."""
        lessons, counts = self._sequel_lessons, self.activity.statistics.data.counts
        chance = 1.0 if lessons < _ALL_TEACH else max((_ALL_TEACH / lessons) ** 2, _LEAST_CHANCE)
        if key % _KEYS >= _KEYS * chance:
            return False
        query = shortlist()
        # An item that is known only through this very act could not have been foreseen.
        if counts[item, AUDIENCE] or 0 < counts[item, BORN_AT] < query.time - _MOMENT_MS:
            self._sequel_lessons += 1
            self._gather(query)
            network.learn_next(self._learner.sequel, self._work, self._model.priors, item)
        return True

    def _forget(self, time: int) -> None:
        keep = share_to_keep(time - self._forgot_at, self._half_life_ms)
        if keep == 1:
            return
        self._forgot_at = time
        effects, rows, features = (
            self._effects.data,
            self._effects.rows,
            self.config.policy.feature_dimensions,
        )
        learner.forget_weights(self._learner, keep, np.empty_like(self._model.block))
        network.fade_network(self._model.residual, keep)
        effects.totals[:] *= keep
        effects.attributes[: rows["nodes"], :, EARNED] *= keep
        for cells, prior in (
            (effects.items[: rows["items"]], effects.priors[ITEM]),
            (effects.attributes[: rows["nodes"]], effects.priors[ATTRIBUTE]),
            (effects.slopes[:features], effects.priors[FEATURE]),
            (effects.slopes[features:], effects.priors[CONTEXT]),
            (effects.columns, column_prior(features)),
            (self._pairs.data.cells, effects.priors[CONTEXT]),
        ):
            fade(cells, prior, keep)

    def grow(self) -> None:
        users, items, work = len(self.graph.users), len(self.graph.items), self._workspace
        nodes = max(map(len, self._attribute_nodes), default=0)
        work.fit("visitors", users + 1)
        if items > work.rows["items"] or nodes > work.rows["attributes"]:
            work.fit("items", items)
            fit_attributes(work, nodes)
            self._attributes.fit("items", items)
            self._effects.fit("items", items)
            self._effects.fit("nodes", nodes)
        if self._vectors.rows["acts"]:
            self._vectors.fit("items", items)

    def item_changed(self, item: int) -> None:
        if self._paths:
            rescale(self._attributes.pinned, self._known.edges, item)

    def forget_user(self, user: int) -> None:
        visitors = self._vectors.data.visitors[: self._vectors.rows["acts"]]
        if not self.graph.users.is_session(user):  # an expired session's place is harmless, and they are many
            visitors[visitors == user] = -1

    def forget_rows(self, node_type: str, rows: Ints) -> None:
        effects = self._effects.data
        for column, path in enumerate(self._paths):
            if attribute_type(path) == node_type:
                start_afresh(effects.attributes[:, column], rows)
        if node_type == ITEM_TYPE:
            start_afresh(effects.items, rows)
            for table in self._vectors.data[:3]:
                table[rows[rows < self._vectors.rows["items"]]] = 0

    def _parts(self, query: Query) -> dict[str, Floats]:
        """What each reason adds to each item's score."""
        [scores], _ = self.score(query)
        model, work, count, size = self._model, self._workspace.data, len(scores), self._layout.bandit_columns
        table, weights = work.table[:count], (model.spreads * model.block[-1])[:size]
        added = np.zeros((count, model.columns))
        added[:, :size] = table[:, :size] * weights
        added += network.shares(model.residual, table)
        share = learner.share_of_sequel(self.activity.statistics.data.overall) * (
            self._vectors.rows["acts"] > 0
        )
        told = table[:, : model.columns] * model.priors[: model.columns]
        told[:, model.next_item] = table[:, model.next_item]
        added += share * (told - added)
        # What the sequel network says is credited to the columns that it read.
        said, sequel = added[:, model.next_item].copy(), network.shares(model.sequel, table)
        level = sequel.sum(axis=1)
        added[:, model.next_item] *= abs(level) < 1e-6
        added[:, model.sequel.first :] += (
            sequel * np.divide(said, level, where=abs(level) >= 1e-6, out=0 * said)[:, None]
        )
        parts: dict[str, Floats] = defaultdict(lambda: np.zeros(count))
        for placed, column in zip(self._layout.columns, added.T, strict=True):
            for reason in placed.reasons:
                parts[reason] += column / len(placed.reasons)
        reasons = ["popularity", "features", "context", *(path.name for path in self._paths)]
        for reason, column in zip(reasons, work.parts[:count].T, strict=True):
            parts[reason] += column
        return {**parts, "uncertainty": scores - sum(parts.values())}

    def explain(self, query: Query) -> list[dict[str, float]]:
        parts = self._parts(query)
        return [dict(zip(parts, row, strict=True)) for row in np.transpose(list(parts.values())).tolist()]

    def boosted(self, scores: Floats, log_factors: Floats) -> Floats:
        return scores + log_factors

    def path_weights(self, user: int) -> dict[str, float]:
        """Each path's share in how far the paths set the catalogue's items apart, for a sample of them."""
        names, graph = self.config.policy.meta_paths, self.graph
        items = _evenly(graph.items.store.data.live[: graph.items.live_count], _SAMPLED_ITEMS)
        everyone = _evenly(graph.users.store.data.live[: graph.users.live_count], _SAMPLED_USERS).tolist()
        spreads = np.full(len(names), 1e-12)
        for row in ([user] if user >= 0 else everyone or [ANONYMOUS]) if len(items) and names else []:
            parts = self._parts(Query(row, items, self.activity.latest))
            spreads += np.std([parts[name] for name in names], axis=1)
        return dict(zip(names, (spreads / spreads.sum()).tolist(), strict=True))

    def state(self) -> dict[str, Any]:
        return {
            "forgot_at": self._forgot_at,
            "sequel_lessons": self._sequel_lessons,
            "paths": [path.name for path in self._paths],
            "learner": learner.learner_state(self._model, self._layout),
            "sequel": network.network_state(self._model.sequel, self._layout.names),
            "residual": network.network_state(self._model.residual, self._layout.names),
            "effects": self._effects.state(),
            "pairs": self._pairs.state(),
            "vectors": self._vectors.state(),
        }

    def _for_own_paths(self, state: Mapping[str, Any]) -> Mapping[str, Any]:
        """The stored effects, with a place for each of today's meta-paths, which may be others."""
        effects, names = state["effects"], [path.name for path in self._paths]
        stored = effects["arrays"]["attributes"]
        if names == state["paths"] and len(stored) >= self._effects.rows["nodes"]:
            return effects  # type: ignore[no-any-return]
        nodes = max(len(stored), self._effects.rows["nodes"])
        cells = np.zeros((nodes, len(names), stored.shape[2]), np.float32)
        for place, name in enumerate(names):
            if name in state["paths"]:
                cells[: len(stored), place] = stored[:, state["paths"].index(name)]
            if state["paths"][place : place + 1] != [name]:  # pairs with terms are keyed by the place
                cells[:, place, GENERATION] += stored[..., GENERATION].max(initial=0) + 1
        return {
            "rows": {**effects["rows"], "nodes": nodes},
            "arrays": {**effects["arrays"], "attributes": cells},
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        self._forgot_at = state["forgot_at"]
        learner.restore_learner(self._model, self._layout, state["learner"])
        widen(self._pairs, len(state["pairs"]["arrays"]["keys"]))
        self._effects.restore(self._for_own_paths(state))
        self._pairs.restore(state["pairs"])
        if "sequel" in state:
            network.restore_network(self._model.sequel, self._layout.names, state["sequel"])
            network.restore_network(self._model.residual, self._layout.names, state["residual"])
            self._vectors.restore(state["vectors"])
            self._sequel_lessons = state["sequel_lessons"]
        self.grow()
        for item in range(len(self.graph.items)):
            self.item_changed(item)


def _evenly(rows: Ints, most: int) -> Ints:
    return rows[:: -(-len(rows) // most) or 1].copy()
