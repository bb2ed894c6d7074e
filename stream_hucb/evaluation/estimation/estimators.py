"""Estimates of a policy's mean reward per round, and of its paired difference from the logged policy."""

from typing import NamedTuple

import numpy as np

from stream_hucb.evaluation.estimation.bounds import Interval, shortfall
from stream_hucb.evaluation.estimation.evidence import EARNED, ROBUST, WEIGHT, Evidence, Weighting
from stream_hucb.evaluation.estimation.pooling import Floats


class Estimate(NamedTuple):
    level: Interval
    difference: Interval
    effective_sample_size: float
    standard_error: float


class _Sum(NamedTuple):
    """An estimate times the number of rounds, with what decides its interval."""

    total: float
    form: Floats  # each round's share in the total's error
    rise: float  # the most that one round can add
    fall: float  # the most that one round can take away
    unseen_loss: float  # how much less, or more, the choices that the log lacks could earn
    unseen_gain: float


def estimate_all(evidence: Evidence) -> dict[str, Estimate]:
    """Every estimator that the rounds have weights for."""
    estimators = {
        "replay": (_normalised, Weighting.MATCHED),
        "ips": (_plain, Weighting.PREFIX),
        "snips": (_normalised, Weighting.PREFIX),
        "dr": (_doubly_robust, Weighting.PREFIX),
        "position_ips": (_plain, Weighting.POSITION),
    }
    if len(evidence.sums) > 1 and Weighting.SLATE in evidence.weightings:
        estimators |= {"prefix_ips": (_plain, Weighting.PREFIX), "slate_ips": (_plain, Weighting.SLATE)}
    everywhere = np.ones(len(evidence.sums))
    estimates = {
        name: _conclude(evidence, estimator(evidence, weighting, everywhere), weighting, everywhere)
        for name, (estimator, weighting) in estimators.items()
        if weighting in evidence.weightings
    }
    if len(evidence.sums) > 1 and Weighting.POOLED in evidence.weightings and evidence.reward_range[0] == 0:
        estimates["ceiling"] = _ceiling(evidence, estimates["ips"])
    return estimates


def estimate_slots(evidence: Evidence, weighting: Weighting) -> list[Estimate]:
    """The self-normalised mean reward of each slot, over the rounds that showed it."""
    shown = _shown(evidence)
    return [
        _conclude(evidence, _normalised(evidence, weighting, slot), weighting, slot, float(shown @ slot))
        for slot in np.eye(len(shown))
    ]


def logged_value(evidence: Evidence) -> Interval:
    everywhere = np.ones(len(evidence.sums))
    logged = _normalised(evidence, Weighting.LOGGED, everywhere)
    return _conclude(evidence, logged, Weighting.LOGGED, everywhere).level


def history(evidence: Evidence, weighting: Weighting) -> list[float]:
    """The self-normalised estimate from the log's start to each checkpoint."""
    return [
        float(
            _rates(_pooled(evidence, sums, np.ones(len(sums))), weighting)
            @ sums[:, WEIGHT + Weighting.LOGGED]
        )
        / rounds
        for rounds, _, sums in evidence.checkpoints
    ]


def unseen_shares(evidence: Evidence, weighting: Weighting) -> Floats:
    """For each slot, the share of the policy's choices that the log has nothing like.

    Weights average 1 if the logged policy tried all that this one would. A sum that is shorter than chance
    allows shows that it did not, or did so too seldom to appear.
    """
    shares = np.zeros(len(evidence.sums))
    for slot, shown in enumerate(_shown(evidence)):
        shares[slot] = shown and _missing_weight(evidence, weighting, np.eye(len(shares))[slot]) / shown
    return shares


def _missing_weight(evidence: Evidence, weighting: Weighting, slots: Floats) -> float:
    form = _form(evidence, WEIGHT + Weighting.LOGGED, slots) - _form(evidence, WEIGHT + weighting, slots)
    missing = evidence.total(form)
    chance = shortfall(evidence.squares(form), _heaviest(evidence, weighting, slots))
    return missing if missing > min(chance, float(_shown(evidence) @ slots) * (1 - 1e-9)) else 0.0


def _ceiling(evidence: Evidence, floor: Estimate) -> Estimate:
    """The most that the policy earns, by the pooled weights. Its low end has to be the `floor`'s."""
    everywhere, rounds, most = np.ones(len(evidence.sums)), evidence.rounds, evidence.reward_range[1]
    form = _form(evidence, EARNED + Weighting.POOLED, everywhere)
    total, squares = evidence.total(form), evidence.squares(form)
    margin = shortfall(squares, evidence.largest_pooled * most)
    # Each slot's rate, as a share of the largest reward, if everyone read it. The margin raises all alike.
    rates = evidence.sums[:, EARNED + Weighting.POOLED] / rounds / most
    value = most * evidence.readers.clicks_on(rates)
    high = most * evidence.readers.clicks_on(rates * (1 + margin / total)) if total else margin / rounds
    high += most * _missing_weight(evidence, Weighting.POOLED, everywhere) / rounds
    level = Interval(value, floor.level.low, high).within(0, _most_in_a_round(evidence, everywhere, rounds))
    logged = logged_value(evidence)
    difference = value - logged.value
    share = _effective_share(evidence, Weighting.POOLED, everywhere)
    return Estimate(
        level,
        Interval(difference, min(floor.difference.low, difference), level.high - logged.low),
        rounds * share / _effective_share(evidence, Weighting.LOGGED, everywhere),
        squares**0.5 / rounds,
    )


