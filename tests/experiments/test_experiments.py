import json

import numpy as np
import pytest

from stream_hucb import Config, Processor, parse_event
from stream_hucb.errors import UserError
from stream_hucb.journal.audit import Audit
from stream_hucb.policies.baselines import Random
from tests.driver import T0, click, impression, node, of_type, processor, request, tick

ITEMS = list("abcdef")


def experiment(*policies, name="test", goal="click"):
    """None is an external variant."""
    variants = [
        {"name": f"v{number}", "share": 1 / len(policies)}
        | ({"external": True} if own is None else {"policy": own})
        for number, own in enumerate(policies)
    ]
    return {"experiment": {"name": name, "goal": goal, "variants": variants}}


def running(*policies, goal="click", kind="random", **policy):
    return processor(kind, settings=experiment(*policies, goal=goal), **policy)


def ask(played, name, user, seconds=0, **fields):
    return of_type("decision", played.process([request(name, user, seconds, candidates=ITEMS, **fields)]))[0]


def buy(seconds=1, item="a", **fields):
    return parse_event(
        {"type": "interaction", "timestamp": T0 + 1000 * seconds, "item_id": item, "kind": "purchase"}
        | fields
    )


def totals(played):
    """Users and the sum of their goals."""
    variants = played.status()["experiment"]["variants"]
    return sum(v["users"] for v in variants), round(
        sum(v["users"] * (v["mean"]["value"] or 0) for v in variants), 6
    )


def shop(played, users, chances, seed=0):
    rng = np.random.default_rng(seed)
    for number in range(users):
        for visit in range(min(rng.zipf(2.5), 20)):
            decision = ask(played, name := f"{number} {visit}", f"u{number}", number)
            shown = decision.items or ["a"]
            clicks = [click(name, shown[0], number)] * (rng.random() < chances[decision.variant])
            played.process([impression(name, shown, number), *clicks, tick(number)])
        if number % 50 == 0:
            yield played.status()["experiment"]


def test_a_lift_is_found_with_its_size_and_equal_variants_get_no_verdict():
    played = running(None, {}, {"exploration": 0.5})
    looks = list(shop(played, 2400, {"v0": 0.3, "v1": 0.3, "v2": 0.6}))
    assert {look["variants"][1]["verdict"] for look in looks} == {"cannot tell"}
    result = json.loads(json.dumps(played.status(), allow_nan=False))["experiment"]
    control, _, better = result["variants"]
    assert (control["policy"], control["lift"], better["verdict"]) == ("external", None, "better")
    assert 0 < better["lift"]["low"] < 1 < better["lift"]["high"]
    assert "v2 is better than v0" in result["summary"]
    assert 40 < len(result["timeline"]) <= 100
    assert totals(played) == (2400, played.counts["clicks"] + sum(sum(o.rewards) for o in played.flush()))


def test_decisions_and_outcomes_carry_the_variant_and_an_external_one_has_no_items():
    played = running(None, {"kind": "popularity"})
    decisions = [ask(played, number, f"u{number}") for number in range(20)]
    assert {(d.variant, d.policy, len(d.items)) for d in decisions} == {
        ("v0", "external", 0),
        ("v1", "popularity", 1),
    }
    assert [ask(played, f"again {n}", f"u{n}").variant for n in range(20)] == [d.variant for d in decisions]
    played.process([impression(d.request_id, d.items or ["z"]) for d in decisions])
    assert {(o.variant, o.probabilities is None) for o in played.flush()} == {("v0", True), ("v1", False)}
    assert (ask(played, "nobody", None).variant, totals(played)) == ("v0", (20, 0))
    assert played.probabilities(request("nobody's", None, candidates=ITEMS)) == {}


def test_a_purchase_counts_once_however_late_and_never_from_before_the_first_decision():
    played = running({}, {}, goal="purchase")
    ask(played, "r", "u", 100)
    late = 90 * 86_400
    played.process([tick(100), buy(5, user_id="u", value=1000), buy(101, user_id="stranger", value=1000)])
    played.process([tick(late), *[buy(late, user_id="u", value=20)] * 2, buy(late, user_id="u", kind="view")])
    played.process([buy(late + seconds, user_id="u", value=5, event_id="e") for seconds in (1, 2)])
    assert totals(played) == (1, 25)
    played.process([node("item:a", late, deleted=True), buy(late, user_id="u", value=20)])
    played.process([buy(late + 3, user_id="u", value=7)] * 2)
    assert totals(played) == (1, 32)
    played.process([node("user:u", late, deleted=True)])
    assert totals(played) == (0, 0)


