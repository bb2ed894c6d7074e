"""How the item does when it is shown: its clicks over an average item's, lately and in all."""

from stream_hucb.activity.statistics import (
    CLICKS,
    SHOWS,
    SUCCESSES,
    TAUGHT,
    UPDATED_AT,
    left_of_taught,
    shares_left,
)
from stream_hucb.kernels.jit import Floats, entry_point, inlined
from stream_hucb.policies.fused.columns import Column, Places, Signal
from stream_hucb.policies.fused.workspace import StateArrays, Workspace, in_question, now

COLUMNS = {
    "shows": Column(0.0, 0.15, network=False, bound=20, log=(1, 1)),
    "novelty": Column(0.0, 0.35, network=False, bound=1),
    "rate": Column(0.1, 0.35, network=False, log=(1, 1)),
    "rate_in_minutes": Column(0.35, 0.35, network=False, log=(1, 1)),
    "rate_in_an_hour": Column(0.35, 0.35, network=False, log=(1, 1)),
    "rate_in_days": Column(0.35, 0.35, network=False, log=(1, 1)),
}
_SPANS = (0, 1, 3)
# An item starts as if it had had this many clicks, at the usual odds.
_PRIOR = 1.5


@inlined
def _usual(overall: Floats, span: int, mean: float) -> float:
    """The odds of a click on any item."""
    rate = min((overall[CLICKS + span] + mean) / (overall[SHOWS + span] + 1), 0.9)
    return float(rate / (1 - rate))


@entry_point
def fill(known: StateArrays, work: Workspace, column: Places) -> None:
    statistics, time = known.activity.items, now(work)
    overall, lately = (
        statistics.overall,
        (column.rate_in_minutes, column.rate_in_an_hour, column.rate_in_days),
    )
    mean = (overall[SUCCESSES] + 1) / (overall[TAUGHT] + 10)
    usual = (_usual(overall, 1, mean), _usual(overall, 2, mean), _usual(overall, 4, mean))
    for place, item in enumerate(in_question(work)):
        row = work.table[place]
        row[column.novelty] = 1
        if item < 0:
            continue
        counts = statistics.counts[item]
        if counts[TAUGHT]:
            kept = left_of_taught(statistics, counts, time)
            shown, earned = kept * counts[TAUGHT], kept * counts[SUCCESSES]
            row[column.shows], row[column.novelty] = shown, 1 / (1 + shown)
            row[column.rate] = (earned + 1) / (shown * mean + 1) - 1
        if counts[SHOWS + 3]:
            left = shares_left(statistics, time - counts[UPDATED_AT])
            for number, span in enumerate(_SPANS):
                clicks, shows = (
                    left[span] * counts[CLICKS + span],
                    left[span] * counts[SHOWS + span],
                )
                row[lately[number]] = (clicks + _PRIOR) / (
                    max(shows - clicks, 0) * usual[number] + _PRIOR
                ) - 1


SIGNAL = Signal("popularity", COLUMNS, fill)
