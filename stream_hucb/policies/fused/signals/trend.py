"""What is happening now: the item's acts at each half-life, its age, and the time since its last act."""

from stream_hucb.activity.arrays import LATER, LENGTH
from stream_hucb.activity.statistics import (
    ACTED_AT,
    ACTS,
    AUDIENCE,
    BORN_AT,
    SPANS,
    STARTS,
    UPDATED_AT,
    VISIT_GAP_MS,
    shares_left,
    unforgotten,
)
from stream_hucb.kernels.arithmetic import at, log
from stream_hucb.kernels.jit import entry_point
from stream_hucb.policies.fused.columns import Column, Places, Signal
from stream_hucb.policies.fused.workspace import (
    StateArrays,
    Workspace,
    clear_tallies,
    in_question,
    now,
    tally_of,
)

COLUMNS = {
    "acts_in_minutes": Column(log=(0.3, 5)),
    "acts_in_an_hour": Column(0.0, 0.1, log=(0.3, 5)),
    "acts_in_hours": Column(log=(0.3, 5)),
    "acts_in_days": Column(log=(0.3, 5)),
    "acts_in_a_month": Column(log=(0.3, 5)),
    # Acts that began a visit: people come in by other items than they go on to.
    "starts_in_an_hour": Column(log=(0.3, 5)),
    "starts_in_hours": Column(log=(0.3, 5)),
    "starts_in_a_month": Column(log=(0.3, 5)),
    "audience": Column(0.15, 0.15, log=(1, 1)),
    "age": Column(0.0, 0.1, log=(0.15, 0.1)),
    "idle": Column(log=(0.15, 6)),
    # Above a half if it came after the visitor's last act.
    "new_since_visit": Column(bound=1),
    "traffic": Column(),
}
_ALL_TIME = SPANS
_MINUTES_PER_MS, _LONG_IDLE_MINUTES = 1 / 60_000, 100_000


@entry_point
def fill(known: StateArrays, work: Workspace, column: Places) -> None:
    statistics, trail, time = known.activity.items, known.activity.trail, now(work)
    spans = (
        column.acts_in_minutes,
        column.acts_in_an_hour,
        column.acts_in_hours,
        column.acts_in_days,
        column.acts_in_a_month,
    )
    # Acts that answer the slate in question must not give its rewards away.
    clear_tallies(work)
    for later in range(trail.sizes[LATER]):
        answered, left = (
            tally_of(work, trail.later_items[later]),
            shares_left(statistics, time - trail.later_times[later]),
        )
        for span in range(SPANS):
            answered[span] += left[span]
        answered[_ALL_TIME] += 1
    overall, away = statistics.overall, max(time - trail.times[0], 0)
    starts = ((column.starts_in_an_hour, 1), (column.starts_in_hours, 2), (column.starts_in_a_month, 4))
    began = not trail.sizes[LENGTH] or away > VISIT_GAP_MS
    traffic = 0.2 * log(1 + overall[ACTS + 1] * shares_left(statistics, time - overall[UPDATED_AT])[1]) - 1
    for place, item in enumerate(in_question(work)):
        row, answered = work.table[place], work.tallies[place + 1]
        row[column.traffic] = traffic
        counts = statistics.counts[item] if item >= 0 else overall
        born_at = (counts[BORN_AT] or time) if item >= 0 else time
        row[column.age], row[column.idle] = max(time - born_at, 0) * _MINUTES_PER_MS, _LONG_IDLE_MINUTES
        if trail.sizes[LENGTH]:
            row[column.new_since_visit] = away / (away + max(time - born_at, 0) + 60_000)
        audience = counts[AUDIENCE] - answered[_ALL_TIME]
        if item < 0 or audience < 1e-3:
            continue
        left = shares_left(statistics, time - counts[UPDATED_AT])
        for span in range(SPANS):
            row[at(spans[span])] = max(counts[ACTS + span] * left[span] - answered[span], 0)
        for target, span in starts:
            row[at(target)] = max(counts[STARTS + span] * left[span] - began * answered[span], 0)
        row[column.audience] = audience * unforgotten(statistics, time - counts[UPDATED_AT])
        row[column.idle] = max(time - counts[ACTED_AT], 0) * _MINUTES_PER_MS
        if answered[_ALL_TIME]:  # the time of the act before is gone: take the usual gap
            row[column.idle] = row[column.age] / (audience + 1)


SIGNAL = Signal("popularity", COLUMNS, fill)
