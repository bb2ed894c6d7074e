import gzip
import json
import random
import time

import polars as pl
import pytest

from stream_hucb import Config
from stream_hucb.errors import UserError
from stream_hucb.evaluation.logs.log import Log
from stream_hucb.events import parse_event
from stream_hucb.events.fields import MAX_EVENT_BYTES
from stream_hucb.files import grids
from stream_hucb.files.history import read_history

START = 1_705_320_000_000
TEXT = f"user_id,item_id,timestamp,kind,value\nu2,7,{START + 1000},purchase,12.5\nu1,007,{START},view,1\n"
ACTS = [("u1", None, "007", START, "view", 1, None), ("u2", None, "7", START + 1000, "purchase", 12.5, None)]
FRAME = pl.read_csv(TEXT.encode(), schema_overrides={"item_id": pl.String})
SAVED = {
    "plain.csv": TEXT,
    "windows.csv": "\ufeffsep=;\r\n" + TEXT.replace(",", ";").replace(".", ",").replace("\n", ";\r\n;;;\r\n"),
    "old mac.txt": TEXT.replace("\n", "\r"),
    "colons.dat": TEXT.replace(",", "::"),
    "spaces.txt": TEXT.replace(",", " "),
    "quoted.csv": "".join(f'"{line}"\n' for line in TEXT.replace(",", '", "').splitlines()),
    "a shop's names.csv": "Customer ID,StockCode,Seen At,Event Type,Price" + TEXT[TEXT.index("\n") :],
    "shop.inter": "user_id:token,song_id:token,timestamp:float,action:token,rating:float".replace(",", "\t")
    + TEXT[TEXT.index("\n") :].replace(",", "\t"),
    "lines.jsonl": FRAME.write_ndjson(),
    "array.json": json.dumps(FRAME.to_dicts(), indent=2),
}


def test_a_table_with_no_kind_says_what_it_took_its_rows_for(tmp_path):
    orders = saved(tmp_path, f"user,sku,time\nann,hat,{START}\n")
    assert "took each row for a view (or give --column rows=purchase" in read_history(orders).reading
    assert read_history(orders, {"rows": "purchase"}).frame["kind"].to_list() == ["purchase"]
    assert read_history(orders, {"rows": "dislike"}).frame["value"].to_list() == [-1]


def saved(tmp_path, text, name="h.csv"):
    (tmp_path / name).write_bytes((gzip.compress if name.endswith(".gz") else bytes)(text.encode()))
    return tmp_path / name


def logged(*paths, **arguments):
    """The events of a log, and its health."""
    return Log(paths, **arguments).read(Config(), lambda events, health: ([e for _, e in events], health))


@pytest.mark.parametrize("ending", ["", ".gz"])
@pytest.mark.parametrize("name", SAVED)
def test_a_history_however_it_was_saved(tmp_path, name, ending):
    path = saved(tmp_path, SAVED[name], name + ending)
    history = read_history([path])
    assert (history.frame.rows(), history.rejected) == (ACTS, [])
    assert logged(path)[0] == [parse_event(row | {"type": "interaction"}) for row in history.frame.to_dicts()]


def test_parquet_and_avro(tmp_path):
    zoned = pl.from_epoch("timestamp", "ms").dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Tokyo")
    FRAME.with_columns(zoned).write_parquet(tmp_path / "zoned.parquet")
    FRAME.with_columns(pl.from_epoch("timestamp", "ms")).write_parquet(tmp_path / "plain.parquet")
    FRAME.write_avro(tmp_path / "h.avro", name="act")
    for path in tmp_path.iterdir():
        assert read_history(path).frame.rows() == ACTS


def test_it_says_how_it_read_the_columns(tmp_path):
    path = saved(tmp_path, f",Visitor,SKU,ts,Browser\n0,u,a,{START},x\n")
    reading = "read Visitor as user_id, SKU as item_id, ts as timestamp; left out Browser."
    assert read_history(path, {"rows": "view"}).reading == f"{path}: {reading}"


