"""The journal as a log of events.

Times are the workers', since no client's clock is trusted. A reader of a log closes windows by those times,
whereas workers wait out a backlog. So feedback that a worker read late, but joined, is moved into its window.
"""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import count
from typing import Any

import msgspec

from stream_hucb.config.meta_paths import ITEM, USER
from stream_hucb.events.mapping import EXPORTED
from stream_hucb.feedback import Closed, Refused, outcome_of
from stream_hucb.feedback.clock import Clock
from stream_hucb.graph.listing import contents
from stream_hucb.journal.erasure import Erasures
from stream_hucb.journal.requests import request_of
from stream_hucb.processor import Processor
from stream_hucb.processor.decider import decision_of
from stream_hucb.storage.entries import (
    Clicked,
    Configured,
    Decided,
    EdgeChanged,
    Entry,
    Interacted,
    NodeChanged,
    Progressed,
    Shown,
    unpack_details,
)

Record = dict[str, Any]

_TICK_MS = 1000
# For this long after any event, graph work may be pending, and it is paced by every step of the clock.
_BUSY_MS = 10_000
# How far into its window feedback may stand. The rest allows for a reader's coarser ticks.
_LATEST_SHARE = 0.9
_CLOCK_ERROR_MS = 60_000
_MOST_HELD = 2_000_000

_encode = msgspec.json.Encoder().encode


