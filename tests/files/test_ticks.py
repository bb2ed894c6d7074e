"""Interactions move the clock of a file, but one client's wrong clock does not."""

import pytest

from stream_hucb.evaluation.logs.ticks import ticked
from stream_hucb.events import Click, Interaction, Request
from stream_hucb.feedback.ticks import with_ticks

START, HOUR = 1_705_320_000_000, 3_600_000


def act(user, after):
    return Interaction(user_id=str(user), item_id="a", timestamp=START + after)


def piped(events, clock=-1):
    return list(with_ticks(events, 600, clock))


def logged(events):
    return list(ticked(iter(sorted(((e.timestamp, e) for e in events), key=lambda pair: pair[0])), 600))


def clock(events):
    return max((event.timestamp - START for event in events if event.type == "tick"), default=None)


@pytest.mark.parametrize("through", [piped, logged])
def test_each_act_of_a_sparse_history_follows_a_tick_of_its_own_time(through):
    acts = [act(number % 10, number * HOUR) for number in range(40)]
    found = through(acts)
    assert [event for event in found if event.type != "tick"] == acts
    assert [event.timestamp for event in found[:78:2]] == [each.timestamp for each in acts[:39]]


@pytest.mark.parametrize("through", [piped, logged])
@pytest.mark.parametrize("ahead", [2 * HOUR, 600_000 * HOUR])
@pytest.mark.parametrize("place", [0, 10, 20])
def test_one_client_far_ahead_moves_nothing(through, ahead, place):
    acts = [act(number, number * 1000) for number in range(20)]
    acts[place:place] = [act("wrong", ahead + number * 1000) for number in range(30)]
    found = through(acts)
    assert clock(found) == 19_000
    assert sum(event.type == "interaction" for event in found) == 50


def test_a_users_request_does_not_confirm_their_own_act():
    request = Request(request_id="r", user_id="wrong", timestamp=START + HOUR // 3)
    assert clock(piped([act("wrong", HOUR // 3), request, act("u", 1000)], START)) == 1000


def test_imported_history_does_not_drive_a_running_clock_into_the_future():
    assert clock(piped([act(number, (number - 1000) * HOUR) for number in range(900)], START)) is None


def test_a_request_after_a_pause_follows_what_users_did_before_it():
    click = Click(request_id="old", item_id="a", timestamp=START + HOUR)
    events = [act("u", HOUR), click, Request(request_id="r", user_id="u", timestamp=START + HOUR + 1)]
    assert [event for event in piped(events, START) if event.type != "tick"] == events
