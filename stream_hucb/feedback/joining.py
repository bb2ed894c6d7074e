"""From the events of one request to the round that is learned. Their order and repetition do not matter."""

from collections.abc import Container, Iterable
from itertools import compress
from typing import NamedTuple

import msgspec

from stream_hucb.events import Outcome, Rejected, reject
from stream_hucb.events.fields import MAX_SLOTS
from stream_hucb.events.models import unchecked
from stream_hucb.storage.entries import (
    Clicked,
    Closed,
    Decided,
    Details,
    Noticed,
    Shown,
    pack,
    unpack_details,
)

_FROM_THE_TOP = [tuple(range(1, count + 1)) for count in range(MAX_SLOTS + 1)]
_NO_REWARDS = [(0.0,) * count for count in range(MAX_SLOTS + 1)]
_EXPLANATIONS = {
    "late_click": "the click came after its window closed",
    "orphan_click": "no impression with this request_id came within the window",
    "unshown_click": "the item is not in the impression with this request_id",
    "late_impression": "the window of this request_id has closed, and its slate is learned only once",
    "crowded_window": "this request_id has more different impressions or clicks than a slate can have",
    "erased_user": "the user of this request_id was deleted",
}


# The phases of a round. It is PARKED while clicks wait for their impression.
DECIDED, PARKED, OPEN, CLOSED = range(1, 5)


class Round(msgspec.Struct, array_like=True, gc=False):
    """All that has come under one request id. Snapshots hold these, so a new field goes last."""

    phase: int
    decided: Decided | None = None
    shown: tuple[Shown, ...] = ()
    clicks: tuple[Clicked, ...] = ()
    # The items whose click has been reported in a `Noticed`.
    counted: tuple[str, ...] = ()
    # The policy's row of notes for each tile that did not look like ours when it came.
    notes: tuple[tuple[str, bytes], ...] = ()

    def visitor(self) -> tuple[str | None, str | None]:
        """The user and the session. An impression knows better than the request, which came earlier."""
        decided, shown = self.decided, self.shown
        if not shown:
            return (None, None) if decided is None else (decided.user_id, decided.session_id)
        if len(shown) == 1:
            user_id, session_id = shown[0].user_id, shown[0].session_id
        else:
            user_id = _least(each.user_id for each in shown)
            session_id = _least(each.session_id for each in shown)
        if decided is None:
            return user_id, session_id
        return user_id or decided.user_id, session_id or decided.session_id

    def sources(self) -> tuple[Decided | Shown, ...]:
        return self.shown if self.decided is None else (self.decided, *self.shown)


class Claimed(Noticed):
    """The first news of whose a round is, when some of it has already been reported with no visitor.

    `shown` and `clicks` are new, as in any `Noticed`. The earlier ones have counted for their items, and now
    count for the visitor alone.
    """

    earlier_shown: tuple[str, ...] = ()
    earlier_clicks: tuple[Clicked, ...] = ()


class Refused(NamedTuple):
    """Feedback that could not be used."""

    reason: str
    entry: Shown | Clicked

    def rejected(self) -> Rejected:
        entry = self.entry
        original: dict[str, object] = {"request_id": entry.request_id, "timestamp": entry.timestamp}
        if isinstance(entry, Clicked):
            original = {"type": "click", **original, "item_id": entry.item_id, "reward": entry.reward}
        else:
            original = {"type": "impression", **original, "items": entry.items, "positions": entry.positions}
        return reject(self.reason, _EXPLANATIONS[self.reason], original)


def outcome_of(slate: Closed) -> Outcome:
    details = unpack_details(slate.details)
    probabilities, marginal = slate.probabilities, slate.marginal_probabilities
    fields = {
        "type": "outcome",
        "request_id": slate.request_id,
        "user_id": slate.user_id,
        "timestamp": slate.timestamp,
        "k": details.k,
        "candidates": details.candidates if details.eligible is None else details.eligible,
        "exclude": details.exclude,
        "context": details.context,
        "item_features": details.item_features,
        "items": list(slate.items),
        "positions": list(slate.positions),
        "probabilities": None if probabilities is None else list(probabilities),
        "marginal_probabilities": None if marginal is None else list(marginal),
        "rewards": list(slate.rewards),
        "policy": slate.policy,
        "surface": slate.surface,
        "variant": slate.variant,
    }
    return unchecked(Outcome, fields)


def slate_of(held: Round) -> Closed:
    """The round's slate as it stands, with no rewards. Its `votes` are None if it is another system's."""
    decided = held.decided
    if not held.shown:
        assert decided is not None  # only a decision opens a window with no impression
        return _ours(held, decided, decided.items, None)
    shown = _tiles(held)
    if decided is not None and _is_ours(shown, decided):
        return _ours(held, decided, shown.items, shown.positions)
    return _theirs(held, shown)


def is_ours(held: Round) -> bool:
    """Whether what was shown is what we decided. It does not matter which of the two came first."""
    return held.decided is not None and (not held.shown or _is_ours(_tiles(held), held.decided))


def close(held: Round, refused: list[Refused]) -> Closed:
    """The slate with its rewards. Clicks on items that it did not show are added to `refused`."""
    slate = slate_of(held)
    if held.clicks:
        rewards = list(slate.rewards)
        # Of a click and a dislike, the click is the reward.
        for click in sorted(held.clicks, key=_is_click) if len(held.clicks) > 1 else held.clicks:
            if click.item_id in slate.items:
                rewards[slate.items.index(click.item_id)] = click.reward
            else:
                refused.append(Refused("unshown_click", click))
        slate.rewards = tuple(rewards)
    return slate


def _is_click(click: Clicked) -> bool:
    return click.reward >= 0


