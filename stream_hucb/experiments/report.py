"""An experiment's results, in plain values and in words. `Processor.status` lists the fields."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from stream_hucb.config.experiment import CLICK_GOAL
from stream_hucb.experiments.experiment import Experiment
from stream_hucb.experiments.statistics import LEAST_USERS, Findings, Interval, findings

_VERDICTS = {1: "better", -1: "worse", 0: "cannot tell"}
# A variant's slates go unreported if it has none, though its share of the others' would be this many.
_EXPECTED_SLATES = 50
_SPLIT_IS_OFF = "No verdict: the variants' numbers of users are too far from their shares to be chance."
_COLD = " It started cold: it had to learn from nothing, so it may be better than it looks."


def unreported(experiment: Experiment) -> list[str]:
    """The variants of which no impression comes, although the others' do."""
    variants, everyone = experiment.settings.variants, sum(experiment.slates)
    return [
        variant.name
        for variant, slates, (users, _, _) in zip(variants, experiment.slates, experiment.totals, strict=True)
        if not slates and users >= LEAST_USERS and everyone * variant.share >= _EXPECTED_SLATES
    ]


def report(experiment: Experiment, policies: Sequence[tuple[str, bool]], now: int) -> dict[str, Any]:
    """`policies` has each variant's kind of policy, and whether it started cold."""
    settings, moments = experiment.settings, [*experiment.marks, (now, experiment.totals)]
    users, sums, squares = np.moveaxis(np.array([totals for _, totals in moments]), -1, 0)
    found = findings(users, sums, squares, [variant.share for variant in settings.variants])
    timeline: list[dict[str, Any]] = [
        {"time": time, "variants": _variants_at(experiment, found, moment, users[moment])}
        for moment, (time, _) in enumerate(moments)
    ]
    off, control = bool(found.split_is_off[-1]), settings.variants[0].name
    silent = unreported(experiment) if settings.goal == CLICK_GOAL else []
    variants = []
    for number, (variant, (kind, cold)) in enumerate(zip(settings.variants, policies, strict=True)):
        row = timeline[-1]["variants"][number] | {
            "policy": kind,
            "share": variant.share,
            "started_cold": cold,
        }
        missing = next((name for name in silent if name in (control, variant.name)), None)
        row["verdict"] = _VERDICTS[0 if missing else int(found.verdict[-1, number])]
        if not number:
            words = f"{control} is the control."
        elif missing:
            words = f"No verdict on {variant.name}: no impression of {missing} has come."
        else:
            words = _in_words(row, control, settings.goal, users[-1, 0])
        variants.append(row | {"summary": words + _COLD * cold})
    worth_saying = [row["summary"] for number, row in enumerate(variants) if number or row["started_cold"]]
    return {
        "name": settings.name,
        "goal": settings.goal,
        "started": experiment.started if experiment.started >= 0 else None,
        "split_is_off": off,
        "summary": _SPLIT_IS_OFF if off else " ".join(worth_saying),
        "variants": variants,
        "timeline": timeline,
    }


def _variants_at(experiment: Experiment, found: Findings, moment: int, users: Any) -> list[dict[str, Any]]:
    def plain(interval: Interval, number: int) -> dict[str, float | None]:
        numbers = {name: part.item(moment, number) for name, part in interval._asdict().items()}
        return {name: value if math.isfinite(value) else None for name, value in numbers.items()}

    return [
        {
            "name": variant.name,
            "users": int(users[number]),
            "mean": plain(found.mean, number),
            "lift": plain(found.lift, number) if number else None,
        }
        for number, variant in enumerate(experiment.settings.variants)
    ]


def _in_words(row: dict[str, Any], control: str, goal: str, control_users: float) -> str:
    name, lift = row["name"], row["lift"]
    if min(row["users"], control_users) < LEAST_USERS:
        return f"It is too early to compare {name} with {control}: each needs at least {LEAST_USERS} users."
    if row["verdict"] == "cannot tell":
        words = f"We cannot tell yet whether {name} is better or worse than {control}"
    else:
        words = f"{name} is {row['verdict']} than {control}"
    if lift["low"] is None:
        return f"{words}."
    measure = "clicks" if goal == CLICK_GOAL else f"{goal} value"
    return f"{words}: {lift['value']:+.1%} {measure} per user ({lift['low']:+.1%} to {lift['high']:+.1%})."
