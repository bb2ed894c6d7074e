from hypothesis import given
from hypothesis import strategies as st
from kafka import TopicPartition

from stream_hucb.kafka.worker.clock import Ends, FeedbackClock
from stream_hucb.kafka.worker.inputs import Inputs
from stream_hucb.storage.entries import Progressed

INPUTS = Inputs({"clicks": {"click"}, "views": {"impression"}, "requests": {"request"}})
FIRST, SECOND, VIEWS = TopicPartition("clicks", 0), TopicPartition("clicks", 1), TopicPartition("views", 0)


def test_an_entry_names_the_partitions_that_others_own_and_those_just_added():
    clock = FeedbackClock(INPUTS)
    assert clock.progress(Ends(10, {FIRST: 5, VIEWS: 0}), {FIRST: 5}) == [
        Progressed(10, ("clicks:0",), ("clicks:0",), ("views:0",))
    ]
    [entry] = clock.progress(Ends(20, {FIRST: 5, SECOND: 1, VIEWS: 0}), {FIRST: 5, SECOND: 0})
    assert (entry.complete, entry.clicks) == (("clicks:0",), ("clicks:0", "clicks:1"))


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9)), max_size=50))
def test_a_partition_is_complete_when_read_to_its_end_and_never_early(steps):
    clock, ends, position, complete = FeedbackClock(INPUTS), [0], 0, 0
    for time, (arrived, read) in enumerate(steps, 1):
        ends.append(ends[-1] + arrived)
        position = min(ends[-1], position + read)
        for entry in clock.progress(Ends(time, {FIRST: ends[-1]}), {FIRST: position}):
            assert entry.time > complete
            complete = entry.time
        assert ends[complete] <= position
        assert (complete == time) == (position == ends[-1])


def test_a_partition_that_always_lags_far_behind_still_moves_the_clock():
    clock, times = FeedbackClock(INPUTS), []
    for time in range(1, 6000):
        for entry in clock.progress(Ends(time, {FIRST: time}), {FIRST: time - 1000}):
            assert entry.time <= time - 1000
            times.append(entry.time)
    assert times[-1] > 3500
