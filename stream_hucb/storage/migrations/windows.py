"""Format 1's decisions, open windows, parked clicks and closed ids, as today's rounds."""

from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np

from stream_hucb.kernels.hashing import text_key
from stream_hucb.storage.entries import Clicked, Decided, Shown, pack

_DECIDED, _PARKED, _OPEN = range(1, 4)
_Clicks = tuple[Clicked, ...]
_Window = tuple[Decided | None, tuple[Shown, ...], _Clicks]
_Tables = tuple[
    list[Decided], dict[str, _Window], dict[str, _Clicks], list[tuple[int, list[str]]], dict[str, Any]
]


def windows_from_format_1(old: Mapping[str, Any]) -> dict[str, Any]:
    """What `Windows.restore` takes, from the "windows" of a format-1 state.

    The policy's notes are dropped. Format 1 put a click in the user's history only when its window closed,
    so the clicks in open windows are marked as counted: `open_clicks` lists them for the histories.
    """
    decisions, windows, parked, closings, clock = msgspec.msgpack.decode(old["tables"], type=_Tables)
    decided = {decision.request_id: _without_notes(decision) for decision in decisions}
    rounds: dict[str, tuple[Any, ...]] = {name: (_DECIDED, decision) for name, decision in decided.items()}
    rounds |= {name: (_PARKED, decided.get(name), (), clicks) for name, clicks in parked.items()}
    for name, (own, shown, clicks) in windows.items():
        decision = decided.get(name) if own is None else _without_notes(own)
        counted = [click.item_id for click in _on_known_items(clicks, decision, shown)]
        rounds[name] = (_OPEN, decision, shown, clicks, counted)
    # A closed round's decision still answers a repeated request, but its clicks are in the history already.
    closed = {name for _, names in closings for name in names}
    for name in decided.keys() & closed - windows.keys():
        rounds[name] = (_DECIDED, decided[name], (), (), decided[name].items)
    decided_at, opened_at, parked_at = map(_schedule, old["timelines"])
    return {
        "clock": clock,
        "open": len(windows),
        "unshown_decisions": len(decided.keys() - windows.keys()),
        "evicted_decisions": 0,
        "rounds": {
            "ids": [],
            "rounds": [],
            "plain": [(text_key(name, 0), pack(held)) for name, held in rounds.items()],
        },
        "schedules": {
            "decided": decided_at,
            "parked": parked_at,
            "opened": opened_at,
            "closed": _schedule([[], []]),
        },
        "closed_ids": {
            "undated": [text_key(name, 0) for name in closed],
            "newest": np.zeros(0, np.int64),
            "span": [],
            "older": np.zeros(0, np.int64),
            "sizes": np.zeros(0, np.int64),
            "times": [],
        },
    }


def open_clicks(old: Mapping[str, Any]) -> list[tuple[str | None, Clicked]]:
    """The clicks in format 1's open windows, each with its user. Today's histories would have them."""
    decisions, windows, *_ = msgspec.msgpack.decode(old["tables"], type=_Tables)
    decided = {decision.request_id: decision for decision in decisions}
    found = []
    for name, (own, shown, clicks) in windows.items():
        decision = own or decided.get(name)
        asker = None if decision is None else decision.user_id
        user_id = min((each.user_id for each in shown if each.user_id), default=asker)
        found += [(user_id, click) for click in _on_known_items(clicks, decision, shown)]
    return found


def _on_known_items(clicks: _Clicks, decision: Decided | None, shown: tuple[Shown, ...]) -> list[Clicked]:
    known = {item for source in (decision, *shown) if source is not None for item in source.items}
    return [click for click in clicks if click.item_id in known]


def _without_notes(decision: Decided) -> Decided:
    return msgspec.structs.replace(decision, notes=b"")


def _schedule(old: list[list[Any]]) -> dict[str, Any]:
    fresh, settled = old
    times = np.array([time for time, _ in settled + fresh], np.int64)
    times[: len(settled)] = np.maximum.accumulate(times[: len(settled)])
    keys = np.array([text_key(name, 0) for _, name in settled + fresh], np.int64)
    return {"times": times, "keys": keys, "sifted": 0, "settled": len(settled)}
