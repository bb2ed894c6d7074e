"""What any policy has to beat. Neither keeps a state of its own."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from stream_hucb.activity.statistics import AUDIENCE, TAUGHT, ItemArrays, mean_reward, overall_reward
from stream_hucb.kernels.jit import Floats, Ints, entry_point
from stream_hucb.policies.base import ONE_RANKER, BuiltInPolicy, Lesson, Query

_BONUS, _TIE_BREAK = 0.15, 1e-4


class Random(BuiltInPolicy):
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
def _score(statistics: ItemArrays, items: Ints, time: int, scores: Floats) -> None:
    # The variance of a rare event is about its rate. The logarithm gives an unlucky item another chance.
    spread = (abs(overall_reward(statistics)) + 1e-3) * np.log(statistics.overall[TAUGHT] + 3)
    for place, item in enumerate(items):
        rate, shows = mean_reward(statistics, item, time)
        acts = statistics.counts[item, AUDIENCE] if item >= 0 else 0.0
        scores[0, place] = rate + _BONUS * np.sqrt(spread / shows) + _TIE_BREAK * np.log1p(acts)


class Popularity(Random):
    """The same ranking for everyone: mean reward, with a bonus for items seldom shown. Acts break ties."""

    def score(self, query: Query) -> tuple[Floats, Floats]:
        scores = np.empty((1, len(query.items)))
        _score(self.activity.arrays.items, query.items, query.time, scores)
        return scores, ONE_RANKER
