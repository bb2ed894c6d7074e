"""Writes samples of the current format: `python -m tests.formats.make_samples`.

Run it once for each new format version. Released samples are never written again.
"""

import json
from pathlib import Path

import msgspec

from stream_hucb.kafka.journal.records import Adoption, Input
from stream_hucb.kafka.journal.snapshot_topic import Manifest, Place
from stream_hucb.storage.entries import FORMAT_VERSION, Flushed, GraphLoaded, Progressed, Started, pack
from tests.driver import PATHS, T0, click, impression, processor, request, unruly_stream

KINDS = ["fused", "hucb", "c3ucb", "popularity"]


def observe(played):
    """What a user could see of a state. It closes the open windows."""
    scores = played.choose(request("probe", "u1", candidates=[f"i{n}" for n in range(12)], k=12))
    return {
        "position": played.position,
        "counts": dict(played.counts),
        "history": list(dict.fromkeys(act.item_id for act in played.history("u1"))),
        "scores": dict(zip(scores.items, scores.scores, strict=True)),
        "open": [
            outcome.model_dump(include={"request_id", "items", "rewards"}) for outcome in played.flush()
        ],
    }


def write_samples(folder, kind):
    played = processor(
        kind, meta_paths=PATHS, feature_dimensions=3, settings={"catalogue": {"max_shows": 50}}
    )
    journal = [Started(FORMAT_VERSION, played.config.state_settings()), Flushed(), GraphLoaded()]
    journal.append(Progressed(T0 - 60_000, ("clicks-0",), ("clicks-0",), ("impressions-0",)))
    played.apply(journal)
    for event in [
        *unruly_stream(0, 200),
        impression("open", ["i1", "i2"], user_id="u1"),
        click("open", "i2"),
    ]:
        _, entries = played.handle([event])
        played.apply(entries)
        journal += entries
    (folder / f"{kind}.journal").write_bytes(pack(journal))
    (folder / f"{kind}.model").write_bytes(played.snapshot())
    (folder / f"{kind}.json").write_text(json.dumps(observe(played)) + "\n")


if __name__ == "__main__":
    folder = Path(__file__).with_name(str(FORMAT_VERSION))
    folder.mkdir()
    for kind in KINDS:
        write_samples(folder, kind)
    inputs = {"requests": Input("topic-id", [3, 0])}
    place = Place("journal-id", 7, inputs, True, {"seed": 0})
    (folder / "manifest.json").write_bytes(msgspec.json.encode(Manifest("id", T0, place, 1, 0, 2, 99, "sum")))
    (folder / "adoption.json").write_bytes(msgspec.json.encode(Adoption(T0, inputs, None)))
