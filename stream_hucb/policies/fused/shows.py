"""Each user's latest shows, and how far each one's reward was from what was expected.

A show is one int64: the item, the fade level at the time, and the surprise. A user's shows are a block of
the pool that doubles up to MOST_SHOWS, and is a ring from then on.
"""

from typing import NamedTuple

import numpy as np

from stream_hucb.kernels.jit import Floats, Longs, entry_point, inlined, kernel
from stream_hucb.kernels.store import Store

MOST_SHOWS = 256
LEVELS_PER_HALF_LIFE = 16
_LEAST_BLOCK = 4
_START, _TOTAL = range(2)
_UNIT = 2**14


class ShowArrays(NamedTuple):
    heads: Longs  # [user]: where the block starts, and how many shows there ever were
    pool: Longs
    # [size]: 1 + the start of a free block, whose first place links to the next. [0]: the pool's length.
    free: Longs
    level: Floats  # [how far everything has faded]


def show_store() -> Store[ShowArrays]:
    arrays = ShowArrays(
        np.zeros((0, 2), np.int64), np.zeros(0, np.int64), np.zeros(MOST_SHOWS + 1, np.int64), np.zeros(1)
    )
    return Store(arrays, {"users": ["heads"], "pool": ["pool"]}, arrays._fields)


def make_room(store: Store[ShowArrays]) -> None:
    """Enough for any one user's block to grow to its full size."""
    store.fit("pool", store.data.free.item(0) + 2 * MOST_SHOWS)


@inlined
def count_shows(shows: ShowArrays, user: int) -> int:
    return min(int(shows.heads[user, _TOTAL]), MOST_SHOWS)


@inlined
def read_show(shows: ShowArrays, user: int, age: int) -> tuple[int, float, float]:
    """The item, the surprise, and the share that is not yet forgotten. Age 0 is the latest."""
    show = shows.pool[shows.heads[user, _START] + ((shows.heads[user, _TOTAL] - 1 - age) & (MOST_SHOWS - 1))]
    levels = (int(shows.level[0]) - (show >> 16)) & 0xFFFF
    kept = np.exp2(-levels / LEVELS_PER_HALF_LIFE) if levels else 1.0
    return show >> 32, (show & 0xFFFF) / _UNIT - 2, kept


@kernel
def _release(shows: ShowArrays, start: int, size: int) -> None:
    shows.pool[start : start + size] = 0
    shows.pool[start], shows.free[size] = shows.free[size], start + 1


@kernel
def add_show(shows: ShowArrays, user: int, item: int, surprise: float) -> None:
    start, total = shows.heads[user, _START], shows.heads[user, _TOTAL]
    if total == 0 or (_LEAST_BLOCK <= total < MOST_SHOWS and total & (total - 1) == 0):
        size = max(2 * total, _LEAST_BLOCK)
        moved = shows.free[size] - 1
        if moved >= 0:
            shows.free[size] = shows.pool[moved]
        else:
            moved = shows.free[0]
            shows.free[0] += size
        for place in range(total):
            shows.pool[moved + place] = shows.pool[start + place]
        if total:
            _release(shows, start, total)
        start = shows.heads[user, _START] = moved
    # Rounded away from zero, so that the sign survives.
    steps = min(int(abs(surprise) * _UNIT) + 1, _UNIT)
    code = 2 * _UNIT + (steps if surprise > 0 else -steps)
    shows.pool[start + total % MOST_SHOWS] = item << 32 | (int(shows.level[0]) & 0xFFFF) << 16 | code
    shows.heads[user, _TOTAL] += 1


@entry_point
def erase_shows(shows: ShowArrays, user: int) -> None:
    count, size = count_shows(shows, user), _LEAST_BLOCK
    while size < count:
        size *= 2
    if count:
        _release(shows, shows.heads[user, _START], size)
    shows.heads[user] = 0
