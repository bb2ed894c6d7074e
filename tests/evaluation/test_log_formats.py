"""The same rounds give the same result, however they were saved."""

import gzip
import json
import random
from datetime import UTC, datetime, timedelta, timezone

import polars as pl
import pytest

from benchmarks import known_truth
from stream_hucb import Processor, parse_event
from stream_hucb.cli import main
from stream_hucb.errors import UserError
from stream_hucb.evaluation.logs import ordering
from stream_hucb.evaluation.replay import Log, replay
from stream_hucb.events import Tick, avro
from stream_hucb.feedback.ticks import with_ticks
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

ROWS = list(rows(120))
EVENTS = events_of(ROWS)
HEADER = "request_id,timestamp,user_id,item_id,probability,reward,candidates"


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return estimates(write(tmp_path_factory.mktemp("logs") / "clean.jsonl", EVENTS))


def table(header=HEADER, time=str):
    lines = [f"r{n},{time(START + n * 1000)},u,{item},{p},{reward},a|b|c|d" for n, item, p, reward in ROWS]
    return "\n".join([header, *lines, ""])


def dated(milliseconds, zone=UTC):
    return datetime.fromtimestamp(milliseconds / 1000, zone)


def dsjson():
    actions = [{"_tag": item, "j": [{"colour": "red"}]} for item in ITEMS]
    for number, item, probability, reward in ROWS:
        label = {"_label_cost": -reward, "_label_probability": probability, "_labelIndex": ITEMS.index(item)}
        time = dated(START + number * 1000).strftime("%Y-%m-%dT%H:%M:%S.0000000Z")
        yield label | {"Timestamp": time, "EventId": f"r{number}", "c": {"user_id": "u", "_multi": actions}}


