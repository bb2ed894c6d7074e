"""The bandit's own layer: a logistic model over the evidence, its upper confidence bound, and its update.

The log-odds of a reward are θᵀx, plus the item's effects, plus the `residual` network. One column of x is
the `sequel` network. The belief about θ is a Gaussian with a full covariance, kept in a ridge block;
a lesson moves it and the effects together, by one Laplace step.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from stream_hucb.activity.shows import note_surprise
from stream_hucb.activity.statistics import organic_share
from stream_hucb.kernels.jit import Floats, Ints, Singles, entry_point, inlined, kernel
from stream_hucb.kernels.store import zeros
from stream_hucb.kernels.vectors import ROWS, TILE, add_scaled, dot, multiply, padded
from stream_hucb.policies.base import ANONYMOUS
from stream_hucb.policies.fused.attributes import attributes_of
from stream_hucb.policies.fused.columns import Layout
from stream_hucb.policies.fused.context import Terms
from stream_hucb.policies.fused.effects import (
    CONTEXT,
    EARNED,
    FEATURE,
    ITEM,
    READ_ONLY,
    SHOWN,
    SHOWN_ANONYMOUSLY,
    Step,
    attribute_effect,
    column_effect,
    context_attribute_effect,
    context_effect,
    feature_effect,
    identity,
    item_effect,
    join_terms,
    measure_columns,
    read_slopes,
    sum_slopes,
)
from stream_hucb.policies.fused.network import Network, backward, forward, new_network, output
from stream_hucb.policies.fused.notes import read_note
from stream_hucb.policies.fused.rewards import in_own_unit, new_scale, to_target, with_size
from stream_hucb.policies.fused.workspace import (
    StateArrays,
    Workspace,
    catalogue_size,
    in_question,
    take_features,
    visitor,
)
from stream_hucb.policies.ridge import absorb, forget, prior_block, variance

# What a signal is worth changes as clicks accumulate, so each lesson gives back this share of the prior.
_DRIFT = 1e-6
_SEQUEL_RATE, _RESIDUAL_RATE = 0.07, 0.02
_LEAST_CURVATURE = 1e-5
_NEWTON_STEPS = 4
_MOST_RADIUS = 1.1
_TOLD_BY_INTERACTIONS, _MOST_SEQUEL_SHARE = 0.95, 0.5
# Terms have wide priors, so as to be learned quickly. Exploring all of that doubt would cost clicks.
_DOUBT_WITH_TERMS = 0.25


class LearnerArrays(NamedTuple):
    columns: int
    position: int  # the places of these two columns
    next_item: int
    bounds: Singles
    # x is the evidence times `spreads`, so that every weight's prior has variance 1.
    spreads: Floats
    prior_mean: Floats
    block: Floats
    reward_scale: Floats
    sequel: Network  # which item comes next
    residual: Network  # what is left to explain of a slot's reward
    priors: Singles  # the prior weights of the columns that `sequel` reads
    counting: Ints  # 0, 1, 2, …
    x: Floats  # scratch
    product: Floats  # scratch
    copy: Singles  # scratch: the block in the units of the evidence
    products: Singles  # scratch


def new_learner(layout: Layout) -> LearnerArrays:
    size, columns = layout.bandit_columns, [each.column for each in layout.columns]
    spreads, prior_mean, x, product = zeros((4, padded(size)), np.float64)
    spreads[:size] = [column.spread for column in columns[:size]]
    prior_mean[:size] = [column.mean / column.spread for column in columns[:size]]
    block = zeros((size + 1, padded(size)), np.float64)
    priors = zeros((padded(len(columns)),), np.float32)
    priors[: len(columns)] = [column.mean * column.network for column in columns]
    tiled = -(-size // TILE) * TILE
    block[:], block[size] = prior_block(size, 1.0), prior_mean
    return LearnerArrays(
        columns=len(columns),
        position=layout.place["position"],
        next_item=layout.place["next_item"],
        bounds=np.array([column.bound for column in columns], np.float32),
        spreads=spreads,
        prior_mean=prior_mean,
        block=block,
        reward_scale=new_scale(),
        sequel=new_network(layout.names, layout.first_input, _SEQUEL_RATE),
        residual=new_network(layout.names, 0, _RESIDUAL_RATE),
        priors=priors,
        counting=np.arange(size, dtype=np.int32),
        x=x,
        product=product,
        copy=zeros((size + 1, tiled), np.float32),
        products=zeros((ROWS, tiled), np.float32),
    )


def learner_state(model: LearnerArrays, layout: Layout) -> dict[str, Any]:
    """The block is in units of the spreads, so they are kept with it, whatever later priors are."""
    size = layout.bandit_columns
    return {
        "columns": layout.names[:size],
        "spreads": model.spreads[:size],
        "prior_mean": model.prior_mean[:size],
        "covariance": model.block[:size, :size].copy(),
        "mean": model.block[size, :size],
        "reward_scale": model.reward_scale,
    }


def restore_learner(model: LearnerArrays, layout: Layout, state: Mapping[str, Any]) -> None:
    """A column that the state lacks keeps its prior."""
    size, stored = layout.bandit_columns, {name: place for place, name in enumerate(state["columns"])}
    own = [place for place, name in enumerate(layout.names[:size]) if name in stored]
    theirs = [stored[layout.names[place]] for place in own]
    model.spreads[own], model.prior_mean[own] = state["spreads"][theirs], state["prior_mean"][theirs]
    model.block[np.ix_(own, own)] = state["covariance"][np.ix_(theirs, theirs)]
    model.block[size, own], model.reward_scale[:] = state["mean"][theirs], state["reward_scale"]


@inlined
def _believe(model: LearnerArrays, evidence: Singles) -> tuple[float, float]:
    """The mean and the variance of θᵀx."""
    for column in range(len(model.x)):
        model.x[column] = model.spreads[column] * evidence[column]
    mean = dot(model.x, model.block[len(model.block) - 1])
    return mean, variance(model.block, model.counting, model.x, model.product)


@inlined
def _terms(known: StateArrays, work: Workspace, user: int, context: Terms) -> Terms:
    features = known.users.features
    return join_terms(work.terms, context, features[user] if user >= 0 else features[0, :0])


@kernel
def _believe_all(model: LearnerArrays, work: Workspace, count: int) -> None:
    """The same for the first `count` places, into `beliefs`, in single precision."""
    size, copy = len(model.counting), model.copy
    for row in range(size + 1):
        scale = model.spreads[row] if row < size else 1.0
        scaled, own = copy[row], model.block[row]
        for column in range(len(own)):
            scaled[column] = scale * model.spreads[column] * own[column]
    width, products = len(model.spreads), model.products
    for first in range(0, count, ROWS):
        multiply(products, work.table[first:], copy[:size])
        for row in range(ROWS):
            evidence = work.table[first + row, :width]
            work.beliefs[first + row, 0] = dot(evidence, copy[size])
            work.beliefs[first + row, 1] = dot(evidence, products[row])


@kernel
def _context_effects(known: StateArrays, terms: Terms, item: int, step: Step) -> tuple[float, float]:
    effects = known.effects
    node = identity(item, effects.items[item]) if item >= 0 else -1
    mean, spread = context_effect(known.pairs, effects.priors[CONTEXT], terms, ITEM, node, 1.0, step)
    for path in range(len(known.attributes.relations) if item >= 0 else 0):
        nodes = attributes_of(known.attributes, known.edges, known.near, path, item)[0]
        part, doubt = context_attribute_effect(effects, known.pairs, terms, path, nodes, step)
        mean, spread = mean + part, spread + doubt
    return mean, spread


@inlined
def _left_to_slates(known: StateArrays) -> float:
    """Interactions tell of an item with no need to show it, which leaves less to explore and to explain."""
    return 1 - _TOLD_BY_INTERACTIONS * organic_share(known.activity.items.overall)


@inlined
def share_of_sequel(overall: Floats) -> float:
    """Slates teach only of what was shown, and interactions of all items. A score averages the two."""
    return _MOST_SEQUEL_SHARE * organic_share(overall)


@inlined
def _radius(totals: Floats, user: int, item_count: int) -> float:
    """Knowing an item is worth more the more often it will be shown.

    An anonymous round cannot be aimed at an item's likely audience, so it teaches little: such rounds
    explore only as far as there are no others.
    """
    radius = min(0.4 + 0.3 * np.log(1 + totals[SHOWN] / max(item_count, 1)), _MOST_RADIUS)
    share = (totals[SHOWN_ANONYMOUSLY] + 1) / (totals[SHOWN] + 1) if user == ANONYMOUS else 1.0
    return float(radius * share)


@entry_point
def score(
    model: LearnerArrays,
    known: StateArrays,
    work: Workspace,
    context: Terms,
    has_sequel: bool,
    optimism: float,
    scores: Floats,
) -> None:
    """Score the items in question, whose evidence is in the table."""
    items, bound = in_question(work), model.bounds[model.next_item]
    if has_sequel:
        forward(model.sequel, work, len(items))
        for place in range(len(items)):
            work.table[place, model.next_item] = min(max(output(model.sequel, work, place), -bound), bound)
    forward(model.residual, work, len(items))
    _believe_all(model, work, len(items))
    terms, effects = _terms(known, work, visitor(work), context), known.effects
    left = _left_to_slates(known)
    sequel_share = share_of_sequel(known.activity.items.overall)
    item_prior = effects.priors[ITEM] * left
    radius = optimism * left * _radius(effects.totals, visitor(work), catalogue_size(work))
    doubt = _DOUBT_WITH_TERMS if len(terms.keys) else 1.0
    sum_slopes(effects, terms)
    for place, item in enumerate(items):
        parts = work.parts[place]
        parts[ITEM], spread = item_effect(effects, item_prior, item, READ_ONLY)
        parts[FEATURE], more = read_slopes(effects, work.features[place], work.lengths[place])
        parts[CONTEXT], most = (
            _context_effects(known, terms, item, READ_ONLY) if len(terms.keys) else (0.0, 0.0)
        )
        mean = work.beliefs[place, 0] + output(model.residual, work, place)
        if has_sequel:
            told = dot(model.priors, work.table[place]) + work.table[place, model.next_item]
            mean += sequel_share * (told - mean)
        for part in parts:
            mean += part
        mean += radius * np.sqrt(max(work.beliefs[place, 1], 0) + doubt * (spread + more + most))
        scores[0, place] = with_size(model.reward_scale, effects.items[item], mean) if item >= 0 else mean


@kernel
def _all_effects(
    known: StateArrays, work: Workspace, terms: Terms, item: int, step: Step
) -> tuple[float, float]:
    """Their mean and variance for the item in the first place, as they were before the step."""
    mean, spread = item_effect(known.effects, known.effects.priors[ITEM] * _left_to_slates(known), item, step)
    if work.lengths[0] >= 0:
        part, doubt = feature_effect(known.effects, terms, work.features[0], step)
        other, more = column_effect(known.effects, work.features[0], work.lengths[0], step)
        mean, spread = mean + part + other, spread + doubt + more
    if len(terms.keys):
        part, doubt = _context_effects(known, terms, item, step)
        mean, spread = mean + part, spread + doubt
    for path in range(len(known.attributes.relations)):
        nodes, weights, scale, _ = attributes_of(known.attributes, known.edges, known.near, path, item)
        part, doubt = attribute_effect(known.effects, path, nodes, weights, scale, step)
        mean, spread = mean + part, spread + doubt
    return mean, spread


@inlined
def _chance(log_odds: float) -> float:
    return float(1 / (1 + np.exp(-log_odds)))


@kernel
def _laplace_step(mean: float, spread: float, target: float, weight: float) -> Step:
    """The log-odds move by gain × spread, to the mode of their posterior. The curvature is taken half-way."""
    gain = 0.0
    least = _LEAST_CURVATURE if 0 <= target <= 1 else 0.25
    for _ in range(_NEWTON_STEPS):
        chance = _chance(mean + gain * spread)
        change = (weight * (target - chance) - gain) / (
            1 + weight * max(chance * (1 - chance), least) * spread
        )
        # Newton's method overshoots where the logistic curve is flat.
        gain += change / max(abs(change) * spread / 2, 1.0)
    chance = _chance(mean + gain * spread / 2)
    return Step(gain, weight * max(chance * (1 - chance), least))


@kernel
def _credit(known: StateArrays, item: int, earned: float) -> None:
    known.effects.totals[EARNED] += earned
    for path in range(len(known.attributes.relations)):
        nodes, weights, scale, _ = attributes_of(known.attributes, known.edges, known.near, path, item)
        for entry in range(len(nodes)):
            known.effects.attributes[nodes[entry], path, EARNED] += earned * min(scale * weights[entry], 1)


@entry_point
def credit(known: StateArrays, item: int, earned: float) -> None:
    """Count an act for the item's attributes."""
    _credit(known, item, earned)


