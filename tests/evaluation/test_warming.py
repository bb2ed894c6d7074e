import random

import pytest

from stream_hucb import Config, Processor, parse_event
from stream_hucb.activity.statistics import BORN_AT
from stream_hucb.errors import UserError
from stream_hucb.evaluation.logs.log import Log
from stream_hucb.evaluation.playback import Playback, in_order
from stream_hucb.evaluation.warming import warm
from stream_hucb.files.history import read_history
from stream_hucb.storage.entries import Restarted
from tests.driver import T0, request, tick
from tests.evaluation.histories import MINUTE, chains, noise, run, write
from tests.evaluation.replay_logs import events_of, rows
from tests.evaluation.replay_logs import write as write_events

DAY = 1440 * MINUTE


def test_a_history_teaches_what_the_same_interactions_do(tmp_path):
    history = chains(100)
    warmed, _ = warm(Log(write(tmp_path / "h.csv", history)), Config())
    sent = Processor()
    for user, item, time in history:
        act = {"type": "interaction", "user_id": user, "item_id": item, "timestamp": time}
        sent.process(map(parse_event, [{"type": "tick", "timestamp": time}, act]))
    sent.apply([Restarted()])
    for user in ("u0", "u99", "stranger"):
        assert warmed.history(user) == sent.history(user)
        asked = request("r", user, 40_000)
        assert warmed.probabilities(asked) == pytest.approx(sent.probabilities(asked))


def test_the_first_request_after_a_history_of_purchases_is_good(tmp_path):
    history = [(*row, "purchase") for row in chains(300)]
    file = write(tmp_path / "h.csv", history, "user_id,item_id,timestamp,kind")
    assert "1,800 interactions" in run("warm", file, "--snapshot", tmp_path / "model")
    processor = Processor.load(tmp_path / "model")
    processor.process([tick(110_000)])
    hits = [
        f"i{(int(item[1:]) + 1) % 100}" in processor.choose(request(user, user, 110_000, k=10)).items
        for user, item, *_ in history[5::6]
    ]
    assert sum(hits) > 0.7 * len(hits)  # ten at random would get a tenth


def test_a_moments_acts_follow_neither_their_ids_nor_the_file(tmp_path):
    history = noise(2000, basket=2)
    orders = [
        in_order(read_history(write(tmp_path / "h.csv", each)).frame)["item_id"]
        for each in (history, random.Random(0).sample(history, len(history)))
    ]
    assert orders[0].equals(orders[1])
    assert 0.45 < (orders[0][::2] < orders[0][1::2]).mean() < 0.55


@pytest.fixture
def catalogue(tmp_path):
    items = [("a", "boots", 10), ("b", "boots", 20), ("c", "hats", 5), ("unsold", "hats", 7)]
    return write(tmp_path / "items.csv", items, "item_id,category,price")


def test_a_catalogue_gives_properties_and_meta_paths_but_not_ages(tmp_path, catalogue):
    history = write(tmp_path / "h.csv", [("u", item, T0 + day * DAY) for day, item in enumerate("abac")])
    printed = run("warm", history, "--items", catalogue, "--snapshot", tmp_path / "model")
    assert 'policy.meta_paths = ["user>item>category>item"]' in printed
    processor = Processor.load(tmp_path / "model")
    assert processor.config.policy.meta_paths == ("user>item>category>item",)
    assert processor.graph.properties("item", "unsold") == {"category": "hats", "price": 7}
    assert processor.graph.properties("item", "c") == {"category": "hats", "price": 5}
    counts = processor._state.model.activity.statistics.data.counts
    born = [counts[processor.graph.items.find(item), BORN_AT] for item in ("unsold", "a", "b", "c")]
    assert born == [T0, T0, T0 + DAY, T0 + 3 * DAY]


def test_meta_paths_in_the_settings_stay(tmp_path, catalogue):
    config = Config().changed({"policy.meta_paths": ["user>item>tag>item"]})
    (tmp_path / "tags.tsv").write_text("a\trock\nnew\trock\n")
    log = Log(write(tmp_path / "h.csv", [("u", "a", T0)]), f"item:tag={tmp_path / 'tags.tsv'}")
    processor, health = warm(log, config, catalogue)
    assert processor.config == config
    assert {"new", "unsold"} <= set(processor.graph.items.names)
    assert not any("policy.meta_paths" in note for note in health.notes)


def test_a_log_of_slates_takes_a_catalogue_too(tmp_path, catalogue):
    processor, health = warm(
        Log(write_events(tmp_path / "l.jsonl", events_of(rows(50)))), Config(), catalogue
    )
    assert health.counts["rounds"] == 50
    assert processor.graph.properties("item", "unsold") == {"category": "hats", "price": 7}
    assert processor.config.policy.meta_paths == ("user>item>category>item",)


def test_a_row_from_the_far_future_does_not_move_the_clock(tmp_path):
    history = chains(20)
    frame = read_history(write(tmp_path / "h.csv", [*history, ("u0", "i0", T0 + 9000 * DAY)])).frame
    assert Playback(frame).clock[-1] == history[-1][2]
    after_a_pause = [(user, item, time + 90 * DAY) for user, item, time in history]
    frame = read_history(write(tmp_path / "h.csv", history + after_a_pause)).frame
    assert Playback(frame).clock[-1] == after_a_pause[-1][2]


def test_bad_rows_are_named_and_the_rest_is_learned(tmp_path):
    file = write(tmp_path / "h.csv", [*chains(5), ("u", "i", "never")])
    printed = run("warm", file, "--snapshot", tmp_path / "model")
    assert "h.csv:32" in printed
    assert "30 interactions" in printed


def test_a_catalogue_does_not_hide_that_every_row_is_bad(tmp_path, catalogue):
    file = write(tmp_path / "h.csv", [("u", "", T0)])
    with pytest.raises(UserError, match=r"every row of the history is bad.*h\.csv:2"):
        warm(Log(file), Config(), catalogue)