def test_a_variant_follows_a_login_and_an_expired_session_stays_in_the_totals():
    played = running({}, {}, goal="purchase")
    played.process([tick(0)])
    for number in range(20):
        session, user = f"s{number}", f"u{number}"
        first = ask(played, f"1 {number}", None, session_id=session).variant
        played.process([buy(1, session_id=session)])
        assert ask(played, f"2 {number}", user, session_id=session).variant == first
        assert ask(played, f"3 {number}", user).variant == first
        played.process([buy(2, session_id=session), buy(3, user_id=user)])
    ask(played, "passer-by", None, session_id="p")
    played.process([buy(session_id="p"), tick(200_000), buy(200_000, session_id="p")])
    assert totals(played) == (21, 61)
    played.process([node("user:u0", 200_000, deleted=True)])
    assert totals(played) == (20, 58)


def test_there_is_no_verdict_while_the_split_is_off_or_a_variant_reports_no_impressions():
    played = running(None, {})
    for number in range(1000):
        if (decision := ask(played, number, f"u{number}")).items:
            played.process([impression(number, decision.items), click(number, decision.items[0])])
    played.flush()
    status = played.status()
    assert status["experiment"]["variants"][1]["verdict"] == "cannot tell"
    assert "unreported_variant" in [problem["kind"] for problem in status["problems"]]

    played = running({}, {})
    for number in range(3000):
        asked = request(number, f"u{number}", candidates=ITEMS)
        if played.choose(asked).variant == "v0":
            played.process([asked] * (number % 2))
        else:
            played.process([asked, impression(number, ["a"]), click(number, "a")])
    result = played.status()["experiment"]
    assert (result["split_is_off"], result["variants"][1]["verdict"]) == (True, "cannot tell")


class Diarist(Random):
    def notes(self, places):
        return b"d" * len(places)

    def learn(self, lesson):
        self.heard = [*getattr(self, "heard", ()), (lesson.notes, lesson.votes)]


def test_every_learner_learns_every_slate_from_its_own_notes():
    others = [{"kind": "custom"}, {"kind": "fused"}, {"kind": "fused", "position_discount": 0.5}, None]
    paths = ["user>user>item", "user>item>tag>item"]
    played = running(
        {}, {"exploration": 1}, *others, kind="hucb", custom=f"{__name__}:Diarist", meta_paths=paths
    )
    policies = played._state.model.policies
    assert [policy.remembers for policy in policies] == [False, False, True, False]
    for number in range(40):
        shown = ask(played, number, f"u{number}", k=2).items or ["a", "b"]
        played.process([impression(number, shown), click(number, shown[1])])
    assert len({outcome.variant for outcome in played.flush()}) == 6
    assert policies[1].heard == [(b"dd", ())] * 40


def test_variants_that_share_a_learner_decide_with_their_own_settings_and_audit_agrees():
    played = running({}, {"exploration": 1, "fused": {"optimism": 0}}, {"kind": "hucb"}, None, kind="fused")
    start, journal, chances = Processor.restore(played.snapshot()), [], {}
    for number in range(80):
        [decision], entries = played.handle(
            [request(number, f"u{number % 30}", number * 9, candidates=ITEMS)]
        )
        shown = decision.items or ["a"]
        feedback = [impression(number, shown, number * 9), click(number, "a", number * 9), tick(number * 9)]
        played.apply(entries := entries + played.handle(feedback)[1])
        journal += entries
        chances[decision.variant] = decision.probabilities
    assert len(played._state.model.policies) == 2
    assert chances["v1"] == [pytest.approx(1 / 6)] != chances["v0"]
    audit = Audit(start, lambda: journal)
    assert (list(audit.differences()), audit.counts["same"], start.digest()) == ([], 80, played.digest())


@pytest.mark.parametrize(
    ("settings", "fault"),
    [
        (experiment({}), "at least 2"),
        (experiment({}, {"kind": "best"}), "variant 'v1': kind"),
        (experiment({}, {"oracle": "os:system"}), "policy.oracle is the same for all"),
        (experiment({}, {"kind": "custom"}), "needs custom"),
        ({"experiment": {"name": "x", "variants": [{"name": "a", "share": 0.5}] * 2}}, "name of its own"),
        (
            {"experiment": {"name": "x", "variants": [{"name": n, "share": 0.3} for n in "ab"]}},
            "add up to 0.6",
        ),
    ],
)
def test_faulty_settings_are_named(settings, fault):
    with pytest.raises(UserError, match=fault):
        Config().changed(settings)
