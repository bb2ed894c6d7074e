import io
from itertools import permutations

import pytest

from stream_hucb import Processor
from stream_hucb.feedback.ticks import with_ticks
from stream_hucb.storage import snapshot
from stream_hucb.storage.entries import Progressed
from stream_hucb.storage.values import pieces_of
from tests.driver import T0, Driver, click, edge, impression, node, of_type, processor, request, tick

YEAR_2099 = 72 * 365 * 86_400


def rewards(outputs):
    return {outcome.request_id: outcome.rewards for outcome in of_type("outcome", outputs)}


def reasons(outputs):
    return [rejected.reason for rejected in of_type("rejected", outputs)]


def contents(played):
    """All the bytes of a snapshot, uncompressed."""
    return b"".join(pieces_of(list(snapshot.read(io.BytesIO(played.snapshot())))))


def from_a_file(events):
    played = processor()
    return played.process(with_ticks(events, 60)) + played.flush()


def test_a_click_counts_only_within_the_window():
    played = processor()
    assert (
        played.process([*(impression(name, "a") for name in "xyz"), tick(4), click("x", "a", 4), tick(59)])
        == []
    )
    outputs = played.process([tick(90), click("z", "a", 90)])
    assert rewards(outputs) == {"x": [1], "y": [0], "z": [0]}
    assert reasons(outputs) == ["late_click"]
    assert played.counts["late_click"] == 1


def test_a_file_needs_no_ticks():
    outputs = from_a_file(
        [*(impression(name, "a") for name in "xyz"), click("x", "a", 4), click("z", "a", 90)]
    )
    assert rewards(outputs) == {"x": [1], "y": [0], "z": [0]}
    assert reasons(outputs) == ["late_click"]


def test_order_and_repetition_do_not_matter():
    events = [
        click(1, "b"),
        click(1, "b", 1),
        impression(1, "a", positions=[1]),
        impression(1, "b", positions=[2]),
    ]
    results = set()
    for order in permutations([*events, impression(1, "ab", 2)]):
        played = processor("popularity")
        [outcome] = played.process([*order, tick(100)])
        results.add((outcome.model_dump_json(), str(Driver(played).scores("u", "ab"))))
    assert len(results) == 1
    assert (outcome.items, outcome.positions, outcome.rewards) == (["a", "b"], [1, 2], [0, 1])


@pytest.mark.parametrize("with_positions", [False, True])
def test_tiles_of_our_slate_keep_its_probabilities(with_positions):
    played = processor()
    [decision] = played.process([request(1, candidates=list("abcde"), k=3)])
    tiles = [
        impression(1, [decision.items[slot]], positions=[slot + 1] if with_positions else None)
        for slot in (2, 0, 1)
    ]
    [outcome] = played.process([*tiles, tick(100)])
    assert (outcome.items, outcome.probabilities) == (decision.items, decision.probabilities)


def test_only_the_tiles_that_were_seen_are_learned():
    played = processor()
    [decision] = played.process([request(1, candidates=list("abcde"), k=3, context={"page": "home"})])
    [outcome] = played.process([impression(1, decision.items[::2], positions=[1, 3]), tick(100)])
    assert (outcome.positions, outcome.probabilities) == ([1, 3], decision.probabilities[::2])
    assert (outcome.user_id, outcome.k, outcome.context, outcome.policy) == ("u", 3, {"page": "home"}, "hucb")


@pytest.mark.parametrize(
    ("same_item", "fields", "probabilities"),
    [(False, {}, None), (True, {"policy": "old"}, None), (True, {"probabilities": [0.9]}, [0.9])],
)
def test_another_systems_slate_never_inherits_our_probabilities(same_item, fields, probabilities):
    played = processor()
    [decision] = played.process([request(1, candidates=["a", "b"])])
    shown = [item for item in "ab" if (item in decision.items) == same_item]
    [outcome] = played.process([impression(1, shown, **fields), tick(100)])
    assert (outcome.probabilities, outcome.policy) == (probabilities, fields.get("policy"))
    assert (outcome.user_id, outcome.candidates) == ("u", ["a", "b"])


def test_a_closed_slate_is_not_learned_again():
    played = processor()
    played.process([impression(1, "a"), tick(100)])
    assert reasons(played.process([tick(3000), impression(1, "a", 3000), tick(3500)])) == ["late_impression"]
    assert played.counts["slates"] == 1


def test_clicks_that_fit_nothing_are_counted():
    played = processor()
    outputs = played.process([click("unknown", "a"), impression(1, "a"), click(1, "z"), tick(100)])
    assert rewards(outputs) == {"1": [0]}
    assert sorted(reasons(outputs)) == ["orphan_click", "unshown_click"]
    assert played.counts["orphan_click"] == played.counts["unshown_click"] == 1