@entry_point
def learn(
    model: LearnerArrays,
    known: StateArrays,
    work: Workspace,
    notes: bytes,
    slot: int,
    user: int,
    item: int,
    given: Singles,
    lengths: Singles,
    context: Terms,
    position: int,
    reward: float,
    discount: float,
    say: float,
    remembers: bool,
) -> None:
    """Learn one slot, whose evidence is row `slot` of `notes`.

    `say` is how much this visitor may teach of this item. If the policy `remembers`, the surprise joins the
    visitor's shows.
    """
    evidence, effects = work.table[0], known.effects
    read_note(notes, slot, model.bounds, model.columns, evidence)
    evidence[model.position] = np.log(position)
    take_features(known, work, 0, item, given, lengths, slot)
    if work.lengths[0] >= 0 and abs(work.lengths[0] - 1) > 1e-3:  # else unit length has erased nothing
        measure_columns(effects, work.features[0], work.lengths[0])
    terms = _terms(known, work, user, context)
    reward = in_own_unit(model.reward_scale, effects.items[item], reward, say)
    target, weight = to_target(model.reward_scale, reward)
    weight = max(weight * discount**2 * np.sqrt(say), 1e-9)
    forward(model.residual, work, 1)
    mean, shared = _believe(model, evidence)
    effect, own = _all_effects(known, work, terms, item, READ_ONLY)
    mean += effect + output(model.residual, work, 0)
    gain, curvature = _laplace_step(mean, shared + own, target, weight)
    # To θ the effects are noise, which blurs the lesson.
    scale = np.sqrt(curvature / (1 + curvature * own))
    absorb(
        model.block,
        model.counting,
        model.x,
        scale,
        gain * (1 + scale * scale * shared) / scale,
        model.product,
    )
    for column in model.counting:
        add_scaled(model.block[column], model.block[column], -_DRIFT)
        model.block[column, column] += _DRIFT
    _all_effects(known, work, terms, item, Step(gain * np.sqrt(say), curvature * np.sqrt(say)))
    work.common[0] = min(max(gain, -1.0), 1.0)
    backward(model.residual, work, work.common[:1])
    if target > 0:
        _credit(known, item, say * target)
    effects.totals[SHOWN] += 1
    if user < 0:
        effects.totals[SHOWN_ANONYMOUSLY] += 1
    elif remembers:
        note_surprise(known.activity, user, item, target - _chance(mean))


@entry_point
def forget_weights(model: LearnerArrays, keep: float, space: Floats) -> None:
    forget(model.block, 1.0, keep, model.prior_mean, space)
