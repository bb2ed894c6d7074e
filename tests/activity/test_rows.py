"""Memory follows what is alive, and a row that is used again keeps nothing of its last owner."""

import pytest

from stream_hucb import Processor
from stream_hucb.graph import expiry
from tests.driver import Driver, act, click, impression, node, of_type, processor, request, tick

PATHS = ["user>item>tag>item", "user>item>user>item"]
every_kind = pytest.mark.parametrize("kind", ["fused", "hucb", "c3ucb", "popularity"])


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(expiry, "LEAST_KEPT", 10)
    monkeypatch.setattr(expiry, "LEAST_BATCH", 10)


def turn_over(played, start, stop, alive=20):
    """Each item is added, met, shown and clicked, and deleted while its window is open."""
    for number in range(start, stop):
        name, user = f"i{number}", f"u{number % 5}"
        yield from played.process(
            [
                node(f"item:{name}", number, properties={"tag": f"t{number // 3}"}),
                act(name, user, number, kind="purchase"),
                act(name, None, number, session_id=f"s{number}"),
                impression(number, [name], number, user_id=f"u{number % 3}"),
                click(number, name, number),
                node(f"item:i{number - alive}", number, deleted=True),
                request(f"r{number}", user, number, k=3),
                tick(number),
            ]
        )


def busy_shop(kind):
    feedback = {"decision_seconds": 60, "closed_seconds": 60}
    return processor(kind, feedback, {"sessions": {"idle_seconds": 30}}, meta_paths=PATHS)


@every_kind
def test_a_catalogue_that_turns_over_takes_no_more_rows(kind):
    played = busy_shop(kind)
    for decision in of_type("decision", list(turn_over(played, 0, 500))):
        assert all(int(decision.request_id[1:]) - int(item[1:]) < 20 for item in decision.items)
    assert max(len(nodes) for nodes in played.graph.nodes.values()) <= 60
    assert all(lists.lengths().sum() < 60 * 30 for lists in played._state.model.activity.lists.values())
    assert [each.item_id for each in played.history("u4")] == ["i499", "i494", "i489", "i484"]
    played.process([act("i0", "u4", 500)])
    assert played.probabilities(request(1, None)).keys() == {f"i{number}" for number in range(480, 500)}


@every_kind
def test_restarts_are_invisible_while_rows_are_used_again(kind):
    whole, cut, outputs = busy_shop(kind), busy_shop(kind), []
    for start in range(0, 140, 7):
        outputs += turn_over(cut, start, start + 7)
        cut = Processor.restore(cut.snapshot())
    assert outputs == list(turn_over(whole, 0, 140))
    assert cut.digest() == whole.digest()


@every_kind
def test_new_owners_of_rows_score_like_strangers(kind):
    played = busy_shop(kind)
    list(turn_over(played, 0, 150))
    played.process([*(node(f"item:i{n}", 150, deleted=True) for n in range(110, 149)), tick(300)])
    rows, fresh = len(played.graph.items), [f"new{number}" for number in range(100)]
    unannounced = Driver(played).scores("u0", fresh)
    played.process(node(f"{node_type}:{name}", 300) for name in fresh for node_type in ("item", "user"))
    assert rows < len(played.graph.items) < rows + len(fresh)  # some rows are used again, and some are new
    scores = Driver(played).scores("u0", fresh)
    # `fused` treats all new items alike. The others give each a random vector, from its id.
    expected = dict.fromkeys(fresh, scores["new99"]) if kind == "fused" else unannounced
    assert scores == pytest.approx(expected, abs=1e-4)
    if kind in ("fused", "popularity"):
        assert len({Driver(played).scores(name, ["i149"])["i149"] for name in fresh}) == 1
    assert not any(played.history(name) for name in fresh)


@every_kind
def test_an_item_that_is_away_for_a_day_comes_back_as_it_was(kind):
    def after_a_day(*events):
        driver = Driver(processor(kind, meta_paths=PATHS[:1]))
        driver.processor.process(node(f"item:{item}", properties={"tag": "t"}) for item in "abc")
        for turn, item in enumerate("abcab" * 3):
            driver.teach(f"u{turn % 4}", [item], [item] * (item != "b"))
        driver.processor.process([*events, tick(90_000), node("item:a", 90_000), tick(91_000)])
        return driver.scores("u1", "abc"), driver.processor.history("u1")

    (scores, history), expected = after_a_day(node("item:a", 2000, deleted=True)), after_a_day()
    assert (scores, history) == (pytest.approx(expected[0], abs=1e-4), expected[1])


def test_a_custom_policy_that_cannot_forget_gets_no_reuse():
    played = processor("custom", custom="examples.custom_policy.segments:RateByDevice")
    list(turn_over(played, 20, 120))
    assert len(played.graph.items) == 120
