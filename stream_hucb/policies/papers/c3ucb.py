"""C3-UCB (Li, Wang, Zhang and Chen, 2016): one linear model for everyone, taught by cascading feedback.

Its context is x = u ⊗ m, with u = (1, the user's profile, the request's context) and m = (1, the item's
click rate, the item's profile). A score is θᵀx + β√(xᵀV⁻¹x).
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from stream_hucb.activity.activity import Activity
from stream_hucb.activity.arrays import ActivityArrays
from stream_hucb.activity.statistics import TAUGHT, mean_reward
from stream_hucb.activity.trail import NEVER
from stream_hucb.config import Config
from stream_hucb.graph.graph import Graph
from stream_hucb.graph.nodes import NodeArrays
from stream_hucb.graph.similarity import NeighbourArrays
from stream_hucb.kernels.jit import Floats, Ints, Longs, Singles, entry_point, inlined, kernel
from stream_hucb.kernels.pinned import pin
from stream_hucb.kernels.store import Store, zeros
from stream_hucb.kernels.vectors import LANES, add_scaled, dot, mix, padded, prefetch
from stream_hucb.policies.base import ONE_RANKER, BuiltInPolicy, Lesson, Query, half_life_ms
from stream_hucb.policies.papers.profiles import (
    ProfileArrays,
    attribute_relations,
    context_profile,
    from_features,
    from_key,
    profile_store,
    update_item,
    user_profile,
)
from stream_hucb.policies.ridge import absorb, forget, prior_block, share_to_keep, variance

# The radius holds with probability 1 − δ for noise that is R-sub-Gaussian, as a click's is.
_DELTA, _R = 0.1, 0.5
_NO_CONTEXT = np.zeros(0)


class CascadeArrays(NamedTuple):
    ridge: float
    half_life_ms: float
    block: Floats  # the ridge block of x, whose place for u[a] m[i] is a × len(m) + i
    log_det: Floats  # [ln(det V / λᵈ)]
    # [how much of u has been learned, when it last forgot]. Until a context comes, most of V is the prior.
    progress: Longs
    item_size: int
    counting: Ints  # 0, 1, 2, …
    user: Floats  # scratch from here on
    item: Floats
    profile: Floats
    rows: Ints
    crossed: Floats
    product: Floats
    reduced: Floats  # the block for m alone, given u
    space: Floats


class _Sources(NamedTuple):
    profiles: ProfileArrays
    activity: ActivityArrays
    users: NodeArrays
    near: NeighbourArrays


@kernel
def _describe_user(
    model: CascadeArrays, sources: _Sources, user: int, context: Floats, shown: int, asked_at: int
) -> int:
    """Fill in u, and return its length."""
    dimensions = sources.profiles.dimensions
    user_profile(
        sources.profiles,
        sources.users.features,
        sources.activity.acts,
        sources.near,
        user,
        shown,
        asked_at,
        model.profile,
    )
    model.user[:], model.user[0] = 0, 1
    for index in range(dimensions):
        model.user[1 + index] = model.profile[index]
    for index in range(len(context)):
        model.user[1 + dimensions + index] = context[index]
    return 1 + dimensions + len(context)


@inlined
def _describe_item(
    model: CascadeArrays, sources: _Sources, item: int, given: Singles, place: int, time: int
) -> None:
    profiles = sources.profiles
    model.item[0], model.item[1] = 1, min(max(mean_reward(sources.activity.items, item, time)[0], -1.0), 1.0)
    special = len(given) > 0 and from_features(profiles, given[place], model.profile)
    if item < 0 and not special:
        from_key(profiles, -1 - item, model.profile)
    for index in range(profiles.dimensions):
        model.item[2 + index] = model.profile[index] if special or item < 0 else profiles.items[item, index]


@inlined
def _width(size: int) -> int:
    return -(-size // LANES) * LANES


@kernel
def _reduce(model: CascadeArrays, length: int) -> None:
    """Contract V⁻¹ and θ with u once, so that each candidate costs len(m)² and not len(x)²."""
    size, width = model.item_size, _width(length * model.item_size)
    for first in range(size + 1):
        if first < size:
            for part in range(length):
                model.rows[part] = part * size + first
            mix(model.product[:width], model.block, model.rows[:length], model.user)
        source = model.product if first < size else model.block[len(model.block) - 1]
        target = model.reduced[first]
        target[:] = 0
        for part in range(length):
            # What this reads past the part's end meets the zeros that pad m.
            add_scaled(target, source[part * size :], model.user[part])


@entry_point
def _score(
    model: CascadeArrays,
    sources: _Sources,
    user: int,
    context: Floats,
    items: Ints,
    given: Singles,
    time: int,
    radius_scale: float,
    scores: Floats,
) -> None:
    for item in items:
        if item >= 0:
            prefetch(sources.profiles.items[item])
            prefetch(sources.activity.items.counts[item, TAUGHT:])
    _reduce(model, _describe_user(model, sources, user, context, -1, NEVER))
    radius = _R * np.sqrt(max(model.log_det[0], 0.0) - 2 * np.log(_DELTA)) + np.sqrt(model.ridge)
    size = model.item_size
    for place in range(len(items)):
        _describe_item(model, sources, items[place], given, place, time)
        spread = variance(model.reduced, model.counting[:size], model.item, model.product[: len(model.item)])
        scores[0, place] = dot(model.item, model.reduced[size]) + radius_scale * radius * np.sqrt(spread)


@entry_point
def _learn(
    model: CascadeArrays,
    sources: _Sources,
    user: int,
    context: Floats,
    item: int,
    given: Singles,
    place: int,
    reward: float,
    discount: float,
    asked_at: int,
    time: int,
) -> None:
    keep = share_to_keep(time - model.progress[1], model.half_life_ms)
    model.crossed[:] = 0
    if keep < 1:
        model.log_det[0] += forget(model.block, model.ridge, keep, model.crossed, model.space)
        model.progress[1] = time
    length = model.progress[0] = max(
        model.progress[0], _describe_user(model, sources, user, context, item, asked_at)
    )
    _describe_item(model, sources, item, given, place, time)
    size = model.item_size
    for part in range(length):
        for index in range(size):
            model.crossed[part * size + index] = model.user[part] * model.item[index]
    surprise = discount * (reward - dot(model.crossed, model.block[len(model.block) - 1]))
    rows, product = model.counting[: length * size], model.product[: _width(length * size)]
    model.log_det[0] += np.log(absorb(model.block, rows, model.crossed, discount, surprise, product))


def _cascade_store(config: Config, dimensions: int) -> Store[CascadeArrays]:
    settings = config.policy.c3ucb
    user_size, item_size = 1 + dimensions + settings.context_dimensions, 2 + dimensions
    # Spare dimensions, which stay at the prior, let `_reduce` read whole lanes at the end of a row.
    size = user_size * item_size + LANES
    block = zeros((size + 1, padded(size)), np.float64)
    block[:] = prior_block(size, settings.ridge)
    arrays = CascadeArrays(
        ridge=settings.ridge,
        half_life_ms=half_life_ms(config),
        block=block,
        log_det=np.zeros(1),
        progress=np.zeros(2, np.int64),
        item_size=item_size,
        counting=np.arange(size, dtype=np.int32),
        user=np.zeros(user_size),
        item=zeros((padded(item_size),), np.float64),
        profile=zeros((padded(dimensions),), np.float64),
        rows=np.zeros(user_size, np.int32),
        crossed=zeros((padded(size),), np.float64),
        product=zeros((padded(size),), np.float64),
        reduced=zeros((item_size + 1, padded(item_size)), np.float64),
        space=np.zeros((size, padded(size))),
    )
    return Store(arrays, {}, ["block", "log_det", "progress"])


class C3ucb(BuiltInPolicy):
    def __init__(self, config: Config, graph: Graph, activity: Activity) -> None:
        super().__init__(config, graph, activity)
        self._profiles = profile_store(config, graph)
        self._labels = attribute_relations(config, graph)
        self._model = _cascade_store(config, self._profiles.data.dimensions)
        self._context_dimensions = config.policy.c3ucb.context_dimensions
        self._discount = config.policy.position_discount
        self._sources = pin(
            _Sources(
                self._profiles.pinned,
                activity.arrays,
                graph.users.store.pinned,
                graph.similarity.store.pinned,
            )
        )

    def _context(self, context: Mapping[str, float | str] | None) -> Floats:
        return (
            context_profile(context, self._context_dimensions)
            if context and self._context_dimensions
            else _NO_CONTEXT
        )

    def score(self, query: Query) -> tuple[Floats, Floats]:
        scores, context = np.empty((1, len(query.items))), self._context(query.context)
        _score(
            self._model.pinned,
            self._sources,
            query.user,
            context,
            query.items,
            query.features,
            query.time,
            self.config.policy.c3ucb.radius_scale,
            scores,
        )
        return scores, ONE_RANKER

    def learn(self, lesson: Lesson) -> None:
        model, sources, context = self._model.pinned, self._sources, self._context(lesson.context)
        for slot, item in enumerate(lesson.items):
            reward, discount = lesson.rewards[slot], self._discount ** (lesson.positions[slot] - 1)
            _learn(
                model,
                sources,
                lesson.user,
                context,
                item,
                lesson.features,
                slot,
                reward,
                discount,
                lesson.asked_at,
                lesson.time,
            )

    def grow(self) -> None:
        self._profiles.fit("items", len(self.graph.items))

    def item_changed(self, item: int) -> None:
        graph = self.graph
        update_item(
            self._profiles.pinned,
            graph.items.store.pinned,
            graph.edges.store.pinned,
            item,
            self._model.data.profile,
        )

    def state(self) -> dict[str, Any]:
        return {
            "model": self._model.state(),
            "profiles": self._profiles.state(),
            "labels": dict(sorted(self._labels.items())),
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        self._model.restore(state["model"])
        self._profiles.restore(state["profiles"])
        # An attribute's random vector comes from its label, which must outlast any change of meta-paths.
        self._labels = dict(state.get("labels", self._labels))
        for place, name in enumerate(attribute_relations(self.config, self.graph)):
            unused = max(self._labels.values(), default=0) + 1
            self._profiles.data.labels[place] = self._labels.setdefault(name, unused)
