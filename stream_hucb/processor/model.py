"""The graph and the policy, kept in step, and asked in terms of ids."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from stream_hucb.config import Config
from stream_hucb.config.meta_paths import ITEM, USER
from stream_hucb.feedback import Closed
from stream_hucb.graph.graph import Graph, unit_length
from stream_hucb.graph.index import DELETED
from stream_hucb.kernels.jit import Singles
from stream_hucb.policies import checked, make_policy
from stream_hucb.policies.base import ANONYMOUS, NEW_USER, NO_FEATURES, Lesson, Query
from stream_hucb.policies.shortlist import Shortlist
from stream_hucb.ranking.draw import Slates
from stream_hucb.storage.entries import Details, EdgeChanged, NodeChanged, unpack_details


class Model:
    def __init__(self, config: Config) -> None:
        self.graph = Graph(config)
        self.policy = make_policy(config, self.graph)
        self.score = checked(self.policy) if config.policy.kind == "custom" else self.policy.score
        self.shortlist = Shortlist(self.graph)
        self._users, self._items = self.graph.users, self.graph.items
        self._cascade = config.feedback.click_model == "cascade"
        self._conjunctive = config.policy.objective == "conjunctive"

    def user_row(self, user_id: str | None) -> int:
        if user_id is None:
            return ANONYMOUS
        row = self._users.find(user_id)
        return row if row >= 0 else NEW_USER

    def is_erased(self, user_id: str | None) -> bool:
        users = self._users
        return users.live_count < len(users.names) and user_id is not None and users.find(user_id) == DELETED

    def features(self, items: Sequence[str], given: Mapping[str, list[float]] | None) -> Singles:
        if not given:
            return NO_FEATURES
        features = np.zeros((len(items), self.graph.items.store.data.features.shape[1]), np.float32)
        for place, item in enumerate(items):
            if item in given:
                features[place, : len(given[item])] = unit_length(given[item])
        return features

    def change_node(self, change: NodeChanged) -> bool:
        """Returns whether a user was erased."""
        row = self.graph.change_node(change)
        self._follow_graph()
        if row is None or not change.deleted or change.node_type != USER:
            return False
        self.policy.forget_user(row)
        return True

    def change_edge(self, change: EdgeChanged) -> bool:
        changed = self.graph.change_edge(change)
        self._follow_graph()
        return changed

    def _follow_graph(self) -> None:
        graph = self.graph
        if graph.grew:
            graph.grew = False
            self.policy.grow()
            self.shortlist.grow()
        while graph.touched_items:
            self.policy.item_changed(graph.touched_items.pop())

    def learn(self, slate: Closed, time: int) -> None:
        user = ANONYMOUS if slate.user_id is None else self._users.find(slate.user_id)
        names, rewards, positions = slate.items, slate.rewards, slate.positions
        if len(names) > 1 and self._cascade:
            looked_at = self._looked_at(rewards)
            names, rewards, positions = names[:looked_at], rewards[:looked_at], positions[:looked_at]
        items = list(map(self._items.find, names))
        if (user < 0 and slate.user_id is not None) or min(items) < 0:
            user = ANONYMOUS if slate.user_id is None else self.graph.row(USER, slate.user_id)
            items = [self.graph.row(ITEM, name) for name in names]
            self._follow_graph()
            if user == DELETED:
                return
        lesson = Lesson(user, items, rewards, positions, time, slate.timestamp)
        lesson.notes = slate.notes
        if slate.contextual:
            details = unpack_details(slate.details)
            lesson.context, lesson.features = details.context, self.features(names, details.item_features)
        clicked = any(rewards)
        if clicked and self.policy.rankers > 1:
            self._add_votes(lesson, slate)
        if DELETED in items:
            self._drop_deleted(lesson)
        self.policy.learn(lesson)
        if clicked:
            self._remember_clicks(lesson)

    def _looked_at(self, rewards: tuple[float, ...]) -> int:
        """Down to the first failure if all must succeed; else down to the last click, or all if none."""
        if self._conjunctive:
            return next((slot + 1 for slot, reward in enumerate(rewards) if reward <= 0), len(rewards))
        return max((slot + 1 for slot, reward in enumerate(rewards) if reward), default=len(rewards))

    def _add_votes(self, lesson: Lesson, slate: Closed) -> None:
        lesson.probabilities = slate.probabilities or slate.marginal_probabilities or ()
        if slate.votes is not None:
            lesson.votes = slate.votes
        elif lesson.probabilities and (details := unpack_details(slate.details)).candidates:
            lesson.votes = self._votes_now(lesson, slate.items, details)

    def _votes_now(self, lesson: Lesson, shown: tuple[str, ...], details: Details) -> tuple[float, ...]:
        """For another system's slate: what each ranker would choose, as things stand."""
        excluded = set(details.exclude or ())
        offered = [name for name in details.candidates or () if name not in excluded]
        names = list(
            dict.fromkeys([*shown, *(name for name in offered if self._items.find(name) != DELETED)])
        )
        rows, _ = self._items.find_all(names)
        query = Query(
            lesson.user, rows, lesson.time, details.context, self.features(names, details.item_features)
        )
        return Slates(names, *self.score(query), 0.0).votes_for(shown[: len(lesson.items)])

    def _drop_deleted(self, lesson: Lesson) -> None:
        kept, rankers = (
            [slot for slot, item in enumerate(lesson.items) if item != DELETED],
            self.policy.rankers,
        )
        lesson.items = [lesson.items[slot] for slot in kept]
        lesson.rewards = tuple(lesson.rewards[slot] for slot in kept)
        lesson.positions = tuple(lesson.positions[slot] for slot in kept)
        if len(lesson.features):
            lesson.features = lesson.features[kept]
        if lesson.votes:
            lesson.probabilities = tuple(lesson.probabilities[slot] for slot in kept)
            lesson.votes = tuple(vote for slot in kept for vote in lesson.votes[slot * rankers :][:rankers])

    def _remember_clicks(self, lesson: Lesson) -> None:
        for item, reward in zip(lesson.items, lesson.rewards, strict=True):
            if reward > 0:
                self.shortlist.count_click(item)
                if lesson.user >= 0:
                    self.graph.add_click(lesson.user, item, lesson.time)

    def state(self) -> dict[str, Any]:
        return {
            "graph": self.graph.state(),
            "policy": self.policy.state(),
            "shortlist": self.shortlist.store.state(),
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        self.graph.restore(state["graph"])
        self.policy.restore(state["policy"])
        self.shortlist.store.restore(state["shortlist"])