def _most_in_a_round(evidence: Evidence, slots: Floats, rounds: float) -> float:
    return min(evidence.reward_range[1] * float(_shown(evidence) @ slots) / rounds, evidence.most_in_a_round)


def _plain(evidence: Evidence, weighting: Weighting, slots: Floats) -> _Sum:
    least, most = evidence.reward_range
    form = _form(evidence, EARNED + weighting, slots)
    total, heaviest = evidence.total(form), _heaviest(evidence, weighting, slots)
    unseen = float(unseen_shares(evidence, weighting) * _shown(evidence) @ slots)
    mean = total / evidence.rounds
    return _Sum(
        total,
        form,
        rise=heaviest * most + max(-mean, 0),
        fall=-heaviest * least + max(mean, 0),
        unseen_loss=-unseen * least,
        unseen_gain=unseen * most,
    )


def _doubly_robust(evidence: Evidence, weighting: Weighting, slots: Floats) -> _Sum:
    plain, form = _plain(evidence, weighting, slots), _form(evidence, ROBUST, slots)
    unseen = plain.unseen_loss + plain.unseen_gain
    return _Sum(
        evidence.total(form),
        form,
        rise=plain.rise + plain.fall,
        fall=plain.fall + evidence.largest_correction,
        unseen_loss=unseen,
        unseen_gain=unseen,
    )


def _normalised(evidence: Evidence, weighting: Weighting, slots: Floats) -> _Sum:
    """Each slot's weighted mean. Its error is that of Σ w (r − mean), over the mean weight."""
    least, most = evidence.reward_range
    sums, shown = _pooled(evidence, evidence.sums, slots), _shown(evidence) * slots
    rates = _rates(sums, weighting)
    scale = _ratio(sums[:, WEIGHT + Weighting.LOGGED] * slots, sums[:, WEIGHT + weighting], 0.0)
    form = _form(evidence, EARNED + weighting, scale) - _form(evidence, WEIGHT + weighting, scale * rates)
    heaviest = scale * evidence.largest_weights[:, weighting]
    unseen = unseen_shares(evidence, weighting) * shown
    return _Sum(
        float(rates @ shown),
        form,
        rise=float((heaviest * (most - rates)).max()),
        fall=float((heaviest * (rates - least)).max()),
        unseen_loss=float(unseen @ (rates - least)),
        unseen_gain=float(unseen @ (most - rates)),
    )


def _conclude(
    evidence: Evidence, own: _Sum, weighting: Weighting, slots: Floats, rounds: float | None = None
) -> Estimate:
    rounds = evidence.rounds if rounds is None else max(rounds, 1)
    logged = _normalised(evidence, Weighting.LOGGED, slots)
    paired = own._replace(
        total=own.total - logged.total,
        form=own.form - logged.form,
        rise=max(own.rise, logged.fall),
        fall=max(own.fall, logged.rise),
    )
    least = evidence.reward_range[0] * float(_shown(evidence) @ slots) / rounds
    most = _most_in_a_round(evidence, slots, rounds)
    share = _effective_share(evidence, weighting, slots)
    return Estimate(
        _interval(evidence, own, rounds).within(least, most),
        _interval(evidence, paired, rounds).within(least - most, most - least),
        share and rounds * share / _effective_share(evidence, Weighting.LOGGED, slots),
        evidence.squares(own.form) ** 0.5 / rounds,
    )


def _effective_share(evidence: Evidence, weighting: Weighting, slots: Floats) -> float:
    """Kish's (Σw)² / Σw² over the number of rounds, where w is the sum of a round's weights."""
    form = _form(evidence, WEIGHT + weighting, slots)
    square = evidence.total(form) ** 2
    return square and square / (evidence.squares(form) * evidence.rounds + square)


def _interval(evidence: Evidence, estimate: _Sum, rounds: float) -> Interval:
    squares = evidence.squares(estimate.form)
    low = estimate.total - shortfall(squares, estimate.fall) - estimate.unseen_loss
    high = estimate.total + shortfall(squares, estimate.rise) + estimate.unseen_gain
    return Interval(estimate.total / rounds, float(low / rounds), float(high / rounds))


def _pooled(evidence: Evidence, sums: Floats, slots: Floats) -> Floats:
    """Prefix weights spread more with each slot, and are normalised apart. Marginal ones share one mean."""
    return sums if Weighting.SLATE in evidence.weightings else np.broadcast_to(slots @ sums, sums.shape)


def _rates(sums: Floats, weighting: Weighting) -> Floats:
    """Each slot's weighted mean reward; the logged one's, where no weight fell."""
    logged = _ratio(sums[:, EARNED + Weighting.LOGGED], sums[:, WEIGHT + Weighting.LOGGED], 0.0)
    return _ratio(sums[:, EARNED + weighting], sums[:, WEIGHT + weighting], logged)


def _ratio(above: Floats, below: Floats, otherwise: Floats | float) -> Floats:
    return np.where(below > 0, above / np.where(below > 0, below, 1), otherwise)


def _form(evidence: Evidence, term: int, coefficients: Floats) -> Floats:
    form = np.zeros_like(evidence.sums)
    form[:, term] = coefficients
    return form


def _shown(evidence: Evidence) -> Floats:
    return evidence.sums[:, WEIGHT + Weighting.LOGGED]


def _heaviest(evidence: Evidence, weighting: Weighting, slots: Floats) -> float:
    return float((evidence.largest_weights[:, weighting] * slots).max())
