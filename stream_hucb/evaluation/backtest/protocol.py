"""Leads a processor through a history as if it had been serving, and notes what it would have offered."""

import numpy as np

from stream_hucb.evaluation.backtest.acts import NONE, SLOTS, item_ids
from stream_hucb.evaluation.playback import Advance, Playback
from stream_hucb.events import Request
from stream_hucb.events.models import unchecked
from stream_hucb.kernels.jit import Ints, Longs
from stream_hucb.processor import Processor
from stream_hucb.storage.entries import Clicked, Decided, Entry, Shown, Ticked

# An act that is asked about takes about as long as so many that are only learned.
COST_OF_ASKING = 5
_ROWS_BETWEEN_REPORTS = 200


def next_items(processor: Processor, playback: Playback, asked: Longs, advance: Advance) -> Ints:
    """A slate for each asked row. The rows before the first of them are learned as interactions.

    From there on, each row is a tick; a request for ten items; the item's entry in the catalogue, if it is
    new; an impression of the ten; a click, if the item was among them; and last the act itself.
    """
    start = int(asked[0])
    playback.teach(processor, start, advance)
    numbers = {item: number for number, item in enumerate(item_ids(playback))}
    places = {row: place for place, row in enumerate(asked.tolist())}
    slates = np.full((len(asked), SLOTS), NONE, np.int32)
    blank = Request(request_id="blank", timestamp=0, k=SLOTS).__dict__
    for row, act in enumerate(playback.acts(start, len(playback)), start):
        name, now = str(row), playback.clock.item(row)
        processor.apply([Ticked(now)])
        entries: list[Entry] = [*playback.introduction(row, act.item_id)]
        if row in places:
            who = {"user_id": act.user_id, "session_id": act.session_id}
            request = unchecked(Request, blank | who | {"request_id": name, "timestamp": now})
            _, decided = processor.handle_one(request)
            if isinstance(decided, Decided) and (items := decided.items):
                slates[places[row], : len(items)] = [numbers[item] for item in items]
                shown = Shown(name, act.user_id, now, now, items, session_id=act.session_id)
                entries = [decided, *entries, shown]
                if act.item_id in items:
                    entries.append(Clicked(name, act.item_id, now, now, 1.0))
        processor.apply([*entries, act])
        if not (row - start + 1) % _ROWS_BETWEEN_REPORTS:
            advance(COST_OF_ASKING * _ROWS_BETWEEN_REPORTS)
    return slates
