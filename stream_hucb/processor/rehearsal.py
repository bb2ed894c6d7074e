"""A few events that take a blank processor through every kernel of its settings."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise

import numpy as np
from numba.core import event

from stream_hucb.config import Config
from stream_hucb.events import Click, Edge, Event, Impression, Interaction, Node, Request, Tick
from stream_hucb.feedback import windows
from stream_hucb.graph.graph import Graph
from stream_hucb.policies.base import ANONYMOUS
from stream_hucb.processor.handler import Handler
from stream_hucb.processor.state import State
from stream_hucb.ranking.rules import Rules
from stream_hucb.storage.entries import Interacted, NodeChanged, Noticed


def warm_up(config: Config) -> None:
    """Compile or load every kernel that these settings need, those of each variant included."""
    kinds = {each.policy.kind: each for each in (config, *config.variants()) if each}
    with event.install_listener("numba:compile", helper := _Helper()):
        try:
            for settings in kinds.values():
                _rehearse(settings.changed({"policy.oracle": None, "experiment": None}))
            windows.warm_up()
            rehearse_rules()
        finally:
            helper.stop()


class _Helper(event.Listener):  # type: ignore[misc]
    """Once anything must be compiled, a second process fills the cache with what all policies share."""

    _process: subprocess.Popen[bytes] | None = None

    def on_start(self, _: object) -> None:
        if self._process is None and (os.process_cpu_count() or 1) > 1:
            quiet = subprocess.DEVNULL
            with suppress(OSError):  # it only saves time
                command = [sys.executable, "-P", "-c", f"import {__name__} as r; r.compile_shared()"]
                self._process = subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet)

    def on_end(self, _: object) -> None:
        pass

    def stop(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.wait()


def compile_shared() -> None:
    """In the order in which `warm_up` will need them, once it has compiled a decision."""
    state = State(Config().changed({"policy.kind": "random"}))
    state.apply([Interacted("a", None, "a", 0, 0, "view", 1, None), Noticed("a", None, 0, ("a",), ())])
    rehearse_rules()
    windows.warm_up()


def _rehearse(config: Config) -> None:
    state = State(config)
    handlers = Handler(config, state).by_type
    for each in _events(config):
        if (entry := handlers[type(each)](each, None)[1]) is not None:
            state.apply_one(entry)
    state.model.policy.path_weights(ANONYMOUS)
    # Events would bring this about only after a thousand deletions.
    state.model.activity.forget_items(np.zeros(1, np.int32))


def rehearse_rules() -> None:
    """Compile or load every kernel of the graph and of the rules, which no setting alters."""
    config = Config().changed({"policy.meta_paths": ["user>item>tag>item"]})
    graph = Graph(config)
    graph.restore(Graph(config).state())
    for time, deleted in enumerate((False, True, False)):
        graph.change_node(NodeChanged("item", "a", time, None, deleted, {"tag": "a"}))
        graph.similarity.finish()
    graph.items.find("a")
    graph.items.find_all(["a"])
    config = Config().changed({"surfaces": {"any": {"filter": {"tag": "a"}, "at_most": {"tag": 1}}}})
    rules = Rules(config, graph).of(Request(request_id="1", timestamp=0, surface="any"))
    assert rules is not None
    rows = np.zeros(1, np.int32)
    for time in (10, 11):
        graph.change_node(NodeChanged("item", "c", time, None, False, {"tag": "a"}))
        rules.passes(rules.fill(rows, 2))


def _events(config: Config) -> Iterator[Event]:
    features = [1.0] * config.policy.feature_dimensions
    yield Node(node_type="item", node_id="a", timestamp=0, features=features)
    for number in range(max(config.catalogue.shortlist, 200) + 1):
        yield Node(node_type="item", node_id=str(number), timestamp=0)
    yield Tick(timestamp=0)
    yield Request(request_id="1", user_id="a", timestamp=0, k=2, context={"a": 1}, explain=True)
    yield Impression(
        request_id="1", user_id="a", timestamp=0, items=["a"], candidates=["a", "b"], probabilities=[0.5]
    )
    yield Click(request_id="1", item_id="a", timestamp=0)
    for item in "abc":
        yield Interaction(session_id="s", item_id=item, timestamp=1, value=-1 if item == "c" else 1)
    yield Request(request_id="2", session_id="s", timestamp=1, related_to=["a"])
    yield Impression(request_id="2", session_id="s", timestamp=1, items=["a"])
    yield Request(request_id="3", user_id="a", session_id="s", timestamp=1)
    yield Tick(timestamp=10**12)
    for path in config.policy.paths:
        for source, target in pairwise(path.types):
            yield Edge(source_type=source, source_id="a", target_type=target, target_id="b", timestamp=0)
    yield Edge(
        source_type="user", source_id="a", target_type="item", target_id="b", timestamp=2, deleted=True
    )
    yield Tick(timestamp=10**13 + 1)
    yield Node(node_type="item", node_id="a", timestamp=1, deleted=True)
    yield Node(node_type="user", node_id="a", timestamp=1, deleted=True)
