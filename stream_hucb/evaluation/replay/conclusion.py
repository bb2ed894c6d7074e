"""From a judge's evidence to its policy's result, or to why the log cannot answer."""

from stream_hucb.evaluation.estimation import estimators
from stream_hucb.evaluation.estimation.evidence import WEIGHT, Evidence, Weighting
from stream_hucb.evaluation.logs.health import Health
from stream_hucb.evaluation.replay.judge import Judge
from stream_hucb.evaluation.replay.results import HEADLINE, Baseline, Mode, PolicyResult
from stream_hucb.evaluation.replay.verdict import cannot_answer, decide

_MOSTLY = 0.99
_TOLERATED_UNSEEN = 0.05


def conclude(name: str, judge: Judge, mode: Mode, health: Health) -> PolicyResult:
    evidence, path_weights = judge.evidence, judge.processor.path_weights()
    if not evidence.rounds:
        return PolicyResult(name, 0, cannot_answer(_why_none_was_judged(health)), path_weights=path_weights)
    shown = evidence.sums[:, WEIGHT + Weighting.LOGGED]
    unseen = float(estimators.unseen_shares(evidence, Weighting.PREFIX) @ shown / shown.sum())
    if judge.certain_rounds >= _MOSTLY * evidence.rounds and unseen > _TOLERATED_UNSEEN:
        cause = (
            f"the logged policy was deterministic, and never tried {unseen:.0%} of this policy's choices "
            "(no support). The log can still warm a model"
        )
        return PolicyResult(name, evidence.rounds, cannot_answer(cause), path_weights=path_weights)
    estimates = estimators.estimate_all(evidence)
    if mode == "online":
        # Long slates are hardly ever accepted, so it would condemn a policy that has learned nothing yet.
        estimates.pop("ceiling", None)
    verdict = decide(estimates, HEADLINE[mode], evidence, unseen)
    weighting = Weighting.MATCHED if mode == "online" else Weighting.PREFIX
    return PolicyResult(
        name,
        evidence.rounds,
        verdict,
        estimates[verdict.estimator or HEADLINE[mode]].effective_sample_size,
        estimates,
        estimators.estimate_slots(evidence, weighting),
        estimators.history(evidence, weighting),
        path_weights,
    )


def baseline_of(evidence: Evidence) -> Baseline | None:
    if not evidence.rounds:
        return None
    return Baseline(
        estimators.logged_value(evidence),
        estimators.estimate_slots(evidence, Weighting.LOGGED),
        estimators.history(evidence, Weighting.LOGGED),
        [point.timestamp for point in evidence.checkpoints],
    )


def _why_none_was_judged(health: Health) -> str:
    if health.counts["marginal_slates"]:
        return (
            "online mode needs each slate's own probability, and it has only marginal ones: use --mode logged"
        )
    if health.counts["gaps"]:
        return (
            "its probabilities are given the slots above, and those slots are missing. "
            "If each is an item's chance at its position, name them as marginal probabilities"
        )
    return (
        "it has no probabilities. If its items were drawn evenly from the candidates, say so with --uniform. "
        "It can still warm a model"
    )
