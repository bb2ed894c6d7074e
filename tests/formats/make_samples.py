"""Writes samples of the current format: `python -m tests.formats.make_samples`.

Run it once for each new format version. Released samples are never written again.
"""

import json
from pathlib import Path

import msgspec

from stream_hucb.config.core import POLICY_KINDS
from stream_hucb.kafka.journal.records import Adoption, Input
from stream_hucb.kafka.journal.snapshot_topic import Manifest, Place
from stream_hucb.storage.entries import FORMAT_VERSION, Flushed, GraphLoaded, Progressed, Started, pack
from tests.driver import PATHS, SURFACES, T0, click, impression, processor, request, unruly_stream
from tests.formats import story

KINDS = ["fused", "hucb", "c3ucb", "popularity"]


def observe(played):
    """What a user could see of a state that an unruly stream has made. It closes the open windows."""
    scores = played.choose(request("probe", "u1", candidates=[f"i{n}" for n in range(12)], k=12))
    visitors = [*((f"u{n}", None) for n in range(6)), *((None, f"s{n}") for n in range(4))]
    return {
        "position": played.position,
        "counts": dict(played.counts),
        "acts": {
            user or session: list(map(list, played.history(user, session))) for user, session in visitors
        },
        "properties": [played.graph.properties("item", f"i{n}") for n in range(12)],
        "scores": dict(zip(scores.items, scores.scores, strict=True)),
        "open": [
            outcome.model_dump(include={"request_id", "items", "rewards"}) for outcome in played.flush()
        ],
    }


def write_sample(path, played, first_entries, events, observe):
    journal = [Started(FORMAT_VERSION, played.config.state_settings()), *first_entries]
    played.apply(journal)
    for event in events:
        _, entries = played.handle([event])
        played.apply(entries)
        journal += entries
    path.with_suffix(".journal").write_bytes(pack(journal))
    path.with_suffix(".model").write_bytes(played.snapshot())
    path.with_suffix(".json").write_text(json.dumps(observe(played)) + "\n")


def write_samples(folder):
    (folder / "story").mkdir(parents=True)
    for kind in POLICY_KINDS:
        played = story.blank(kind)
        write_sample(folder / "story" / kind, played, [], story.events(played), story.observe)
    for kind in KINDS:
        settings = {"catalogue": {"max_shows": 50}, "surfaces": SURFACES}
        played = processor(kind, meta_paths=PATHS, feature_dimensions=3, settings=settings)
        progress = Progressed(T0 - 60_000, ("clicks-0",), ("clicks-0",), ("impressions-0",))
        events = [*unruly_stream(0, 200, visits=True), impression("open", ["i1", "i2"], user_id="u1")]
        first_entries = [Flushed(), GraphLoaded(), progress]
        write_sample(folder / kind, played, first_entries, [*events, click("open", "i2")], observe)
    inputs = {"requests": Input("topic-id", [3, 0])}
    place = Place("journal-id", 7, inputs, True, {"seed": 0})
    (folder / "manifest.json").write_bytes(msgspec.json.encode(Manifest("id", T0, place, 1, 0, 2, 99, "sum")))
    (folder / "adoption.json").write_bytes(msgspec.json.encode(Adoption(T0, inputs, None)))


if __name__ == "__main__":
    folder = Path(__file__).with_name(str(FORMAT_VERSION))
    folder.mkdir()
    write_samples(folder)
