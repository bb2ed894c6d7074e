import numpy as np
import pytest

from stream_hucb import Processor
from stream_hucb.errors import UserError
from stream_hucb.storage.entries import Configured, Restarted, pack, unpack_entries
from tests.driver import (
    PATHS,
    Driver,
    edge,
    event,
    impression,
    node,
    processor,
    request,
    tick,
    unruly_stream,
)
from tests.experiments.test_experiments import ITEMS, ask, experiment, totals

BY_HISTORY, BY_BRAND = "user>item>user>item", "user>item>brand>item"
KINDS = ["fused", "hucb", "c3ucb"]


def change(played, settings):
    return played.configure(played.config.changed(settings))


def taught(kind, **policy):
    driver = Driver(processor(kind, **policy))
    driver.processor.process([node(f"item:{item}", properties={"tag": item, "brand": "x"}) for item in ITEMS])
    for number in range(60):
        driver.teach(f"u{number % 3}", [ITEMS[number % 6]], ["c"] * (number % 6 == 2))
    return driver


def test_changes_are_listed_first_and_then_hold():
    played = processor("random")
    played.process([node(f"item:{item}", properties={"stocked": item == "b"}) for item in ITEMS])
    wanted = played.config.changed(
        {"surfaces": {"home": {"filter": {"stocked": True}}}, "feedback.window_seconds": 5}
    )
    before = played.digest()
    assert [str(each) for each in played.configure(wanted, dry_run=True)] == [
        "feedback.window_seconds: 60.0 -> 5.0",
        'surfaces.home: none -> {"filter": {"stocked": true}}',
    ]
    assert played.digest() == before
    played.configure(wanted)
    assert ask(played, "r", "u", surface="home", k=3).items == ["b"]
    assert len(played.process([tick(0), impression("r", ["b"]), tick(6)])) == 1
    assert played.configure(wanted) == []


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("seed", 1),
        ("policy.kind", "popularity"),
        ("policy.feature_dimensions", 3),
        ("policy.position_discount", 0.5),
        ("policy.oracle", "os:system"),
        ("graph.neighbours", 3),
        ("experiment", experiment({}, {}, goal="purchase")["experiment"]),
    ],
)
def test_what_cannot_change_is_refused_by_name_and_nothing_changes(name, value):
    played = processor("random", settings=experiment({}, {}))
    config, settings = played.config, {name: value, "policy.exploration": 0.5}
    with pytest.raises(UserError, match=f"^{name} "):
        change(played, settings)
    played.apply([Configured(settings), Configured({"no.such": 1})])
    assert (played.config, played.counts["refused_settings"]) == (config, 2)


def test_what_was_configured_outlasts_an_older_file_but_a_file_may_add_surfaces_and_an_experiment(caplog):
    played = processor("random")
    older = played.config
    edited = older.changed(experiment({}, None) | {"surfaces": {"home": {"exclude_kinds": ["purchase"]}}})
    assert Processor.restore(played.snapshot(), edited).config == edited
    assert (
        Processor.restore(
            played.snapshot(),
            edited,
        ).status()["experiment"]["name"]
        == "test"
    )
    assert played.reconcile(edited, "it").settings.keys() == {"surfaces", "experiment"}

    change(played, experiment({}, {}, name="live") | {"policy.exploration": 0.3, "graph.history": 50})
    for file in (None, older):
        assert Processor.restore(played.snapshot(), file).config == played.config
    assert "not the file's, for: policy.exploration, graph.history, experiment" in caplog.text
    assert played.reconcile(edited, "it").settings.keys() == {"surfaces"}
    with pytest.raises(UserError, match=r"catalogue\.max_shows is 3"):
        played.reconcile(older.changed({"catalogue.max_shows": 3}), "it")
    played.apply([Restarted()])
    assert played.status()["configured"] == []


def test_a_decision_from_before_the_experiment_is_no_part_of_it():
    played = processor("random", settings=experiment({}, {}))
    _, lagging = played.handle([request("r", candidates=ITEMS)])
    change(played, experiment({}, {}, name="second"))
    played.apply(lagging)
    assert totals(played) == (0, 0)


