"""Counts what a visitor did or was shown, at once. An act first teaches the policy what came next."""

from functools import partial

from stream_hucb.activity import acts, shows
from stream_hucb.activity.activity import FURTHEST_AHEAD_MS, NO_ROWS
from stream_hucb.activity.arrays import CLICK, EDGE
from stream_hucb.feedback import Claimed
from stream_hucb.graph.index import DELETED
from stream_hucb.kernels.hashing import text_key
from stream_hucb.policies.base import Query, prepare_trail
from stream_hucb.processor.model import Model
from stream_hucb.storage.entries import Clicked, EdgeChanged, Interacted, Noticed

# It is no setting, since workers may differ in `catalogue.shortlist` and must all learn the same.
_LESSON_SHORTLIST = 120


def interact(model: Model, act: Interacted) -> bool:
    """Returns whether the act has joined a history: it is no retry, and nothing has taken it back."""
    visitor, item = _visitor_of(model, act), _item_row(model, act.item_id)
    if visitor < 0 or item < 0:
        return False
    key = text_key(act.event_id or f"{act.item_id} {act.kind} {act.value} {act.timestamp}", 0)
    kind, named = model.activity.kinds.number(act.kind), act.event_id is not None
    if named and act.user_id is None and model.sessions.has_moved(act.session_id, _short(key)):
        return False
    return _add(model, visitor, item, act.timestamp, act.at, kind, act.value, key, named, hasty=act.hasty)


def _short(key: int) -> int:
    """As a history stores it."""
    return key & 0xFFFFFFFF or 1


def _visitor_of(model: Model, entry: Interacted | Noticed) -> int:
    user_id = entry.user_id or model.sessions.user_at(entry.session_id, entry.timestamp)
    return model.visitor_row(user_id, entry.session_id)


def _item_row(model: Model, item_id: str) -> int:
    """A deleted item's too, while it may return: the last one in stock is often deleted before it is paid."""
    row = model.item_row(item_id)
    return model.graph.items.index.look_up(item_id)[0] if row == DELETED else row


def change_edge(model: Model, change: EdgeChanged) -> None:
    """An edge from a user to an item is an act. Deleting it takes back their earlier acts on the item."""
    ends = model.graph.edge_ends(change)
    model.follow_graph()
    if ends is None:
        return
    if change.deleted:
        model.activity.retract(*ends, change.timestamp or max(model.clock, 0))
    else:
        key = text_key(f"{change.source_id} {change.target_id} {change.weight} {change.timestamp}", 0)
        if not _add(model, *ends, change.timestamp, change.timestamp, EDGE, change.weight, key, False):
            model.activity.reweigh(*ends, change.weight, change.timestamp)


def notice(model: Model, noticed: Noticed) -> None:
    visitor = _visitor_of(model, noticed)
    if visitor == DELETED:
        return
    time = model.clock if model.clock >= 0 else noticed.timestamp
    if type(noticed) is Claimed:  # these have counted for their items, but for no visitor
        _show(model, visitor, noticed.earlier_shown, time, False)
        for click in noticed.earlier_clicks:
            _click(model, visitor, click, None)
    if noticed.shown:
        _show(model, visitor, noticed.shown, time, True)
    for click in noticed.clicks:
        _click(model, visitor, click, time)


def _show(model: Model, visitor: int, item_ids: tuple[str, ...], time: int, counted: bool) -> None:
    activity = model.activity
    for item_id in item_ids:
        item = model.item_row(item_id)
        if item >= 0 and shows.note_show(activity.arrays, visitor, item, time, counted):
            activity.make_room()


def _click(model: Model, visitor: int, click: Clicked, time: int | None) -> None:
    """With no `time`, it has counted for its item already."""
    if (item := _item_row(model, click.item_id)) < 0:
        return
    # A reward of 0 says that nothing came of it.
    if visitor >= 0 and (click.reward or model.config.catalogue.exclude_clicked):
        key, counts = text_key(click.request_id, 1), time is not None and click.reward != 0
        _add(model, visitor, item, click.timestamp, click.at, CLICK, click.reward, key, False, counts)
    if time is not None and click.reward > 0 and item not in model.graph.items.kept:
        shows.note_click(model.activity.arrays, visitor, item, time)


def _add(
    model: Model,
    visitor: int,
    item: int,
    timestamp: int,
    read_at: int,
    kind: int,
    value: float,
    key: int,
    named: bool,
    counts: bool = True,
    hasty: bool = False,
) -> bool:
    """Unless it `counts`, the act is for the visitor's history alone."""
    activity, graph = model.activity, model.graph
    deleted_at = graph.edge_deleted_at(visitor, item)
    if (timestamp <= deleted_at and kind != EDGE) or graph.was_erased_since(visitor, timestamp):
        return False
    # Liking and unliking an item over and over must not make it popular.
    counts = counts and deleted_at < 0 and item not in graph.items.kept
    # A worker's `read_at` is its own clock. Embedded, it is only the timestamp again.
    present = model.clock if read_at == timestamp else read_at
    if present >= 0 and not timestamp:
        timestamp = present
    elif 0 <= present < timestamp - FURTHEST_AHEAD_MS:
        timestamp = max(present, activity.last_acted(visitor) + 1)
    time, short_key = min(timestamp, present) if present >= 0 else timestamp, _short(key)
    verdict = activity.recognise(visitor, item, timestamp, kind, value, short_key, named)
    if verdict <= acts.MERGED:
        return verdict == acts.MERGED
    if verdict == acts.TELLING and counts:
        shortlist = None if hasty else partial(_shortlist, model, visitor, time, key)
        for policy in model.policies:
            policy.foresee(visitor, item, key + visitor & 2**63 - 1, shortlist)
    activity.record(visitor, item, timestamp, kind, value, short_key, time if counts else -1)
    return True


def _shortlist(model: Model, visitor: int, time: int, key: int) -> Query:
    query = Query(visitor, NO_ROWS, time)
    prepare_trail(model.activity, query)
    query.items = model.retrieval.shortlist(visitor, _LESSON_SHORTLIST, key)
    return query
