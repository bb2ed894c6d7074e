"""How activity is laid out for kernels."""

from typing import NamedTuple

import numpy as np

from stream_hucb.activity.statistics import ItemArrays
from stream_hucb.kernels.jit import Flags, Ints, Longs, Singles
from stream_hucb.kernels.lists import ListArrays

# The first kinds of act. Others are numbered as they come.
VIEW, CLICK, EDGE = range(3)

# `key` tells a retry from a new act. `twin` is the key of the view or the click that was merged into it.
ACT = np.dtype([("time", "i8"), ("value", "f4"), ("key", "u4"), ("twin", "u4"), ("kind", "u2")])
# All shows of one item to one visitor. The last three are set as their windows close: `surprise` sums how far
# each reward was above what was expected, and `doubt` how far it was off either way.
SHOW = np.dtype(
    [
        ("second", "u4"),
        ("count", "u4"),
        ("taught", "u2"),
        ("skips", "u2"),
        ("surprise", "f4"),
        ("doubt", "f4"),
    ]
)
VISIT = np.dtype([("unused", "u1")])
# How often another item came after this one, before it, and after it lately.
LINK = np.dtype([("after", "f4"), ("before", "f4"), ("lately", "f4")])

# What `TrailArrays.sizes` counts.
LENGTH, RELATED, LATER = range(3)


class TrailArrays(NamedTuple):
    """Scratch space: the acts that speak for the request at hand, latest first."""

    sizes: Longs
    items: Ints
    times: Longs
    kinds: Ints
    weights: Singles  # 1, less what `policy.half_life_seconds` has taken
    # Acts that came after the moment in question, and that the statistics already hold.
    later_items: Ints
    later_times: Longs
    # [visitor], for finding kin. `likeness` is all zero between calls.
    likeness: Singles
    met_through: Ints
    met: Ints
    ranks: Singles
    # [item]: all zero between calls.
    marks: Flags


class ActivityArrays(NamedTuple):
    acts: ListArrays  # [visitor]: items, by time
    shows: ListArrays  # [visitor]: items, the latest shown last
    visits: ListArrays  # [item]: its latest visitors, each once
    links: ListArrays  # [item]: the items most often met beside it in a history
    items: ItemArrays
    trail: TrailArrays
    limits: Longs


# The places in `limits`.
HISTORY, MOST_SHOWS, KEEPS_ALL, WINDOW_MS = range(4)
