import json
import runpy
from collections import Counter

import numpy as np
import pytest

from stream_hucb import Config, Processor
from stream_hucb.errors import UserError
from stream_hucb.evaluation.backtest import backtest, runner
from stream_hucb.evaluation.backtest.acts import NONE, acts_of
from stream_hucb.evaluation.backtest.baselines import baselines, own_items, rank
from stream_hucb.evaluation.backtest.intervals import difference, share
from stream_hucb.evaluation.backtest.protocol import next_items
from stream_hucb.evaluation.backtest.scorers import AlsoViewed, Trending
from stream_hucb.evaluation.logs.health import Health
from stream_hucb.evaluation.logs.log import Log
from stream_hucb.evaluation.playback import Playback
from stream_hucb.evaluation.warming import graph_entries, unseen, with_catalogue
from stream_hucb.files.history import read_history
from tests.driver import T0
from tests.evaluation.histories import EXAMPLE, MINUTE, chains, noise, run, write

NAMES = ["fused", "trending", "recently viewed", "people also viewed"]


def result_of(tmp_path, rows, **options):
    return backtest(Log(write(tmp_path / "h.csv", rows, **options)), Config())


def test_the_example_shop(tmp_path):
    files = EXAMPLE / "events.csv", "--items", EXAMPLE / "catalogue.csv"
    found = json.loads(run("backtest", *files, "--json", "--report", tmp_path / "report.html"))
    assert [each["policy"] for each in found["policies"]] == NAMES
    for each in found["policies"]:
        assert (
            found["chance"] < each["hit_rate"]["low"] < each["hit_rate"]["value"] < each["hit_rate"]["high"]
        )
        assert each["hit_rate"]["value"] / np.log2(11) < each["ndcg"]["value"] < each["hit_rate"]["value"]
    assert found["verdict"] == "better"
    assert (tmp_path / "report.html").read_text().count("<svg") == 6


def test_the_example_is_what_its_script_makes(tmp_path):
    runpy.run_path(str(EXAMPLE / "generate.py"))["main"](tmp_path)
    for name in ("events.csv", "catalogue.csv"):
        assert (tmp_path / name).read_text() == (EXAMPLE / name).read_text()


@pytest.mark.parametrize("basket", [1, 5])
def test_in_noise_nobody_finds_anything(tmp_path, basket):
    result = result_of(tmp_path, noise(6000, basket))
    assert result.chance.mean() == pytest.approx(10 / 200)
    for each in result.findings:
        # No basket has an item twice, so offering what it already holds does a little worse than chance.
        assert 0.03 < each.hit_rate.value < 0.06
    assert result.verdict.word == "cannot tell"
    assert "ten random items" in result.verdict.reason


def test_repeated_rows_and_a_purchase_with_its_view_are_no_free_hits(tmp_path):
    rows = [(*row, kind) for row in noise(1500) for kind in ("view", "view", "purchase")]
    result = result_of(tmp_path, rows, header="user_id,item_id,timestamp,kind")
    assert (result.acts, len(result.visitors)) == (3000, 750)
    assert max(each.hit_rate.value for each in result.findings) < 0.08


def test_no_slate_depends_on_its_own_row_or_on_a_later_one():
    frame = read_history(EXAMPLE / "events.csv").frame[:600]
    config, nodes = with_catalogue(Config(), EXAMPLE / "catalogue.csv", Log([]), Health())
    changed = frame[:400].clone()
    changed[399, "item_id"] = frame["item_id"][0]
    assert not changed.equals(frame[:400])

    def slates(rows):
        processor, asked = Processor(config), np.arange(200, rows.height)
        playback = Playback(rows, graph_entries(nodes, processor, Health()))
        forms = baselines(acts_of(playback), asked, slice(100), unseen(0)).values()
        found = [next_items(processor, playback, asked, unseen(0)), *(form.slates for form in forms)]
        return [each[:200].tolist() for each in found]

    assert slates(frame) == slates(changed)


def test_a_sequence_is_found_but_not_for_new_users(tmp_path):
    result = result_of(tmp_path, chains(400))
    ours, trending, _, also_viewed = result.findings
    assert result.is_new.sum() == 200
    for each in (ours, also_viewed):
        assert each.returning.value > 0.9
        assert each.new.value < 0.2
    assert trending.hit_rate.value < 0.3
    assert result.verdict.word == "cannot tell"


