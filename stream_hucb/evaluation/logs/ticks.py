"""When a log's windows close: at its own ticks, at those that `pipe` made, or else as its time passes."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from operator import itemgetter

from stream_hucb.evaluation.logs.ordering import Record, Timed
from stream_hucb.events import Decision, Edge, Node, Request, Tick
from stream_hucb.events.files import ExportedTick
from stream_hucb.events.models import unchecked
from stream_hucb.feedback.ticks import tick_interval, with_ticks

_BLOCK = 2048
# Ticks that are further apart than this many blocks do not keep the log's time.
_BLOCKS_BETWEEN_TICKS = 16
_record = itemgetter(1)


def ticked(events: Iterator[Timed], window_seconds: float) -> Iterator[Record]:
    return chain.from_iterable(_blocks(map(_record, events), window_seconds))


def _blocks(records: Iterator[Record], window_seconds: float) -> Iterator[Iterable[Record]]:
    interval, due = tick_interval(window_seconds * 1000), 0.0
    ticks = trusted_blocks = 0
    left_over: list[Record] = []
    while block := [*left_over, *islice(records, _BLOCK)]:
        left_over.clear()
        kinds = Counter(map(type, block))
        ticks += kinds[Tick]
        if kinds[Tick] and ticks > 1:  # a lone tick only sets the clock
            trusted_blocks = _BLOCKS_BETWEEN_TICKS
        if kinds[ExportedTick]:
            yield chain(block, records)
        elif trusted_blocks:
            trusted_blocks -= 1
            yield block
        elif kinds[Request] and kinds[Decision]:
            # Decisions and outcomes pass through it, as changes to the graph do.
            piped = chain(block, _until_a_tick(records, left_over))
            yield with_ticks(piped, window_seconds)  # type: ignore[arg-type,misc]
        else:
            timed: list[Record] = []
            for record in block:
                if record.timestamp >= due and type(record) not in (Node, Edge):
                    due = record.timestamp + interval
                    timed.append(unchecked(Tick, {"type": "tick", "timestamp": record.timestamp}))
                timed.append(record)
            yield timed


def _until_a_tick(records: Iterator[Record], left_over: list[Record]) -> Iterator[Record]:
    for record in records:
        if record.type == "tick":
            left_over.append(record)
            return
        yield record
