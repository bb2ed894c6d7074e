"""Anonymous visitors, logins and erasure."""

import io
import pickle

import pytest

from stream_hucb import Processor
from stream_hucb.activity.statistics import AUDIENCE
from stream_hucb.graph.nodes import session_name
from stream_hucb.storage import snapshot
from tests.activity.worlds import best, shop_with_habits
from tests.driver import act, click, event, impression, node, of_type, processor, request, tick

SHARED = ["user>item>user>item"]


def items(played, user=None, session=None):
    return "".join(each.item_id for each in played.history(user, session)[::-1])


def anonymous(item, seconds=0, session="s", **fields):
    return act(item, None, seconds, session_id=session, **fields)


def contents(played):
    """All that a snapshot holds, without its compression."""
    parts = snapshot.read(io.BytesIO(played.snapshot()))
    return pickle.dumps([part.state for part in parts])


def test_a_session_gets_personal_answers_also_in_the_request_that_logs_it_in():
    played, now = shop_with_habits()
    played.process([act("i40", "known", now), anonymous("i10", now + 1)])
    assert best(played, None, session_id="s") == "i11"
    assert best(played, "stranger", session_id="s") == best(played, "known", session_id="s") == "i11"
    assert best(played, "known") == "i41"
    [decision] = played.process([request(1, "known", now + 2, session_id="s")])
    assert decision.items == [best(played, "known")] == ["i11"]


@pytest.mark.parametrize(
    "login",
    [
        request(9, "u", 3, session_id="s"),
        impression(9, "z", 3, user_id="u", session_id="s"),
        act("b", "u", 1, session_id="s"),
    ],
    ids=lambda event: event.type,
)
def test_a_login_moves_the_sessions_acts_once(login):
    played = processor("popularity", meta_paths=SHARED)
    played.process([tick(0), anonymous("a"), act("b", "u", 1), anonymous("c", 2), login, login])
    assert (items(played, "u"), items(played, session="s")) == ("abc", "")
    assert played._state.model.activity.statistics.data.counts[:3, AUDIENCE].tolist() == [1, 1, 1]
    assert played.graph.users.count == played.graph.users.live_count == 1
    assert played.graph.edges.count(played.graph.edges.relations["user", "item"]) == 3


def test_exclusions_hold_for_a_session_and_follow_its_login():
    settings = {"surfaces": {"home": {"exclude_kinds": ["purchase"]}}, "catalogue": {"max_shows": 1}}
    played = processor("popularity", settings=settings)
    played.process([anonymous("a", kind="purchase"), anonymous("b", value=-1), act("d", value=-1)])
    played.process([impression(1, "c", session_id="s")])
    fields = {"candidates": list("abcde"), "k": 5, "surface": "home"}
    decisions = played.process(
        [
            request(2, None, session_id="s", **fields),
            request(3, session_id="s", **fields),
            request(4, **fields),
        ]
    )
    assert [sorted(decision.items) for decision in decisions] == [["d", "e"], ["e"], ["e"]]


def test_a_shared_computer_hands_no_history_on():
    played = processor("popularity")
    played.process([anonymous("a"), act("b", "ann", 1, session_id="s"), act("c", "ann", 2, session_id="s")])
    played.process([impression(1, "d", 3, user_id="ann", session_id="s"), anonymous("x", 4)])
    assert items(played, session="s") == "x"
    played.process([act("y", "bob", 5, session_id="s"), click(1, "d", 6)])
    assert (items(played, "ann"), items(played, "bob"), items(played, session="s")) == ("abcd", "xy", "")


def test_a_session_and_a_user_may_have_one_id():
    played = processor("popularity")
    played.process([anonymous("a", session="7"), act("b", "7")])
    assert (items(played, session="7"), items(played, "7")) == ("a", "b")


def test_deleting_a_user_whose_id_looks_like_a_sessions_breaks_nothing():
    played = processor("popularity")
    played.process(
        [node(f"user:{session_name('s')}", deleted=True), anonymous("a"), act("b", session_id="s")]
    )
    assert items(played, "u") == "ab"


