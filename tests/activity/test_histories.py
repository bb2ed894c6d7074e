"""What goes into a history: each act once, at its own time, whatever the order of arrival."""

from itertools import permutations

import numpy as np
import pytest

from stream_hucb import Processor, parse_event
from stream_hucb.activity.statistics import AUDIENCE
from tests.driver import T0, act, click, edge, impression, node, processor, request, tick

DAY, YEAR_2099 = 86_400, 72 * 365 * 86_400
SHARED = ["user>item>user>item"]


def after(*events, kind="popularity", **settings):
    played = processor(kind, **settings)
    played.process(events)
    return played


def history(played, user="u"):
    """Oldest first, with times in seconds."""
    return [(a.item_id, (a.timestamp - T0) / 1000, a.kind, a.value) for a in played.history(user)[::-1]]


def items(played, user="u"):
    return "".join(item for item, *_ in history(played, user))


def audience(played, item):
    return played._state.model.activity.statistics.data.counts[played.graph.items.find(item), AUDIENCE]


def edges(played, user="u"):
    graph = played.graph
    found = graph.edges.of(graph.edges.relations["user", "item"], graph.users.find(user))
    return {graph.items.names[row]: weight for row, weight, _ in found}


@pytest.mark.parametrize("seed", range(6))
def test_histories_agree_with_a_plain_model(seed):
    """Acts and deletions of edges come in any order, many of them twice, with restarts between."""
    rng, limit = np.random.default_rng(seed), [5, 1000][seed % 2]
    users, kinds = ["u", "v", "w"], ["view", "view", "view", "purchase"]
    times = rng.permutation(200).tolist()
    acts = [(rng.choice(users), f"i{rng.integers(25)}", time, rng.choice(kinds)) for time in times[:180]]
    deletions = [(rng.choice(users), f"i{rng.integers(25)}", time) for time in times[180:] if limit > 5]
    events = [
        act(item, user, time, kind=kind, event_id=f"e{time}" if time % 2 else None)
        for user, item, time, kind in acts
    ]
    events += [edge(f"user:{user}", f"item:{item}", time, deleted=True) for user, item, time in deletions]
    played = after(tick(200), settings={"graph": {"history": limit}}, meta_paths=SHARED)
    for number in rng.permutation([*range(len(events)), *rng.integers(len(events), size=100)]):
        played.process([events[number]])
        played = Processor.restore(played.snapshot()) if rng.random() < 0.02 else played
    for user in users:
        own = sorted((time, item, kind) for who, item, time, kind in acts if who == user)
        own = [a for a in own if not any(d[:2] == (user, a[1]) and d[2] >= a[0] for d in deletions)]
        found = [(time, item, kind) for item, time, kind, _ in history(played, user)]
        assert found[-limit:] == own[-limit:]
        # Beyond the limit only purchases stay, and every item that was bought has one.
        assert set(found[:-limit]) <= {a for a in own if a[2] == "purchase"}
        assert {a[1] for a in found if a[2] == "purchase"} == {a[1] for a in own if a[2] == "purchase"}
        assert edges(played, user).keys() == {item for _, item, _ in found}


@pytest.mark.parametrize(
    ("second", "same"),
    [
        (act("a", seconds=1, event_id="e"), True),
        (act("b", seconds=2, event_id="e", kind="purchase"), True),
        (act("a", seconds=1), True),
        (act("a", seconds=1, event_id="f"), True),
        (act("a", seconds=1.5), False),
        (act("a", seconds=1, value=2), False),
        (act("a", seconds=1, kind="cart"), False),
        (act("b", seconds=1), False),
    ],
)
def test_when_two_events_are_one_act(second, same):
    for order in permutations([act("a", seconds=1, event_id="e"), second]):
        assert len(history(after(tick(0), *order))) == 2 - same


def test_a_retry_teaches_nothing():
    events = [tick(0), *(act(item, "u", number) for number, item in enumerate("abcab"))]
    once, twice = after(*events, kind="fused"), after(*events, *events, kind="fused")
    asked = request(1, candidates=list("abc"))
    assert once.distribution(asked).chances([]).tolist() == twice.distribution(asked).chances([]).tolist()
    assert once.choose(asked).scores == twice.choose(asked).scores
    assert audience(once, "a") == audience(twice, "a")


def test_a_click_absorbs_one_view_in_any_order():
    events = [impression(1, "a", user_id="u"), click(1, "a", 2, reward=3), act("a", "u", 4), act("b", "u", 3)]
    for order in permutations(events):
        played = after(tick(0), *order, *order)
        assert history(played) == [("b", 3, "view", 1), ("a", 4, "click", 3)]
        assert audience(played, "a") == 1
        played.process([act("a", "u", 5)])
        assert items(played) == "baa"


