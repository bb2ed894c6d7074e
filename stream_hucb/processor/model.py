"""The graph, the activity and the policy, kept in step as nodes come and go."""

from collections.abc import Iterator, Mapping
from typing import Any

from stream_hucb.activity.activity import Activity
from stream_hucb.activity.sessions import Sessions
from stream_hucb.config import Config
from stream_hucb.config.meta_paths import ITEM, USER
from stream_hucb.graph.graph import Graph
from stream_hucb.policies import make_policy
from stream_hucb.policies.base import Policy
from stream_hucb.ranking.decide import Ranker
from stream_hucb.ranking.retrieval import Retrieval
from stream_hucb.storage.entries import NodeChanged
from stream_hucb.storage.snapshot import Part

# Idle sessions end a slice at a time: this many at each tick, and more for each second since the last.
_ENDED_PER_TICK, _ENDED_PER_SECOND = 100, 2000


class Model:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.graph = Graph(config)
        self.activity = Activity(config, self.graph)
        self.sessions = Sessions(self.graph, self.activity, self._forget_visitor)
        self.retrieval = Retrieval(config, self.graph, self.activity)
        self.ranker = Ranker(config, self.graph, self.activity, self.sessions, self.retrieval)
        self.policy = make_policy(config, self.graph, self.activity)
        # Epoch milliseconds, or -1 before the first tick.
        self.clock = -1

    @property
    def now(self) -> int:
        """The clock; before it has started, or while it lags, the time of the latest act."""
        return max(self.clock, self.activity.latest)

    def item_row(self, item_id: str) -> int:
        """The item's row, added if it is new; DELETED if it was deleted."""
        row = self.graph.row(ITEM, item_id)
        self.follow_graph()
        return row

    def visitor_row(self, user_id: str | None, session_id: str | None) -> int:
        row = self.sessions.row(user_id, session_id, self.clock)
        self.follow_graph()
        return row

    def log_in(self, user_id: str, session_id: str) -> None:
        self.sessions.log_in(user_id, self.visitor_row(user_id, None), session_id, self.clock)

    def change_node(self, change: NodeChanged) -> list[str] | None:
        """If a user is erased, returns the ids of their sessions."""
        row = self.graph.change_node(change)
        self.follow_graph()
        if row is None or not change.deleted:
            return None
        if change.node_type == ITEM:
            self.activity.withdraw(row)
        if change.node_type != USER:
            return None
        self._forget_visitor(row)
        return self.sessions.erase(change.node_id)

    def _forget_visitor(self, row: int) -> None:
        self.policy.forget_user(row)
        self.activity.erase(row)

    def follow_graph(self) -> None:
        graph = self.graph
        if graph.grew:
            graph.grew = False
            self.activity.grow()
            self.retrieval.grow()
            self.policy.grow()
        while graph.touched_items:
            item = graph.touched_items.pop()
            self.activity.introduce(item, max(self.clock, 0))
            self.policy.item_changed(item)

    def advance(self, clock: int, elapsed_ms: int) -> None:
        """The clock has moved: do the upkeep that is due."""
        if self.clock < 0 <= clock:
            self.activity.start_clock(clock)
            self.sessions.start_clock(clock)
        self.clock = clock
        self.graph.similarity.advance(elapsed_ms)
        most = _ENDED_PER_TICK + _ENDED_PER_SECOND * elapsed_ms // 1000
        self.sessions.expire(clock - 1000 * self.config.sessions.idle_seconds, most)

    def reuse_rows(self) -> None:
        """Free the rows of nodes that are gone for good, once enough have gathered."""
        if type(self.policy).forget_rows is Policy.forget_rows:
            return
        for node_type, rows in self.graph.expired(self.clock).items():
            if node_type == ITEM:
                self.activity.forget_items(rows)
            self.policy.forget_rows(node_type, rows)
            self.graph.release(node_type, rows)
        self.follow_graph()

    def parts(self) -> Iterator[Part]:
        yield Part("graph", 1, self.graph.state())
        yield from self.activity.parts()
        yield Part("sessions", 1, self.sessions.state())
        yield Part("policy", 1, self.policy.state())

    def restore(self, name: str, state: Mapping[str, Any]) -> None:
        """Take back one of `parts`. They come in the same order."""
        if name == "graph":
            self.graph.restore(state)
            self.graph.touched_items.clear()
            self.activity.grow()
            self.retrieval.grow()
        elif name == "sessions":
            self.sessions.restore(state)
        elif name == "policy":
            self.policy.restore(state)
            self.policy.grow()
        else:
            self.activity.restore(name, state)
