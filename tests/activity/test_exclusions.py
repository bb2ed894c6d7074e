"""What a visitor rejected or has had enough of stays away from them, and from nobody else."""

from itertools import permutations

import pytest

from stream_hucb import Processor
from stream_hucb.activity import acts, shows
from tests.driver import act, click, edge, impression, node, processor, request, tick

ITEMS = list("abc")


def shop(**settings):
    surfaces = {kind: {"exclude_kinds": [kind]} for kind in settings.pop("kinds", ["purchase"])}
    played = processor("popularity", settings={"surfaces": surfaces, **settings})
    played.process([*(node(f"item:{item}") for item in ITEMS), tick(0)])
    return played


def left_out(played, user="u", **fields):
    listed = played.probabilities(request("r", user, candidates=ITEMS, **fields))
    retrieved = played.probabilities(request("r", user, k=100, **fields))
    assert listed.keys() == retrieved.keys() & set(ITEMS) or len(retrieved) >= 200
    assert retrieved.keys() & set(ITEMS) <= listed.keys()
    return "".join(item for item in ITEMS if item not in listed)


def browse(played, count=500):
    played.process(act(f"other{number % 40}", "u", 10 + number) for number in range(count))


def test_a_purchase_stays_excluded_after_hundreds_of_views():
    played = shop()
    played.process([act("a", kind="purchase"), act("b")])
    browse(played)
    played = Processor.restore(played.snapshot(), played.config)
    assert left_out(played, surface="purchase") == "a"
    assert left_out(played) == left_out(played, "v", surface="purchase") == ""
    assert len(played.history("u")) == 201


@pytest.mark.parametrize(("kind", "expected"), [("view", "ab"), ("click", "bc")])
def test_views_and_clicks_can_be_excluded_too(kind, expected):
    played = shop(kinds=[kind])
    played.process(
        [act("a"), impression(1, "b", user_id="u"), click(1, "b"), act("b"), act("c", kind="click")]
    )
    played.process([impression(2, "b", 1, user_id="u"), click(2, "b", 1)])
    browse(played)
    assert left_out(played, surface=kind) == expected


def test_a_flood_of_other_kinds_does_not_hide_purchases():
    played = shop()
    played.process([*(act("b", "v", kind=f"kind{n}") for n in range(1100)), act("a", kind="purchase")])
    assert left_out(played, surface="purchase") == "a"


def test_a_rejection_after_a_click_lasts_until_a_deliberate_act():
    events = [impression(1, "a", user_id="u"), click(1, "a", 1), act("a", "u", 2, kind="dislike", value=-1)]
    for order in permutations(events):
        played = shop()
        played.process([*order, act("a", "u", 3)])
        browse(played, 250)
        assert (left_out(played), left_out(played, "v")) == ("a", "")
    played.process([act("a", "u", 1000, kind="purchase")])
    assert left_out(played) == ""


def test_a_negative_reward_after_a_click_is_a_rejection():
    events = [impression(1, "a", user_id="u"), click(1, "a", 1), click(1, "a", 2, reward=-1)]
    late = [*events[:2], tick(100), events[2]]
    for order in [late, *permutations(events)]:
        played = shop()
        played.process([*order, *order])
        assert (left_out(played), left_out(played, "v"), len(played.history("u"))) == ("a", "", 2)


def test_a_click_counts_after_one_with_no_reward():
    played = shop()
    played.process([impression(1, "a", user_id="u"), click(1, "a", 1, reward=0), click(1, "a", 2)])
    assert [each.value for each in played.history("u")] == [1]


def test_a_negative_reward_alone_is_only_a_bad_result():
    played = shop()
    played.process([impression(1, "a", user_id="u"), click(1, "a", 1)])
    played.process([impression(2, "a", user_id="u"), click(2, "a", 2, reward=-1)])
    assert left_out(played) == ""


def test_with_exclude_clicked_any_act_excludes_until_its_edge_is_deleted():
    played = shop(catalogue={"exclude_clicked": True})
    played.process([act("a"), impression(1, "bc", user_id="u"), click(1, "b", reward=0)])
    browse(played)
    assert left_out(played) == "ab"
    played.process([edge("user:u", "item:a", 1, deleted=True)])
    assert left_out(played) == "b"


def test_a_history_and_a_list_of_shows_at_their_limits():
    played = shop(catalogue={"max_shows": 1}, graph={"history": 10})
    names = [f"i{number}" for number in range(shows.CAPPED_SHOWS + 200)]
    played.process(impression(at, names[at : at + 100], user_id="u") for at in range(0, len(names), 100))
    bought = names[-acts.MOST_LASTING - 100 :]
    played.process(
        act(name, None, at / 1000, kind="purchase", session_id="s") for at, name in enumerate(bought)
    )
    played.process([act("a", "u", 60, session_id="s")])
    assert len(played.history("u")) == acts.MOST_LASTING + 10
    offered = played.probabilities(request(1, candidates=names[150:250], surface="purchase"))
    assert list(offered) == names[150:200]
