"""Short vectors for users, items and request contexts: the two sides of C3-UCB's outer product.

Given features are used as they are, or projected if they are long. Without them an item is the sum of its
attribute nodes' random vectors, and a user is the sum of the items that they, or else their friends, clicked.
"""

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from stream_hucb.activity.arrays import CLICK
from stream_hucb.config import Config
from stream_hucb.config.meta_paths import ITEM, USER
from stream_hucb.graph.edges import EdgeArrays, span
from stream_hucb.graph.graph import Graph
from stream_hucb.graph.nodes import NodeArrays
from stream_hucb.graph.similarity import NeighbourArrays
from stream_hucb.kernels.hashing import scramble, text_key
from stream_hucb.kernels.jit import Floats, Ints, Singles, entry_point, inlined, kernel
from stream_hucb.kernels.lists import ListArrays, extent
from stream_hucb.kernels.store import Store
from stream_hucb.kernels.vectors import add_scaled, dot, padded

MOST_DIMENSIONS = 16
_MOST_ATTRIBUTES = _MOST_CLICKS = 64
# Friends speak for a user with fewer clicks than this, each through this many of theirs.
_FEW_CLICKS = 4


class ProfileArrays(NamedTuple):
    dimensions: int
    features: int
    attributes: Ints  # the relations from items that arm-centric paths begin with
    labels: Ints  # and the number from which each one's random vectors are made
    items: Singles


def attribute_relations(config: Config, graph: Graph) -> dict[str, int]:
    """By the type of node that each leads to."""
    ends = [path.types[1] for path in config.policy.paths if not path.user_centric]
    return {end: graph.edges.relations[ITEM, end] for end in ends if end != USER}


def profile_store(config: Config, graph: Graph) -> Store[ProfileArrays]:
    features = config.policy.feature_dimensions
    dimensions = min(features or MOST_DIMENSIONS, MOST_DIMENSIONS)
    attributes = np.array(list(attribute_relations(config, graph).values()), np.int32)
    items = np.zeros((0, padded(dimensions)), np.float32)
    arrays = ProfileArrays(dimensions, features, attributes, attributes.copy(), items)
    return Store(arrays, {"items": ["items"]}, ["items"])


@inlined
def _add_random(target: Floats, dimensions: int, key: int, scale: float) -> None:
    signs = scramble(key, 0)
    for index in range(dimensions):
        target[index] += scale if signs >> index & 1 else -scale


@inlined
def _normalise(target: Floats) -> None:
    scale = 1 / max(np.sqrt(dot(target, target)), 1e-12)
    for index in range(len(target)):
        target[index] *= scale


@kernel
def from_features(profiles: ProfileArrays, features: Singles, target: Floats) -> bool:
    """Returns whether there are any."""
    target[:] = 0
    if not dot(features, features) > 0:
        return False
    if profiles.features == profiles.dimensions:
        add_scaled(target, features, 1.0)
    else:
        for index in range(profiles.features):
            _add_random(target, profiles.dimensions, index, float(features[index]))
        _normalise(target)
    return True


@kernel
def from_key(profiles: ProfileArrays, key: int, target: Floats) -> None:
    target[:] = 0
    _add_random(target, profiles.dimensions, key, 1 / np.sqrt(profiles.dimensions))


@entry_point
def update_item(
    profiles: ProfileArrays, items: NodeArrays, edges: EdgeArrays, item: int, space: Floats
) -> None:
    if not from_features(profiles, items.features[item], space):
        _add_random(space, profiles.dimensions, items.keys[item], 0.5)
        for place, relation in enumerate(profiles.attributes):
            label = int(profiles.labels[place]) << 32
            start, end = span(edges, relation, item)
            for index in range(start, min(end, start + _MOST_ATTRIBUTES)):
                _add_random(space, profiles.dimensions, label + edges.targets[index], 1.0)
        _normalise(space)
    for index in range(len(space)):
        profiles.items[item, index] = space[index]


@kernel
def user_profile(
    profiles: ProfileArrays,
    features: Singles,
    acts: ListArrays,
    near: NeighbourArrays,
    user: int,
    shown: int,
    asked_at: int,
    target: Floats,
) -> None:
    """From `asked_at` on, clicks and acts on the `shown` item are left out: they are being learned."""
    target[:] = 0
    if user < 0 or from_features(profiles, features[user], target):
        return
    start, end = extent(acts, user)
    clicks = 0
    for index in range(max(start, end - _MOST_CLICKS), end):
        act = acts.records[index]
        answers = act["time"] >= asked_at and (acts.keys[index] == shown or act["kind"] == CLICK)
        if act["value"] >= 0 and not answers:
            add_scaled(target, profiles.items[acts.keys[index]], 1.0)
            clicks += 1
    for path in range(near.users.shape[1] if clicks < _FEW_CLICKS else 0):
        for rank in range(near.users.shape[2]):
            share = near.user_similarities[user, path, rank] / _FEW_CLICKS
            start, end = extent(acts, near.users[user, path, rank])
            for index in range(max(start, end - _FEW_CLICKS), end if share > 0 else 0):
                if acts.records[index]["value"] >= 0:
                    add_scaled(target, profiles.items[acts.keys[index]], share)
    _normalise(target)


@lru_cache(maxsize=4096)
def _direction(name: str, dimensions: int) -> Floats:
    bits = np.uint64(text_key(name, 0)) >> np.arange(dimensions, dtype=np.uint64) & np.uint64(1)
    return (2.0 * bits - 1) / math.sqrt(dimensions)


def context_profile(context: Mapping[str, float | str], dimensions: int) -> Floats:
    """A random direction for each name and for each text value, summed to a length of about 1 at most."""
    profile = np.zeros(dimensions)
    for name, value in sorted(context.items()):
        if isinstance(value, str):
            profile += _direction(f"{name}\0{value}", dimensions)
        else:
            size = math.log1p(abs(value))
            profile += math.copysign(size / (1 + size), value) * _direction(name, dimensions)
    return profile / math.sqrt(len(context))
