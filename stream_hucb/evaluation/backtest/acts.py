"""A history as arrays of numbers, with each act linked to its neighbours. Baselines walk these links."""

from typing import NamedTuple

import numpy as np
import polars as pl

from stream_hucb.evaluation.playback import Playback
from stream_hucb.kernels.jit import Flags, Ints, Longs, entry_point

# How many items are asked for. A table of slates has a row of so many item numbers, padded with NONE.
SLOTS = 10
NONE = -1


class Acts(NamedTuple):
    """Each array has a place for each row. Visitors and items are numbered as they first appear."""

    visitors: Ints
    items: Ints
    times: Longs
    # 0 for a row that no baseline learns from, such as a dislike. No link leads to such a row.
    counts: Flags
    # The visitor's row before and after this one, and the item's row before it; or NONE.
    earlier: Ints
    later: Ints
    earlier_of_item: Ints

    @property
    def item_count(self) -> int:
        return int(self.items.max()) + 1


def item_ids(playback: Playback) -> list[str]:
    """By number."""
    return playback.frame["item_id"].unique(maintain_order=True).to_list()


def acts_of(playback: Playback) -> Acts:
    """A session that logs in is that user from its start."""
    frame, user, session = playback.frame, pl.col("user_id"), pl.col("session_id")
    owner = pl.coalesce(user, user.drop_nulls().first().over(session))
    visitors = _numbered(frame.select(pl.coalesce("user " + owner, "session " + session)).to_series())
    links = [np.full(len(playback), NONE, np.int32) for _ in range(3)]
    counts = (frame["value"] >= 0).to_numpy().astype(np.uint8)
    acts = Acts(visitors, _numbered(frame["item_id"]), playback.clock, counts, *links)
    _link(acts, *np.full((2, len(playback)), NONE, np.int32))
    return acts


def _numbered(ids: pl.Series) -> Ints:
    names = ids.unique(maintain_order=True)
    return ids.replace_strict(names, pl.int_range(names.len(), eager=True)).to_numpy().astype(np.int32)


@entry_point
def _link(acts: Acts, last_of_visitor: Ints, last_of_item: Ints) -> None:
    for row in range(len(acts.items)):
        visitor, item = acts.visitors[row], acts.items[row]
        acts.earlier[row], acts.earlier_of_item[row] = last_of_visitor[visitor], last_of_item[item]
        if acts.counts[row]:
            if acts.earlier[row] != NONE:
                acts.later[acts.earlier[row]] = row
            last_of_visitor[visitor] = last_of_item[item] = row
