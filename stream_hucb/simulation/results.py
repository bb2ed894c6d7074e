"""From runs to figures with intervals, as plain data and as a report."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from scipy.special import stdtrit

from stream_hucb.evaluation.report import Block, Chart, IntervalChart, Line, LineChart, Section, Table
from stream_hucb.evaluation.report.content import Cell
from stream_hucb.simulation.experiment import Experiment, Measure, Player, Run
from stream_hucb.simulation.features import Floats

_POINTS = 20  # of a curve
_LABELS: dict[Measure, str] = {
    "clicks": "Clicks, × random",
    "regret": "Cumulative regret",
    "reward": "Reward a round",
}


@dataclass(frozen=True)
class Curve:
    """Regret so far, or else the mean over the rounds since the point before."""

    rounds: list[int]
    value: list[float]
    low: list[float] | None
    high: list[float] | None


@dataclass(frozen=True)
class Result:
    """`low` and `high` bound the mean of the repeats with 95% confidence; one repeat gives no bounds."""

    policy: str
    rounds: int
    value: float
    low: float | None
    high: float | None
    repeats: list[float]
    mean_score: float
    against: str | None
    ratio: float | None
    microseconds_a_round: float
    learned: dict[str, float]
    curve: Curve


def summarise(experiment: Experiment, runs: Mapping[Player, Sequence[Run]]) -> list[Result]:
    means = {
        player.name: np.mean([run.scores.mean() for run in runs[player]]) for player in experiment.players
    }
    return [_result(player, runs[player], experiment.measure, means) for player in experiment.players]


def as_data(experiment: Experiment, results: Sequence[Result]) -> dict[str, Any]:
    names = {"name": experiment.name, "title": experiment.title, "measure": experiment.measure}
    return names | {"results": [asdict(result) for result in results]}


def as_section(experiment: Experiment, results: Sequence[Result]) -> Section:
    repeats = len(results[0].repeats)
    size = f"{results[0].rounds:,} rounds" + (f", {repeats} repeats." if repeats > 1 else ".")
    blocks: list[Block] = [f"{experiment.description} {size}", _table(experiment.measure, results)]
    if learned := [(result.policy, *figure) for result in results for figure in result.learned.items()]:
        blocks.append(Table(["Policy", "Learned", "Value"], [(*names, round(v, 3)) for *names, v in learned]))
    return Section(experiment.title, [*blocks, *charts(experiment, results).values()])


def charts(experiment: Experiment, results: Sequence[Result]) -> dict[str, Chart]:
    label = _LABELS[experiment.measure]
    reference = ("random", 1.0) if experiment.measure == "clicks" else None
    lines = [Line(r.policy, r.curve.rounds, r.curve.value, r.curve.low, r.curve.high) for r in results]
    drawn: dict[str, Chart] = {
        experiment.name: LineChart(experiment.title, "Rounds", label, lines, reference)
    }
    bounds = {r.policy: (r.value, r.low, r.high) for r in results if r.low is not None and r.high is not None}
    if bounds:
        title = f"{experiment.title}: the whole run"
        drawn[f"{experiment.name}-totals"] = IntervalChart(
            title, f"{label}, with 95% intervals", bounds, reference
        )
    return drawn


def growth_table(results: Sequence[Result], stages: int = 5) -> Table:
    """Each curve in a few numbers, for a terminal."""
    parts = np.array_split(np.arange(len(results[0].curve.rounds)), min(stages, len(results[0].curve.rounds)))
    columns = ["Policy", *(f"to {results[0].curve.rounds[part[-1]]:,}" for part in parts), "All rounds"]
    rows: list[list[Cell]] = [
        [
            r.policy,
            *(round(float(np.take(r.curve.value, part).mean()), 1) for part in parts),
            round(r.value, 1),
        ]
        for r in results
    ]
    return Table(columns, rows, "Click rate as a multiple of random's, as the rounds go by")


def interval(samples: Floats) -> tuple[Floats, Floats] | None:
    """Student's 95% interval for the mean over the first axis. No score is below zero."""
    if len(samples) < 2:
        return None
    mean = samples.mean(axis=0)
    margin = stdtrit(len(samples) - 1, 0.975) * samples.std(axis=0, ddof=1) / np.sqrt(len(samples))
    return np.maximum(mean - margin, 0), mean + margin


def _result(player: Player, runs: Sequence[Run], measure: Measure, means: Mapping[str, Any]) -> Result:
    scores = np.array([run.scores / (run.random_score or 1) for run in runs])
    totals = scores.sum(axis=1) if measure == "regret" else scores.mean(axis=1)
    bounds = interval(totals)
    other = means[player.against] if player.against else None
    return Result(
        policy=player.name,
        rounds=scores.shape[1],
        value=float(totals.mean()),
        low=float(bounds[0]) if bounds else None,
        high=float(bounds[1]) if bounds else None,
        repeats=totals.tolist(),
        mean_score=float(means[player.name]),
        against=player.against,
        ratio=float(means[player.name] / other) if other else None,
        microseconds_a_round=1e6 * sum(run.cpu_seconds for run in runs) / scores.size,
        learned={name: float(np.mean([run.learned[name] for run in runs])) for name in runs[0].learned},
        curve=_curve(scores, measure),
    )


def _curve(scores: Floats, measure: Measure) -> Curve:
    ends = np.unique(np.linspace(0, scores.shape[1], _POINTS + 1).astype(int))
    sums = np.add.reduceat(scores, ends[:-1], axis=1)
    points = sums.cumsum(axis=1) if measure == "regret" else sums / np.diff(ends)
    low, high = [bound.tolist() for bound in bounds] if (bounds := interval(points)) else (None, None)
    return Curve(ends[1:].tolist(), points.mean(axis=0).tolist(), low, high)


def _table(measure: Measure, results: Sequence[Result]) -> Table:
    columns: dict[str, list[Cell]] = {
        "Policy": [r.policy for r in results],
        _LABELS[measure]: [r.value for r in results],
        "95% low": [r.low for r in results],
        "95% high": [r.high for r in results],
        "At the end": [None if measure == "regret" else r.curve.value[-1] for r in results],
        "Click rate": [r.mean_score if measure == "clicks" else None for r in results],
        "Against": [None if r.ratio is None else f"{r.ratio:.1%} of {r.against}" for r in results],
    }
    filled = {name: cells for name, cells in columns.items() if any(cell is not None for cell in cells)}
    return Table(list(filled), list(zip(*filled.values(), strict=True)))
