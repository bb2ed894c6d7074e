"""What users stored with any release opens, whole."""

import json
from pathlib import Path

import msgspec
import pytest

from stream_hucb import Processor
from stream_hucb.kafka.journal.records import Adoption
from stream_hucb.kafka.journal.snapshot_topic import Manifest
from stream_hucb.storage.entries import FORMAT_VERSION, unpack_entries
from tests.formats.make_samples import KINDS, observe

FOLDERS = [Path(__file__).with_name(str(version)) for version in range(1, FORMAT_VERSION + 1)]


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
@pytest.mark.parametrize("kind", KINDS)
def test_a_snapshot_and_its_journal_give_the_state_that_was_stored(folder, kind):
    expected = json.loads((folder / f"{kind}.json").read_text())
    expected["scores"] = pytest.approx(expected["scores"], rel=1e-3, abs=1e-3)
    loaded = Processor.load(folder / f"{kind}.model")
    rebuilt, entries = Processor(loaded.config), unpack_entries((folder / f"{kind}.journal").read_bytes())
    assert loaded.config.differences(entries[0].settings) == []
    rebuilt.apply(entries)
    assert observe(loaded) == expected
    assert observe(rebuilt) == expected


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_the_records_beside_them_on_kafka(folder):
    manifest = msgspec.json.decode((folder / "manifest.json").read_bytes(), type=Manifest)
    adoption = msgspec.json.decode((folder / "adoption.json").read_bytes(), type=Adoption)
    assert (manifest.place.offset, manifest.size) == (7, 99)
    assert adoption.inputs["requests"].fresh_from == [3, 0]
