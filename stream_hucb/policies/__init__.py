"""The policies, and how their scores become slates."""

from functools import cache
from importlib import import_module
from typing import Any

from stream_hucb.activity.activity import Activity
from stream_hucb.config import Config
from stream_hucb.errors import UserError
from stream_hucb.graph.graph import Graph
from stream_hucb.policies.base import BuiltInPolicy, Policy

_HUCB = "stream_hucb.policies.papers.hucb:Hucb"
_BUILT_IN = {
    "fused": "stream_hucb.policies.fused:Fused",
    "c3ucb": "stream_hucb.policies.papers.c3ucb:C3ucb",
    "popularity": "stream_hucb.policies.baselines:Popularity",
    "random": "stream_hucb.policies.baselines:Random",
    **dict.fromkeys(("hucb", "hucb-ew", "factorucb", "uaca", "hlinucb", "linucb"), _HUCB),
}


def make_policy(config: Config, graph: Graph, activity: Activity) -> Policy:
    kind = imported(_BUILT_IN.get(config.policy.kind) or str(config.policy.custom))
    built_in = isinstance(kind, type) and issubclass(kind, BuiltInPolicy)
    policy: Policy = kind(config, graph, activity) if built_in else kind(config, graph)
    policy.activity = activity
    return policy


@cache
def imported(path: str) -> Any:
    module, name = path.split(":")
    try:
        return getattr(import_module(module), name)
    except (ModuleNotFoundError, AttributeError) as error:
        raise UserError(f"cannot import {path}: {error}. Is its folder on PYTHONPATH?") from error
