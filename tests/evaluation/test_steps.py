"""What a log's events become, before any policy meets them."""

from stream_hucb.evaluation.logs.health import Health
from stream_hucb.evaluation.logs.ordering import timed
from stream_hucb.evaluation.replay.round_joiner import RoundJoiner
from stream_hucb.evaluation.replay.steps import LoggedRound, Notice, Passed
from stream_hucb.events import Click, Impression, Interaction, Outcome, Request
from stream_hucb.storage.entries import Noticed
from tests.evaluation.replay_logs import CONFIG, START

RULES = {"session_id": "s", "related_to": ["z"], "filter": {"in_stock": True}, "surface": "home"}
REQUEST = Request(request_id="r", timestamp=START, user_id="u", k=2, **RULES)
IMPRESSION = Impression(request_id="r", timestamp=START + 10, items=["a", "b"], probabilities=[0.5, 0.5])
CLICK = Click(request_id="r", timestamp=START + 900, item_id="b", reward=2.5)


def outcome(policy="fused"):
    absent = dict.fromkeys(["exclude", "context", "item_features", "marginal_probabilities"])
    slate = {"items": ["a", "b"], "positions": [1, 2], "probabilities": [0.5, 0.5], "rewards": [0, 2.5]}
    asked = {"request_id": "r", "timestamp": START, "user_id": "u", "k": 2, "candidates": ["a", "b", "c"]}
    return Outcome(**asked, **slate, **absent, policy=policy)


def steps_of(*events, kinds):
    health = Health()
    batches = RoundJoiner(CONFIG.feedback, False, health).steps(timed(events, health))
    return [step for batch in batches for step in batch if type(step) in kinds]


def counted(*events):
    entries = [step.entry for step in steps_of(*events, kinds=[Notice])]
    shows = [(entry.user_id, entry.session_id, item) for entry in entries for item in entry.shown]
    return shows, [(c.item_id, c.timestamp, c.reward) for entry in entries for c in entry.clicks]


def test_each_show_and_click_counts_once_for_the_visitor_of_the_request():
    wanted = [("u", "s", "a"), ("u", "s", "b")], [("b", START + 900, 2.5)]
    assert counted(REQUEST, IMPRESSION, CLICK) == wanted
    assert counted(REQUEST, outcome(), IMPRESSION, IMPRESSION, CLICK, CLICK) == wanted


def test_an_outcome_alone_counts_at_its_request():
    assert counted(outcome()) == ([("u", None, "a"), ("u", None, "b")], [("b", START, 2.5)])


def test_an_interaction_stays_between_the_show_and_the_click():
    act = Interaction(session_id="s", item_id="c", timestamp=START + 500)
    steps = steps_of(REQUEST, IMPRESSION, act, CLICK, kinds=[LoggedRound, Notice, Passed])
    assert list(map(type, steps)) == [LoggedRound, Notice, Notice, Passed, Notice]
    assert steps[1].entry == Noticed("u", "s", START, (), ())  # the login
    assert steps[3].event == act


def test_our_outcome_says_what_was_eligible_and_the_request_keeps_its_other_rules():
    [ours] = steps_of(REQUEST, outcome(), kinds=[LoggedRound])
    assert ours.request == REQUEST.model_copy(update={"candidates": ["a", "b", "c"], "filter": None})
    [theirs] = steps_of(REQUEST, outcome("legacy"), kinds=[LoggedRound])
    assert theirs.request == REQUEST.model_copy(update={"candidates": ["a", "b", "c"]})
