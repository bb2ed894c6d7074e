import io
import os
import threading
import tracemalloc
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pytest

from stream_hucb.kernels.store import Store
from stream_hucb.storage.snapshot import Part, SnapshotError, digest, read, save, write
from stream_hucb.storage.values import LazyList

TABLE = np.arange(600_000, dtype=np.float32).reshape(-1, 6)
PLAIN = {"names": [f"n{n}" for n in range(9000)], "text": b"x" * 3_000_000, (1, "a"): [[], {}, None, 0.5]}
PLAIN["map"] = {n: [n, b"y"] for n in range(5000)}


def written(parts):
    write(file := io.BytesIO(), parts)
    return file.getvalue()


def test_parts_come_back_through_a_pipe():
    arrays = [TABLE, TABLE[::2, 1], TABLE.T, TABLE[:0], np.array(7), np.array([True, False])]
    parts = [
        Part("plain", 1, PLAIN),
        Part("arrays", 4, arrays),
        Part("lazy", 1, LazyList(lambda: iter("ab"))),
    ]
    out, into = os.pipe()

    def send():
        with open(into, "wb", buffering=0) as file:
            write(file, iter(parts))

    (sender := threading.Thread(target=send)).start()
    with open(out, "rb", buffering=0) as file:
        plain, numbers, lazy = read(file)
    sender.join()
    assert (plain, numbers[:2], lazy.state) == (parts[0], ("arrays", 4), ["a", "b"])
    for found, array in zip(numbers.state, arrays, strict=True):
        np.testing.assert_array_equal(found, array, strict=True)
        assert found.flags.writeable
        assert not found.size or found.ctypes.data % 64 == 0
    assert digest([plain, numbers]) == digest(parts[:2]) != digest([plain, numbers._replace(version=5)])


def test_no_damaged_part_is_given_out_and_no_cut_goes_unnoticed():
    parts = [Part("first", 1, {"a": [1, 2]}), Part("second", 2, "text")]
    data = written(parts)
    flipped = [
        data[:at] + bytes([data[at] ^ bit]) + data[at + 1 :] for at in range(len(data)) for bit in (1, 3)
    ]
    for damaged in [*flipped, *(data[:at] for at in range(len(data))), data + b"\n"]:
        given = []
        with pytest.raises(SnapshotError):
            given.extend(read(io.BytesIO(damaged)))
        assert given == parts[: len(given)]


def test_a_part_is_read_only_when_it_is_asked_for():
    file = io.BytesIO(written([Part("small", 1, 0), Part("large", 1, TABLE)]))
    assert next(read(file)).name == "small"
    assert file.tell() < 200


def test_saving_makes_no_second_copy(tmp_path):
    state = {"array": np.ones(4_000_000), "bytes": bytes(32_000_000), "names": ["n" * 40] * 800_000}
    tracemalloc.start()
    save(tmp_path / "model", [Part("large", 1, state)])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 8_000_000


def test_an_array_of_objects_is_refused_and_leaves_no_file(tmp_path):
    with pytest.raises(TypeError, match="numeric arrays"):
        save(tmp_path / "model", [Part("objects", 1, np.array([print]))])
    assert os.listdir(tmp_path) == []


def test_a_file_of_format_1_is_one_part():
    data = (Path(__file__).parents[1] / "formats/1/hucb.model").read_bytes()
    [part] = read(io.BytesIO(data))
    assert (part.name, part.version, list(part.state)) == ("format 1", 1, ["settings", "state"])
    with pytest.raises(SnapshotError, match="damaged"):
        list(read(io.BytesIO(data[:-1])))


class Arrays(NamedTuple):
    table: Any


def store_of(state):
    store = Store(Arrays(np.zeros((0, 6), np.float32)), {"rows": ["table"]}, ["table"])
    store.restore(state)
    return store


def test_a_store_adopts_what_was_read_but_never_shares_with_another():
    first = store_of({"rows": {"rows": len(TABLE)}, "arrays": {"table": TABLE}})
    [part] = read(io.BytesIO(written([Part("store", 1, first.state())])))
    loaded = store_of(part.state)
    loaded.fit("rows", len(TABLE) + 1)
    assert np.shares_memory(loaded.data.table, part.state["arrays"]["table"])
    np.testing.assert_array_equal(loaded.state()["arrays"]["table"], [*TABLE, [0] * 6])
    for other in (first, store_of(part.state), store_of(loaded.state())):
        assert not np.shares_memory(other.data.table, loaded.data.table)
    assert not np.shares_memory(first.data.table, TABLE)