def test_a_repeated_request_gets_the_first_decision_until_it_expires():
    played, asked = processor(), request(1, candidates=list("abcdefgh"), k=8)
    first, again = played.process([asked, tick(800), asked])
    assert again == first
    assert played.process([tick(1000), asked])[0].model_version > first.model_version


def test_a_request_id_does_not_reveal_another_users_decision():
    _, second = processor().process([request(1, "u", candidates=["a"]), request(1, "v", candidates=["a"])])
    assert "request_id" in second.detail


def test_without_impressions_a_decision_opens_the_window():
    played = processor(feedback={"shown_on": "decision"})
    decision, outcome = played.process([request(1, candidates=["a"]), click(1, "a"), tick(100)])
    assert (outcome.rewards, outcome.probabilities) == ([1], decision.probabilities)


@pytest.mark.parametrize("ticking", [True, False])
def test_requests_that_nobody_sees_teach_nothing_and_memory_levels_off(ticking):
    played, held = processor(feedback={"max_open_windows": 20_000}), []
    for start in range(0, 100_000, 1000):
        played.process(
            request(number, f"u{number}", start / 10, candidates=["a"])
            for number in range(start, start + 1000)
        )
        played.process([tick(start / 10)] * ticking)
        held.append(played._state.windows._unshown_decisions)
    assert held[-1] == held[50] <= 20_000
    assert played.counts["slates"] == len(played.graph.users) == 0


@pytest.mark.parametrize("place", range(4))
@pytest.mark.parametrize("jump", [YEAR_2099, 1800, -(10**8)])
def test_one_client_with_a_wrong_clock_affects_no_other_window(place, jump):
    wrong = [request("w", seconds=jump, candidates=["a"]), impression("w", "a", jump), click("w", "a", jump)]
    events = [
        impression(1, "a"),
        impression(2, "a", 1),
        click(1, "a", 20),
        impression(3, "a", 200),
        click(2, "a", 201),
    ]
    assert rewards(from_a_file(events[:place] + wrong + events[place:])) == {
        "1": [1],
        "2": [0],
        "3": [0],
        "w": [1],
    }


def test_a_wrong_clock_at_the_end_of_a_file_is_not_kept():
    played = processor()
    played.process(with_ticks([impression(1, "a"), impression(2, "a", 1), impression(3, "a", YEAR_2099)], 60))
    assert played.clock < T0 + 60_000
    assert played.open_windows == 3


def test_a_window_from_the_future_closes_too():
    played = processor()
    assert rewards(played.process([tick(0), impression(1, "a", YEAR_2099), tick(1), tick(61)])) == {"1": [0]}


def progress(seconds, *complete):
    return Progressed(T0 + seconds * 1000, complete, ("clicks-0", "clicks-1"), ("impressions-0",))


def on_kafka(played, seconds, *events):
    return played.apply(played.handle(events, T0 + seconds * 1000)[1])


def test_a_lagging_partition_holds_windows_open():
    played = processor()
    on_kafka(played, 0, impression(1, "a", -(10**6)))
    assert played.apply([progress(3600, "clicks-0", "impressions-0"), progress(59, "clicks-1")]) == []
    on_kafka(played, 3600, click(1, "a", YEAR_2099))
    [closed] = played.apply([progress(60, "clicks-1")])
    assert closed.rewards == (1,)


def test_a_click_waits_for_lagging_impressions():
    played = processor()
    on_kafka(played, 0, click(1, "a"))
    assert played.apply([progress(3600, "clicks-0", "clicks-1")]) == []
    on_kafka(played, 3600, impression(1, "a"))
    [closed] = played.apply([progress(3700, "clicks-0", "clicks-1", "impressions-0")])
    assert closed.rewards == (1,)


def test_paused_impressions_do_not_keep_windows_from_closing():
    played = processor(feedback={"max_open_windows": 2})
    on_kafka(played, 0, impression(1, "a"), impression(2, "a"))
    assert len(played.apply([progress(100, "clicks-0", "clicks-1")])) == 2


