"""The policies, and how their scores become slates."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

from stream_hucb.config import Config
from stream_hucb.errors import UserError
from stream_hucb.graph.graph import Graph
from stream_hucb.kernels.jit import Floats
from stream_hucb.policies.base import Policy, Query

_HUCB = "stream_hucb.policies.papers.hucb:Hucb"
_BUILT_IN = {
    "fused": "stream_hucb.policies.fused:Fused",
    "c3ucb": "stream_hucb.policies.papers.c3ucb:C3ucb",
    "popularity": "stream_hucb.policies.baselines:Popularity",
    "random": "stream_hucb.policies.baselines:Random",
    **dict.fromkeys(("hucb", "hucb-ew", "factorucb", "uaca", "hlinucb", "linucb"), _HUCB),
}


def make_policy(config: Config, graph: Graph) -> Policy:
    factory: Callable[[Config, Graph], Policy] = imported(
        _BUILT_IN.get(config.policy.kind) or str(config.policy.custom)
    )
    return factory(config, graph)


def checked(policy: Policy) -> Callable[[Query], tuple[Floats, Floats]]:
    """The `score` of a user's own policy, made safe for kernels, which check nothing."""

    def score(query: Query) -> tuple[Floats, Floats]:
        scores, weights = (np.array(part, np.float64, order="C") for part in policy.score(query))
        shape = (policy.rankers, len(query.items))
        if (scores.shape, weights.shape) != (shape, shape[:1]) or not (weights.min() >= 0 < weights.sum()):
            raise UserError(
                f"{type(policy).__name__}.score must give scores of shape {shape}, and a chance for each row"
            )
        return scores, weights / weights.sum()

    return score


def imported(path: str) -> Any:
    module, name = path.split(":")
    try:
        return getattr(import_module(module), name)
    except (ModuleNotFoundError, AttributeError) as error:
        raise UserError(f"cannot import {path}: {error}. Is its folder on PYTHONPATH?") from error