def test_the_earlier_part_of_a_large_file_is_only_learned(tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "MOST_JUDGED", 300)
    monkeypatch.setattr(runner, "MOST_LEARNED", 2100)
    result = result_of(tmp_path, chains(400))
    notes = " ".join(result.health.notes)
    assert "the latest 2,100 of the 2,400" in notes
    assert "the 1,500 earliest" in notes
    assert len(result.visitors) == 300
    assert result.ours.returning.value > 0.9


@pytest.mark.parametrize("count", [1, 2, 30])
def test_a_tiny_file_cannot_tell(tmp_path, count):
    file = write(tmp_path / "h.csv", chains(5)[:count])
    assert "Cannot tell. The history is too short" in run("backtest", file, "--report", tmp_path / "r.html")
    assert json.loads(run("backtest", file, "--json"))["verdict"] == "cannot tell"


def test_dislikes_are_not_asked_about_and_a_session_is_its_user(tmp_path):
    rows = [("", "s", "a", T0, 1), ("u", "s", "b", T0 + 1, -1), ("u", "", "c", T0 + 2, 1)]
    header = "user_id,session_id,item_id,timestamp,value"
    result = result_of(tmp_path, rows, header=header)
    assert result.is_new.tolist() == [False]
    with pytest.raises(UserError, match="below 0"):
        result_of(tmp_path, rows[1:2], header=header)


def test_a_report_never_replaces_an_input(tmp_path):
    history, items = write(tmp_path / "h.csv", chains(2)), write(tmp_path / "i.csv", ["a"], "item_id")
    for target in (history, items):
        with pytest.raises(UserError, match="would be overwritten"):
            run("backtest", history, "--items", items, "--report", target)


def test_the_baselines_score_as_their_definitions_say(tmp_path):
    acts = acts_of(Playback(read_history(write(tmp_path / "h.csv", noise(900, items=600))).frame))
    asked, trending, also_viewed = (
        np.arange(0, 900, 7),
        Trending(acts, 500 * MINUTE),
        AlsoViewed(acts, 2, MINUTE),
    )
    ranked, own = rank(acts, asked, Trending(acts, 500 * MINUTE)), own_items(acts, asked)
    for place, row in enumerate(asked):
        items, visitors = acts.items[:row], acts.visitors[:row]
        counts = np.bincount(items, 2 ** (np.arange(row) / 500), acts.item_count)
        assert 2 ** trending(row)[1] == pytest.approx(counts)
        order = [item for item in np.argsort(-counts) if counts[item]]
        mine = items[visitors == acts.visitors[row]][::-1].tolist()
        wanted = order, [item for item in order if item not in mine], list(dict.fromkeys(mine))
        for slates, expected in zip((*ranked, own), wanted, strict=True):
            assert slates[place].tolist() == [*expected, *[NONE] * 10][:10]

        votes = Counter()
        for back, item in enumerate(mine[:2]):
            for other in set(visitors[items == item]) - {acts.visitors[row]}:
                theirs, ages = items[visitors == other], row - np.flatnonzero(visitors == other)
                for visit in np.flatnonzero(theirs == item):
                    for near, voted in enumerate(theirs):
                        if 0 < abs(near - visit) <= 4:
                            votes[voted] += 0.6**back / abs(near - visit) / (1 + ages[visit])
        voted, scores = also_viewed(row)
        assert dict(zip(voted, scores[voted], strict=True)) == pytest.approx(dict(votes))


def test_intervals_hold_with_heavy_users():
    rng, held = np.random.default_rng(0), Counter()
    visitors = np.repeat(np.arange(100), 1000 // np.arange(1, 101))
    for _ in range(300):
        first, second = (rng.random(len(visitors)) < rng.beta(1, 3, 100)[visitors] for _ in range(2))
        level, lead = share(1.0 * first, visitors), difference(1.0 * first - second, visitors)
        held.update(level=level.low <= 0.25 <= level.high, lead=lead.low <= 0 <= lead.high)
    assert min(held.values()) >= 0.93 * 300


def test_with_one_act_each_the_interval_is_wilsons():
    visitors = np.arange(1000)
    assert share(1.0 * (visitors < 100), visitors) == pytest.approx((0.1, 0.0829, 0.1202), abs=1e-4)
    assert share(np.zeros(1000), visitors) == pytest.approx((0, 0, 0.0038), abs=1e-4)
