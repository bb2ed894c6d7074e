"""Whether a policy would do better than the logged one, in plain words."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from stream_hucb.evaluation.estimation.bounds import Interval
from stream_hucb.evaluation.estimation.estimators import Estimate
from stream_hucb.evaluation.estimation.evidence import Evidence, Weighting

Word = Literal["better", "worse", "cannot tell"]

CANNOT_ANSWER = "This log cannot answer"

# What must be true of users for a verdict on slates to hold, by the estimator that gave it.
_SLOTS_BELOW = "what an item earns does not depend on the items below it"
ASSUMPTIONS = {
    "snips": _SLOTS_BELOW,
    "replay": _SLOTS_BELOW,
    "position_ips": "what an item earns depends on its position, and not on the other items",
    "ceiling": (
        "an item earns no more in a lower slot than in a higher one, that other items matter only in that "
        "a user may leave after clicking one, and that users are not extremely unequal in keenness"
    ),
}

_FEW_CLICKS = 200
_FEW_ROUNDS = 1000
_NOTABLE_SHARE = 0.01
_MOST = 0.5


class Verdict(NamedTuple):
    word: Word
    reason: str
    estimator: str | None = None  # the one that it rests on
    assumption: str | None = None  # none is needed for single items


def cannot_answer(cause: str) -> Verdict:
    return Verdict("cannot tell", f"{CANNOT_ANSWER}: {cause}.")


def decide(estimates: Mapping[str, Estimate], headline: str, evidence: Evidence, unseen: float) -> Verdict:
    """From the `headline` estimator if it can tell, and else from the ceiling, which assumes more.

    `unseen` is the share of the policy's choices that the log has nothing like.
    """
    for name in (headline, "ceiling") if "ceiling" in estimates else (headline,):
        difference = estimates[name].difference
        if difference.high < 0 or (difference.low > 0 and name == headline):
            word: Word = "worse" if difference.high < 0 else "better"
            assumption = _assumption(name, evidence)
            premise = f" This assumes that {assumption}." if assumption else ""
            return Verdict(word, _span(difference) + premise, name, assumption)
    estimate, rounds, clicks = estimates[headline], evidence.rounds, evidence.rewarded
    causes = []
    if unseen >= _NOTABLE_SHARE:
        causes.append(f"it seldom or never tried {unseen:.0%} of this policy's choices (no support)")
    if clicks < _FEW_CLICKS:
        causes.append(f"it has only {clicks} {'click' if clicks == 1 else 'clicks'}")
    if estimate.effective_sample_size < min(_FEW_ROUNDS, rounds / 2):
        causes.append(
            f"its {rounds:,} rounds count as only {estimate.effective_sample_size:,.0f} for this policy"
        )
    cause = "; ".join(causes) or "a difference, if there is one, is too small for a log of this length"
    opening = CANNOT_ANSWER if unseen > _MOST else "The log cannot tell"
    return Verdict("cannot tell", f"{opening}: {cause}. {_span(estimate.difference)}", headline)


def _assumption(estimator: str, evidence: Evidence) -> str | None:
    if len(evidence.sums) == 1:
        return None
    only_marginal = Weighting.SLATE not in evidence.weightings
    return ASSUMPTIONS["position_ips" if only_marginal else estimator]


def _span(difference: Interval) -> str:
    _, low, high = difference
    return f"The difference from the logged policy is between {low:+.3g} and {high:+.3g} per round."
