"""What any policy has to beat."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from stream_hucb.config import Config
from stream_hucb.graph.graph import Graph
from stream_hucb.kernels.jit import Floats, Ints, entry_point
from stream_hucb.policies.base import ONE_RANKER, Lesson, Policy, Query, half_life_ms
from stream_hucb.policies.click_rates import (
    RateArrays,
    count_show,
    item_rate,
    overall_rate,
    overall_shows,
    rate_store,
)

_BONUS = 0.15


class Random(Policy):
    """Every eligible item is as likely as any other."""

    def score(self, query: Query) -> tuple[Floats, Floats]:
        return np.zeros((1, len(query.items))), ONE_RANKER

    def learn(self, lesson: Lesson) -> None:
        pass

    def state(self) -> dict[str, Any]:
        return {}

    def restore(self, state: Mapping[str, Any]) -> None:
        pass


@entry_point
def _score(rates: RateArrays, items: Ints, time: int, scores: Floats) -> None:
    # The variance of a rare event is about its rate. The logarithm gives an unlucky item another chance.
    spread = (abs(overall_rate(rates)) + 1e-3) * np.log(overall_shows(rates) + 3)
    for place in range(len(items)):
        rate, shows = item_rate(rates, items[place], time)
        scores[0, place] = rate + _BONUS * np.sqrt(spread / shows)


@entry_point
def _learn(rates: RateArrays, item: int, reward: float, time: int) -> None:
    count_show(rates, item, reward, time)


class Popularity(Policy):
    """The same ranking for everyone: mean reward, with a bonus for items seldom shown."""

    def __init__(self, config: Config, graph: Graph) -> None:
        super().__init__(config, graph)
        self._rates = rate_store(half_life_ms(config))

    def score(self, query: Query) -> tuple[Floats, Floats]:
        scores = np.empty((1, len(query.items)))
        _score(self._rates.data, query.items, query.time, scores)
        return scores, ONE_RANKER

    def learn(self, lesson: Lesson) -> None:
        for item, reward in zip(lesson.items, lesson.rewards, strict=True):
            _learn(self._rates.data, item, reward, lesson.time)

    def grow(self) -> None:
        self._rates.fit("items", len(self.graph.items))

    def state(self) -> dict[str, Any]:
        return self._rates.state()

    def restore(self, state: Mapping[str, Any]) -> None:
        self._rates.restore(state)