@pytest.mark.parametrize("kind", ["hucb", "c3ucb", "fused"])
def test_an_erased_user_is_gone_and_stays_gone(kind):
    name = "erase-me"
    driver = Driver(processor(kind, meta_paths=["user>user>item"], settings={"catalogue": {"max_shows": 9}}))
    played = driver.processor
    played.process([edge(f"user:{name}", "user:friend"), edge(f"user:{name}", "item:b"), tick(0)])
    driver.teach(name, ["a"], ["a"])
    played.process([request(1, name, 100), impression(1, "a", 100), node(f"user:{name}", 100, deleted=True)])
    late = [
        click(1, "a", 101),
        request(2, name, 101),
        impression(2, "a", 101),
        impression(3, "a", 101, user_id=name),
        edge(f"user:{name}", "item:a", 101),
        node(f"user:{name}", 99),
    ]
    for events in ([], [*late, tick(1000)]):
        played = Processor.restore(played.snapshot())
        assert of_type("outcome", played.process(events)) == []
        assert name.encode() not in contents(played)
        assert played.open_windows == played.graph.edges.count(0) == 0
    assert Driver(played).scores(name, "ab") == Driver(played).scores("stranger", "ab")


def steady(start, stop):
    """A round a second, each clicked 20 seconds later."""
    for second in range(start, stop):
        yield impression(second, "a", second)
        if second - 20 >= start:
            yield click(second - 20, "a", second)


@pytest.mark.parametrize("jump", [3600, YEAR_2099])
def test_a_page_of_several_requests_with_a_wrong_clock_closes_nothing(jump):
    events = list(steady(0, 200))
    events[150:150] = [impression(f"widget{number}", "a", jump) for number in range(5)]
    outputs = from_a_file(events)
    assert sum(map(sum, rewards(outputs).values())) == 180
    assert reasons(outputs) == []


def test_learning_goes_on_after_the_clock_was_set_far_ahead():
    played = processor()
    played.process([tick(YEAR_2099)])
    outputs = played.process(with_ticks(steady(0, 600), 60, played.clock))
    assert played.open_windows <= 62
    assert set(map(tuple, rewards(outputs).values())) == {(1,)}


def test_a_burst_of_old_events_does_not_turn_into_a_jump():
    events = list(steady(0, 200))
    events[150:150] = [impression(f"old{number}", "a", -7200) for number in range(150)]
    assert reasons(from_a_file(events)) == []


def test_the_cap_on_decisions_never_takes_the_newest():
    played = processor(feedback={"shown_on": "decision", "max_open_windows": 2})
    played.process(request(second, seconds=second, candidates=["a"]) for second in (10, 11, 9))
    assert rewards(played.process([tick(100)])) == {"9": [0], "10": [0], "11": [0]}


@pytest.mark.parametrize("earlier", [[], [tick(-86_400)]], ids=["no tick yet", "a tick long ago"])
def test_an_erased_users_request_stays_closed_through_the_next_tick(earlier):
    played = processor()
    played.process([*earlier, request(1, "u", candidates=["a"]), node("user:u", 1, deleted=True), tick(2)])
    outputs = played.process([impression(1, "a", 3), click(1, "a", 3), tick(100)])
    assert [output.reason for output in outputs] == ["late_impression", "late_click"]


def test_an_impression_that_reaches_the_journal_before_our_decision_is_ours():
    played = processor()
    [decision], entries = played.handle([request(1, candidates=list("abc"))])
    played.process([impression(1, decision.items)])
    played.apply(entries)
    [outcome] = played.process([tick(100)])
    assert (outcome.probabilities, outcome.user_id) == (decision.probabilities, "u")


def test_a_late_click_still_keeps_its_item_from_that_user():
    played = processor(settings={"catalogue": {"exclude_clicked": True}})
    outputs = played.process([impression(1, "a", user_id="u"), tick(90), click(1, "a", 95)])
    assert reasons(outputs) == ["late_click"]
    decisions = played.process(request(user, user, 96, candidates=["a", "b"], k=2) for user in "uv")
    assert [sorted(decision.items) for decision in decisions] == [["b"], ["a", "b"]]


def test_a_worker_that_holds_impressions_back_at_the_cap_loses_no_probability():
    played, waiting, closed = processor("popularity", feedback={"max_open_windows": 50}), [], []
    for second in range(200):
        on_kafka(played, second, request(second, candidates=["a"]))
        waiting.append(impression(second, "a"))
        complete = ["clicks-0", "clicks-1"]
        if played.open_windows < 50:
            on_kafka(played, second, *waiting)
            waiting, complete = [], [*complete, "impressions-0"]
        closed += played.apply([progress(second, *complete)])
    assert len(closed) > 100
    assert {slate.probabilities for slate in closed} == {(1,)}
    assert played.counts["evicted_decisions"] == 0


def test_decisions_that_the_cap_pushes_out_are_counted():
    played = processor(feedback={"max_open_windows": 2})
    played.process(request(number, candidates=["a"]) for number in range(5))
    assert played.counts["evicted_decisions"] == 3
