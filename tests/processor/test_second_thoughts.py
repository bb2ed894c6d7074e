"""Retries and wrong dates around logins and deletions."""

from stream_hucb import Processor
from tests.driver import T0, act, edge, node, request


def items(history):
    return [each.item_id for each in history]


def test_an_act_that_is_retried_after_a_login_counts_once():
    played = Processor()
    login = request("r", "ann", 2, session_id="s")
    # Over HTTP, a retry with no timestamp gets a later one.
    tries = [act("a", None, seconds, session_id="s", event_id="e") for seconds in (1, 3)]
    played.process([tries[0], login, tries[1]])
    assert (items(played.history("ann")), played.history(session_id="s")) == (["a"], [])


def test_a_login_that_is_retried_leaves_the_next_persons_acts():
    played, login = Processor(), act("a", "ann", 1, session_id="s")
    played.process([login, act("b", None, 60, session_id="s"), login])
    assert (items(played.history("ann")), items(played.history(session_id="s"))) == (["a"], ["b"])


def test_what_was_erased_does_not_come_back_with_its_user():
    played, erased = Processor(), act("a", "ann", 5)
    played.process([erased, node("user:ann", 10, deleted=True), node("user:ann", 20)])
    for each in (played, Processor.restore(played.snapshot())):
        each.process([erased, edge("user:ann", "item:c", 6), act("b", "ann", 25)])
        assert items(each.history("ann")) == ["b"]


def test_an_erasure_that_comes_too_early_by_its_date_says_so():
    played = Processor()
    [rejected] = played.process([node("user:ann", 60), act("a", "ann"), node("user:ann", 1, deleted=True)])
    assert "not erased" in rejected.detail
    assert items(played.history("ann")) == ["a"]


def test_on_a_host_a_date_in_the_future_keeps_nothing_alive():
    played = Processor()
    for events in (
        [node("user:ann", 3600), node("item:a", 3600), act("b", "ann")],
        [node("user:ann", deleted=True), node("item:a", deleted=True)],
    ):
        outputs, entries = played.handle(events, now=T0)
        assert outputs == []
        played.apply(entries)
    assert played.graph.is_erased("ann")
    assert played.choose(request("r", k=5)).items == ["b"]


def test_a_host_refuses_a_change_from_the_far_future():
    year = 365 * 86_400
    outputs, entries = Processor().handle([node("item:a", year), edge("item:a", "tag:t", year)], now=T0)
    assert ([each.detail for each in outputs], entries) == (["timestamp: is over 180 days ahead"] * 2, [])