def test_files_are_merged_by_time_and_ties_keep_their_order(tmp_path):
    saved(tmp_path, "user,item,time\nu,c,9\nu,b,5\nu,a,5\n", "1.csv")
    saved(tmp_path, "session,item,time\ns,d,7\n", "2.csv")
    assert read_history(tmp_path).frame["item_id"].to_list() == ["b", "a", "d", "c"]


def test_without_times_it_is_as_old_as_its_import_and_keeps_its_order(tmp_path):
    frame = read_history(saved(tmp_path, "user,item\nu,b\nu,a\nu,b\n")).frame
    assert frame["item_id"].to_list() == ["b", "a", "b"]
    assert frame["timestamp"].n_unique() == 3
    assert 0 < time.time() * 1000 - frame["timestamp"][0] < 600_000


def test_rows_of_nobody_are_not_one_user(tmp_path):
    frame = read_history(saved(tmp_path, "user,item\nNULL,a\n\\N,b\nguest,c\nu,d\n")).frame
    assert frame["user_id"].to_list() == [None, None, None, "u"]
    assert frame["session_id"].drop_nulls().n_unique() == 3


def test_a_dislike_with_no_value_is_a_rejection(tmp_path):
    frame = read_history(saved(tmp_path, "user,item,action\nu,a,like\nu,b,dislike\nu,c,\n")).frame
    assert frame.select("kind", "value").rows() == [("like", 1), ("dislike", -1), ("view", 1)]


def test_files_that_were_joined_with_their_headers(tmp_path):
    history = read_history(saved(tmp_path, "\ufeffuser,item\nu,a\n" * 2))
    assert (history.frame["item_id"].to_list(), history.rejected) == (["a", "a"], [])


def test_a_file_with_no_header_is_read_by_numbers(tmp_path):
    path = saved(tmp_path, "1::7::5::978300760\n2::8::3::978300761\n")
    with pytest.raises(UserError, match=r"--column item_id=NAME \(in a file with no header, give its number"):
        read_history(path)
    columns = {"user_id": "1", "item_id": "2", "value": "3", "timestamp": "4"}
    assert read_history(path, columns).frame.row(0) == ("1", None, "7", 978300760000, "view", 5, None)


