import gzip
import json
from collections import Counter
from typing import get_args

import numpy as np
import pytest

from stream_hucb.cli.simulate import Scenario
from stream_hucb.events import parse_json
from stream_hucb.simulation.results import interval

QUICK = "--rounds", 200, "--repeats", 1, "--jobs", 1


def results(output, experiment=0):
    return {result["policy"]: result for result in json.loads(output)["experiments"][experiment]["results"]}


def test_the_demo_shows_click_rates_growing(run, tmp_path):
    rows = [line.split() for line in run("demo").splitlines()]
    rates = {row[0]: list(map(float, row[1:])) for row in rows if len(row) == 7}
    assert rates["hucb"][4] > 1.5 * rates["hucb"][0]
    assert rates["hucb"][5] > 2 * rates["popularity"][5]
    assert rates["fused"][4] > rates["hucb"][4]
    assert rates["random"][5] == pytest.approx(1, abs=0.25)
    assert "<svg" in (tmp_path / "demo.html").read_text()


@pytest.mark.parametrize("scenario", sorted(set(get_args(Scenario)) - {"likes"}))
def test_every_scenario_plays_its_rounds(run, published, scenario):
    data = () if scenario.startswith("synthetic") else ("--data", published)
    for result in results(run("simulate", scenario, *data, *QUICK, "--json")).values():
        assert result["rounds"] == result["curve"]["rounds"][-1] == 200
        assert result["value"] > 0
        assert result["low"] is None


def test_repeats_give_intervals_and_the_same_results_on_any_number_of_cores(run, tmp_path):
    command = "simulate", "slates", "--policy", "popularity", "--rounds", 300, "--json"
    alone = results(run(*command, "--jobs", 1, "--plots", "plots"))["popularity"]
    assert alone["low"] < alone["value"] < alone["high"]
    assert results(run(*command, "--jobs", 2))["popularity"]["repeats"] == alone["repeats"]
    assert results(run(*command, "--seed", 2, "--repeats", 1))["popularity"]["value"] == alone["repeats"][2]
    assert len(list((tmp_path / "plots").glob("*.svg"))) == 2
    assert not list(tmp_path.glob("*.html"))


def test_an_interval_is_students():
    np.testing.assert_allclose(interval(np.array([9.0, 10.0, 11.0])), [7.516, 12.484], atol=1e-3)


def test_settings_come_from_the_file_and_from_set(run, tmp_path):
    (tmp_path / "mine.toml").write_text('[policy]\nkind = "c3ucb"\nexploration = 1.0\n')
    command = (
        "simulate",
        "slates",
        "--slots",
        1,
        "-c",
        "mine.toml",
        "--rounds",
        4000,
        "--repeats",
        1,
        "--json",
    )
    assert results(run(*command))["c3ucb"]["value"] == pytest.approx(1, abs=0.25)
    assert results(run(*command, "--set", "policy.exploration=0"))["c3ucb"]["value"] > 2


def test_own_likes_and_edges(run, tmp_path, dataset):
    likes = "".join(f"{edge.source_id},{edge.target_id}\n" for edge in dataset.history())
    (tmp_path / "<b>likes.csv").write_text(f"user,item\n{likes}")
    dataset.edges.write_csv(tmp_path / "edges.csv")
    output = run("simulate", "likes", "--likes", "<b>likes.csv", "--graph", "edges.csv", *QUICK)
    assert "<b>likes.csv, uniform pool" in output
    assert "<b>likes" not in (tmp_path / "likes.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("lastfm", "give --data"),
        ("yelp --data .", "holds user_business.dat"),
        ("likes", "give --likes"),
        ("synthetic --slots 3", "--slots does not apply"),
        ("slates --policy best", "policy.kind"),
        ("slates --set policy.explore=1", "policy.explore: no such setting"),
        ("slates --set policy.kind", "KEY=VALUE"),
        ("slates --set policy.feature_dimensions=3 --jobs 1", "features"),
        ("slates --report missing/report.html", "no folder missing"),
    ],
)
def test_mistakes_are_explained(run, arguments, message):
    output = run("simulate", *arguments.split())
    assert output.startswith("error: ")
    assert message in output


def test_convert_writes_the_graph_and_the_history(run, published):
    events = [parse_json(line) for line in run("convert", "lastfm", published, "--history").splitlines()]
    kinds = Counter(
        (event.source_type, event.target_type) if event.type == "edge" else event.type for event in events
    )
    assert kinds == {"node": 150, ("item", "tag"): 150, ("user", "user"): 12, ("user", "item"): 720}


def test_convert_writes_a_uniform_log(run, published, tmp_path):
    run("convert", "yelp", published, "--log", 2000, "-o", "log.jsonl.gz")
    events = list(map(parse_json, gzip.decompress((tmp_path / "log.jsonl.gz").read_bytes()).splitlines()))
    requests = {event.request_id: event for event in events if event.type == "request"}
    shown = [event for event in events if event.type == "impression"]
    assert len(requests) == len(shown) == 2000
    assert {tuple(event.probabilities) for event in shown} == {(0.04,)}
    assert len({requests[event.request_id].candidates.index(event.items[0]) for event in shown}) == 25
    assert 55 < sum(event.type == "click" for event in events) < 105
    assert [event.timestamp for event in events] == sorted(event.timestamp for event in events)
