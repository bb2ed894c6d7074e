"""A backtest's result as paragraphs, tables and charts."""

from datetime import UTC, datetime

import numpy as np

from stream_hucb.evaluation.backtest.acts import SLOTS
from stream_hucb.evaluation.backtest.results import Finding, Result
from stream_hucb.evaluation.estimation.bounds import Interval
from stream_hucb.evaluation.logs.health import explain
from stream_hucb.evaluation.report import (
    BarChart,
    Block,
    IntervalChart,
    Line,
    LineChart,
    Page,
    Section,
    Table,
)
from stream_hucb.evaluation.report.content import Cell

_HIT_RATE, _CHANCE = "hit rate, %", "ten random items"
_MOST_PERIODS, _LEAST_ACTS_IN_A_PERIOD = 20, 200
_TERMS = (
    "Hit rate: how often the next item was among the ten. NDCG also rewards a high place among them.",
    "Coverage: the share of all items that was offered. A new user is one with no earlier act.",
)


def summary(result: Result) -> list[Block]:
    """What the terminal shows."""
    return [*_reading(result), "", _question(result), _figures(result), *_TERMS, "", _verdict(result)]


def page(result: Result) -> Page:
    settings: list[list[Cell]] = [[each.policy, each.settings] for each in result.baselines]
    unseen = f"{result.unseen:,} judged acts were on items that nobody had met before. They count as misses."
    sections = {
        "Verdict": [_verdict(result), _figures(result), " ".join(_TERMS), *_comparison(result)],
        "New and returning users": _by_kind_of_user(result),
        "Over time": _over_time(result),
        "Places and coverage": _places_and_coverage(result),
        "Method": [
            "Each baseline learns from every act at once, in the form that did best before the judged acts.",
            Table(["Baseline", "Form"], settings),
            unseen,
            *_reading(result),
        ],
    }
    kept = [Section(title, blocks) for title, blocks in sections.items() if blocks]
    return Page("Backtest report", _question(result), kept)


def _reading(result: Result) -> list[Block]:
    health = result.health
    count = [f"Bad rows that were skipped: {health.problems.total():,}."] if health.problems else []
    return [*health.notes, *count, *(f"Skipped {explain(example)}" for example in health.examples)]


def _question(result: Result) -> str:
    return (
        f"Ten items were offered before each of the latest {len(result.visitors):,} of {result.acts:,} "
        "acts (95% intervals in brackets)."
    )


def _verdict(result: Result) -> str:
    return f"{result.verdict.word.capitalize()}. {result.verdict.reason}"


def _figures(result: Result) -> Table:
    def percent(interval: Interval | None) -> str | None:
        return None if interval is None else f"{interval.value:.1%}"

    rows: list[list[Cell]] = [
        [
            each.policy,
            "{:.1f}% ({:.1f}–{:.1f})".format(*_in_percent(each.hit_rate)),
            "{:.3f} ({:.3f}–{:.3f})".format(*each.ndcg),
            percent(each.new),
            percent(each.returning),
            f"{each.coverage:.0%}",
        ]
        for each in result.findings
    ]
    rows.append([_CHANCE, f"{result.chance.mean():.1%}", "", "", "", ""])
    return Table(["Policy", "Hit rate", "NDCG", "New users", "Returning", "Coverage"], rows)


def _in_percent(interval: Interval) -> tuple[float, float, float]:
    return 100 * interval.value, 100 * interval.low, 100 * interval.high


def _comparison(result: Result) -> list[Block]:
    rates = {each.policy: _in_percent(each.hit_rate) for each in result.findings}
    return [IntervalChart("Hit rate", _HIT_RATE, rates, (_CHANCE, 100 * result.chance.mean()))]


def _by_kind_of_user(result: Result) -> list[Block]:
    kinds = {
        f"New users: {result.is_new.sum():,} acts": [each.new for each in result.findings],
        f"Returning users: {(~result.is_new).sum():,} acts": [each.returning for each in result.findings],
    }
    names = [each.policy for each in result.findings]
    return [
        IntervalChart(title, _HIT_RATE, dict(zip(names, map(_in_percent, filter(None, rates)), strict=True)))
        for title, rates in kinds.items()
        if all(rates)
    ]


def _over_time(result: Result) -> list[Block]:
    count = min(len(result.times) // _LEAST_ACTS_IN_A_PERIOD, _MOST_PERIODS)
    if count < 2:
        return []
    periods = np.array_split(np.arange(len(result.times)), count)
    times = [datetime.fromtimestamp(result.times[rows].mean() / 1000, UTC) for rows in periods]

    def line(finding: Finding) -> Line:
        return Line(finding.policy, times, [100 * finding.hits[rows].mean() for rows in periods])

    title = f"Hit rate in periods of {len(periods[-1]):,} acts"
    return [LineChart(title, "time (UTC)", _HIT_RATE, [line(each) for each in result.findings])]


def _places_and_coverage(result: Result) -> list[Block]:
    lengths = range(1, SLOTS + 1)
    lines = [
        Line(each.policy, lengths, [100 * (each.hits * (each.slots <= length)).mean() for length in lengths])
        for each in result.findings
    ]
    coverage = {each.policy: 100 * each.coverage for each in result.findings}
    return [
        LineChart("Hit rate of the first few items", "items offered", _HIT_RATE, lines),
        BarChart("Coverage", f"% of {result.items:,} items that were offered at least once", coverage),
    ]