def test_bad_rows_are_named_by_their_line(tmp_path, monkeypatch):
    monkeypatch.setattr(grids, "_BLOCK_CHARACTERS", 10)
    text = 'user,item,note\n\nu,a,"two\nlines\nor three"\nu,,x\nu,b\nu,a|b,x\nu,c,5" tall\n'
    history = read_history(saved(tmp_path, text))
    assert history.frame["item_id"].to_list() == ["a", "c"]
    assert [(each.source.rpartition(":")[2], each.detail) for each in history.rejected] == [
        ("6", "item: '' has no value"),
        ("7", "the row has 2 cells, but the first row has 3"),
        ("8", "item: 'a|b' holds several items: give each a row of its own"),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "the file is empty"),
        ("user,item\n", "holds no interactions"),
        ("item,time\na,5\n", "--column user_id=NAME"),
        ("Sales\nuser,item\nu,a\n", "remove any title"),
        (
            "user,item,bought\nu,a,1\nu,b,0\n",
            "--column reward=bought; if every row counts, --column reward=none",
        ),
        (
            "user,item,paid,sent\nu,a,2024-01-15,2024-01-16\n",
            "--column timestamp=paid or --column timestamp=sent",
        ),
        ("PK\x03\x04", "is a workbook"),
        ("user,item\nu,a\nu," + "x" * 6 * MAX_EVENT_BYTES, "h.csv:3: an event or a row may have at most"),
    ],
    ids=range(8),
)
def test_what_is_unclear_stops_with_its_cause(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        read_history(saved(tmp_path, text))


@pytest.mark.parametrize(
    ("text", "columns", "types"),
    [
        ("user,item,click\nu,a,1\nu,b,1\n", {}, {"interaction"}),
        ("user,item,click\nu,a,1\nu,b,\n", {}, {"impression", "click"}),
        ("user,item,click,prob\nu,a,1,0.5\n", {}, {"impression", "click"}),
        ("user,item,bought\nu,a,1\nu,b,0\n", {"reward": "bought"}, {"impression", "click"}),
        ("user,item,on_phone\nu,a,1\nu,b,0\n", {"reward": "none"}, {"interaction"}),
        ("user_id,friend_id\n1,2\n", {}, {"edge"}),
        ("item_id,tag\n1,rock\n", {}, {"edge"}),
    ],
)
def test_a_log_tells_a_history_from_shown_items_and_from_edges(tmp_path, text, columns, types):
    assert {event.type for event in logged(saved(tmp_path, text), columns=columns)[0]} == types


def test_interactions_stand_among_a_logs_other_events_by_time(tmp_path):
    act = {"type": "interaction", "session_id": "s", "item_id": "x", "timestamp": START + 1}
    shown = {
        "type": "impression",
        "request_id": "r",
        "items": ["y"],
        "timestamp": START + 2,
        "surface": "home",
    }
    events, _ = logged(saved(tmp_path, TEXT), saved(tmp_path, f"{json.dumps(shown)}\n{json.dumps(act)}", "e"))
    assert [event.timestamp - START for event in events] == [0, 1, 2, 1000]
    assert events[1:3] == [parse_event(act), parse_event(shown)]


def slots(tmp_path, rows, header="request_id,user_id,item_id,click"):
    events, _ = logged(saved(tmp_path, "\n".join([header, *rows])))
    shown = [(e.request_id, e.positions[0], e.items[0]) for e in events if e.type == "impression"]
    return sorted(shown), sorted((e.request_id, e.item_id) for e in events if e.type == "click")


@pytest.mark.parametrize("seed", range(5))
def test_a_slates_rows_may_be_apart_or_repeated(tmp_path, seed):
    rng = random.Random(seed)
    slates = [[f"r{n},u,{item},{int(item == 'b')}" for item in rng.sample("abcd", 3)] for n in range(9)]
    expected, rows = slots(tmp_path, [row for slate in slates for row in slate]), []
    while waiting := [slate for slate in slates if slate]:
        row = rng.choice(waiting).pop(0)
        rows += [row[:-1] + "0", row] if rng.random() < 0.5 else [row]
    assert slots(tmp_path, rows + rng.sample(rows, 5)) == expected
    assert [position for _, position, _ in expected[0]] == [1, 2, 3] * 9


def test_slots_of_bad_rows_of_shared_request_ids_and_from_zero(tmp_path):
    assert slots(tmp_path, ["r,u,a,many", "r,u,b,0"])[0] == [("r", 2, "b")]
    assert slots(tmp_path, ["1,u,a,0", "1,v,a,0"])[0] == [("1:u", 1, "a"), ("1:v", 1, "a")]
    assert slots(tmp_path, ["r,b,0,1", "r,a,0,0"], "request,item,click,rank")[0] == [
        ("r", 1, "a"),
        ("r", 2, "b"),
    ]


def test_a_table_gives_sessions_surfaces_baskets_and_filters(tmp_path):
    row = '\tr\ts\tcart\tx|y\t{"in_stock": true}\t0\n'
    text = f"item\trequest\tsession\tsurface\trelated_to\tfilter\tclick\na{row}b{row}"
    (request, *shown), _ = logged(saved(tmp_path, text))
    assert (request.k, request.related_to, request.filter) == (2, ["x", "y"], {"in_stock": True})
    assert [(each.session_id, each.surface) for each in (request, *shown)] == [("s", "cart")] * 3


def test_what_a_log_calls_an_item_holds_for_its_edge_lists(tmp_path):
    graph = saved(tmp_path, "song_id,tag\n1,rock\n", "tags.csv")
    (edge, _), health = logged(saved(tmp_path, "user_id,song_id\nu,1\n"), graphs=[graph])
    assert (edge.source_type, edge.target_type) == ("item", "tag")
    assert f"{graph}: read song_id as item, tag." in health.notes
