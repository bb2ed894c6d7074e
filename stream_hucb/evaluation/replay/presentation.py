"""A replay's result as paragraphs, tables and charts."""

from datetime import UTC, datetime

from stream_hucb.evaluation.estimation.bounds import Interval
from stream_hucb.evaluation.logs.health import COUNTS, Health, explain
from stream_hucb.evaluation.replay.results import QUESTIONS, Baseline, PolicyResult, Result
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

_LOGGED = "logged policy"
_REWARD = "mean reward per round"
_SETTLING = 20  # the first twentieth of a running mean is mostly noise, and would set the scale


def summary(result: Result) -> list[Block]:
    """What the terminal shows."""
    return [
        QUESTIONS[result.mode],
        *_verdicts(result),
        *_estimates(result),
        *_slots(result),
        *describe_health(result.health),
    ]


def page(result: Result) -> Page:
    sections = {
        "Verdict": [*_verdicts(result), *_comparison(result)],
        "Over time": _over_time(result),
        "Estimators": _estimates(result),
        "Slots": _slots(result),
        "Meta-paths": _path_weights(result),
        "The log's health": describe_health(result.health),
    }
    return Page(
        "Replay report",
        f"{QUESTIONS[result.mode]} Figures are the mean reward of a logged round, with 95% intervals.",
        [Section(title, blocks) for title, blocks in sections.items() if blocks],
    )


def describe_health(health: Health) -> list[Block]:
    counts = health.counts
    rows: list[list[Cell]] = [[COUNTS[name], counts[name]] for name in COUNTS if counts[name]]
    rows += [[f"{name} events", count] for name, count in health.summary().items() if name != "joined"]
    examples = [f"Skipped ({example.reason}): {explain(example)}" for example in health.examples]
    return [Table(["What", "Count"], rows, "The log"), *health.notes, *examples]


def _answered(result: Result) -> list[PolicyResult]:
    return [finding for finding in result.findings if finding.estimates]


def _span(interval: Interval, sign: str = "") -> str:
    return f"{interval.low:{sign}.3g} to {interval.high:{sign}.3g}"


def _verdicts(result: Result) -> list[Block]:
    rows: list[list[Cell]] = []
    for finding in result.findings:
        estimate = finding.headline
        figures: list[Cell] = [estimate.level.value, _span(estimate.level)] if estimate else [None, None]
        verdict, size = finding.verdict, round(finding.effective_sample_size)
        rows.append([finding.policy, *figures, size, verdict.word, verdict.estimator])
    if result.logged:
        value = result.logged.value
        rows.append([_LOGGED, value.value, _span(value), result.health.counts["judged"], "", ""])
    columns = ["Policy", "Reward", "95% interval", "Effective rounds", "Verdict", "By"]
    reasons = [f"{each.policy}: {_reason(each)}" for each in result.findings]
    return [Table(columns, rows), *reasons]


def _reason(finding: PolicyResult) -> str:
    word, reason, *_ = finding.verdict
    return reason if word == "cannot tell" else f"{word.capitalize()}. {reason}"


def _comparison(result: Result) -> list[Block]:
    headlines = {each.policy: each.headline for each in result.findings if each.headline}
    if not (headlines and result.logged):
        return []
    levels = {name: estimate.level for name, estimate in headlines.items()}
    differences = {name: estimate.difference for name, estimate in headlines.items()}
    return [
        IntervalChart("Estimated reward", _REWARD, levels, (_LOGGED, result.logged.value.value)),
        IntervalChart("Paired difference from the logged policy", _REWARD, differences, ("no difference", 0)),
    ]


def _estimates(result: Result) -> list[Block]:
    rows: list[list[Cell]] = [
        [each.policy, name, level.value, _span(level), _span(difference, "+"), round(size)]
        for each in _answered(result)
        for name, (level, difference, size, _) in each.estimates.items()
    ]
    columns = ["Policy", "Estimator", "Reward", "95% interval", "Against logged", "Effective rounds"]
    return [Table(columns, rows, "Every estimator")] if rows else []


def _slots(result: Result) -> list[Block]:
    if not result.logged or len(result.logged.slots) == 1:
        return []
    named = [(_LOGGED, result.logged.slots), *((each.policy, each.slots) for each in _answered(result))]
    rows: list[list[Cell]] = [
        [
            slot + 1,
            name,
            slots[slot].level.value,
            _span(slots[slot].level),
            round(slots[slot].effective_sample_size),
        ]
        for slot in range(len(result.logged.slots))
        for name, slots in named
        if slot < len(slots) and result.logged.slots[slot].effective_sample_size
    ]
    return [Table(["Slot", "Policy", "Reward", "95% interval", "Effective rounds"], rows, "Slot by slot")]


def _over_time(result: Result) -> list[Block]:
    if not (result.logged and _answered(result)):
        return []
    logged = result.logged
    shown = range(len(logged.history) // _SETTLING, len(logged.history))
    earning = [point for point in shown if logged.history[point] > 0]
    histories = {each.policy: each.history for each in _answered(result) if len(each.history) == shown.stop}
    rates = [
        Line(name, _times(logged, list(shown)), history[shown.start :])
        for name, history in (histories | {_LOGGED: logged.history}).items()
    ]
    ratios = [
        Line(name, _times(logged, earning), [history[point] / logged.history[point] for point in earning])
        for name, history in histories.items()
    ]
    blocks: list[Block] = [LineChart("Click rate since the log's start", "time (UTC)", _REWARD, rates)]
    if earning:
        title = "The same, relative to the logged policy"
        blocks.append(LineChart(title, "time (UTC)", "times the logged rate", ratios, (_LOGGED, 1)))
    return blocks


def _times(logged: Baseline, points: list[int]) -> list[datetime]:
    return [datetime.fromtimestamp(logged.timestamps[point] / 1000, UTC) for point in points]


def _path_weights(result: Result) -> list[Block]:
    return [
        BarChart(f"Meta-path weights of {each.policy}", "weight at the log's end", each.path_weights)
        for each in result.findings
        if each.path_weights
    ]
