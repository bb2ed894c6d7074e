"""HUCB (Zhang, Xie and Lui, 2022) and its presets: a base bandit for each meta-path, under a master."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from stream_hucb.activity.activity import Activity
from stream_hucb.config import Config
from stream_hucb.config.meta_paths import ITEM
from stream_hucb.graph.graph import Graph
from stream_hucb.graph.similarity import NeighbourArrays
from stream_hucb.kernels.jit import Floats, Ints, Singles, entry_point
from stream_hucb.kernels.store import Store, zeros
from stream_hucb.kernels.vectors import padded
from stream_hucb.policies.base import BuiltInPolicy, Lesson, Query, half_life_ms
from stream_hucb.policies.papers.base_bandit import (
    NO_PATH,
    BanditArrays,
    learn_bases,
    score_bases,
    update_item,
)
from stream_hucb.policies.papers.master import MasterArrays, reward_bases, weigh_bases
from stream_hucb.policies.ridge import prior_block


@entry_point
def _score(
    model: BanditArrays,
    master: MasterArrays,
    near: NeighbourArrays,
    user: int,
    items: Ints,
    given: Singles,
    scores: Floats,
    weights: Floats,
) -> None:
    score_bases(model, near, user, items, given, scores)
    weigh_bases(master, user, weights)


def _bases(config: Config, graph: Graph) -> dict[str, tuple[int, int]]:
    """The preset's bases by name: the user-centric and the arm-centric path of each."""
    kind = config.policy.kind
    bases = {
        path.name: (column, NO_PATH) if path.user_centric else (NO_PATH, column)
        for path, column in zip(graph.similarity.paths, graph.similarity.columns, strict=True)
        if kind in ("hucb", "hucb-ew", "factorucb" if path.user_centric else "uaca")
    }
    if kind in ("factorucb", "uaca"):
        bases = dict(list(bases.items())[:1])
    return bases or {"no meta-path": (NO_PATH, NO_PATH)}