def test_a_view_outside_the_window_is_an_act_of_its_own():
    assert items(after(impression(1, "a", user_id="u"), click(1, "a", 1), act("a", "u", 62))) == "aa"


def test_an_item_that_is_clicked_again_becomes_recent():
    played = after(tick(0))
    for number, item in enumerate("aba"):
        played.process([impression(number, item, number, user_id="u"), click(number, item, number)])
    assert items(played) == "aba"


def test_a_click_with_no_reward_is_no_act():
    assert items(after(impression(1, "a", user_id="u"), click(1, "a", reward=0))) == ""


@pytest.mark.parametrize("kind", ["click", "edge"])
def test_an_interaction_may_have_any_name(kind):
    def learned(kind):
        events = [act(f"i{n % 7}", f"u{n % 3}", n, kind=kind, event_id=n) for n in range(40)]
        played = after(tick(40), *events, act("i0", "u0", 40, kind=kind, value=-1), kind="fused")
        assert history(played, "u0")[-1] == ("i0", 40, kind, -1)
        return played.choose(request(1, "u0", k=7))

    assert learned(kind) == learned("tap")
    assert "i0" not in learned(kind).items


def test_an_import_of_older_acts_evicts_nothing_newer_and_teaches_no_weights():
    recent = [act(item, "u", 100 + number) for number, item in enumerate("abc")]
    played = after(tick(200), *recent, kind="fused", settings={"graph": {"history": 4}})
    before = played._state.model.policy.state()["vectors"]["arrays"]["acts"].tolist()
    played.process(act(item, "u", number) for number, item in enumerate("wxyz"))
    assert items(played) == "zabc"
    assert played._state.model.policy.state()["vectors"]["arrays"]["acts"].tolist() == before == [3]


def test_acts_from_the_future_are_the_latest_in_their_order_and_stay_apart():
    wrong = [act(item, "u", YEAR_2099 + number) for number, item in enumerate("xyx")]
    played = after(tick(0), act("a", "u", 5), *wrong, *wrong, tick(10), act("b", "u", 10))
    assert items(played) == "axyxb"
    assert len({time for _, time, *_ in history(played)}) == 5
    assert played._state.model.now == T0 + 10_000


def test_a_wrong_date_from_before_the_first_tick_does_not_stay_the_latest():
    played = after(act("a"), act("x", "u", YEAR_2099), tick(10), act("b", "u", 20))
    assert items(played) == "axb"
    assert played._state.model.now == T0 + 10_000


def test_on_a_worker_an_act_fades_from_no_later_than_it_was_read():
    played = processor("popularity")
    played.apply(played.handle([act("a", "u", 3600)], now=T0)[1])
    assert (history(played), played._state.model.now) == ([("a", 3600, "view", 1)], T0)


@pytest.mark.parametrize("clock_first", [False, True])
def test_history_with_no_dates_is_as_old_as_its_import(clock_first):
    undated = {"type": "edge", "source_type": "user", "source_id": "u", "target_type": "item", "timestamp": 0}
    events = [parse_event(undated | {"target_id": item}) for item in "ab"]
    played = after(*([tick(5), *events] if clock_first else [*events, tick(5)]), half_life_seconds=DAY)
    assert history(played) == [("a", 5, "edge", 1), ("b", 5, "edge", 1)]
    played.process([parse_event(undated | {"target_id": "a", "deleted": True})])
    assert items(played) == "b"


def test_a_long_history_goes_on_following_the_latest_acts():
    played = after(tick(0), settings={"graph": {"history": 1500}})
    played.process(act(f"i{number}", "u", number / 10) for number in range(1700))
    assert [item for item, *_ in history(played)] == [f"i{number}" for number in range(200, 1700)]


@pytest.mark.parametrize(("change", "left"), [({"deleted": True}, {}), ({"weight": 3}, {"a": 3})])
def test_a_change_to_an_edge_stands_against_an_earlier_click(change, left):
    events = [impression(1, "a", user_id="u"), click(1, "a", 1), edge("user:u", "item:a", 2, **change)]
    for order in permutations(events):
        played = after(tick(0), *order, tick(100), meta_paths=SHARED)
        assert edges(played) == left
        assert set(items(played)) == left.keys()


def test_an_act_on_a_deleted_item_is_there_when_it_returns():
    surfaces = {"surfaces": {"home": {"exclude_kinds": ["purchase"]}}}
    played = after(node("item:a"), node("item:b"), node("item:a", 2, deleted=True), settings=surfaces)
    played.process([act("a", "u", 1, kind="purchase")])
    assert (items(played), played.choose(request(1, "v", k=2)).items) == ("", ["b"])
    played.process([node("item:a", 3)])
    assert (items(played), played.choose(request(1, k=2, surface="home")).items) == ("a", ["b"])