class Exporter:
    """`counts` has the lines by type, and the refusals by reason. What `erasures` covers is left out."""

    def __init__(self, processor: Processor, erasures: Erasures | None = None) -> None:
        self._processor, self._erasures = processor, erasures or Erasures()
        self._follow_settings()
        self._clock = Clock()
        self._now = max(processor.clock, 0)
        self._ticked = self._busy_until = 0
        self._opened: dict[str, int] = {}
        self._early_clicks: dict[str, list[Clicked]] = {}
        self._held: list[tuple[int, int, bytes]] = []
        self._order = count()
        self.counts: Counter[str] = Counter()

    def _follow_settings(self) -> None:
        feedback = self._processor.config.feedback
        self._opens_on_decision = feedback.shown_on == "decision"
        self._reach = int(feedback.window_seconds * 1000 * _LATEST_SHARE)
        self._margin = int(feedback.window_seconds * 1000) - self._reach

    def graph_lines(self) -> Iterator[bytes]:
        """The graph as the processor now has it, and then each user's history."""
        users: dict[str, None] = {}
        for change in contents(self._processor.graph, self._processor.config.policy.feature_dimensions):
            # The graph's user–item edges only mirror the histories, which also know kinds and repeats.
            mirrored = type(change) is EdgeChanged and {change.source_type, change.target_type} == {
                USER,
                ITEM,
            }
            if not mirrored and not self._is_erased(change):
                yield self._line(_graph_record(change))
                if type(change) is NodeChanged and change.node_type == USER:
                    users[change.node_id] = None
        for user in users:
            for item, time, kind, value in reversed(self._processor.history(user)):
                if kind == "edge" and value > 0:
                    yield self._line(_graph_record(EdgeChanged(ITEM, item, USER, user, time, value, False)))
                else:
                    yield self._line(
                        _interaction_record(Interacted(user, None, item, time, time, kind, value, None))
                    )

    def lines(self, entries: Iterable[Entry]) -> Iterator[bytes]:
        held = self._held
        for entry in entries:
            self._take(entry, self._processor.apply((entry,)))
            settled = self._complete - self._margin
            while held and (held[0][0] < settled or len(held) > _MOST_HELD or not self._opened):
                yield heapq.heappop(held)[2]
        for request_id in list(self._early_clicks):
            self._release_clicks(request_id)
        yield from (line for _, _, line in sorted(held))

    @property
    def _complete(self) -> int:
        return min(self._clock.clicks_complete, self._clock.impressions_complete)

    def _take(self, entry: Entry, results: list[Closed | Refused]) -> None:
        if isinstance(entry, Decided | Shown | Clicked | Interacted):
            self._now = max(self._now, entry.at)
        if not isinstance(entry, Progressed):
            self._busy_until = self._now + _BUSY_MS
        refused = any(type(result) is Refused and result.entry is entry for result in results)
        if self._is_erased(entry):
            self.counts["of erased users, left out"] += 1
        elif isinstance(entry, Decided):
            self._decided(entry)
        elif isinstance(entry, Shown):
            self._feedback(_impression_record(entry), entry)
            if not refused:
                self._open(entry.request_id)
        elif isinstance(entry, Clicked):
            if refused or entry.request_id in self._opened:
                self._feedback(_click_record(entry), entry)
            else:
                self._early_clicks.setdefault(entry.request_id, []).append(entry)
        elif isinstance(entry, Interacted):
            self._hold(self._now, _interaction_record(entry))
        elif isinstance(entry, Progressed):
            self._progressed(entry, bool(results))
        elif isinstance(entry, NodeChanged | EdgeChanged):
            self._hold(self._now, _graph_record(entry))
        elif isinstance(entry, Configured):
            self._follow_settings()
        for result in results:
            self._result(result)

    def _is_erased(self, source: Entry) -> bool:
        return self._erasures.covers(source, self._processor.position)

    def _decided(self, decided: Decided) -> None:
        times = {"timestamp": self._now, "event_timestamp": decided.timestamp}
        request = request_of(decided).__dict__ | times
        if (eligible := unpack_details(decided.details).eligible) is not None:
            request["candidates"] = eligible
        self._hold(self._now, request)
        self._hold(self._now, decision_of(decided).__dict__ | times)
        if self._opens_on_decision and decided.items:
            self._open(decided.request_id)

    def _open(self, request_id: str) -> None:
        self._opened.setdefault(request_id, self._now)
        self._release_clicks(request_id)

    def _release_clicks(self, request_id: str) -> None:
        for click in self._early_clicks.pop(request_id, ()):
            self._feedback(_click_record(click), click)

    def _feedback(self, record: Record, entry: Shown | Clicked) -> None:
        time = min(self._now, self._opened.get(entry.request_id, self._now) + self._reach)
        self._hold(time, record | {"timestamp": time, "event_timestamp": entry.timestamp})

    def _progressed(self, entry: Progressed, closed_any: bool) -> None:
        self._clock.progress(entry)
        self._now = max(self._now, entry.time)
        busy = closed_any or self._now < self._busy_until
        if self._complete > 0 and self._complete >= self._ticked + (0 if busy else _TICK_MS):
            self._ticked = time = self._complete
            self._hold(time, {"type": "tick", "timestamp": time, "worker_timestamp": self._processor.clock})

    def _result(self, result: Closed | Refused) -> None:
        source = result if isinstance(result, Closed) else result.entry
        if self._is_erased(source):
            self._opened.pop(source.request_id, None)
            self._early_clicks.pop(source.request_id, None)
        elif isinstance(result, Closed):
            self._release_clicks(result.request_id)
            time = self._opened.pop(result.request_id, self._now)
            times = {"timestamp": time, "event_timestamp": result.timestamp}
            self._hold(self._now, outcome_of(result).__dict__ | times)
        else:
            if result.reason == "orphan_click":
                self._release_clicks(result.entry.request_id)
            self.counts[result.reason] += 1
            self._hold(self._now, result.rejected().__dict__)

    def _hold(self, time: int, record: Record) -> None:
        heapq.heappush(self._held, (time, next(self._order), self._line(record)))

    def _line(self, record: Record) -> bytes:
        self.counts[record["type"]] += 1
        given = {name: value for name, value in record.items() if value is not None}
        given[EXPORTED] = self._processor.position
        return _encode(given) + b"\n"


def _graph_record(change: NodeChanged | EdgeChanged) -> Record:
    return {"type": "node" if isinstance(change, NodeChanged) else "edge", **msgspec.structs.asdict(change)}


def _interaction_record(act: Interacted) -> Record:
    """It keeps its own time, which orders a user's acts and tells a retry, unless that lies in the future."""
    fields = msgspec.structs.asdict(act)
    read_at = fields.pop("at")
    del fields["hasty"]
    time = act.timestamp if act.timestamp <= read_at + _CLOCK_ERROR_MS else read_at
    return {"type": "interaction", **fields, "timestamp": time, "event_timestamp": act.timestamp}


def _click_record(click: Clicked) -> Record:
    return {"type": "click", "request_id": click.request_id, "item_id": click.item_id, "reward": click.reward}


def _impression_record(shown: Shown) -> Record:
    names = (
        "request_id",
        "user_id",
        "items",
        "positions",
        "policy",
        "probabilities",
        "marginal_probabilities",
        "session_id",
        "surface",
    )
    record = {"type": "impression"} | {name: getattr(shown, name) for name in names}
    if shown.details is not None:
        details = unpack_details(shown.details)
        record |= {"candidates": details.candidates, "context": details.context}
    return record