def test_a_new_policy_starts_cold_another_fused_starts_warm_and_the_winner_keeps_what_it_learned():
    driver = taught("fused")
    played, discounted = driver.processor, {"position_discount": 0.5}
    before = driver.scores("u0", ITEMS)
    change(played, experiment(discounted, {"kind": "hucb"}, {"kind": "popularity"}))
    assert [each["started_cold"] for each in played.status()["experiment"]["variants"]] == [
        False,
        True,
        False,
    ]
    assert "started cold" in Processor.restore(played.snapshot()).status()["experiment"]["summary"]
    twin = Driver(Processor.restore(played.snapshot()))
    change(twin.processor, {"experiment": None, "policy.position_discount": 0.5})
    assert twin.scores("u0", ITEMS) == pytest.approx(before)

    for number in range(60):
        driver.play(f"u{number}", "d", candidates=ITEMS, k=6)
    user = next(f"u{n}" for n in range(60) if played.choose(request("x", f"u{n}")).variant == "v1")
    learned = driver.scores(user, ITEMS)
    change(played, {"experiment": None, "policy.kind": "hucb"})
    assert driver.scores(user, ITEMS) == learned
    assert max(learned, key=learned.get) == "d"
    status = played.status()
    assert (status["policy"], status["experiment"], status["last_experiment"]["name"]) == (
        "hucb",
        None,
        "test",
    )


@pytest.mark.parametrize("kind", KINDS)
def test_what_was_learned_for_a_path_that_stays_is_kept(kind):
    driver = taught(kind, meta_paths=PATHS)
    played, unchanged = driver.processor, taught(kind, meta_paths=PATHS)
    unchanged.processor.process([tick(10_000)])
    before = unchanged.scores("u0", ITEMS)
    change(played, {"policy.meta_paths": [BY_BRAND, BY_HISTORY, *PATHS[::-1]]})
    played.process([tick(10_000)])
    assert len(played.graph.neighbours("item", "a")[BY_BRAND]) == 5
    change(played, {"policy.meta_paths": PATHS[::-1]})
    after = driver.scores("u0", ITEMS)
    assert after == pytest.approx(before, abs=0.02)


def test_a_new_path_over_histories_finds_those_that_were_there():
    played = processor("random")
    played.process(
        [event("interaction", user_id="u", item_id="a"), edge("user:u", "item:b"), edge("user:w", "item:c")]
    )
    change(played, {"policy.meta_paths": [BY_HISTORY]})
    played.process([tick(1)])
    assert played.graph.neighbours("item", "a") == {BY_HISTORY: {"b": 1.0}}


@pytest.mark.parametrize("kind", KINDS)
def test_restarts_stay_invisible_while_settings_change_under_open_rounds(kind):
    steps = {
        60: experiment({}, {"kind": "hucb-ew"}, {"position_discount": 0.9}, None),
        120: {"policy.meta_paths": [BY_HISTORY, *PATHS], "graph.history": 2, "catalogue.max_shows": 4},
        180: experiment({"kind": "hucb-ew"}, {"c3ucb": {"radius_scale": 1}}, name="next", goal="edge"),
        240: {"policy.meta_paths": PATHS[1:], "feedback.window_seconds": 10, "feedback.shown_on": "decision"},
        300: {"experiment": None, "policy.kind": "hucb-ew", "policy.meta_paths": PATHS},
    }
    whole, cut = (processor(kind, meta_paths=PATHS, feature_dimensions=3) for _ in range(2))
    rng = np.random.default_rng(0)
    for step, each in enumerate(unruly_stream(3, 360)):
        if step in steps:
            entries = unpack_entries(pack([whole.plan(whole.config.changed(steps[step]))[1]]))
            whole.apply(entries), cut.apply(entries)
        if step in steps or rng.random() < 0.03:
            cut = Processor.restore(cut.snapshot())
        assert whole.process([each]) == cut.process([each])
    assert (whole.digest(), whole.status()) == (cut.digest(), cut.status())
    assert not whole.counts["refused_settings"]


def test_an_id_cannot_pose_as_a_session():
    name, played = "\0session s", processor("random")
    posing = [request("r", name), impression("r", ["a"], user_id=name), node(f"user:{name}", deleted=True)]
    posing += [event("interaction", user_id=name, item_id="a"), edge("item:a", f"user:{name}")]
    assert [output.type for output in played.process(posing)] == ["rejected"] * 5
    assert played.position == 0
