import gzip
import io
import os

import fastavro
import pytest

from stream_hucb import Config
from stream_hucb.errors import UserError
from stream_hucb.events.fields import MAX_EVENT_BYTES
from stream_hucb.files.event_files import read_events, read_records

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


def test_rejections_name_their_line_and_outputs_are_passed_over(tmp_path):
    long = b"x" * 3 * MAX_EVENT_BYTES + b"\n"
    lines = [b"\n", b"{\n", b"[1]\n", b'{"type": "decision"}\n', long, b'{"type": []}\n', TICK]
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
        ("", "item_id,tag,weight,note\n007,rock,0.5,x\n"),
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


@pytest.mark.parametrize("text", ["1,2\n3,4\n", "u1,i1\nu2,i2\n", "source,target\n1,2\n"])
def test_an_edge_list_without_node_types_is_refused(tmp_path, text):
    (tmp_path / "edges.csv").write_text(text)
    with pytest.raises(UserError, match=r"edges.csv:1: .* item:tag=FILE"):
        read(tmp_path / "edges.csv")


def test_columns_that_leave_a_choice_are_refused(tmp_path):
    (tmp_path / "edges.csv").write_text("userId,songId,tag\n1,2,rock\n")
    with pytest.raises(UserError, match=r"edges.csv:1: it is not clear .* name them with .*source_id=NAME"):
        read(f"item:tag={tmp_path / 'edges.csv'}")


def test_ids_that_a_data_frame_wrote_as_floats(tmp_path):
    (tmp_path / "edges.csv").write_text("item,tag\n7.0,web 2.0\n")
    assert edges(tmp_path / "edges.csv") == [("item", "7", "tag", "web 2.0", 1)]


@pytest.mark.parametrize("title", ["Tags", "Tags,,"])
def test_a_title_above_the_header_is_refused(tmp_path, title):
    (tmp_path / "edges.csv").write_text(f"{title}\nitem,tag,weight\n1,rock,2\n")
    with pytest.raises(UserError, match=r"edges.csv:1: .* remove any title"):
        read(f"item:tag={tmp_path / 'edges.csv'}")


def listed(tmp_path, text, prefix="item:tag=", hints=""):
    (tmp_path / "edges.csv").write_text(text)
    return [edge[1::2] for edge in edges(f"{prefix}{tmp_path / 'edges.csv'}{hints}")]


@pytest.mark.parametrize("header", ["", "Nummer,Stichwort\n", "0,1\n", "Product,Keyword\n"])
@pytest.mark.parametrize("items", [("101", "102"), ("SKU-1", "SKU-20"), ("B00X4W", "B07JK2")])
def test_a_header_is_told_from_an_edge_by_the_rows_below(tmp_path, header, items):
    rows = list(zip(items, ["time", "linen"], strict=True))
    assert listed(tmp_path, header + "".join(f"{item},{tag}\n" for item, tag in rows)) == rows


def test_a_first_row_that_could_be_either_is_asked_about(tmp_path):
    text = "hat,wool\ncap,linen\n"
    with pytest.raises(
        UserError, match=r"header or an edge. .*edges.csv:header=yes or .*edges.csv:header=no"
    ):
        listed(tmp_path, text)
    assert listed(tmp_path, text, hints=":header=no") == [("hat", "wool"), ("cap", "linen")]
    assert listed(tmp_path, text, hints=":header=yes") == [("cap", "linen")]
    assert len(listed(tmp_path, text + "scarf,wool\n")) == 3


@pytest.mark.parametrize(
    "text",
    [
        "item_id,tag\n1,a|b\n2,a\n",
        'product_id,tags\n1,"a, b"\n2,a\n',
        "sku\ttag\n1\t['a', 'b']\n2\t['a']\n",
        "tag,item_ids\na,1;2\nb,1\n",
        "item_id,type,value\n1,tag,a\n1,tag,b\n2,tag,a\n",
    ],
)
def test_joined_values_and_other_names_give_the_same_edges(tmp_path, text):
    (tmp_path / "edges.csv").write_text(text)
    found = read(tmp_path / "edges.csv", Config().changed({"policy.meta_paths": ["user>item>tag>item"]}))
    pairs = [{edge.source_type: edge.source_id, edge.target_type: edge.target_id} for edge in found]
    assert sorted((pair["item"], pair["tag"]) for pair in pairs) == [("1", "a"), ("1", "b"), ("2", "a")]


