import itertools
import json
import tracemalloc
from collections import defaultdict

import numpy as np
import pytest

from benchmarks import known_truth
from stream_hucb import Config, Processor, parse_event
from stream_hucb.errors import UserError
from stream_hucb.evaluation.replay import Log, replay, warm
from stream_hucb.policies.baselines import Random
from tests.evaluation.replay_logs import (
    CONFIG,
    ITEMS,
    START,
    estimates,
    events_of,
    judge,
    one_round,
    rows,
    write,
)


class FirstListed(Random):
    """Prefers candidates in the order given."""

    def score(self, query):
        return -np.arange(len(query.items), dtype=float)[None], np.ones(1)


class Taught(Random):
    """Knows only its lessons: it prefers the item whose mean reward in them is highest."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.rewards = defaultdict(list)

    def score(self, query):
        return np.array([[np.mean(self.rewards.get(item, 0)) for item in query.items.tolist()]]), np.ones(1)

    def learn(self, lesson):
        for item, reward in zip(lesson.items, lesson.rewards, strict=True):
            self.rewards[item].append(reward)

    def path_weights(self, user):
        return {self.graph.items.names[item]: len(rewards) for item, rewards in self.rewards.items()}


FIRST_LISTED = {"policy.custom": f"{__name__}:FirstListed"}
TAUGHT = CONFIG.changed({"policy.kind": "custom", "policy.custom": f"{__name__}:Taught"})


def request_for(user="u", candidates=ITEMS):
    keys = {"request_id": "new", "timestamp": START, "user_id": user, "candidates": candidates}
    return parse_event({"type": "request", **keys})


def test_verdicts_in_one_pass_are_those_of_separate_passes(tmp_path):
    log = write(tmp_path / "log", events_of(rows(2000, (0.1, 0.1, 0.3, 0.5))))
    together = judge(log, kinds=["popularity", "random"])["policies"]
    assert [each["verdict"] for each in together] == ["better", "worse"]
    assert together[1] == judge(log, kinds=["random"])["policies"][0]
    assert together[1]["estimates"]["ips"]["low"] < 0.3 < together[1]["estimates"]["ips"]["high"] < 0.4


def test_undated_edges_that_were_made_from_the_clicks_are_refused(tmp_path):
    rounds = list(rows(200))
    events = [event for row in rounds for event in one_round(*row, user=f"u{row[0]}")]
    log, edges = write(tmp_path / "log", events), tmp_path / "edges.csv"

    def write_edges(chosen):
        edges.write_text("user_id,item_id\n" + "".join(f"u{n},{item}\n" for n, item, _, _ in chosen))

    write_edges(row for row in rounds if row[-1])
    with pytest.raises(UserError, match="foretell this log's clicks"):
        judge(log, graphs=[edges])
    write_edges(rounds[::3])
    assert judge(log, graphs=[edges])["policies"][0]["rounds"] == 200


def test_the_rows_of_one_moments_slates_may_be_mixed(tmp_path):
    slots = [(slate, item, int(item == "b")) for slate in range(4) for item in "ab"]
    results = []
    for order in (slots, slots[::2] + slots[1::2]):
        lines = "".join(f"r{slate},u{slate},{item},{click},0.5,{START}\n" for slate, item, click in order)
        (table := tmp_path / "log.csv").write_text(f"request,user,item,click,probability,timestamp\n{lines}")
        results.append(estimates(table))
    assert results[0] == results[1]


def test_a_second_process_changes_nothing(tmp_path):
    log = Log([write(tmp_path / "log", events_of(rows(50)))])
    policies = {kind: CONFIG.changed({"policy.kind": kind}) for kind in ("popularity", "random")}
    assert replay(log, CONFIG, policies, jobs=2).to_json() == replay(log, CONFIG, policies).to_json()


@pytest.mark.parametrize("marginal", [False, True])
def test_over_every_slate_each_estimator_expects_the_truth(tmp_path, marginal):
    """3 items in 2 slots. Each slate is logged in proportion to its probability."""
    first, worth = {"a": 0.5, "b": 0.25, "c": 0.25}, {"a": 0.9, "b": 0.5, "c": 0.2}
    slates = {(x, y): first[x] / 2 for x, y in itertools.permutations("abc", 2)}
    second = {item: sum(chance for slate, chance in slates.items() if slate[1] == item) for item in "abc"}
    events = []
    for number, (x, y) in enumerate(
        [s for s, chance in slates.items() for _ in range(int(chance * 8))] * 250
    ):
        keys = {"request_id": number, "timestamp": START + number}
        chances = {"marginal_probabilities": [first[x], second[y]]}
        chances |= {} if marginal else {"probabilities": [first[x], 0.5]}
        events.append({"type": "impression", **keys, "items": [x, y], "candidates": list("cba"), **chances})
        events.append({"type": "click", **keys, "item_id": x, "reward": worth[x]})
        events.append({"type": "click", **keys, "item_id": y, "reward": worth[y] / 2})
    config = CONFIG.changed(FIRST_LISTED | {"policy.exploration": 0.3})
    own = {
        "cb": 0.8 * 0.85,
        "ca": 0.8 * 0.15,
        "bc": 0.1 * 0.85,
        "ba": 0.1 * 0.15,
        "ac": 0.1 * 0.85,
        "ab": 0.1 * 0.15,
    }
    truth = sum(chance * (worth[x] + worth[y] / 2) for (x, y), chance in own.items())
    found = estimates(write(tmp_path / "log", events), kinds=["custom"], config=config)
    exact = [] if marginal else ["ips", "snips", "prefix_ips", "slate_ips"]
    if not marginal:
        # An item that the log has in the top slot is credited with what it earned there.
        assert truth < found.pop("ceiling")["value"] < 1.35 * truth
    assert {"replay", "ips", "snips", "dr", "position_ips", *exact} == set(found)
    for name, estimate in found.items():
        tolerance = 1e-9 if name in exact else 0.05 if name == "replay" else 0.01  # the others draw, or learn
        assert estimate["value"] == pytest.approx(truth, abs=tolerance), name


@pytest.mark.parametrize(
    ("logger", "kind", "k"),
    [("uniform", "hucb", 1), ("uniform", "popularity", 2), ("skewed", "popularity", 1)],
)
def test_online_agrees_with_the_closed_loop(tmp_path, logger, kind, k):
    rounds, kept = 6000, {"uniform": 1 / 4, "skewed": 1 / 10}[logger] / (3 if k == 2 else 1)
    # Exploration keeps one run of learning close to the next.
    config = known_truth.CONFIG.changed({"policy.kind": kind, "policy.exploration": 0.4})
    log = write(tmp_path / "log", known_truth.simulate(logger, k, rounds, 1).events)
    [found] = judge(log, kinds=[kind], config=config, mode="online")["policies"]
    assert found["effective_sample_size"] == pytest.approx(rounds * kept, rel=0.15)
    same_delay = config.changed({"feedback.window_seconds": 20 * kept})
    closed_loop = known_truth.simulate("default", k, round(rounds * kept), 0, same_delay).truth
    assert found["estimates"]["replay"]["low"] < closed_loop < found["estimates"]["replay"]["high"]


def test_the_loggers_own_seed_does_not_bias_the_matches(tmp_path):
    config = known_truth.CONFIG.changed({"policy.kind": "random"})
    log = write(tmp_path / "log", known_truth.simulate("default", 1, 1000, 0, config).events)
    [found] = judge(log, kinds=["random"], config=config, mode="online")["policies"]
    assert 200 < found["effective_sample_size"] < 300


def test_the_policy_that_wrote_a_log_has_every_weight_one(tmp_path):
    simulated = known_truth.simulate(
        "default", 2, 400, 0, known_truth.CONFIG.changed({"policy.kind": "hucb"})
    )
    result = judge(write(tmp_path / "log", simulated.events), kinds=["hucb"], config=known_truth.CONFIG)
    assert result["policies"][0]["effective_sample_size"] == pytest.approx(400)
    assert result["policies"][0]["estimates"]["ips"]["value"] == pytest.approx(simulated.clicks / 400)


def test_a_click_counts_at_once_but_teaches_only_when_its_window_closes(tmp_path):
    log = write(tmp_path / "log", events_of(rows(300)))
    slow = TAUGHT.changed({"feedback.window_seconds": 600})
    result = judge(log, kinds=["custom", "popularity", "random"], config=slow)
    unlearned, counting, random = (each["estimates"] for each in result["policies"])
    assert "learned little" in result["health"]["notes"][0]
    assert unlearned["ips"] == pytest.approx(random["ips"])
    for knowing in (counting, estimates(log, kinds=["custom"], config=TAUGHT)):
        assert knowing["snips"]["value"] > random["snips"]["value"] + 0.2


@pytest.mark.parametrize("layout", ["own file", "first in the log", "behind a tick"])
def test_no_graph_event_comes_from_the_future(tmp_path, layout):
    events = events_of((number, "d", 0.25, 1) for number in range(100))
    gone = {"type": "node", "node_type": "item", "node_id": "d", "deleted": True, "timestamp": START + 39_500}
    files = {
        "own file": [events, [gone]],
        "first in the log": [[gone, *events]],
        "behind a tick": [
            [
                *events[:120],
                {"type": "tick", "timestamp": START + 39_500},
                gone | {"timestamp": 0},
                *events[120:],
            ]
        ],
    }[layout]
    paths = [write(tmp_path / str(number), file) for number, file in enumerate(files)]
    assert estimates(*paths, kinds=["random"])["ips"]["value"] == pytest.approx(0.4)


def test_the_logs_health_is_counted(tmp_path):
    events = events_of((number, "a", 0.25, 1) for number in range(20))
    events += one_round(20, "a", 0.25, 1, click_after=9000) + one_round(21, "a", 0.25, 0)[:1]
    events += one_round(22, "a", 0.25, 1)[2:] + events[:3]
    events += [one_round(30 + n, "a", bad, 0)[1] for n, bad in enumerate([0, -0.1, 1.2])]
    result = judge(write(tmp_path / "log", events))
    wanted = {"rounds": 21, "joined": 20, "late": 1, "orphan": 1, "rejected": 3, "never_shown": 1}
    assert {name: result["health"][name] for name in wanted} == wanted
    assert result["logged"]["value"] == pytest.approx(20 / 21)
    assert f"log:{len(events)}: probabilities.0" in result["health"]["examples"][2]


def test_a_log_without_probabilities_cannot_answer_but_warms(tmp_path):
    rounds = list(rows(400, [0.25] * 4))
    log = write(tmp_path / "log", events_of((n, item, None, reward) for n, item, _, reward in rounds))
    [found] = judge(log)["policies"]
    assert found["estimates"] == {}
    assert found["reason"].startswith("This log cannot answer: it has no probabilities")
    assert estimates(log, uniform=True) == estimates(write(tmp_path / "stated", events_of(rounds)))
    processor, _ = warm(Log([log]), CONFIG.changed({"policy.kind": "popularity"}))
    restored = Processor.restore(processor.snapshot())
    assert restored.probabilities(request_for())["d"] > 0.9
    assert (restored.open_windows, restored.position) == (0, 0)


def test_a_deterministic_log_answers_only_for_its_own_policy(tmp_path):
    log = write(tmp_path / "log", events_of((number, "a", 1.0, number % 2) for number in range(500)))
    other, same = judge(log, kinds=["random", "custom"], config=CONFIG.changed(FIRST_LISTED))["policies"]
    assert other["estimates"] == {}
    assert other["reason"].startswith("This log cannot answer: the logged policy was deterministic")
    assert same["estimates"]["snips"]["value"] == pytest.approx(0.5)


def test_slots_that_stayed_out_of_sight_count_as_unclicked(tmp_path):
    config = known_truth.CONFIG.changed({"policy.kind": "random"})
    events = known_truth.simulate("default", 2, 300, 0, config).events
    clicked = {event.request_id: event.item_id for event in events if event.type == "click"}
    seen = [
        event.model_copy(update={"items": event.items[:1]})
        if event.type == "impression" and clicked.get(event.request_id) == event.items[0]
        else event
        for event in events
    ]
    whole, cut = (estimates(write(tmp_path / "log", each), config=config) for each in (events, seen))
    assert cut == whole


def test_an_empty_or_unshown_log_names_the_cause(tmp_path):
    with pytest.raises(UserError, match="no impressions, outcomes or rows"):
        judge(write(tmp_path / "log", []))
    events = known_truth.simulate("default", 1, 50, 0).events
    log = write(tmp_path / "log", [event for event in events if event.type != "impression"])
    with pytest.raises(UserError, match="shown_on"):
        judge(log)
    on_decision = estimates(log, config=CONFIG.changed({"feedback.shown_on": "decision"}))
    assert on_decision == estimates(write(tmp_path / "shown", events))


def test_item_features_reach_the_policy_or_are_reported(tmp_path):
    features = {item: [float(item == "d"), float(item != "d")] for item in ITEMS}
    events = [e | {"item_features": features} if e["type"] == "request" else e for e in events_of(rows(600))]
    log = write(tmp_path / "log", events)
    config = CONFIG.changed({"policy.feature_dimensions": 2, "policy.hucb.alpha_theta": 1})
    assert estimates(log, kinds=["linucb"], config=config)["snips"]["value"] > 0.6
    assert "feature_dimensions is 0" in json.dumps(judge(log)["health"]["examples"])


def test_memory_does_not_grow_with_the_log(tmp_path):
    config, peaks = Config.model_validate({"feedback": {"window_seconds": 5, "closed_seconds": 5}}), []
    for count in (10, 2500, 7500):
        log = write(tmp_path / "log", events_of(rows(count)))
        tracemalloc.start()
        judge(log, kinds=["random"], config=config)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.2 * peaks[1]


@pytest.mark.parametrize("returns", [False, True])
def test_a_round_is_not_learned_once_its_user_was_deleted(tmp_path, returns):
    node = {"type": "node", "node_type": "user", "node_id": "u"}
    changes = [node | {"timestamp": START + 1000, "deleted": True}, node | {"timestamp": START + 2000}]
    events = [*one_round(0, "a", 0.5, 1), *changes[: 1 + returns], *one_round(3, "b", 0.5, 0)]
    processor, _ = warm(Log([write(tmp_path / "log.jsonl", events)]), TAUGHT)
    assert processor.path_weights() == ({"b": 1} if returns else {})
    assert processor.history("u") == []


def test_a_policy_cannot_have_windows_of_its_own(tmp_path):
    with pytest.raises(UserError, match=r"set feedback\.window_seconds with -c"):
        replay(Log([tmp_path]), Config(), {"quick": Config().changed({"feedback.window_seconds": 5})})
