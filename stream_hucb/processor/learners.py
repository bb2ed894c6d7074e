"""The policies that learn: that of [policy], and one more for each variant that would learn otherwise.

All of them learn every slate, so each takes notes on it. While there are several, a slot's row of notes is a
bundle of theirs, each under its learner's tag, and the one that chose the slate comes first.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from typing import Any, NamedTuple

import msgspec

from stream_hucb.activity.activity import Activity
from stream_hucb.config import Config
from stream_hucb.config.live import learner_of
from stream_hucb.feedback.joining import rows_of
from stream_hucb.graph.graph import Graph
from stream_hucb.kernels.hashing import text_key
from stream_hucb.policies import make_policy
from stream_hucb.policies.base import Policy, Query
from stream_hucb.storage.entries import Closed, pack

EXTERNAL = "external"
# Opens a bundle.
BUNDLE = b"\xc1bundle\xc1"
_unpack_bundle = msgspec.msgpack.Decoder(dict[int, bytes]).decode
# These rank by the items' statistics, which are always there.
_NEVER_COLD = ("popularity", "random")


class Arm(NamedTuple):
    """A variant as it runs. An external one has no policy."""

    name: str
    config: Config | None
    policy: Policy | None

    @contextmanager
    def deciding(self) -> Iterator[Policy]:
        """The policy with this variant's settings, which may differ from another's that shares it."""
        assert self.policy is not None
        assert self.config is not None
        usual, self.policy.config = self.policy.config, self.config
        try:
            yield self.policy
        finally:
            self.policy.config = usual


class Learners:
    def __init__(self, graph: Graph, activity: Activity) -> None:
        self._graph, self._activity = graph, activity
        # By tag. The first is that of [policy].
        self.policies: dict[int, Policy] = {}
        self.arms: list[Arm] = []
        self._cold: set[int] = set()

    def arrange(self, config: Config) -> None:
        """Keep the learners that these settings need, and begin those that are new."""
        former, self.policies, variants = self.policies, {}, config.variants()
        for settings in (config, *filter(None, variants)):
            if (tag := _tag(settings)) not in self.policies:
                self.policies[tag] = former.get(tag) or self._begin(settings, former)
                self.policies[tag].config = settings
        self._cold.intersection_update(list(self.policies)[1:])
        policies = list(self.policies.values())
        remembering = next((each for each in policies if each.config.policy.kind == "fused"), policies[0])
        for policy in policies:
            policy.remembers = policy is remembering
        names = [variant.name for variant in config.experiment.variants] if config.experiment else []
        self.arms = [
            Arm(name, settings, self.policies[_tag(settings)] if settings else None)
            for name, settings in zip(names, variants, strict=True)
        ]

    def _begin(self, config: Config, running: Mapping[int, Policy]) -> Policy:
        policy, items = make_policy(config, self._graph, self._activity), self._graph.items
        for tag, other in running.items():
            if _weights_of(other.config) == _weights_of(config):
                policy.restore(deepcopy(other.state()))
                policy.grow()
                self._cold |= {_tag(config)} if tag in self._cold else set()
                return policy
        if running:
            policy.grow()
            for item in items.store.data.live[: items.live_count].tolist():
                policy.item_changed(item)
            if self._activity.latest > 0 and config.policy.kind not in _NEVER_COLD:
                self._cold.add(_tag(config))
        return policy

    def follow_paths(self, states: Mapping[int, Any], paths: tuple[str, ...]) -> None:
        """Build each anew on the graph's new meta-paths, from its state under the former ones."""
        for tag, former in self.policies.items():
            config = former.config.changed({"policy.meta_paths": paths})
            self.policies[tag] = policy = make_policy(config, self._graph, self._activity)
            policy.restore(states[tag])
            policy.grow()

    def described(self) -> list[tuple[str, bool]]:
        """Each variant's kind of policy, and whether it began with nothing while the others knew much."""
        return [
            (arm.config.policy.kind, _tag(arm.config) in self._cold) if arm.config else (EXTERNAL, False)
            for arm in self.arms
        ]

    def bundle(self, query: Query, chooser: Policy | None = None, notes: bytes = b"") -> bytes:
        """Everyone's notes on the items of a query. The policy that chose them has taken its own."""
        count, rows = len(query.items), {}
        for tag, policy in sorted(self.policies.items(), key=lambda pair: pair[1] is not chooser):
            rows[tag] = rows_of(notes if policy is chooser else policy.notes_on(query), count)
        return b"".join(BUNDLE + pack({tag: own[slot] for tag, own in rows.items()}) for slot in range(count))

    def shares_of(self, slate: Closed) -> Iterator[tuple[Policy, bytes, bool]]:
        """Each learner, with its notes on the slate and whether it chose the slate."""
        rows = rows_of(slate.notes, len(slate.items)) if slate.notes else []
        if rows and all(row.startswith(BUNDLE) for row in rows):
            bundles = [_unpack_bundle(row[len(BUNDLE) :]) for row in rows]
            for tag, policy in self.policies.items():
                notes = b"".join(bundle.get(tag, b"") for bundle in bundles)
                yield policy, notes, tag == next(iter(bundles[0]))
            return
        # The slate is from a time when there was one learner, and that is the first, if it is still here.
        for place, policy in enumerate(self.policies.values()):
            own = not place and (slate.votes is None or slate.policy == policy.config.policy.kind)
            yield policy, slate.notes if own and BUNDLE not in slate.notes else b"", own

    def states(self) -> Iterator[dict[str, Any]]:
        """Those of all but the first."""
        for place, (tag, policy) in list(enumerate(self.policies.items()))[1:]:
            yield {"place": place, "cold": tag in self._cold, "policy": policy.state()}

    def restore(self, state: Mapping[str, Any]) -> None:
        tag, policy = list(self.policies.items())[state["place"]]
        policy.restore(state["policy"])
        policy.grow()
        if state["cold"]:
            self._cold.add(tag)


def _tag(config: Config) -> int:
    return text_key(learner_of(config), 0) & 0xFFFFFFFF


def _weights_of(config: Config) -> tuple[Any, ...]:
    """Equal for two policies if one can go on from the other's state."""
    policy, hucb, c3ucb = config.policy, config.policy.hucb, config.policy.c3ucb
    if policy.kind in ("fused", "custom"):
        return (policy.kind, policy.kind == "custom" and learner_of(config))
    if policy.kind == "c3ucb":
        return policy.kind, c3ucb.ridge, c3ucb.context_dimensions
    return policy.kind, hucb.hidden_dimensions, hucb.lambda_theta, hucb.lambda_v
