"""What a replay found."""

from dataclasses import dataclass, field
from typing import Any, Literal

from stream_hucb.evaluation.estimation.bounds import Interval
from stream_hucb.evaluation.estimation.estimators import Estimate
from stream_hucb.evaluation.logs.health import Health, explain
from stream_hucb.evaluation.replay.verdict import Verdict

Mode = Literal["logged", "online"]

QUESTIONS: dict[Mode, str] = {
    "logged": "How would each policy do, trained on this log?",
    "online": "How would each policy do, exploring and learning for itself?",
}
# The estimator that the slots and the curves use, and that a verdict tries first.
HEADLINE: dict[Mode, str] = {"logged": "snips", "online": "replay"}


@dataclass(frozen=True)
class PolicyResult:
    """One policy's figures. There are no estimates where the log cannot answer."""

    policy: str
    rounds: int
    verdict: Verdict
    effective_sample_size: float = 0.0
    estimates: dict[str, Estimate] = field(default_factory=dict)
    slots: list[Estimate] = field(default_factory=list)
    history: list[float] = field(default_factory=list)
    path_weights: dict[str, float] = field(default_factory=dict)

    @property
    def headline(self) -> Estimate | None:
        """The estimate that the verdict rests on."""
        return self.estimates.get(self.verdict.estimator or "")

    def to_json(self) -> dict[str, Any]:
        return {
            "policy": self.policy,
            "rounds": self.rounds,
            "effective_sample_size": self.effective_sample_size,
            "estimates": {name: each.level._asdict() for name, each in self.estimates.items()},
            "differences": {name: each.difference._asdict() for name, each in self.estimates.items()},
            "verdict": self.verdict.word,
            "reason": self.verdict.reason,
            "estimator": self.verdict.estimator,
            "assumption": self.verdict.assumption,
            "slots": _slots_to_json(self.slots),
            "path_weights": self.path_weights,
        }


@dataclass(frozen=True)
class Baseline:
    """The logged policy, over the rounds that were judged. Its history is at `timestamps`."""

    value: Interval
    slots: list[Estimate]
    history: list[float]
    timestamps: list[int]


@dataclass(frozen=True)
class Result:
    mode: Mode
    findings: list[PolicyResult]
    logged: Baseline | None
    health: Health

    def to_json(self) -> dict[str, Any]:
        return {
            "mode": self.mode,
            "question": QUESTIONS[self.mode],
            "policies": [finding.to_json() for finding in self.findings],
            "logged": self.logged
            and self.logged.value._asdict() | {"slots": _slots_to_json(self.logged.slots)},
            "health": {
                **dict(sorted(self.health.counts.items())),
                **self.health.summary(),
                "problems": dict(self.health.problems),
                "examples": [explain(example) for example in self.health.examples],
                "notes": self.health.notes,
            },
        }


def _slots_to_json(slots: list[Estimate]) -> list[dict[str, float]]:
    return [
        {"position": position, **slot.level._asdict(), "effective_sample_size": slot.effective_sample_size}
        for position, slot in enumerate(slots, 1)
    ]
