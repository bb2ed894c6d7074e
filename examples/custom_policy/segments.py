"""A policy of your own: each item's click rate among visitors on the same device.

Slates, exploration, true probabilities, feedback windows, snapshots and replay come from the Processor.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from stream_hucb import Config
from stream_hucb.graph.graph import Graph
from stream_hucb.policies.base import ONE_RANKER, Lesson, Policy, Query

DEVICES = ["phone", "tablet", "laptop"]


def segment(context: Mapping[str, float | str] | None) -> int:
    """Unknown devices share the last segment, so that no input can make the state grow."""
    device = (context or {}).get("device")
    return DEVICES.index(device) if device in DEVICES else len(DEVICES)


class RateByDevice(Policy):
    def __init__(self, config: Config, graph: Graph) -> None:
        super().__init__(config, graph)
        # By segment: item's row -> [reward, shows].
        self.totals: list[dict[int, list[float]]] = [{} for _ in range(len(DEVICES) + 1)]

    def score(self, query: Query) -> tuple[np.ndarray, np.ndarray]:
        totals = self.totals[segment(query.context)]
        seen = [totals.get(item, (0, 0)) for item in query.items.tolist()]
        # One imagined click makes an untried item look best, until it has been tried.
        return np.array([[(reward + 1) / (shows + 1) for reward, shows in seen]], float), ONE_RANKER

    def learn(self, lesson: Lesson) -> None:
        totals = self.totals[segment(lesson.context)]
        for item, reward in zip(lesson.items, lesson.rewards, strict=True):
            earlier_reward, shows = totals.get(item, (0, 0))
            totals[item] = [earlier_reward + reward, shows + 1]

    def state(self) -> dict[str, Any]:
        return {"totals": self.totals}

    def restore(self, state: Mapping[str, Any]) -> None:
        self.totals = state["totals"]
