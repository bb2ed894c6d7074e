"""When a log's windows close: at its own ticks, at those that `pipe` made, or else as its time passes."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from operator import itemgetter

from stream_hucb.evaluation.logs.ordering import Record, Timed
from stream_hucb.events import Decision, Edge, Impression, Interaction, Node, Request, Tick
from stream_hucb.events.models import unchecked
from stream_hucb.feedback.ticks import client_of, tick_interval, with_ticks
from stream_hucb.files.event_files import EXPORTED_MODELS

_BLOCK = 2048
# Ticks that are further apart than this many blocks do not keep the log's time.
_BLOCKS_BETWEEN_TICKS = 16
# A jump in time counts only if this many clients come after it; a jump of years takes more.
_JUMP_MS, _WITNESSES, _LONG_JUMP_MS, _LONG_WITNESSES = 1_800_000, 2, 365 * 86_400_000, 8
_MARKS_OF_AN_EXPORT = [EXPORTED_MODELS[kind] for kind in ("tick", "node", "edge")]
_time, _record = itemgetter(0), itemgetter(1)


def ticked(events: Iterator[Timed], window_seconds: float) -> Iterator[Record]:
    return chain.from_iterable(_stretches(events, window_seconds))


def _stretches(events: Iterator[Timed], window_seconds: float) -> Iterator[Iterable[Record]]:
    steady = _SteadyTicks(tick_interval(window_seconds * 1000))
    ticks = trusted_blocks = 0
    left_over: list[Timed] = []
    while block := [*left_over, *islice(events, _BLOCK)]:
        left_over.clear()
        records = list(map(_record, block))
        kinds = set(map(type, records))
        if Tick in kinds:
            ticks += list(map(type, records)).count(Tick)
            trusted_blocks = _BLOCKS_BETWEEN_TICKS if ticks > 1 else 0  # a lone tick only sets the clock
        if not kinds.isdisjoint(_MARKS_OF_AN_EXPORT):
            yield chain(records, map(_record, events))
        elif trusted_blocks:
            trusted_blocks -= 1
            yield records
        elif kinds >= {Request, Decision}:
            # Decisions and outcomes pass through it, as changes to the graph do.
            piped = chain(records, _until_a_tick(events, left_over))
            yield with_ticks(piped, window_seconds)  # type: ignore[arg-type,misc]
        else:
            yield from steady.among(block, records)


def _until_a_tick(events: Iterator[Timed], left_over: list[Timed]) -> Iterator[Record]:
    for event in events:
        if event[1].type == "tick":
            left_over.append(event)
            return
        yield event[1]


class _SteadyTicks:
    def __init__(self, interval: float) -> None:
        self._interval, self._due = interval, 0.0

    def among(self, block: list[Timed], records: list[Record]) -> Iterator[list[Record]]:
        start = place = 0
        while (place := bisect_left(block, self._due, place, key=_time)) < len(block):
            time, record = block[place]
            # The times of changes to the graph are often made up.
            if type(record) not in (Node, Edge) and self._is_confirmed(time, records, place):
                yield records[start:place]
                yield [unchecked(Tick, {"type": "tick", "timestamp": time})]
                start, self._due = place, time + self._interval
            place += 1
        yield records[start:]

    def _is_confirmed(self, time: int, records: list[Record], place: int) -> bool:
        """The log is sorted, so the acts of a client whose clock is far ahead stand alone at its end."""
        if type(records[place]) is not Interaction or not self._due or time - self._due < _JUMP_MS:
            return True
        needed, clients = _WITNESSES if time - self._due < _LONG_JUMP_MS else _LONG_WITNESSES, set()
        for later in islice(records, place, None):
            if isinstance(later, Interaction | Request | Impression):
                clients.add(client_of(later))
            if len(clients) == needed:
                return True
        return False
