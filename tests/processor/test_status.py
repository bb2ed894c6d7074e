import json

from stream_hucb import Processor
from stream_hucb.cli.status import _variant_row
from tests.driver import T0, click, edge, impression, node, processor, request, tick


def play(played, name, seconds, surface, clicked):
    asked = request(name, seconds=seconds, candidates=["a", "b"], k=2, surface=surface)
    [decision] = played.process([tick(seconds), asked])[-1:]
    played.process([impression(name, decision.items, seconds), *[click(name, "a", seconds)] * clicked])


def test_surfaces_add_up_to_the_counts_however_buckets_were_merged():
    played = processor("random")
    for number in range(400):
        play(played, number, 50 * number, [None, "home", f"made-up {number}"][number % 3], number % 2)
        if number == 200:
            played = Processor.restore(played.snapshot())
    played.flush()
    status = json.loads(json.dumps(played.status()))
    surfaces = {each["surface"]: each for each in status["surfaces"]}
    assert len(surfaces) == 34
    assert [surfaces["home"][name] for name in ("decisions", "slates", "slots", "clicks")] == [
        133,
        133,
        266,
        67,
    ]
    for name in ("decisions", "slates", "slots", "clicked_slates", "clicks"):
        assert sum(each[name] for each in surfaces.values()) == status["counts"][name]
    assert surfaces[None]["bucket_seconds"] == 300
    assert surfaces[None]["buckets"][0]["start"] == T0


def test_buckets_reach_back_a_week():
    played = processor("random")
    for hour in range(200):
        play(played, hour, 3600 * hour, "home", 0)
    [home] = played.status()["surfaces"]
    assert (len(home["buckets"]), home["decisions"]) == (168, 168)


def test_problems_are_named_and_counted():
    surfaces = {"home": {"at_most": {"brnad": 1}}}
    played = processor("random", meta_paths=["user>item>tag>item"], settings={"surfaces": surfaces})
    played.process([node("item:a", properties={"brand": "x"}), edge("item:a", "shop:s"), click("lost", "a")])
    played.process([*(request(number) for number in range(100)), tick(0), tick(100)])
    found = {each["kind"]: each for each in played.status()["problems"]}
    assert {kind: each["count"] for kind, each in found.items()} == {
        "no_impressions": 100,
        "orphan_click": 1,
        "empty_meta_path": None,
        "unused_edges": 1,
        "unknown_property": None,
    }
    assert "did you mean 'brand'" in found["unknown_property"]["meaning"]
    assert (played.properties("a"), played.properties("b")) == ({"brand": "x"}, {})
    assert processor("random").status()["problems"] == []


def test_the_table_has_no_interval_or_lift_until_there_are_enough_users():
    def row(users, control_users):
        mean, lift = {"value": 2.0, "low": -1.0, "high": 5.0}, {"value": -0.5, "low": None, "high": None}
        variant = {"name": "b", "policy": "fused", "users": users, "verdict": "cannot tell"}
        return _variant_row(variant | {"mean": mean, "lift": lift}, {"users": control_users})[3:]

    assert row(29, 30) == ["2", "-", "cannot tell"]
    assert row(30, 29) == ["2 (-1 to 5)", "-", "cannot tell"]
    assert row(30, 30) == ["2 (-1 to 5)", "-50.0%", "cannot tell"]
