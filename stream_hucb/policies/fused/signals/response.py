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
from stream_hucb.kernels.arithmetic import log
from stream_hucb.kernels.jit import entry_point
from stream_hucb.kernels.knob import knob
from stream_hucb.policies.fused.columns import Column, Places, Signal
from stream_hucb.policies.fused.workspace import Known, Workspace, in_question, now

_S = knob("rspread", 0.2)
COLUMNS = {
    "shows": Column(0.0, 0.15, network=False, bound=20),
    "novelty": Column(0.0, 0.35, network=False, bound=1),
    "rate": Column(0.1, 0.35, network=False),
    "rate_in_minutes": Column(knob("rmean", 0.1), _S, network=False),
    "rate_in_an_hour": Column(knob("rmean", 0.1), _S, network=False),
    "rate_in_days": Column(0.0, _S, network=False),
}
_SPANS = (0, 1, 3)


@entry_point
def fill(known: Known, work: Workspace, column: Places) -> None:
    statistics, time = known.activity.items, now(work)
    overall, lately = (
        statistics.overall,
        (column.rate_in_minutes, column.rate_in_an_hour, column.rate_in_days),
    )
    mean = (overall[SUCCESSES] + 1) / (overall[TAUGHT] + 10)
    for place, item in enumerate(in_question(work)):
        row = work.table[place]
        row[column.novelty] = 1
        if item < 0:
            continue
        counts = statistics.counts[item]
        if counts[TAUGHT]:
            kept = left_of_taught(statistics, counts, time)
            shown, earned = kept * counts[TAUGHT], kept * counts[SUCCESSES]
            row[column.shows], row[column.novelty] = log(1 + shown), 1 / (1 + shown)
            row[column.rate] = log((earned + 1) / (shown * mean + 1))
        if counts[SHOWS + 3]:
            left = shares_left(time - counts[UPDATED_AT])
            for number, span in enumerate(_SPANS):
                usual = (overall[CLICKS + span + 1] + mean) / (overall[SHOWS + span + 1] + 1)
                clicks, shows = left[span] * counts[CLICKS + span], left[span] * counts[SHOWS + span]
                row[lately[number]] = log((clicks + 1) / (shows * usual + 1))


SIGNAL = Signal("popularity", COLUMNS, fill)