JSONL = "".join(f"{json.dumps(event)}\n" for event in EVENTS)
SAVED = {
    "bom, crlf and blank lines.jsonl": "\ufeff" + JSONL.replace("\n", "\r\n\r\n"),
    "no last newline.jsonl": JSONL.rstrip(),
    "plain.csv": table(),
    "bom, crlf and blank lines.csv": "\ufeff\r\n" + table().replace("\n", "\r\n,,,,,,\r\n"),
    "other case.csv": table("Request ID,TIMESTAMP,userId,Item_Id,Propensity,Click,Candidates"),
    "semicolons and decimal commas.csv": table().replace(",", ";").replace("0.", "0,"),
    "tabs.tsv": table().replace(",", "\t"),
    "spaces.csv": table().replace(",", " , "),
    "zoned dates.csv": table(time=lambda time: dated(time, timezone(timedelta(hours=9))).isoformat()),
    "dates.csv": table(time=lambda time: dated(time).strftime("%Y-%m-%d %H:%M:%S")),
    "seconds.csv": table(time=lambda time: time // 1000),
    "microseconds.csv": table(time=lambda time: time * 1000),
    "spreadsheet days.csv": table(time=lambda time: f"{time / 86_400_000 + 25_569:.10f}"),
    "every row twice.csv": table() + table(),
    "date and time.csv": table(
        HEADER.replace("timestamp", "date,time"), lambda time: dated(time).strftime("%Y-%m-%d,%H:%M:%S")
    ),
    "postgres.csv": table()
    .replace(",1,a|", ",t,a|")
    .replace(",0,a|", ",f,a|")
    .replace("a|b|c|d", '"{a,b,c,d}"'),
    "wrapped arrays.csv": table().replace("a|b|c|d", '"{a,b,\nc,d}"'),
    "a shop's names.csv": table("impression_id,time,customer_id,sku,prob,clicked,candidates"),
    "true and false.csv": table().replace(",1,a|", ",TRUE,a|").replace(",0,a|", ",false,a|"),
    "listed candidates.csv": table().replace("a|b|c|d", "\"['a', 'b', 'c', 'd']\""),
    "no candidates.csv": table().replace(",a|b|c|d", "").replace(",candidates", ""),
    "no ids or times.csv": "".join(line.split(",", 2)[2] for line in table().splitlines(keepends=True)),
    "newest first.csv": "\n".join([HEADER, *reversed(table().splitlines()[1:])]),
    "service.json": "".join(f"{json.dumps(record)}\n" for record in dsjson()),
}


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("name", SAVED)
def test_text_files(tmp_path, clean, name, zipped):
    path = tmp_path / (f"{name}.gz" if zipped else name)
    path.write_bytes((gzip.compress if zipped else bytes)(SAVED[name].encode()))
    result = judge(path)
    assert result["policies"][0]["estimates"] == clean
    assert result["health"]["problems"] == {}


def test_avro_and_parquet(tmp_path, clean):
    with (tmp_path / "log.avro").open("wb") as file:
        avro.write_container(file, map(parse_event, EVENTS))
    frame = pl.read_csv(table().encode()).rename({"reward": "Bought"})
    frame = frame.with_columns(pl.from_epoch("timestamp", "ms"), pl.col("candidates").str.split("|"))
    frame.write_parquet(tmp_path / "log.parquet")
    assert estimates(tmp_path / "log.avro") == clean
    assert estimates(tmp_path / "log.parquet", columns={"reward": "Bought"}) == clean


def test_one_file_for_each_topic(tmp_path, clean):
    for kind in ("click", "impression", "request"):
        write(tmp_path / f"{kind}s.jsonl", [event for event in EVENTS if event["type"] == kind])
    assert estimates(tmp_path) == clean


def test_impressions_alone(tmp_path, clean):
    alone = [event | {"candidates": ITEMS, "user_id": "u"} for event in EVENTS if event["type"] != "request"]
    assert estimates(write(tmp_path / "log", alone)) == clean


@pytest.mark.parametrize("reach", [10, 1000])
def test_any_order(tmp_path, clean, monkeypatch, reach):
    monkeypatch.setattr(ordering, "_REACH", reach)
    monkeypatch.setattr(ordering, "_RUN", 100)
    assert estimates(write(tmp_path / "log", random.Random(0).sample(EVENTS, len(EVENTS)))) == clean


def test_a_timestamp_in_2099_affects_no_other_round(tmp_path, clean):
    stray = {"type": "request", "request_id": "x", "timestamp": "2099-01-01"}
    assert estimates(write(tmp_path / "log", [*EVENTS[:50], stray, *EVENTS[50:]])) == clean


def test_our_own_outputs_with_or_without_the_inputs(tmp_path):
    config = known_truth.CONFIG.changed({"policy.kind": "hucb"})
    events = known_truth.simulate("default", 2, 200, 0, config).events
    processor, outputs = Processor(config), []
    inputs = [event for event in events if event.type != "decision"]
    for event in inputs:
        tick = [Tick(timestamp=event.timestamp)] if event.type == "request" else []
        outputs += processor.process([*tick, event])
    outputs += processor.flush()
    outcomes = [output for output in outputs if output.type == "outcome"]
    expected = estimates(write(tmp_path / "log", events), config=config)
    for files in ([outcomes], [outputs], [inputs, outputs], [outputs, inputs]):
        result = judge(*(write(tmp_path / str(n), file) for n, file in enumerate(files)), config=config)
        assert result["policies"][0]["estimates"] == expected
        assert result["health"]["problems"] == {}


def test_slates_as_rows_and_as_decision_service_slots(tmp_path):
    events = known_truth.simulate("skewed", 2, 100, 0).events
    events = [event.model_copy(update={"user_id": None}) for event in events]  # the other two name no users
    clicks = {(event.request_id, event.item_id) for event in events if event.type == "click"}
    lines, records = ["request_id,timestamp,position,item_id,probability,click"], []
    for shown in (event for event in events if event.type == "impression"):
        slots = [
            (i, p, int((shown.request_id, i) in clicks))
            for i, p in zip(shown.items, shown.probabilities, strict=True)
        ]
        lines += [
            f"{shown.request_id},{shown.timestamp},{n},{i},{p},{r}" for n, (i, p, r) in enumerate(slots, 1)
        ]
        outcomes = [{"_a": [ITEMS.index(i)], "_p": [p], "_label_cost": -r} for i, p, r in slots]
        actions = {"_multi": [{"i": {"id": item}} for item in ITEMS]}
        records.append({"Timestamp": shown.timestamp, "c": actions, "_outcomes": outcomes})
    (tmp_path / "log.csv").write_text("\n".join(lines))
    expected = estimates(write(tmp_path / "log", events))
    assert estimates(tmp_path / "log.csv") == expected
    assert estimates(write(tmp_path / "service", records), format="dsjson") == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (table(time=lambda _: "1.8E+12"), r"log.csv:2: timestamp: '1.8E\+12' is not a time"),
        (table(time=lambda _: "01/02/2024"), r"log.csv:2: '01/02/2024' may .* --column dates=dmy"),
        (table(HEADER.replace("reward", "bought")), r"log.csv:1: no reward column. .* --column reward=NAME"),
        (table(HEADER.replace("user_id", "reward")), r"log.csv:1: two columns are named 'reward'"),
        ("My export\n" + table(), r"log.csv:1: no item_id column.*'My export'"),
        (table().replace("r7,", '"r7,'), r"log.csv:9: not valid CSV"),
        ("item,click,position\na,1,1.5\n", r"log.csv:2: position: '1.5' is not a whole number"),
        (table().replace("r7,", "é,").encode("latin-1"), r"log.csv:9: not UTF-8"),
        (table().encode("utf-16"), r"log.csv:1: the file is UTF-16"),
        (gzip.compress(table().encode())[:-20], r"log.csv: the gzip file is cut short"),
        (b"PAR1 and no more", r"log.csv: the Parquet file cannot be read"),
        (b"Obj\x01 and no more", r"log.csv:1: the Avro file is cut short or damaged"),
    ],
    ids=range(12),
)
def test_an_unreadable_file_is_named_with_its_line_and_cause(tmp_path, text, message):
    (tmp_path / "log.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    with pytest.raises(UserError, match=message):
        judge(tmp_path / "log.csv")


@pytest.mark.parametrize(
    "row",
    [
        "x,1,u,a,0,1,a",
        "x,1,u,a,1.2,1,a",
        "x,1,u,a,0.5,many,a",
        "x,1,u",
        'x,1,u,a,0.5,"1,0,0",a',
        "x,1,u,a,0.5,1,[a",
    ],
)
def test_a_bad_row_is_skipped_whole_and_counted(tmp_path, clean, row):
    (tmp_path / "log.csv").write_text(table() + row)
    result = judge(tmp_path / "log.csv")
    assert result["policies"][0]["estimates"] == clean
    assert result["health"]["problems"] == {"invalid": 1}
    assert "log.csv:122: " in result["health"]["examples"][0]


@pytest.mark.parametrize(
    "change",
    [
        {"_labelIndex": 9},
        {"_labelIndex": "x"},
        {"c": 1},
        {"_label_probability": 0},
        {"_label_cost": None},
        {"_outcomes": []},
    ],
)
def test_a_bad_decision_service_record_is_skipped_and_counted(tmp_path, clean, change):
    records = list(dsjson())
    result = judge(write(tmp_path / "log", [*records, records[0] | {"EventId": "x"} | change]))
    assert result["policies"][0]["estimates"] == clean
    assert result["health"]["problems"] == {"invalid": 1}


def test_open_bandit(data_dir):
    result = judge(data_dir / "open-bandit/bts/all", kinds=["random"], format="obd")
    [found] = result["policies"]
    assert found["estimates"]["ips"]["value"] == pytest.approx(0.0023596, abs=5e-8)
    assert (found["rounds"], found["verdict"]) == (10_000, "cannot tell")
    assert "only 42 clicks" in found["reason"]


@pytest.mark.parametrize(
    ("name", "rounds"), [("cb_simple", 1), ("cb_simple_pdrop", 1), ("ccb_data", 59), ("dsjson_cb", 23)]
)
def test_decision_service_samples(data_dir, name, rounds):
    config = CONFIG.changed({"policy.feature_dimensions": 8, "policy.meta_paths": ["user>item>roast>item"]})
    result = judge(data_dir / f"dsjson/{name}.json", kinds=["hucb"], config=config)
    assert result["policies"][0]["rounds"] == rounds
    assert result["health"]["problems"] == {}
    assert result["health"].get("edges", 0) == (4 if rounds > 1 else 0)


def test_a_row_of_totals_adds_no_candidate(tmp_path, clean):
    (tmp_path / "log.csv").write_text(SAVED["no candidates.csv"] + ",,,Total,30,25\n")
    assert estimates(tmp_path / "log.csv") == clean


def test_an_export_counts_a_late_click_once(tmp_path):
    late = {"type": "click", "request_id": "r0", "item_id": "a", "timestamp": START + 900_000}
    listed = {"type": "rejected", "reason": "late_click", "detail": "", "original": json.dumps(late)}
    log = write(tmp_path / "log", [event | {"journal_position": 1} for event in [*EVENTS, late, listed]])
    assert judge(log)["health"]["problems"] == {"late_click": 1}


def test_a_bad_cell_is_named_with_its_column_and_value(tmp_path):
    (tmp_path / "log.csv").write_text("item,click,Propensity\na,1,half\n")
    with pytest.raises(UserError, match=r"log.csv:2: Propensity: 'half' is not a number"):
        judge(tmp_path / "log.csv")


def test_a_missing_file_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.argv", ["stream-hucb", "replay", str(tmp_path / "gone.csv")])
    with pytest.raises(SystemExit) as stop:
        main()
    assert stop.value.code == f"error: {tmp_path / 'gone.csv'}: No such file or directory"


def test_ids_that_a_data_frame_wrote_as_floats(tmp_path):
    for name, suffix in [("whole.csv", ""), ("float.csv", ".0")]:
        lines = [f"{ITEMS.index(item)}{suffix},{p},{reward},0|1|2|3" for _, item, p, reward in ROWS]
        (tmp_path / name).write_text("\n".join(["item,prob,click,candidates", *lines]))
    assert estimates(tmp_path / "float.csv") == estimates(tmp_path / "whole.csv")


@pytest.mark.parametrize("listed", ["1.0|2.0", '"{1.0,2.0}"', "\"['1.0', '2.0']\"", '"[1.0, 2.0]"'])
def test_an_item_meets_its_candidates_in_any_form_of_list(tmp_path, listed):
    (tmp_path / "log.csv").write_text(f"item,prob,click,candidates\n1.0,0.5,1,{listed}\n")
    assert judge(tmp_path / "log.csv")["policies"][0]["estimates"]["ips"]["value"] == 1


def test_the_result_says_how_columns_were_read_if_some_are_left_over(tmp_path):
    (tmp_path / "log.csv").write_text("action,click,prob,Person\na,1,0.5,u\n")
    note = judge(tmp_path / "log.csv")["health"]["notes"][0]
    assert "read action as item_id" in note
    assert note.endswith("found no request_id or user_id; left out Person.")


def test_items_outside_their_candidates_are_counted_and_named(tmp_path):
    (tmp_path / "log.csv").write_text(table().replace("a|b|c|d", "A|b|c|d"))
    health = judge(tmp_path / "log.csv")["health"]
    assert health["unlisted"] == sum(item == "a" for _, item, _, _ in ROWS)
    assert "showed 'a', which is not among its candidates, such as 'A'" in health["notes"][-1]


def test_decisions_with_no_outcome_yet_are_not_taken_as_unclicked(tmp_path):
    config = CONFIG.changed({"feedback.shown_on": "decision"})
    events = [event for number in range(20) for event in one_round(number, "a", None, 1, ["a"])]
    inputs = (parse_event(event) for event in events if event["type"] != "impression")
    outputs = Processor(config).process(with_ticks(inputs, 5))
    closed = sum(output.type == "outcome" for output in outputs)
    result = judge(write(tmp_path / "log", outputs), config=config)
    assert 0 < result["health"]["never_shown"] == 20 - closed
    assert (result["policies"][0]["rounds"], result["logged"]["value"]) == (closed, 1)


def test_a_folders_notes_and_a_comment_line_cost_no_round(tmp_path, clean):
    (tmp_path / "LICENSE").write_text("All rights reserved")
    (tmp_path / "service.json").write_text("# exported on Monday\n" + SAVED["service.json"])
    result = replay(Log(str(tmp_path)), CONFIG.changed({"policy.kind": "popularity"})).to_json()
    assert result["policies"][0]["estimates"] == clean


def test_a_decision_service_slot_that_allows_only_some_actions(tmp_path):
    def read(*slots):
        outcomes = [{"_a": [index], "_p": [0.5], "_label_cost": 0} for index in (1, 2)]
        shared = {"_multi": [{"_tag": item} for item in ITEMS], "_slots": slots}
        log = Log(write(tmp_path / "log", [{"c": shared, "_outcomes": outcomes}]))
        return log.read(CONFIG, lambda events, health: (next(events)[1], health.notes))

    shown, notes = read({"_inc": [1, 2]}, {"_inc": [2, 1]})
    assert (shown.candidates, shown.probabilities, notes) == (["b", "c"], [0.5, 0.5], [])
    shown, notes = read({"_inc": [1, 2]}, {})
    assert (shown.candidates, shown.probabilities) == (ITEMS, None)
    assert "cannot be judged" in notes[0]


def test_a_service_that_dropped_most_unrewarded_records_does_not_look_better_for_it(tmp_path):
    record = {"_label_probability": 1, "_labelIndex": 0, "c": {"_multi": [{"_tag": "a"}]}}
    kept = [record | {"_label_cost": -1}, record | {"_label_cost": 0, "pdrop": 0.75}] * 1000
    assert judge(write(tmp_path / "log", kept))["logged"]["value"] == pytest.approx(0.2, abs=0.03)
