"""The shared logistic model over the evidence: its upper confidence bound, and its update.

The log-odds of a reward are θᵀx plus the item's effects. The belief about θ is a Gaussian with a full
covariance, kept in a ridge block; a lesson moves it and the effects together, by one Laplace step.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_hucb.kernels.jit import Floats, Ints, Singles, entry_point, inlined, kernel
from stream_hucb.kernels.store import Store, zeros
from stream_hucb.kernels.vectors import add_scaled, dot, padded
from stream_hucb.policies.base import ANONYMOUS
from stream_hucb.policies.fused.attributes import attributes_of
from stream_hucb.policies.fused.context import Terms
from stream_hucb.policies.fused.effects import (
    ATTRIBUTE,
    CONTEXT,
    EARNED,
    FEATURE,
    ITEM,
    READ_ONLY,
    SHOWN,
    SHOWN_ANONYMOUSLY,
    Step,
    attribute_effect,
    context_attribute_effect,
    context_effect,
    feature_effect,
    item_effect,
    join_terms,
)
from stream_hucb.policies.fused.evidence import gather_evidence
from stream_hucb.policies.fused.rewards import new_scale, to_target
from stream_hucb.policies.fused.shows import add_show
from stream_hucb.policies.fused.signals import POSITION, Signal
from stream_hucb.policies.fused.witnesses import Moment
from stream_hucb.policies.fused.workspace import Features, Known, Workspace, features_of
from stream_hucb.policies.ridge import absorb, forget, prior_block, variance

MOST_EVIDENCE = 20.0
# What a signal is worth changes as clicks accumulate, so each lesson gives back this share of the prior.
_DRIFT = 1e-6
_LEAST_CURVATURE = 1e-5
_NEWTON_STEPS = 4
_MOST_RADIUS = 1.1
# Terms have wide priors, so as to be learned quickly. Exploring all of that doubt would cost clicks.
_DOUBT_WITH_TERMS = 0.25


class LearnerArrays(NamedTuple):
    # x is the evidence times `spreads`, so that every weight's prior has variance 1.
    spreads: Floats
    prior_mean: Floats
    block: Floats
    reward_scale: Floats
    counting: Ints  # 0, 1, 2, …
    x: Floats  # scratch
    product: Floats  # scratch


def learner_store(signals: Sequence[Signal]) -> Store[LearnerArrays]:
    size = len(signals)
    spreads, prior_mean, x, product = zeros((4, padded(size)), np.float64)
    spreads[:size] = [signal.spread for signal in signals]
    prior_mean[:size] = [signal.mean / signal.spread if signal.spread else 0 for signal in signals]
    block = zeros((size + 1, padded(size)), np.float64)
    block[:], block[size] = prior_block(size, 1.0), prior_mean
    arrays = LearnerArrays(
        spreads, prior_mean, block, new_scale(), np.arange(size, dtype=np.int32), x, product
    )
    # The block is in units of the spreads, so a snapshot keeps them, whatever a later release's priors are.
    return Store(arrays, {}, ["spreads", "prior_mean", "block", "reward_scale"])


@inlined
def _believe(model: LearnerArrays, evidence: Singles) -> tuple[float, float]:
    """The mean and the variance of θᵀx."""
    for column in range(len(model.x)):
        model.x[column] = model.spreads[column] * min(max(evidence[column], -MOST_EVIDENCE), MOST_EVIDENCE)
    mean = dot(model.x, model.block[len(model.block) - 1])
    return mean, variance(model.block, model.counting, model.x, model.product)


@inlined
def _terms(known: Known, work: Workspace, user: int, context: Terms) -> Terms:
    return join_terms(
        work.terms, context, known.user_features[user] if user >= 0 else known.user_features[0, :0]
    )


@inlined
def _own_effects(
    known: Known, terms: Terms, item: int, features: Features, step: Step, parts: Floats
) -> float:
    """Fill in the parts before ATTRIBUTE, and return their variance."""
    effects, prior = known.effects, known.effects.priors[CONTEXT]
    parts[ITEM], spread = item_effect(effects, item, step)
    parts[FEATURE], doubt = (
        feature_effect(effects, terms, features.values, step) if features.known else (0.0, 0.0)
    )
    parts[CONTEXT], more = context_effect(known.pairs, prior, terms, ITEM, item, 1.0, step)
    spread += doubt + more
    for path in range(len(known.attributes.relations) if len(terms.keys) and item >= 0 else 0):
        nodes = attributes_of(known.attributes, known.edges, known.near, path, item)[0]
        part, doubt = context_attribute_effect(known.pairs, prior, terms, path, nodes, step)
        parts[CONTEXT] += part
        spread += doubt
    return spread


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
    known: Known,
    work: Workspace,
    user: int,
    time: int,
    half_life_ms: float,
    asked_at: int,
    item_count: int,
    items: Ints,
    given: Singles,
    context: Terms,
    optimism: float,
    scores: Floats,
) -> None:
    gather_evidence(known, work, Moment(user, time, half_life_ms, asked_at, item_count), items, given)
    terms = _terms(known, work, user, context)
    radius = optimism * _radius(known.effects.totals, user, item_count)
    doubt = _DOUBT_WITH_TERMS if len(terms.keys) else 1.0
    for place, item in enumerate(items):
        mean, spread = _believe(model, work.evidence[place])
        features = features_of(known, given, place, item)
        spread += doubt * _own_effects(known, terms, item, features, READ_ONLY, work.parts[place])
        for part in work.parts[place]:
            mean += part
        scores[0, place] = mean + radius * np.sqrt(spread)


@inlined
def _all_effects(
    known: Known, terms: Terms, item: int, features: Features, step: Step, parts: Floats
) -> tuple[float, float]:
    spread = _own_effects(known, terms, item, features, step, parts)
    mean = parts[ITEM] + parts[FEATURE] + parts[CONTEXT]
    for path in range(len(parts) - ATTRIBUTE):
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


@inlined
def _count(known: Known, item: int, earned: float) -> None:
    effects = known.effects
    for counts in (effects.totals, effects.items[item]):
        counts[EARNED] += earned
        counts[SHOWN] += 1
    for path in range(len(known.attributes.relations) if earned else 0):
        nodes, weights, scale, _ = attributes_of(known.attributes, known.edges, known.near, path, item)
        for entry in range(len(nodes)):
            effects.attributes[nodes[entry], path, EARNED] += earned * min(scale * weights[entry], 1)


@entry_point
def learn(
    model: LearnerArrays,
    known: Known,
    work: Workspace,
    notes: bytes,
    note: int,
    user: int,
    item: int,
    given: Singles,
    slot: int,
    context: Terms,
    position: int,
    reward: float,
    discount: float,
) -> None:
    """Learn one slot, whose evidence is row `note` of `notes`."""
    evidence, parts = work.evidence[0], work.parts[0]
    raw = evidence.view(np.uint8)
    for index in range(len(raw)):
        raw[index] = notes[note * len(raw) + index]
    evidence[POSITION] = np.log(position)
    terms, features = _terms(known, work, user, context), features_of(known, given, slot, item)
    target, weight = to_target(model.reward_scale, reward)
    mean, shared = _believe(model, evidence)
    effect, own = _all_effects(known, terms, item, features, READ_ONLY, parts)
    gain, curvature = _laplace_step(mean + effect, shared + own, target, max(weight * discount**2, 1e-9))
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
    _all_effects(known, terms, item, features, Step(gain, curvature), parts)
    _count(known, item, max(target, 0.0))
    if user >= 0:
        add_show(known.shows, user, item, target - _chance(mean + effect))
    else:
        known.effects.totals[SHOWN_ANONYMOUSLY] += 1


@entry_point
def forget_weights(model: LearnerArrays, keep: float, space: Floats) -> None:
    forget(model.block, 1.0, keep, model.prior_mean, space)
