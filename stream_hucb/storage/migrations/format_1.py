"""A snapshot of format 1, which was one document, as version 1 of each of today's parts."""

from collections.abc import Iterator, Mapping
from typing import Any

from stream_hucb.storage.migrations.activity import activity_from_format_1
from stream_hucb.storage.migrations.graph import from_format_1
from stream_hucb.storage.migrations.policies import policy_from_format_1
from stream_hucb.storage.migrations.windows import windows_from_format_1
from stream_hucb.storage.snapshot import Part


def parts_of(document: Mapping[str, Any]) -> Iterator[Part]:
    """The last part, "noticed", has the shows and clicks that format 1 had not yet put into any history."""
    settings, old = document["settings"], document["state"]
    graph, edges = from_format_1(old["model"]["graph"], settings["policy"]["meta_paths"])
    rounds = windows_from_format_1(old["windows"])
    activity, noticed = activity_from_format_1(old, settings, edges, rounds["clock"]["now"])
    yield Part("settings", 1, settings)
    yield Part("progress", 1, {"position": old["position"], "counts": old["counts"]})
    yield Part("graph", 1, graph)
    yield from (Part(name, 1, state) for name, state in activity.items())
    yield Part("policy", 1, policy_from_format_1(old["model"]["policy"], settings["policy"]))
    yield Part("rounds", 1, rounds)
    yield Part("noticed", 1, noticed)
