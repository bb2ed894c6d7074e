"""Putting events in order of time, in bounded memory. Events of the same time keep their order."""

import heapq
import pickle
import tempfile
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from operator import itemgetter
from typing import IO

from stream_hucb.evaluation.logs.health import Health
from stream_hucb.events import Decision, Event, Outcome, Output

_REACH = 1024
_RUN = 20_000
_BLOCK = 64

Record = Event | Decision | Outcome
Timed = tuple[int, Record]
_time = itemgetter(0)
_SELF_DATED = frozenset(("request", "decision", "impression", "click", "outcome", "interaction"))


class FarOutOfOrder(Exception):
    """`nearly_sorted` met an event that belongs before one that it has already given."""


def timed(records: Iterable[Event | Output], health: Health) -> Iterator[Timed]:
    """A graph event is dated no earlier than the tick before it, which is when it became known."""
    clock = 0
    for record in records:
        if record.type in _SELF_DATED:
            yield record.timestamp, record  # type: ignore[misc,union-attr]
        elif record.type == "rejected":
            health.reject(record)
        elif record.type == "tick":
            clock = record.timestamp
            yield clock, record
        else:
            yield max(record.timestamp, clock), record


def merged(streams: list[Iterator[Timed]]) -> Iterator[Timed]:
    return streams[0] if len(streams) == 1 else heapq.merge(*streams, key=_answers_last)


def _answers_last(event: Timed) -> tuple[int, bool]:
    """A decision or an outcome has its request's time, and follows it whichever file is named first."""
    return event[0], type(event[1]) in (Decision, Outcome)


def nearly_sorted(events: Iterator[Timed]) -> Iterator[Timed]:
    """Sort events of which none comes more than about a thousand places late."""
    return chain.from_iterable(_sorted_blocks(events))


def _sorted_blocks(events: Iterator[Timed]) -> Iterator[list[Timed]]:
    held: list[Timed] = []
    given = 0
    while more := list(islice(events, _REACH)):
        held += more
        held.sort(key=_time)
        if held[0][0] < given:
            raise FarOutOfOrder
        ready, held = held[:-_REACH], held[-_REACH:]
        if ready:
            given = ready[-1][0]
            yield ready
    yield held


def fully_sorted(events: Iterator[Timed]) -> Iterator[Timed]:
    """Sort events in any order, through a temporary file."""
    with tempfile.TemporaryFile() as spill:
        runs = []
        while run := sorted(islice(events, _RUN), key=_time):
            start = spill.tell()
            for first in range(0, len(run), _BLOCK):
                pickle.dump(run[first : first + _BLOCK], spill)
            runs.append(_read_run(spill, start, spill.tell()))
        yield from merged(runs)


def _read_run(spill: IO[bytes], position: int, end: int) -> Iterator[Timed]:
    while position < end:
        spill.seek(position)
        block = pickle.load(spill)
        position = spill.tell()
        yield from block
