"""The whole decision, as named steps. It reads the state and changes nothing."""

from collections.abc import Sequence

import numpy as np

from stream_hucb.activity.activity import NO_ROWS, Activity
from stream_hucb.activity.sessions import Sessions
from stream_hucb.config import Config
from stream_hucb.events import Request
from stream_hucb.graph.graph import Graph
from stream_hucb.graph.index import DELETED
from stream_hucb.kernels.jit import Ints
from stream_hucb.policies import imported
from stream_hucb.policies.base import Policy, Query, context_of, give_features, prepare_trail
from stream_hucb.ranking.draw import Oracle, OracleSlates, Slates, slot_exploration
from stream_hucb.ranking.retrieval import Retrieval
from stream_hucb.ranking.rules import RequestRules, Rules


class Ranker:
    def __init__(
        self, config: Config, graph: Graph, activity: Activity, sessions: Sessions, retrieval: Retrieval
    ) -> None:
        self.rules = Rules(config, graph)
        self._items, self._activity, self._sessions, self._retrieval = (
            graph.items,
            activity,
            sessions,
            retrieval,
        )
        self._shortlist_size = config.catalogue.shortlist

    def slates(self, request: Request, policy: Policy, now: int, key: int) -> Slates:
        """Every slate that the request could get, each with its probability."""
        rules = self.rules.of(request)
        query = self.query(request, now)
        excluded = self._excluded(query, rules)
        if request.candidates is None:
            names: Sequence[str] = self._retrieve(request, query, rules, excluded, key)
        else:
            names = self._filter(request, request.candidates, query, rules, excluded)
        if request.item_features:
            give_features(query, policy.graph, names, request.item_features)
        scores, weights = policy.checked_score(query)
        if rules is not None and (boosts := rules.boosts(query.items)) is not None:
            scores = policy.boosted(scores, boosts)
        settings, caps = policy.config.policy, rules.caps(query.items) if rules else None
        exploration = slot_exploration(settings.exploration, request.k)
        if settings.oracle is None:
            return Slates(names, scores, weights, exploration, caps)
        oracle: Oracle = imported(settings.oracle)
        return OracleSlates(names, scores, weights, exploration, caps).consult(oracle, request)

    def query(self, request: Request, now: int) -> Query:
        """Who is asking, as yet with no items."""
        user, session = self._sessions.find(request.user_id, request.session_id)
        query = Query(user, NO_ROWS, now, context_of(request.context, request.surface))
        query.session = session
        if request.related_to:
            query.related = self._items.find_all(request.related_to)[0]
        return query

    def _excluded(self, query: Query, rules: RequestRules | None) -> Ints:
        """The rows of what the visitor has rejected, or has had enough of."""
        kinds = rules.exclude_kinds if rules else ()
        excluded = self._activity.excluded(query.user, kinds)
        if query.session >= 0:
            excluded = np.concatenate([excluded.copy(), self._activity.excluded(query.session, kinds)])
        return excluded

    def _retrieve(
        self, request: Request, query: Query, rules: RequestRules | None, excluded: Ints, key: int
    ) -> list[str]:
        if request.exclude or request.related_to:
            excluded = np.concatenate(
                [excluded, query.related, self._items.find_all(request.exclude or ())[0]]
            )
        prepare_trail(self._activity, query)
        size, matching = max(self._shortlist_size, 2 * request.k), rules.matching if rules else None
        query.items = self._retrieval.shortlist(query.user, size, key ^ 1, request.k, excluded, matching)
        if rules is not None:
            flags = None
            if len(excluded):
                flags = np.zeros(len(self._items), np.uint8)
                flags[excluded[excluded >= 0]] = 1
            query.items = rules.fill(query.items, request.k, flags)
        return self._items.names_of(query.items.tolist())

    def _filter(
        self, request: Request, names: list[str], query: Query, rules: RequestRules | None, excluded: Ints
    ) -> Sequence[str]:
        """The candidates that are eligible, each once. If all are, the very list that was given."""
        rows, tidy = self._items.find_all(names)
        if not tidy or len(excluded) or request.exclude or request.related_to or (rules and rules.filters):
            left_out, barred = (
                {*(request.exclude or ()), *(request.related_to or ())},
                {DELETED, *excluded.tolist()},
            )
            passes = rules.passes(rows).tolist() if rules and rules.filters else [1] * len(names)
            eligible = {
                name: row
                for name, row, passed in zip(names, rows.tolist(), passes, strict=True)
                if passed and row not in barred and name not in left_out
            }
            names, rows = list(eligible), np.array(list(eligible.values()), np.int32)
        query.items = rows
        return names
