"""The weights that belong to one item, attribute, feature or context, and are added to the shared model.

Each has a Gaussian belief of its own: a WEIGHT, and the PRECISION that feedback has added to its prior's.
Reading an item's effects and teaching them visit the same weights, so one function does both.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_hucb.kernels.jit import Floats, Ints, Singles, inlined, kernel
from stream_hucb.kernels.store import Store
from stream_hucb.policies.fused.context import (
    PRECISION,
    WEIGHT,
    PairArrays,
    Terms,
    add_pair,
    find_pair,
    pair_key,
)

# After WEIGHT and PRECISION, a row counts what it has earned and how often it was shown.
EARNED, SHOWN = 2, 3
# The totals have no weight, and count the shows to anonymous users in its place.
SHOWN_ANONYMOUSLY = 0
# The kinds of effect. In a row of parts, each arm-centric path has a place from ATTRIBUTE on.
ITEM, FEATURE, CONTEXT, ATTRIBUTE = range(4)
PRIOR_VARIANCES = (0.15, 0.03, 1.0, 0.03)

_MOST_USER_TERMS = 16
_PAIRED_ATTRIBUTES = 4
_PAIRED_ATTRIBUTE_SHARE = 0.5
# Terms share this many rows of slopes, by their keys.
_TERM_ROWS = 512


class EffectArrays(NamedTuple):
    priors: Floats  # the variance of each kind
    totals: Floats  # a row like an item's, for all items together
    items: Floats
    attributes: Singles  # [node, path]
    slopes: Singles  # [row × features + feature]: row 0 for everyone, then by term


class Step(NamedTuple):
    """What to teach: a weight of value x moves by gain × x × its variance, and gains precision × x²."""

    gain: float
    precision: float


READ_ONLY = Step(0.0, 0.0)


def effect_store(paths: int, features: int, priors: tuple[float, ...]) -> Store[EffectArrays]:
    arrays = EffectArrays(
        np.array(priors),
        np.zeros(4),
        np.zeros((0, 4)),
        np.zeros((0, paths, 4), np.float32),
        np.zeros(((1 + _TERM_ROWS) * features, 2), np.float32),
    )
    return Store(arrays, {"items": ["items"], "nodes": ["attributes"]}, arrays._fields[1:])


def fade(cells: NDArray[Any], prior: float, keep: float) -> None:
    """Keep this share of what feedback taught, and all of the prior."""
    certainty = prior * cells[..., PRECISION]
    cells[..., WEIGHT] *= keep * (1 + certainty) / (1 + keep * certainty)
    cells[..., PRECISION:] *= keep


def new_terms(most_context: int) -> Terms:
    return Terms(
        np.zeros(most_context + _MOST_USER_TERMS, np.int64), np.zeros(most_context + _MOST_USER_TERMS)
    )


@kernel
def join_terms(space: Terms, context: Terms, user_features: Singles) -> Terms:
    """The context's terms, then the user's features: all of a few, or the largest of each stretch of many."""
    count = len(context.keys)
    for term in range(count):
        space.keys[term], space.values[term] = context.keys[term], context.values[term]
    stretch = -(-len(user_features) // _MOST_USER_TERMS)
    for first in range(0, len(user_features), max(stretch, 1)):
        largest = first
        for index in range(first, min(first + stretch, len(user_features))):
            largest = index if abs(user_features[index]) > abs(user_features[largest]) else largest
        if user_features[largest]:
            space.keys[count], space.values[count] = largest, user_features[largest]
            count += 1
    return Terms(space.keys[:count], space.values[:count])


@inlined
def _visit(cell: NDArray[Any], prior: float, value: float, step: Step) -> tuple[float, float]:
    """The weight's part in the mean and in the variance, as they were before the step."""
    mean, variance = cell[WEIGHT] * value, prior / (1 + prior * cell[PRECISION])
    if step.precision:
        cell[WEIGHT] += step.gain * value * variance
        cell[PRECISION] += step.precision * value * value
    return mean, variance * value * value


@inlined
def item_effect(effects: EffectArrays, item: int, step: Step) -> tuple[float, float]:
    if item < 0:
        return 0.0, effects.priors[ITEM]
    return _visit(effects.items[item], effects.priors[ITEM], 1.0, step)


@inlined
def attribute_effect(
    effects: EffectArrays, path: int, nodes: Ints, weights: Singles, scale: np.float32, step: Step
) -> tuple[float, float]:
    mean = variance = 0.0
    for place in range(len(nodes)):
        cell = effects.attributes[nodes[place], path]
        part, doubt = _visit(cell, effects.priors[ATTRIBUTE], weights[place] * scale, step)
        mean, variance = mean + part, variance + doubt
    return mean, variance


@inlined
def feature_effect(effects: EffectArrays, terms: Terms, features: Singles, step: Step) -> tuple[float, float]:
    """A slope along each feature for everyone, and one for each term."""
    mean = variance = 0.0
    length = len(effects.slopes) // (1 + _TERM_ROWS)
    for term in range(-1, len(terms.keys)):
        row = 0 if term < 0 else 1 + terms.keys[term] % _TERM_ROWS
        value, prior = (
            (1.0, effects.priors[FEATURE]) if term < 0 else (terms.values[term], effects.priors[CONTEXT])
        )
        for index in range(length):
            part, doubt = _visit(effects.slopes[row * length + index], prior, value * features[index], step)
            mean, variance = mean + part, variance + doubt
    return mean, variance


@inlined
def context_effect(
    pairs: PairArrays, prior: float, terms: Terms, kind: int, node: int, share: float, step: Step
) -> tuple[float, float]:
    """Each term paired with one node, which is negative if it has no row."""
    mean = variance = 0.0
    for term in range(len(terms.keys)):
        key, value = pair_key(terms.keys[term], kind, node), share * terms.values[term]
        slot = find_pair(pairs, key) if node >= 0 else -1
        if slot < 0 and step.precision:
            slot = add_pair(pairs, key)
        part, doubt = (
            _visit(pairs.cells[slot], prior, value, step) if slot >= 0 else (0.0, prior * value * value)
        )
        mean, variance = mean + part, variance + doubt
    return mean, variance


@inlined
def context_attribute_effect(
    pairs: PairArrays, prior: float, terms: Terms, path: int, nodes: Ints, step: Step
) -> tuple[float, float]:
    mean = variance = 0.0
    count = min(len(nodes), _PAIRED_ATTRIBUTES)
    for node in nodes[:count]:
        share = _PAIRED_ATTRIBUTE_SHARE / np.sqrt(count)
        part, doubt = context_effect(pairs, prior, terms, ATTRIBUTE + path, node, share, step)
        mean, variance = mean + part, variance + doubt
    return mean, variance