def test_a_late_event_from_before_a_login_goes_to_who_logged_in_and_not_to_the_next():
    played = processor("popularity")
    played.process([act("a", "u", 10, session_id="s"), anonymous("b", 5), anonymous("c", 20)])
    played = Processor.restore(played.snapshot())
    played.process([event("interaction", 30, user_id="next", session_id="s", item_id="d"), anonymous("e", 6)])
    assert (sorted(items(played, "u")), sorted(items(played, "next"))) == (list("abe"), list("cd"))


def test_a_wrong_date_gives_nobody_what_is_done_after_their_logout():
    played = processor("popularity")
    undated = anonymous("b").model_copy(update={"timestamp": 0})
    played.process([tick(10), act("a", "u", 10, session_id="s"), undated])
    assert (items(played, "u"), items(played, session="s")) == ("a", "b")

    played.process([act("c", "v", 365 * 86_400, session_id="t"), tick(20), anonymous("d", 20, "t")])
    assert (items(played, "v"), items(played, session="t")) == ("c", "d")


def test_only_idle_sessions_expire():
    played = processor("popularity", settings={"sessions": {"idle_seconds": 100}})
    played.process([anonymous("a", session="idle"), anonymous("a"), act("a"), tick(0), tick(90)])
    played.process([anonymous("b", 90)])
    played = Processor.restore(played.snapshot())
    played.process([tick(150)])
    assert (items(played, session="idle"), items(played, session="s"), items(played, "u")) == ("", "ab", "a")


@pytest.mark.parametrize("kind", ["fused", "hucb", "c3ucb"])
def test_one_time_visitors_do_not_fill_the_memory(kind):
    played = processor(kind, settings={"sessions": {"idle_seconds": 100}}, meta_paths=SHARED)
    pool = played._state.model.activity.lists["acts"].data.free
    sizes = []
    for turn in range(8):
        played.process([tick(200 * turn)])
        names = [f"{turn} {number}" for number in range(550)]
        played.process(anonymous("abc"[len(name) % 3], 200 * turn, name) for name in names)
        assert {len(played.history(None, name)) for name in names} == {1}
        sizes.append((len(played.graph.users), int(pool[0])))
    assert sizes[-1] == sizes[2]
    assert played.graph.users.index.tombstones == 0


@pytest.mark.parametrize("kind", ["fused", "hucb", "c3ucb"])
def test_erasing_a_user_erases_their_sessions(kind):
    played = processor(kind, meta_paths=SHARED, settings={"catalogue": {"max_shows": 9}})
    played.process([tick(0), act("a", "bystander"), anonymous("a", session="other")])
    for session in ("secret-phone", "secret-laptop"):
        played.process(
            [
                anonymous("a", 1, session),
                request(f"before {session[7:]}", None, 1, session_id=session),
                act("b", "secret-user", 2, session_id=session),
                anonymous("c", 3, session),
                impression(f"after {session[7:]}", "ab", 3, session_id=session),
                click(f"after {session[7:]}", "b", 3),
            ]
        )
    played = Processor.restore(played.snapshot())
    assert b"secret" in contents(played)
    played.process([node("item:b", 4, deleted=True), node("user:secret-user", 4, deleted=True)])
    outputs = played.process(
        [act("a", "secret-user", 5, session_id="secret-phone"), click("after phone", "a", 5)]
    )
    assert [output.reason for output in outputs] == ["erased_user", "late_click"]
    assert b"secret" not in contents(played)
    assert of_type("outcome", played.process([node("item:b", 6), tick(100)])) == []

    graph, lists = played.graph, played._state.model.activity.lists
    left = sorted(graph.users.find(name) for name in ("bystander", session_name("other")))
    assert lists["acts"].lengths().nonzero()[0].tolist() == left
    assert not lists["shows"].lengths().any()
    assert sorted(row for chunk in lists["visits"].chunks() for row in chunk["keys"]) == left
    assert graph.edges.count(graph.edges.relations["user", "item"]) == 2
    if kind == "fused":
        replayed = played._state.model.policy.state()["vectors"]["arrays"]["visitors"]
        assert not any(
            graph.users.names[row] not in ("", "bystander", session_name("other"))
            for row in replayed
            if row >= 0
        )
