"""Brings each stored part up to the version that this release writes.

To change how a part is stored, raise its version where it is written and in VERSIONS, and add to STEPS a
function from the old state to the new. Weights of signals are found by name, and need no step.
"""

from collections.abc import Callable, Iterator
from typing import Any

from stream_hucb.storage.snapshot import Part, SnapshotError

VERSIONS = dict.fromkeys(
    [
        "settings",
        "progress",
        "timeline",
        "learner",
        "experiment",
        "graph",
        "items",
        "acts",
        "shows",
        "visits",
        "links",
        "sessions",
        "policy",
        "rounds",
    ],
    1,
)
# By a part's name and version: the same state, one version later.
STEPS: dict[tuple[str, int], Callable[[Any], Any]] = {}


def upgraded(parts: Iterator[Part]) -> Iterator[Part]:
    """The parts of a snapshot of any release, as this one writes them."""
    for stored in parts:
        if stored.name == "format 1":
            from stream_hucb.storage.migrations.format_1 import parts_of

            *rest, entries = parts_of(stored.state)
            yield from upgraded(iter(rest))
            yield entries
            continue
        name, version, state = stored
        if version > VERSIONS.get(name, 0):
            raise SnapshotError(f"the snapshot's part {name!r} is from a later release; upgrade stream-hucb")
        for step in range(version, VERSIONS[name]):
            state = STEPS[name, step](state)
        yield Part(name, VERSIONS[name], state)
