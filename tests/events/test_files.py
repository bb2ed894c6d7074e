import gzip
import io
import os

import pytest

from stream_hucb import Config
from stream_hucb.errors import UserError
from stream_hucb.files import sources
from stream_hucb.files.event_files import read_events

TICK = b'{"type": "tick", "timestamp": 1}\n'


def read(source, config=None):
    return list(read_events(source, config or Config()))


def edges(source):
    return [(e.source_type, e.source_id, e.target_type, e.target_id, e.weight) for e in read(source)]


def test_a_line_is_given_before_the_next_is_written():
    reading, writing = os.pipe()
    with open(reading, "rb") as stream, open(writing, "wb", buffering=0) as writer:
        writer.write(TICK)
        assert next(read_events(stream, Config())).timestamp == 1


def test_rejections_name_their_line_and_outputs_are_passed_over(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "MAX_LINE_BYTES", 100)
    lines = [b"\n", b"{\n", b"[1]\n", b'{"type": "decision"}\n', b"x" * 350 + b"\n", b'{"type": []}\n', TICK]
    (tmp_path / "in.jsonl.gz").write_bytes(gzip.compress(b"".join(lines)))
    *rejected, tick = read(tmp_path / "in.jsonl.gz")
    found = [(each.reason, each.source.rpartition(":")[2]) for each in rejected]
    assert found == [("undecodable", "2"), ("invalid", "3"), ("too_large", "5"), ("invalid", "6")]
    assert tick.timestamp == 1


def test_inputs_map_records():
    rule = {"type": "click", "fields": {"request_id": "r", "item_id": "sku", "timestamp": "at"}}
    [click] = read(io.BytesIO(b'{"r": 1, "sku": "a", "at": 5}'), Config.model_validate({"inputs": [rule]}))
    assert (click.request_id, click.item_id, click.timestamp) == ("1", "a", 5)


@pytest.mark.parametrize(
    ("prefix", "text"),
    [
        ("", "source_type,source_id,target_type,target_id,weight\nitem,007,tag,rock,0.5\n"),
        ("", "\ufeffItem ID;Tag ID;Weight\r\n\r\n007;rock;0,5\r\n"),
        ("", "note,item_id,tag_id,weight\nx,007,rock,0.5\n"),
        ("", "sep=;\nitem;tag;weight\n007;rock;0.5\n"),
        ("", ",item,tag,weight\n0,007,rock,0.5\n"),
        ("", "itemID\ttagID\tweight\n007\trock\t0.5"),
        ("item:tag=", "007\trock\t0.5\n"),
        ("item:tag=", "artistID,genreID,weight\n007,rock,0.5\n"),
        ("item:tag=", "user_id,item_id,tag,weight\nu,007,rock,0.5\n"),
        ("item:tag=", "tag,sku,weight\nrock,007,0.5\n"),
        ("item:tag=", "sku,label,weight\n007,rock,0.5\n"),
        ("item:tag=", "title,movieId,tag,weight,timestamp\nx,007,rock,0.5,1445714994\n"),
        ("item:tag=", "source,target,weight\n007,rock,0.5\n"),
    ],
)
def test_edge_lists(tmp_path, prefix, text):
    (tmp_path / "edges.csv").write_text(text, newline="")
    assert edges(f"{prefix}{tmp_path / 'edges.csv'}") == [("item", "007", "tag", "rock", 0.5)]


@pytest.mark.parametrize("header", ["user,user", "userID,friendID", "user_id_1,user_id_2"])
def test_friend_lists(tmp_path, header):
    (tmp_path / "edges.csv").write_text(f"{header}\n1,2\n")
    assert edges(tmp_path / "edges.csv") == [("user", "1", "user", "2", 1)]


@pytest.mark.parametrize(
    "text", ["1,2\n3,4\n", "u1,i1\nu2,i2\n", "source,target\n1,2\n", "left,,right\nitem,tag,weight\n"]
)
def test_an_edge_list_without_node_types_is_refused(tmp_path, text):
    (tmp_path / "edges.csv").write_text(text)
    with pytest.raises(UserError, match=r"edges.csv:1: .* item:tag=FILE"):
        read(tmp_path / "edges.csv")


def test_columns_that_leave_a_choice_are_refused(tmp_path):
    (tmp_path / "edges.csv").write_text("userId,movieId,tag\n1,2,rock\n")
    with pytest.raises(UserError, match=r"edges.csv:1: it is not clear .* name them item_id"):
        read(f"item:tag={tmp_path / 'edges.csv'}")


def test_ids_that_a_data_frame_wrote_as_floats(tmp_path):
    (tmp_path / "edges.csv").write_text("item,tag\n7.0,web 2.0\n")
    assert edges(tmp_path / "edges.csv") == [("item", "7", "tag", "web 2.0", 1)]


@pytest.mark.parametrize("title", ["Tags", "Tags,,"])
def test_a_title_above_the_header_is_refused(tmp_path, title):
    (tmp_path / "edges.csv").write_text(f"{title}\nitem,tag,weight\n1,rock,2\n")
    with pytest.raises(UserError, match=r"edges.csv:1: .* remove any title"):
        read(f"item:tag={tmp_path / 'edges.csv'}")