def _bandit_store(config: Config, bases: list[tuple[int, int]]) -> Store[BanditArrays]:
    settings, features, count = config.policy.hucb, config.policy.feature_dimensions, len(bases)
    hidden = 0 if config.policy.kind == "linucb" else settings.hidden_dimensions
    # With neither, every item is the constant 1.
    size, members = max(features + hidden, 1), config.graph.neighbours + 1
    width, pairs = padded(size), padded(hidden * (hidden + 1) // 2)
    mixed = zeros((size + 1, width), np.float64)
    arrays = BanditArrays(
        user_paths=np.array([user_path for user_path, _ in bases], np.int32),
        item_paths=np.array([item_path for _, item_path in bases], np.int32),
        features=features,
        hidden=hidden,
        alpha_theta=settings.alpha_theta,
        alpha_v=settings.alpha_v,
        lambda_theta=settings.lambda_theta,
        lambda_v=settings.lambda_v,
        beta=settings.beta,
        half_life_ms=half_life_ms(config),
        slots=np.zeros(0, np.int32),
        used=np.ones(1, np.int64),
        user_blocks=np.zeros((0, count, mixed.size)),
        user_times=np.zeros((0, count), np.int64),
        item_blocks=np.zeros((0, count, hidden + 1, padded(hidden))),
        item_times=np.zeros((0, count), np.int64),
        item_rows=np.zeros((0, count, width + pairs), np.float32),
        counting=np.arange(size, dtype=np.int32),
        members=np.zeros(members, np.int32),
        shares=np.zeros(members, np.float32),
        user_shares=np.zeros(members),
        mixed=mixed,
        flat=mixed.reshape(-1),
        vector=zeros((width,), np.float64),
        hidden_theta=zeros((padded(hidden),), np.float64),
        prior=np.zeros(width),
        product=zeros((width,), np.float64),
        pairs=zeros((pairs,), np.float32),
        space=np.zeros((size, width)),
    )
    axes = {
        "users": ["slots"],
        "slots": ["user_blocks", "user_times"],
        "items": ["item_blocks", "item_times", "item_rows"],
    }
    store = Store(arrays, axes, ["used", *(field for fields in axes.values() for field in fields)])
    store.fit("slots", 1)
    store.data.user_blocks[0] = prior_block(size, settings.lambda_theta).reshape(-1)
    return store


class Hucb(BuiltInPolicy):
    def __init__(self, config: Config, graph: Graph, activity: Activity) -> None:
        super().__init__(config, graph, activity)
        bases, settings = _bases(config, graph), config.policy.hucb
        self._names, self.rankers = list(bases), len(bases)
        self._bandit = _bandit_store(config, list(bases.values()))
        self._most_new_slots = self.rankers * config.graph.neighbours + 1
        learns = config.policy.kind != "hucb-ew"
        master = MasterArrays(
            settings.gamma,
            settings.eta * learns,
            settings.population_eta * learns,
            np.zeros((0, self.rankers), np.float32),
            np.zeros(self.rankers, np.float32),
        )
        self._master = Store(master, {"users": ["users"]}, ["users", "population"])
        self._make_room(1)
        self.grow()

    def score(self, query: Query) -> tuple[Floats, Floats]:
        scores, weights = np.empty((self.rankers, len(query.items))), np.empty(self.rankers)
        near = self.graph.similarity.store.pinned
        _score(
            self._bandit.pinned,
            self._master.pinned,
            near,
            query.user,
            query.items,
            query.features,
            scores,
            weights,
        )
        return scores, weights

    def learn(self, lesson: Lesson) -> None:
        graph, user, rankers = self.graph, lesson.user, self.rankers
        for slot, item in enumerate(lesson.items):
            reward = lesson.rewards[slot]
            used = learn_bases(
                self._bandit.pinned,
                self._matrices,
                graph.similarity.store.pinned,
                graph.users.store.data.alive,
                graph.items.store.data.keys,
                user,
                item,
                lesson.features,
                slot,
                reward,
                lesson.time,
            )
            if used != self._used:
                self._make_room(used)
            if reward and lesson.votes:
                votes = np.array(lesson.votes[slot * rankers : (slot + 1) * rankers])
                reward_bases(self._master.pinned, user, votes, lesson.probabilities[slot], reward)

    def _make_room(self, used: int) -> None:
        self._used = used
        self._bandit.fit("slots", used + self._most_new_slots)
        model = self._bandit.data
        self._matrices = model.user_blocks.reshape(-1, self.rankers, *model.mixed.shape)

    def grow(self) -> None:
        self._bandit.fit("users", len(self.graph.users) + 1)
        self._bandit.fit("items", len(self.graph.items))
        self._master.fit("users", len(self.graph.users))

    def item_changed(self, item: int) -> None:
        update_item(self._bandit.pinned, self.graph.items.store.pinned, item)

    def forget_user(self, user: int) -> None:
        model = self._bandit.data
        slot = model.slots[user + 1]
        model.user_blocks[slot], model.user_times[slot], self._master.data.users[user] = (
            model.user_blocks[0],
            0,
            0,
        )

    def forget_rows(self, node_type: str, rows: Ints) -> None:
        if node_type == ITEM:
            model = self._bandit.data
            model.item_blocks[rows] = model.item_times[rows] = model.item_rows[rows] = 0

    def explain(self, query: Query) -> list[dict[str, float]]:
        scores, weights = self.score(query)
        return [dict(zip(self._names, parts, strict=True)) for parts in (scores.T * weights).tolist()]

    def path_weights(self, user: int) -> dict[str, float]:
        _, weights = self.score(Query(user, np.zeros(0, np.int32), 0))
        return dict(zip(self._names, weights.tolist(), strict=True))

    def state(self) -> dict[str, Any]:
        return {"bandit": self._bandit.state(), "master": self._master.state(), "bases": self._names}

    def restore(self, state: Mapping[str, Any]) -> None:
        bandit, master = state["bandit"], state["master"]
        if (former := state.get("bases", self._names)) != self._names:
            places = [former.index(name) if name in former else -1 for name in self._names]
            prior = self._bandit.data.user_blocks[0, 0].copy()
            bandit, master = _rearranged(bandit, places, prior), _rearranged(master, places, prior)
            # More bases keep more slots spare.
            spare = max(self._bandit.rows["slots"] - bandit["rows"]["slots"], 0)
            for name in ("user_blocks", "user_times"):
                array = bandit["arrays"][name]
                bandit["arrays"][name] = np.concatenate(
                    [array, np.zeros((spare, *array.shape[1:]), array.dtype)]
                )
        self._bandit.restore(bandit)
        self._master.restore(master)
        self._make_room(int(self._bandit.data.used[0]))


def _rearranged(state: Mapping[str, Any], places: list[int], prior: Floats) -> dict[str, Any]:
    """A store's state for other bases. `places` has each one's former place, or -1 if it starts afresh."""
    arrays = dict(state["arrays"])
    for name in arrays.keys() - {"used", "slots"}:
        axis = min(arrays[name].ndim - 1, 1)
        arrays[name] = np.take(arrays[name], places, axis)
        np.moveaxis(arrays[name], axis, 0)[np.less(places, 0)] = prior if name == "user_blocks" else 0
    return {**state, "arrays": arrays}