def part_of(slate: Closed, items: Container[str]) -> Closed:
    """Another system's slate, cut down to these items."""
    kept = [item in items for item in slate.items]
    if all(kept):
        return slate
    names = ("items", "positions", "rewards", "probabilities", "marginal_probabilities")
    cut = {name: tuple(compress(slots, kept)) for name in names if (slots := getattr(slate, name))}
    return msgspec.structs.replace(slate, **cut, notes=b"")


def rows_of(notes: bytes, count: int) -> list[bytes]:
    width = len(notes) // count
    return [notes[slot * width : (slot + 1) * width] for slot in range(count)]


def _tiles(held: Round) -> Shown:
    shown = held.shown[0]
    if len(held.shown) > 1 or (len(shown.items) > 1 and _is_untidy(shown)):
        return _merge(held.shown, held.decided)
    return shown


def _is_untidy(shown: Shown) -> bool:
    positions = shown.positions
    repeated = len(set(shown.items)) < len(shown.items)
    return repeated or (positions is not None and list(positions) != sorted(set(positions)))


def _is_ours(shown: Shown, decided: Decided) -> bool:
    if shown.policy is not None or shown.probabilities or shown.marginal_probabilities:
        return False
    if shown.positions is None:
        return shown.items == decided.items[: len(shown.items)]
    slots = zip(shown.positions, shown.items, strict=True)
    return all(decided.items[position - 1 : position] == (item,) for position, item in slots)


def _ours(held: Round, decided: Decided, items: tuple[str, ...], positions: tuple[int, ...] | None) -> Closed:
    probabilities, votes, notes = decided.probabilities, decided.votes, decided.notes
    positions = positions or _FROM_THE_TOP[len(items)]
    if len(items) < len(probabilities):
        rankers, rows = len(votes) // len(probabilities), rows_of(notes, len(probabilities))
        probabilities = tuple(probabilities[position - 1] for position in positions)
        votes = tuple(vote for slot in positions for vote in votes[(slot - 1) * rankers : slot * rankers])
        notes = b"".join(rows[position - 1] for position in positions)
    user_id, session_id = held.visitor()
    return Closed(
        decided.request_id,
        user_id,
        decided.timestamp,
        items,
        positions,
        _NO_REWARDS[len(items)],
        probabilities,
        None,
        decided.policy,
        decided.details,
        decided.contextual,
        votes,
        notes,
        session_id,
        decided.surface or _surface(held.shown),
        decided.variant,
    )


def _theirs(held: Round, shown: Shown) -> Closed:
    decided, rows = held.decided, dict(held.notes)
    details = Details() if shown.details is None else unpack_details(shown.details)
    if decided is not None:
        told, details = details, unpack_details(decided.details)
        details.candidates = details.candidates if told.candidates is None else told.candidates
        details.context, details.eligible = told.context or details.context, None
        if decided.notes:  # for tiles that looked like ours when they came
            rows = dict(zip(decided.items, rows_of(decided.notes, len(decided.items)), strict=True)) | rows
    details.k = max(details.k, len(shown.items))
    notes = [rows.get(item, b"") for item in shown.items]
    user_id, session_id = held.visitor()
    return Closed(
        shown.request_id,
        user_id,
        shown.timestamp if decided is None else decided.timestamp,
        shown.items,
        shown.positions or _FROM_THE_TOP[len(shown.items)],
        _NO_REWARDS[len(shown.items)],
        shown.probabilities,
        shown.marginal_probabilities,
        shown.policy,
        pack(details),
        bool(details.context or details.item_features),
        None,
        b"".join(notes) if len(set(map(len, notes))) == 1 else b"",
        session_id,
        (None if decided is None else decided.surface) or _surface(held.shown),
        None if decided is None else decided.variant,
    )


def _surface(shown: tuple[Shown, ...]) -> str | None:
    return shown[0].surface if len(shown) == 1 else _least(each.surface for each in shown)


def _least(texts: Iterable[str | None]) -> str | None:
    """One of those that are given, whatever their order."""
    least = None
    for text in texts:
        if text and (least is None or text < least):
            least = text
    return least


class _Tile(NamedTuple):
    position: int
    decided_rank: int
    item: str
    probability: float  # 0 if not given
    marginal_probability: float


def _merge(impressions: tuple[Shown, ...], decided: Decided | None) -> Shown:
    """One impression from several. Tiles that claim one position line up in the decision's order."""
    ranks = {} if decided is None else {item: rank for rank, item in enumerate(decided.items)}
    tiles = [
        _Tile(position, ranks.get(item, MAX_SLOTS), item, probability, marginal)
        for shown in impressions
        for position, item, probability, marginal in zip(
            shown.positions or _FROM_THE_TOP[len(shown.items)],
            shown.items,
            shown.probabilities or [0.0] * len(shown.items),
            shown.marginal_probabilities or [0.0] * len(shown.items),
            strict=True,
        )
    ]
    tiles.sort(key=lambda tile: (*tile[:3], -tile.probability, -tile.marginal_probability))
    merged: dict[str, _Tile] = {}
    last = 0
    for tile in tiles:
        if tile.item not in merged and last < MAX_SLOTS:
            last = max(last + 1, tile.position)
            merged[tile.item] = tile._replace(position=last)
    positions, _, items, probabilities, marginals = zip(*merged.values(), strict=True)
    return Shown(
        impressions[0].request_id,
        None,
        min(shown.timestamp for shown in impressions),
        impressions[0].at,
        items,
        positions,
        _least(shown.policy for shown in impressions),
        probabilities if all(probabilities) else None,
        marginals if all(marginals) else None,
        max(
            (shown.details for shown in impressions if shown.details), key=lambda d: (len(d), d), default=None
        ),
    )
