"""Whether a policy would do better than the logged one, in plain words."""

from typing import Literal, NamedTuple

from stream_hucb.evaluation.estimation.estimators import Estimate

CANNOT_ANSWER = "This log cannot answer"

_FEW_CLICKS = 200
_FEW_ROUNDS = 1000
_NOTABLE_SHARE = 0.01
_MOST = 0.5


class Verdict(NamedTuple):
    word: Literal["better", "worse", "cannot tell"]
    reason: str


def cannot_answer(cause: str) -> Verdict:
    return Verdict("cannot tell", f"{CANNOT_ANSWER}: {cause}.")


def decide(estimate: Estimate, rounds: int, clicks: int, unseen: float) -> Verdict:
    """`unseen` is the share of the policy's choices that the log has nothing like."""
    _, low, high = estimate.difference
    span = f"The difference from the logged policy is between {low:+.3g} and {high:+.3g} per round."
    if low > 0:
        return Verdict("better", span)
    if high < 0:
        return Verdict("worse", span)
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
    return Verdict("cannot tell", f"{opening}: {cause}. {span}")
