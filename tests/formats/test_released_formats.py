"""What users stored with any release opens, whole."""

import json
from pathlib import Path

import msgspec
import pytest

from stream_hucb import Config, Processor
from stream_hucb.config.core import POLICY_KINDS
from stream_hucb.kafka.journal.records import Adoption
from stream_hucb.kafka.journal.snapshot_topic import Manifest
from stream_hucb.storage.entries import FORMAT_VERSION, unpack_entries
from tests.formats import make_samples, story

HERE = Path(__file__).parent
FOLDERS = sorted(HERE.glob("[0-9]*"))
every_format = pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
every_source = pytest.mark.parametrize("source", ["model", "journal"])


def opened(path, source, config=None):
    """The sample's state, and the facts that the release which wrote it saw."""
    if source == "model":
        played = Processor.load(path.with_suffix(".model"), config)
    else:
        entries = unpack_entries(path.with_suffix(".journal").read_bytes())
        played = Processor(Config().changed(entries[0].settings))
        played.apply(entries)
    # It must also survive being saved in today's format.
    played = Processor.restore(played.snapshot(), played.config)
    return played, json.loads(path.with_suffix(".json").read_text())


def close_to(scores):
    return pytest.approx(scores, rel=1e-3, abs=1e-3)


def keeps_scores(kind, folder, source):
    """`fused` may improve. These two learned from statistics that format 1 kept in another way."""
    return kind != "fused" and (
        kind not in ("c3ucb", "popularity") or (folder.name, source) != ("1", "journal")
    )


def test_every_format_has_samples():
    assert [folder.name for folder in FOLDERS] == [str(n) for n in range(1, FORMAT_VERSION + 1)]


@every_format
@every_source
@pytest.mark.parametrize("kind", POLICY_KINDS)
def test_every_policy_keeps_its_facts(folder, source, kind):
    played, stored = opened(folder / "story" / kind, source, story.blank(kind).config)
    found = story.observe(played)
    for fact in ("position", "counts", "rejected", "open", "left_after_more_shows", "friends", "alike"):
        assert found[fact] == stored[fact], fact
    for user, items in stored["histories"].items():
        if folder.name == "1":  # it had no open click, and nothing that only an exclusion needed
            clicked = [story.CLICKING[user]] if user in story.CLICKING else []
            assert found["histories"][user][: len(clicked)] == clicked
            assert set(found["histories"][user][len(clicked) :][: len(items)]) == set(items)
            assert len(set(found["histories"][user])) == len(found["histories"][user])
        else:
            assert found["histories"][user] == items
    assert found["histories"][story.ERASED] == []
    for user, scores in stored["scores"].items():
        assert found["scores"][user].keys() == scores.keys()
        # `c3ucb` makes profiles from histories, which now hold open clicks and what exclusions need.
        if keeps_scores(kind, folder, source) and ((kind, folder.name) != ("c3ucb", "1") or not user):
            assert found["scores"][user] == close_to(scores), user
    if keeps_scores(kind, folder, source):
        assert found["path_weights"] == close_to(stored["path_weights"])


@every_format
@every_source
@pytest.mark.parametrize("kind", make_samples.KINDS)
def test_an_unruly_stream_keeps_its_facts(folder, source, kind):
    played, stored = opened(folder / kind, source)
    found = make_samples.observe(played)
    for fact in stored.keys() - {"scores", "history"}:
        assert found[fact] == stored[fact], fact
    assert {item for item, *_ in found["acts"]["u1"]} >= set(stored.get("history", ()))
    assert found["scores"].keys() == stored["scores"].keys()
    if keeps_scores(kind, folder, source):
        assert found["scores"] == close_to(stored["scores"])


@every_format
def test_the_records_beside_them_on_kafka(folder):
    manifest = msgspec.json.decode((folder / "manifest.json").read_bytes(), type=Manifest)
    adoption = msgspec.json.decode((folder / "adoption.json").read_bytes(), type=Adoption)
    assert (manifest.place.offset, manifest.size) == (7, 99)
    assert adoption.inputs["requests"].fresh_from == [3, 0]
