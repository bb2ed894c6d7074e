"""Journal entries: the only way in which the state changes.

An entry is a MessagePack array that opens with its tag. Journals are kept, so a tag and the order of its
fields never change; a new field goes last, with a default. `at` is when the event was read: the worker's
clock on Kafka, the event's own timestamp when embedded. `timestamp` is always the event's own.
"""

from collections.abc import Iterable
from typing import Any

import msgspec

from stream_hucb.events import Impression

FORMAT_VERSION = 2
# Leaves room for the rest of an entry in a record of 1 MiB.
MAX_DETAILS_BYTES = 700_000


class _Record(msgspec.Struct, array_like=True, gc=False):
    pass


class Details(_Record):
    """The bulky part of a request. It stays packed in its entry, since learning seldom needs it."""

    k: int = 1
    candidates: list[str] | None = None
    exclude: list[str] | None = None
    context: dict[str, float | str] | None = None
    item_features: dict[str, list[float]] | None = None
    # What the slate was drawn from, where we chose it: a shortlist, or the candidates not yet seen.
    eligible: list[str] | None = None
    related_to: list[str] | None = None
    filter: dict[str, Any] | None = None


class Started(_Record, tag=0):
    """A journal's first entry."""

    format_version: int
    settings: dict[str, Any]


class NodeChanged(_Record, tag=1):
    node_type: str
    node_id: str
    timestamp: int
    features: list[float] | None
    deleted: bool
    # None removes a property.
    properties: dict[str, bool | float | str | list[str] | None] | None = None


class EdgeChanged(_Record, tag=2):
    source_type: str
    source_id: str
    target_type: str
    target_id: str
    timestamp: int
    weight: float
    deleted: bool


class Decided(_Record, tag=3):
    request_id: str
    user_id: str | None
    timestamp: int
    at: int
    items: tuple[str, ...]
    probabilities: tuple[float, ...]
    scores: tuple[float, ...]
    policy: str
    model_version: int
    details: bytes
    # Whether the details hold a context or item features.
    contextual: bool
    # For a policy with several rankers: slot by slot, the chance that each would have chosen the item.
    votes: tuple[float, ...]
    reasons: list[dict[str, float]] | None
    # What the policy noted, to learn from when the window closes: a row for each slot, all of one length.
    notes: bytes = b""
    session_id: str | None = None
    surface: str | None = None
    variant: str | None = None


class Shown(_Record, tag=4):
    request_id: str
    user_id: str | None
    timestamp: int
    at: int
    items: tuple[str, ...]
    positions: tuple[int, ...] | None = None
    policy: str | None = None
    probabilities: tuple[float, ...] | None = None
    marginal_probabilities: tuple[float, ...] | None = None
    details: bytes | None = None
    session_id: str | None = None
    surface: str | None = None

    @staticmethod
    def of(event: Impression, at: int) -> Shown:
        """Without details."""
        positions, probabilities, marginal = (
            event.positions,
            event.probabilities,
            event.marginal_probabilities,
        )
        return Shown(
            event.request_id,
            event.user_id,
            event.timestamp,
            at,
            tuple(event.items),
            tuple(positions) if positions else None,
            event.policy,
            tuple(probabilities) if probabilities else None,
            tuple(marginal) if marginal else None,
            None,
            event.session_id,
            event.surface,
        )


class Clicked(_Record, tag=5):
    request_id: str
    item_id: str
    timestamp: int
    at: int
    reward: float


class Ticked(_Record, tag=6):
    """Embedded: it is now `time`, and all earlier feedback is in."""

    time: int


class Progressed(_Record, tag=7):
    """On Kafka: all that reached the `complete` partitions before `time` is earlier in the journal.

    Partitions are named by any text. `clicks` and `impressions` list all that carried each at `time`,
    whoever owns them: feedback is complete only as far as the slowest of them.
    """

    time: int
    complete: tuple[str, ...]
    clicks: tuple[str, ...]
    impressions: tuple[str, ...]


class GraphLoaded(_Record, tag=8):
    """Finish all pending graph work now, rather than in slices."""


class Flushed(_Record, tag=9):
    """The input has ended: close every window, and leave the clock where it is."""


class Interacted(_Record, tag=10):
    user_id: str | None
    session_id: str | None
    item_id: str
    timestamp: int
    at: int
    kind: str
    value: float
    event_id: str | None
    # Early in a long import: it counts in full, but is not worth a lesson of its own.
    hasty: bool = False


class Noticed(_Record, tag=11):
    """What has just become known of an open round. It counts at once, though the round teaches only later."""

    user_id: str | None
    session_id: str | None
    # The request's, or else the impression's.
    timestamp: int
    shown: tuple[str, ...]
    clicks: tuple[Clicked, ...]


class Closed(_Record, tag=12):
    """A shown slate and its rewards. As an entry, it comes from a log whose reader has joined the round."""

    request_id: str
    user_id: str | None
    timestamp: int
    items: tuple[str, ...]
    positions: tuple[int, ...]
    rewards: tuple[float, ...]
    probabilities: tuple[float, ...] | None
    marginal_probabilities: tuple[float, ...] | None
    policy: str | None
    details: bytes
    contextual: bool
    # As in `Decided`, for the shown slots; None for another system's slate.
    votes: tuple[float, ...] | None
    # A row for each of `items`, or nothing.
    notes: bytes = b""
    session_id: str | None = None
    surface: str | None = None
    variant: str | None = None


class Restarted(_Record, tag=13):
    """Another stream begins: close every window, and zero the clock, the counts and the position."""


class Upgraded(_Record, tag=14):
    """The entries from here on were applied to this snapshot, which a new release made of the old state."""

    format_version: int
    snapshot_id: str


class Configured(_Record, tag=15):
    """Settings of a running deployment change, by dotted name."""

    settings: dict[str, Any]
    # False if a host wrote it for the file that it started with. A later file may then change them again.
    by_command: bool = True


Entry = (
    Started
    | NodeChanged
    | EdgeChanged
    | Decided
    | Shown
    | Clicked
    | Ticked
    | Progressed
    | GraphLoaded
    | Flushed
    | Interacted
    | Noticed
    | Closed
    | Restarted
    | Upgraded
    | Configured
)

pack = msgspec.msgpack.Encoder().encode
unpack_details = msgspec.msgpack.Decoder(Details).decode
unpack_entries = msgspec.msgpack.Decoder(list[Entry]).decode


def pack_batches(entries: list[Entry], most_bytes: int) -> Iterable[bytes]:
    """The entries in order, in lists that each fit in `most_bytes` or hold just one."""
    packed = pack(entries)
    if len(packed) <= most_bytes or len(entries) == 1:
        return [packed]
    half = len(entries) // 2
    return [*pack_batches(entries[:half], most_bytes), *pack_batches(entries[half:], most_bytes)]
