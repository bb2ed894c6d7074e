"""The graph, the activity, the policies and the experiment, kept in step as nodes come and go."""

from collections.abc import Iterator, Mapping
from typing import Any

from stream_hucb.activity.activity import FURTHEST_AHEAD_MS, Activity
from stream_hucb.activity.sessions import Sessions
from stream_hucb.config import Config
from stream_hucb.config.meta_paths import ITEM, USER
from stream_hucb.experiments.experiment import Experiment
from stream_hucb.graph.graph import Graph
from stream_hucb.policies.base import Policy
from stream_hucb.processor.learners import Learners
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
        self.learners = Learners(self.graph, self.activity)
        self.experiment: Experiment | None = None
        self._arrange()
        # Epoch milliseconds, or -1 before the first tick.
        self.clock = -1

    def _arrange(self) -> None:
        self.ranker = Ranker(self.config, self.graph, self.activity, self.sessions, self.retrieval)
        self.learners.arrange(self.config)
        self.policies = tuple(self.learners.policies.values())
        # The one that decides when no experiment runs.
        self.policy = self.policies[0]

    def reconfigure(self, config: Config) -> None:
        """Change to settings that `live.refusals` lets through."""
        former, self.config = self.config, config
        self.activity.reconfigure(config)
        if config.policy.meta_paths != former.policy.meta_paths:
            self._change_paths()
        self._arrange()
        self.follow_graph()

    def _change_paths(self) -> None:
        graph, walked_histories = self.graph, self.graph.walks_histories
        states = {tag: policy.state() for tag, policy in self.learners.policies.items()}
        graph.set_paths(self.config)
        if graph.walks_histories and not walked_histories:
            for visitor in graph.users.store.data.live[: graph.users.live_count].tolist():
                self._link_history(visitor)
        self.retrieval = Retrieval(self.config, graph, self.activity)
        self.learners.follow_paths(states, self.config.policy.meta_paths)

    def _link_history(self, visitor: int) -> None:
        for act in reversed(self.activity.history(visitor)):
            if act.value >= 0:
                weight = act.value if act.kind == "edge" else 1.0
                self.graph.link(visitor, self.graph.items.find(act.item_id), weight, act.timestamp)

    @property
    def now(self) -> int:
        """The clock; before it has started, or while it lags, the time of the latest act."""
        return max(self.clock, self.activity.latest)

    def item_row(self, item_id: str) -> int:
        """The item's row, added if it is new; DELETED if it was deleted."""
        if (row := self.graph.items.find(item_id)) < 0:
            row = self.graph.row(ITEM, item_id)
            self.follow_graph()
        return row

    def visitor_row(self, user_id: str | None, session_id: str | None) -> int:
        if user_id is None or (row := self.graph.users.find(user_id)) < 0:
            row = self.sessions.row(user_id, session_id, self.clock)
            self.follow_graph()
        return row

    def log_in(self, user_id: str, session_id: str, timestamp: int) -> None:
        if 0 <= self.clock < timestamp - FURTHEST_AHEAD_MS:
            timestamp = self.clock  # or all that the session does from now on would seem to have come late
        self.sessions.log_in(user_id, self.visitor_row(user_id, None), session_id, timestamp, self.clock)
        if self.experiment is not None:
            self.experiment.log_in(user_id, session_id)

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
        session_ids = self.sessions.erase(change.node_id)
        if self.experiment is not None:
            self.experiment.erase(change.node_id, session_ids)
        return session_ids

    def _forget_visitor(self, row: int) -> None:
        for policy in self.policies:
            policy.forget_user(row)
        self.activity.erase(row)

    def follow_graph(self) -> None:
        graph = self.graph
        if graph.grew:
            graph.grew = False
            self.activity.grow()
            self.retrieval.grow()
            for policy in self.policies:
                policy.grow()
        while graph.touched_items:
            item = graph.touched_items.pop()
            self.activity.introduce(item, max(self.clock, 0))
            for policy in self.policies:
                policy.item_changed(item)

    def advance(self, clock: int, elapsed_ms: int) -> None:
        """The clock has moved: do the upkeep that is due."""
        if self.clock < 0 <= clock:
            self.activity.start_clock(clock)
            self.sessions.start_clock(clock)
        self.clock = clock
        self.graph.similarity.advance(elapsed_ms)
        most = _ENDED_PER_TICK + _ENDED_PER_SECOND * elapsed_ms // 1000
        idle_ms = 1000 * self.config.sessions.idle_seconds
        self.sessions.expire(clock - idle_ms, most)
        if self.experiment is not None:
            self.experiment.advance(clock, idle_ms, most)

    def reuse_rows(self) -> None:
        """Free the rows of nodes that are gone for good, once enough have gathered."""
        for policy in self.policies:
            if type(policy).forget_rows is Policy.forget_rows:
                return
        for node_type, rows in self.graph.expired(self.clock).items():
            if node_type == ITEM:
                self.activity.forget_items(rows)
            for policy in self.policies:
                policy.forget_rows(node_type, rows)
            self.graph.release(node_type, rows)
        self.follow_graph()

    def parts(self) -> Iterator[Part]:
        yield Part("graph", 1, self.graph.state())
        yield from self.activity.parts()
        yield Part("sessions", 1, self.sessions.state())
        yield Part("policy", 1, self.policy.state())
        yield from (Part("learner", 1, state) for state in self.learners.states())
        if self.experiment is not None:
            yield Part("experiment", 1, self.experiment.state())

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
        elif name == "learner":
            self.learners.restore(state)
        elif name == "experiment" and self.experiment is not None:
            self.experiment.restore(state)
        else:
            self.activity.restore(name, state)
