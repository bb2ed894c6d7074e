import errno
import hashlib
import os
import subprocess
import sys

import pytest

from stream_hucb import Config, Processor
from stream_hucb.errors import UserError
from stream_hucb.storage.snapshot import SnapshotError
from tests.driver import PATHS, click, impression, processor, unruly_stream


@pytest.fixture
def played():
    played = processor(meta_paths=PATHS, feature_dimensions=3)
    played.process([*unruly_stream(0, 100), impression("open", "ab"), click("open", "b")])
    return played


def test_saving_with_windows_open_changes_nothing(played, tmp_path):
    played.save(tmp_path / "model")
    assert played.open_windows
    rest = list(unruly_stream(0, 200))[100:]
    assert Processor.load(tmp_path / "model").process(rest) == played.process(rest)


def test_any_damage_is_noticed(played):
    data = played.snapshot()
    for place in range(0, len(data), len(data) // 50):
        for damaged in (data[:place], data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :]):
            with pytest.raises(SnapshotError):
                Processor.restore(damaged)


def test_a_later_format_is_named(played):
    body = bytearray(played.snapshot()[:-32])
    body[11] = 99
    with pytest.raises(SnapshotError, match="format 99"):
        Processor.restore(bytes(body) + hashlib.sha256(body).digest())


def test_a_full_disk_leaves_the_old_file_whole(played, tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    played.save(tmp_path / "model")
    before = played.digest()
    played.flush()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        played.save(tmp_path / "model")
    assert Processor.load(tmp_path / "model").digest() == before
    assert os.listdir(tmp_path) == ["model"]


def test_only_settings_that_do_not_shape_the_model_may_change(played):
    free = played.config.changed({"policy.exploration": 0.5, "feedback.window_seconds": 5})
    assert Processor.restore(played.snapshot(), free).config == free
    with pytest.raises(UserError, match=r"seed is 9, but was 0; policy\.feature_dimensions is 4"):
        Processor.restore(
            played.snapshot(), played.config.changed({"policy.feature_dimensions": 4, "seed": 9})
        )


def test_a_snapshot_alone_never_imports_code():
    config = Config().changed(
        {"policy.kind": "custom", "policy.custom": "stream_hucb.policies.baselines:Random"}
    )
    data = Processor(config).snapshot()
    with pytest.raises(UserError, match="names Python code"):
        Processor.restore(data)
    assert Processor.restore(data, config).position == 0


def test_hash_seeds_and_thread_counts_change_no_decision():
    script = (
        "from tests.driver import *\n"
        "for kind in ('hucb', 'c3ucb', 'fused'):\n"
        "    played = processor(kind, meta_paths=PATHS, feature_dimensions=3)\n"
        "    print(played.process(unruly_stream(3, visits=True)), played.digest())"
    )
    runs = [
        subprocess.check_output(
            [sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": n, "OPENBLAS_NUM_THREADS": n}
        )
        for n in "12"
    ]
    assert runs[0] == runs[1]
    assert b"Decision" in runs[0]
