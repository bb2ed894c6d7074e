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

# After WEIGHT and PRECISION, an attribute has what its items have earned, in acts and rewards.
EARNED = 2
# The last place of an item or an attribute counts the nodes that had its row before. It is part of the key
# of its pairs with terms, which could not be found to be erased.
GENERATION = -1
# The totals have no weight: they count all slots that were learned, and those of anonymous visitors.
SHOWN_ANONYMOUSLY, SHOWN = range(2)
# The kinds of effect. In a row of parts, each arm-centric path has a place from ATTRIBUTE on.
ITEM, FEATURE, CONTEXT, ATTRIBUTE = range(4)
PRIOR_VARIANCES = (0.15, 0.03, 1.0, 0.03)

_MEAN, _VARIANCE, _COUNT = range(2, 5)
# The prior variance of a standardised feature's slope, if it is the only feature.
_COLUMN_VARIANCE = 0.5
_FURTHEST = np.float32(6)
# An item's appeal changes, so each lesson takes this share off the certainty of the earlier ones.
_ITEM_DRIFT = 0.002
_MOST_USER_TERMS = 16
_PAIRED_ATTRIBUTES = 4
_PAIRED_ATTRIBUTE_SHARE = 0.5
# Terms share this many rows of slopes, by their keys.
_TERM_ROWS = 512


class EffectArrays(NamedTuple):
    priors: Floats  # the variance of each kind
    totals: Floats
    items: Floats  # [item]: WEIGHT and PRECISION, then what `rewards` keeps of the size of its rewards
    attributes: Singles  # [node, path]
    slopes: Singles  # [row × features + feature]: row 0 for everyone, then by term
    # [feature]: a slope along its value as it was given, standardised by the MEAN and VARIANCE that follow.
    columns: Floats
    summed: Singles  # scratch: see `sum_slopes`


class Step(NamedTuple):
    """What to teach: a weight of value x moves by gain × x × its variance, and gains precision × x²."""

    gain: float
    precision: float


READ_ONLY = Step(0.0, 0.0)


def effect_store(paths: int, features: int, priors: tuple[float, ...]) -> Store[EffectArrays]:
    arrays = EffectArrays(
        np.array(priors),
        np.zeros(3),
        np.zeros((0, 6)),
        np.zeros((0, paths, 4), np.float32),
        np.zeros(((1 + _TERM_ROWS) * features, 2), np.float32),
        np.zeros((features, 5)),
        np.zeros((6, features), np.float32),
    )
    return Store(arrays, {"items": ["items"], "nodes": ["attributes"]}, arrays._fields[1:-1])


def fade(cells: NDArray[Any], prior: float, keep: float) -> None:
    """Keep this share of what feedback taught, and all of the prior."""
    certainty = prior * cells[..., PRECISION]
    cells[..., WEIGHT] *= keep * (1 + certainty) / (1 + keep * certainty)
    cells[..., PRECISION] *= keep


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
def item_effect(effects: EffectArrays, prior: float, item: int, step: Step) -> tuple[float, float]:
    if item < 0:
        return 0.0, prior
    if step.precision:
        effects.items[item, PRECISION] *= 1 - _ITEM_DRIFT
    return _visit(effects.items[item], prior, 1.0, step)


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


def column_prior(features: int) -> float:
    return float(_COLUMN_VARIANCE / max(features, 1) ** 2)


@kernel
def measure_columns(effects: EffectArrays, features: Singles, length: float) -> None:
    for index, cell in enumerate(effects.columns):
        cell[_COUNT] += 1
        difference = length * features[index] - cell[_MEAN]
        cell[_MEAN] += difference / cell[_COUNT]
        cell[_VARIANCE] += (difference * difference * (1 - 1 / cell[_COUNT]) - cell[_VARIANCE]) / cell[_COUNT]


@inlined
def column_effect(effects: EffectArrays, features: Singles, length: float, step: Step) -> tuple[float, float]:
    """Unit length erases a feature's scale, and a lone number altogether. These slopes see it as given."""
    mean = variance = 0.0
    prior = _COLUMN_VARIANCE / len(effects.columns) ** 2
    for index in range(len(effects.columns)):
        cell = effects.columns[index]
        if cell[_VARIANCE] > 0:
            value = min(
                max((length * features[index] - cell[_MEAN]) / np.sqrt(cell[_VARIANCE]), -_FURTHEST),
                _FURTHEST,
            )
            part, doubt = _visit(cell, prior, float(value), step)
            mean, variance = mean + part, variance + doubt
    return mean, variance


@kernel
def sum_slopes(effects: EffectArrays, terms: Terms) -> None:
    """Add up the slopes of `feature_effect` and `column_effect` once, for `read_slopes` to use."""
    length, summed = len(effects.columns), effects.summed
    for index in range(length):
        slope, spread = _visit(effects.slopes[index], effects.priors[FEATURE], 1.0, READ_ONLY)
        for term in range(len(terms.keys)):
            cell = effects.slopes[(1 + terms.keys[term] % _TERM_ROWS) * length + index]
            part, doubt = _visit(cell, effects.priors[CONTEXT], terms.values[term], READ_ONLY)
            slope, spread = slope + part, spread + doubt
        cell = effects.columns[index]
        summed[0, index], summed[1, index] = slope, spread
        summed[2, index], summed[3, index] = _visit(cell, _COLUMN_VARIANCE / length**2, 1.0, READ_ONLY)
        summed[4, index], summed[5, index] = (
            cell[_MEAN],
            cell[_VARIANCE] ** -0.5 if cell[_VARIANCE] > 0 else 0,
        )


@inlined
def read_slopes(effects: EffectArrays, features: Singles, length: np.float32) -> tuple[float, float]:
    summed, mean, variance = effects.summed, np.float32(0), np.float32(0)
    for index in range(summed.shape[1] if length >= 0 else 0):
        unit = features[index]
        value = min(max((length * unit - summed[4, index]) * summed[5, index], -_FURTHEST), _FURTHEST)
        mean += summed[0, index] * unit + summed[2, index] * value
        variance += summed[1, index] * unit * unit + summed[3, index] * value * value
    return float(mean), float(variance)


@inlined
def identity(node: int, cell: NDArray[Any]) -> int:
    return node + (int(cell[GENERATION]) << 40)


def start_afresh(cells: NDArray[Any], rows: Ints) -> None:
    cells[rows, :GENERATION] = 0
    cells[rows, GENERATION] += 1


@inlined
def context_effect(
    pairs: PairArrays, prior: float, terms: Terms, kind: int, node: int, share: float, step: Step
) -> tuple[float, float]:
    """Each term paired with one node, given by `identity`, or negative if it has no row."""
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
    effects: EffectArrays, pairs: PairArrays, terms: Terms, path: int, nodes: Ints, step: Step
) -> tuple[float, float]:
    mean = variance = 0.0
    count = min(len(nodes), _PAIRED_ATTRIBUTES)
    for node in nodes[:count]:
        share = _PAIRED_ATTRIBUTE_SHARE / np.sqrt(count)
        part, doubt = context_effect(
            pairs,
            effects.priors[CONTEXT],
            terms,
            ATTRIBUTE + path,
            identity(node, effects.attributes[node, path]),
            share,
            step,
        )
        mean, variance = mean + part, variance + doubt
    return mean, variance
