"""A history as journal entries, in the order in which a deployment would have met them."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import polars as pl

from stream_hucb.config.meta_paths import ITEM, USER
from stream_hucb.processor import Processor
from stream_hucb.storage.entries import EdgeChanged, Entry, Interacted, NodeChanged, Ticked

# Is told how many more acts are done.
Advance = Callable[[int], object]

_ROWS_AT_ONCE = 5000
# In a history that is longer than the first number, the last rows teach the weights, and a few of the others.
_ALL_TEACH, _LAST_TEACH, _ONE_TEACHES_IN = 250_000, 20_000, 100
# Sessions end at ticks, so there are this many in the time that a session may be idle.
_TICKS_PER_SESSION = 100
# A jump this long that so few visitors follow is a wrong date.
_LONG_JUMP_MS, _WITNESSES = 30 * 86_400_000, 8


def in_order(frame: pl.DataFrame) -> pl.DataFrame:
    """By time. Files often sort one moment's acts by id, which would pass for a sequence: they are mixed."""
    mixed = pl.struct("user_id", "session_id", "item_id", "timestamp").hash()
    return frame.sort("timestamp", mixed, maintain_order=True)


class Playback:
    """`frame` has a history's columns, in order. `graph` is what is known of items and users besides.

    What the graph says of an item is held back until the item's first act. So an item is as old as the
    history shows it to be, and nothing tells of it before its time.
    """

    def __init__(self, frame: pl.DataFrame, graph: Iterable[NodeChanged | EdgeChanged] = ()) -> None:
        self.frame = frame
        self.clock = np.minimum(frame["timestamp"].to_numpy(), _last_believable(frame))
        self._is_first = frame["item_id"].is_first_distinct().to_numpy()
        self._about: dict[str | None, list[Entry]] = {}
        for entry in graph:
            self._about.setdefault(_item_of(entry), []).append(entry)

    def __len__(self) -> int:
        return self.frame.height

    def unused_items(self) -> list[Entry]:
        """The graph's entries for the items that nobody acted on."""
        used = {None, *self.frame["item_id"].unique()}
        return [entry for item, entries in self._about.items() if item not in used for entry in entries]

    def acts(self, start: int, stop: int) -> Iterator[Interacted]:
        names = ("user_id", "session_id", "item_id", "timestamp", "timestamp", "kind", "value", "event_id")
        rows = self.frame[start:stop]
        return map(Interacted, *(rows[name].to_list() for name in names), strict=True)

    def introduction(self, row: int, item_id: str) -> list[Entry]:
        """What becomes known with this row: nothing, unless it is the item's first."""
        return self._about.get(item_id, []) if self._is_first[row] else []

    def teach(self, processor: Processor, stop: int, advance: Advance) -> None:
        """Give a new processor the rows before `stop` as interactions.

        An act counts at its own time unless the clock is behind it. So one tick, to the time of the last act,
        serves a whole stretch of acts.
        """
        processor.apply(self._about.get(None, []))
        stretches = self.clock[:stop] // (1000 * processor.config.sessions.idle_seconds / _TICKS_PER_SESSION)
        ends = np.append(np.flatnonzero(np.diff(stretches)), stop - 1)
        opens = np.diff(stretches, prepend=-1) != 0
        for start in range(0, stop, _ROWS_AT_ONCE):
            end = min(start + _ROWS_AT_ONCE, stop)
            acts, done = list(self.acts(start, end)), 0
            # Lessons are most of the work, and the latest matter most.
            if stop > _ALL_TEACH and end <= stop - _LAST_TEACH:
                for place, act in enumerate(acts):
                    act.hasty = place % _ONE_TEACHES_IN > 0
            entries: list[Entry] = []
            for place in np.flatnonzero(opens[start:end] | self._is_first[start:end]).tolist():
                entries += acts[done:place]
                row, done = start + place, place
                if opens[row]:
                    entries.append(Ticked(self.clock.item(ends[ends.searchsorted(row)])))
                entries += self.introduction(row, acts[place].item_id)
            processor.apply([*entries, *acts[done:]])
            advance(end - start)


def _item_of(entry: NodeChanged | EdgeChanged) -> str | None:
    """The item that an entry describes. An edge to a user or to another item describes neither."""
    if isinstance(entry, NodeChanged):
        return entry.node_id if entry.node_type == ITEM else None
    ends = {entry.source_type: entry.source_id, entry.target_type: entry.target_id}
    return ends.get(ITEM) if len(ends) == 2 and USER not in ends else None


def _last_believable(frame: pl.DataFrame) -> int:
    """The clock stops here, or one row from the far future would make all the others old."""
    times = frame["timestamp"].to_numpy()
    visitors = frame.select(pl.coalesce("user_id", "session_id")).to_series()
    to_come = visitors.is_last_distinct().cum_sum(reverse=True).to_numpy()
    jumps = (np.diff(times) > _LONG_JUMP_MS) & (to_come[1:] < min(_WITNESSES, to_come[0] / 2))
    return int(times[jumps.argmax() if jumps.any() else -1])