def test_a_bar_in_a_users_id_joins_nothing(tmp_path):
    assert listed(tmp_path, "user,club\nauth0|5f7c8ec7c33c,x\n", "") == [("auth0|5f7c8ec7c33c", "x")]


def test_a_type_that_a_meta_path_names_is_not_the_item(tmp_path):
    (tmp_path / "edges.csv").write_text("product_id,brand\np,x\n")
    config = Config().changed({"policy.meta_paths": ["user>item>product>brand>product>item"]})
    assert read(tmp_path / "edges.csv", config)[0].source_type == "product"


def test_a_third_column_of_times_is_no_weight(tmp_path):
    (tmp_path / "edges.txt").write_text("1 2 1705320000\n")
    [edge] = read(f"user:user={tmp_path / 'edges.txt'}")
    assert (edge.weight, edge.timestamp) == (1, 1_705_320_000_000)


def test_a_graph_event_with_no_time_is_known_from_the_start_but_deletes_nothing():
    node = b'{"type": "node", "node_type": "item", "node_id": "a"%s}\n'
    added, deleted = read(io.BytesIO(node % b"" + node % b', "deleted": true'))
    assert (added.timestamp, deleted.type) == (0, "rejected")


def test_the_size_limit_is_exact_and_an_endless_line_is_refused_at_once():
    fits = TICK.rstrip().ljust(MAX_EVENT_BYTES)
    assert [e.type for e in read(io.BytesIO(fits + b"\r\n" + fits + b" \n" + fits))] == [
        "tick",
        "rejected",
        "tick",
    ]

    class Endless(io.RawIOBase):
        def readable(self):
            return True

        def readinto(self, buffer):
            return len(buffer)

    assert next(read_events(Endless(), Config())).reason == "too_large"


def test_a_file_that_is_one_array_of_events(tmp_path):
    (tmp_path / "events.json").write_bytes(b"[\n" + TICK + b"," + TICK + b"]")
    assert [event.type for event in read(tmp_path / "events.json")] == ["tick", "tick"]


def test_an_exported_event_keeps_its_place_and_its_own_time_for_a_replay():
    line = b'{"type": "click", "request_id": "r", "item_id": "a", "timestamp": 9, "event_timestamp": 7, '
    file = io.BufferedReader(io.BytesIO(line + b'"journal_position": 3}'))
    [click] = read_records(file, "export", Config(), outputs=True)
    assert (click.timestamp, click.event_timestamp, click.journal_position) == (9, 7, 3)


def avro_file(notes, **options):
    fields = {"type": "string", "timestamp": "long", "note": "string"}
    schema = {"type": "record", "name": "r", "fields": [{"name": k, "type": v} for k, v in fields.items()]}
    file = io.BytesIO()
    fastavro.writer(
        file, schema, [{"type": "tick", "timestamp": 1, "note": note} for note in notes], **options
    )
    return file.getvalue()


@pytest.mark.parametrize("codec", ["null", "deflate", "snappy", "bzip2", "xz", "lz4", "zstandard"])
def test_avro_in_each_codec_with_large_blocks_and_a_binary_header(codec):
    data = avro_file(
        ["x" * 600_000, "", "x" * 600_000], codec=codec, sync_interval=10**7, metadata={"sum": "ABCD"}
    )
    assert [event.type for event in read(io.BytesIO(data.replace(b"ABCD", b"\xff\xfe\x00\x80")))] == [
        "tick"
    ] * 3


@pytest.mark.parametrize(("size", "cause"), [(2 << 20, "an event or a row may have"), (65 << 20, "a block")])
def test_avro_that_unpacks_past_the_limits_is_refused(size, cause):
    with pytest.raises(UserError, match=f"<stream>:1: {cause}"):
        read(io.BytesIO(avro_file(["x" * size], codec="zstandard")))
