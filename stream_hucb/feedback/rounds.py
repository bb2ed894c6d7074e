"""From the events of one request to the round that is learned. Their order and repetition do not matter."""

from typing import NamedTuple

import msgspec

from stream_hucb.events import Outcome, Rejected, reject
from stream_hucb.events.fields import MAX_SLOTS
from stream_hucb.events.models import unchecked
from stream_hucb.storage.entries import Clicked, Closed, Decided, Details, Shown, pack, unpack_details

_FROM_THE_TOP = [tuple(range(1, count + 1)) for count in range(MAX_SLOTS + 1)]
_EXPLANATIONS = {
    "late_click": "the click came after its window closed",
    "orphan_click": "no impression with this request_id came within the window",
    "unshown_click": "the item is not in the impression with this request_id",
    "late_impression": "the window of this request_id has closed, and its slate is learned only once",
    "crowded_window": "this request_id has more different impressions or clicks than a slate can have",
    "erased_user": "the user of this request_id was deleted",
}


class Window(msgspec.Struct, array_like=True, gc=False):
    # Our decision, if it came before the slate was shown.
    decided: Decided | None
    shown: tuple[Shown, ...]
    clicks: tuple[Clicked, ...]

    @property
    def user_id(self) -> str | None:
        for shown in self.shown:
            if shown.user_id is not None:
                return shown.user_id
        return None if self.decided is None else self.decided.user_id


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


def close(window: Window, late_decision: Decided | None, refused: list[Refused]) -> Closed:
    """The window's round. Clicks on items that it did not show are added to `refused`."""
    decided = window.decided
    if not window.shown:
        assert decided is not None  # only a decision opens a window with no impression
        return _ours(decided, decided.user_id, decided.items, None, window, refused)
    shown = window.shown[0]
    if len(window.shown) > 1 or (len(shown.items) > 1 and _is_untidy(shown)):
        shown = _merge(window.shown, decided)
    if decided is not None and _is_ours(shown, decided):
        return _ours(decided, shown.user_id or decided.user_id, shown.items, shown.positions, window, refused)
    return _theirs(shown, decided or late_decision, window, refused)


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


def _ours(
    decided: Decided,
    user_id: str | None,
    items: tuple[str, ...],
    positions: tuple[int, ...] | None,
    window: Window,
    refused: list[Refused],
) -> Closed:
    probabilities, votes = decided.probabilities, decided.votes
    positions = positions or _FROM_THE_TOP[len(items)]
    if len(items) < len(probabilities):
        rankers = len(votes) // len(probabilities)
        probabilities = tuple(probabilities[position - 1] for position in positions)
        votes = tuple(vote for slot in positions for vote in votes[(slot - 1) * rankers : slot * rankers])
    return Closed(
        decided.request_id,
        user_id,
        decided.timestamp,
        items,
        positions,
        _rewards(items, window.clicks, refused),
        probabilities,
        None,
        decided.policy,
        decided.details,
        decided.contextual,
        votes,
        decided.notes,
    )


def _theirs(shown: Shown, decided: Decided | None, window: Window, refused: list[Refused]) -> Closed:
    details = Details() if shown.details is None else unpack_details(shown.details)
    if decided is not None:
        asked = unpack_details(decided.details)
        candidates = asked.candidates if details.candidates is None else details.candidates
        details = Details(
            asked.k, candidates, asked.exclude, details.context or asked.context, asked.item_features
        )
    details.k = max(details.k, len(shown.items))
    return Closed(
        shown.request_id,
        shown.user_id or (None if decided is None else decided.user_id),
        shown.timestamp if decided is None else decided.timestamp,
        shown.items,
        shown.positions or _FROM_THE_TOP[len(shown.items)],
        _rewards(shown.items, window.clicks, refused),
        shown.probabilities,
        shown.marginal_probabilities,
        shown.policy,
        pack(details),
        bool(details.context or details.item_features),
        None,
    )


def _rewards(
    items: tuple[str, ...], clicks: tuple[Clicked, ...], refused: list[Refused]
) -> tuple[float, ...]:
    rewards = [0.0] * len(items)
    for click in clicks:
        if click.item_id in items:
            rewards[items.index(click.item_id)] = click.reward
        else:
            refused.append(Refused("unshown_click", click))
    return tuple(rewards)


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
        min((shown.user_id for shown in impressions if shown.user_id), default=None),
        min(shown.timestamp for shown in impressions),
        impressions[0].at,
        items,
        positions,
        min((shown.policy for shown in impressions if shown.policy), default=None),
        probabilities if all(probabilities) else None,
        marginals if all(marginals) else None,
        max(
            (shown.details for shown in impressions if shown.details), key=lambda d: (len(d), d), default=None
        ),
    )
