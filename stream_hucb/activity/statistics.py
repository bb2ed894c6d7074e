"""Each item's counts, which fade at several half-lives, and the lists of the items that lead.

No one visitor can steer them: see `say`.
"""

from typing import NamedTuple

import numpy as np

from stream_hucb.kernels.arithmetic import at
from stream_hucb.kernels.jit import Floats, Ints, Longs, inlined, kernel
from stream_hucb.kernels.store import Store

# Each half-life is eight times the one before: 11 minutes, 90 minutes, 12 hours, 4 days and 32 days.
SPANS = 5
_LONGEST_MS = 32 * 86_400_000.0

# The columns of a row of counts. Acts, shows and clicks have one for each half-life, as of UPDATED_AT.
ACTS, SHOWS, CLICKS = 0, SPANS, 2 * SPANS
(
    UPDATED_AT,
    ACTED_AT,
    BORN_AT,  # 0 until the clock or an act has dated it
    AUDIENCE,  # acts, fading only by `policy.half_life_seconds`
    # Slots whose windows have closed. These fade only by `policy.half_life_seconds`, as of TAUGHT_AT.
    TAUGHT,
    REWARD,
    SUCCESSES,
    TAUGHT_AT,
    # For an item: visits, fading as its links do. For all items together: acts that were not clicks.
    LINKED,
    # Acts that began a visit, at each half-life, as of UPDATED_AT.
    STARTS,
) = range(3 * SPANS, 3 * SPANS + 10)
COLUMNS = STARTS + SPANS
VISIT_GAP_MS = 1_800_000
ORGANIC = LINKED

# The half-lives by which the leading items are listed.
LEADING_SPANS = (1, 2, 4)
LEADERS, NEWEST = 256, 64

# What `say` is asked about.
ACTING, SEEING, TEACHING = range(3)
_COUNTED_IN = (AUDIENCE, SHOWS + SPANS - 1, TAUGHT)
_PEERS = 31
_PRIOR_SHOWS = 2.0
_FREE_REPEATS = 1.5


class ItemArrays(NamedTuple):
    counts: Floats  # [item, column]
    overall: Floats  # a row of counts for all items together
    # [item, list]: the binary logarithm of its acts, plus the half-lives since 1970. Fading changes no order.
    standing: Floats
    leaders: Ints  # [list]: rows + 1, by standing; 0 where empty
    newest: Ints  # rows + 1, the latest added first
    # [ACTING, SEEING or TEACHING]: the logarithm of the latest count of repeats, for a sample of visitors.
    repeats: Floats
    peers: Longs  # the same shape: 1 where the sample is filled
    half_life_ms: float


def item_store(half_life_ms: float) -> Store[ItemArrays]:
    lists = len(LEADING_SPANS)
    arrays = ItemArrays(
        counts=np.zeros((0, COLUMNS)),
        overall=np.zeros(COLUMNS),
        standing=np.zeros((0, lists)),
        leaders=np.zeros((lists, LEADERS), np.int32),
        newest=np.zeros(NEWEST, np.int32),
        repeats=np.zeros((3, _PEERS)),
        peers=np.zeros((3, _PEERS), np.int64),
        half_life_ms=half_life_ms,
    )
    return Store(arrays, {"items": ["counts", "standing"]}, arrays._fields[:-1])


@inlined
def _eighth_power(share: float) -> float:
    share *= share
    share *= share
    return share * share if share > 1e-6 else 0.0


@inlined
def unforgotten(items: ItemArrays, elapsed_ms: float) -> float:
    """What `policy.half_life_seconds` leaves of anything after this long."""
    return 1.0 if items.half_life_ms == np.inf else float(np.exp2(-max(elapsed_ms, 0.0) / items.half_life_ms))


@inlined
def shares_left(items: ItemArrays, elapsed_ms: float) -> tuple[float, float, float, float, float]:
    """What is left of a count after this long, at each half-life."""
    month = float(np.exp2(-max(elapsed_ms, 0.0) / _LONGEST_MS))
    days = _eighth_power(month)
    hours = _eighth_power(days)
    hour = _eighth_power(hours)
    kept = unforgotten(items, elapsed_ms)
    return kept * _eighth_power(hour), kept * hour, kept * hours, kept * days, kept * month


@inlined
def _add_to(items: ItemArrays, counts: Floats, first: int, weight: float, time: int) -> None:
    left = shares_left(items, abs(time - counts[UPDATED_AT]))
    if time >= counts[UPDATED_AT]:
        counts[AUDIENCE] *= unforgotten(items, time - counts[UPDATED_AT])
        counts[UPDATED_AT] = time
        for span in range(SPANS):
            counts[ACTS + span] *= left[span]
            counts[SHOWS + span] *= left[span]
            counts[CLICKS + span] *= left[span]
            counts[STARTS + span] *= left[span]
            counts[first + span] += weight
    else:
        for span in range(SPANS):
            counts[first + span] += weight * left[span]


@kernel
def count(items: ItemArrays, item: int, first: int, weight: float, time: int) -> None:
    """Add to the item's ACTS, SHOWS, CLICKS or STARTS."""
    for counts in (items.counts[item], items.overall):
        _add_to(items, counts, first, weight, time)
        counts[BORN_AT] = min(counts[BORN_AT] or time, time)
        if first == ACTS:
            counts[ACTED_AT] = max(counts[ACTED_AT], time)
            counts[AUDIENCE] += weight
    if first == ACTS:
        promote(items, item)


@kernel
def promote(items: ItemArrays, item: int) -> None:
    """Move the item up the lists of leaders, as far as its acts now take it."""
    counts = items.counts[item]
    for number in range(len(LEADING_SPANS)):
        span, leaders = LEADING_SPANS[number], items.leaders[number]
        if counts[ACTS + span] <= 0:
            continue
        half_lives = counts[UPDATED_AT] / _LONGEST_MS * (1 << 3 * (SPANS - 1 - span))
        standing = items.standing[item, number] = np.log2(counts[ACTS + span]) + half_lives + 1000
        last = leaders[LEADERS - 1]
        if last and last != item + 1 and standing <= items.standing[last - 1, number]:
            continue
        place = LEADERS - 1
        for other in range(LEADERS):
            place = min(place, other if (leaders[other] == item + 1) | (leaders[other] == 0) else LEADERS)
        while place and items.standing[at(leaders[place - 1] - 1), number] < standing:
            leaders[place] = leaders[place - 1]
            place -= 1
        leaders[place] = item + 1


@kernel
def say(items: ItemArrays, about: int, visitor: int, item: int, repeats: float) -> float:
    """How much the `repeats`th time that one visitor meets one item counts toward anything shared.

    It counts in full as long as other visitors repeat themselves as much, and then by the inverse square, so
    that all of one visitor's repeats add up to a few. Others repeat themselves on favourites, which gives no
    one the right to do so on an item that few have met: there, a visitor gets a small share of its count.
    """
    peer = (visitor if visitor >= 0 else item + int(items.overall[TAUGHT])) % _PEERS
    items.repeats[about, peer], items.peers[about, peer] = np.log(repeats) if repeats > 1 else 0.0, 1
    if repeats <= _FREE_REPEATS:
        return 1.0
    total = peers = 0.0
    for other in range(_PEERS):
        total, peers = total + items.repeats[about, other], peers + items.peers[about, other]
    free = _FREE_REPEATS * np.exp(total / peers)
    # Repeats do not fade. Beside a count that does, a regular would in time have no say at all.
    if items.half_life_ms == np.inf:
        free = min(free, _FREE_REPEATS + 2 * items.counts[item, _COUNTED_IN[about]] / peers)
    return float(min(free / repeats, 1.0) ** 2)


@inlined
def left_of_taught(items: ItemArrays, counts: Floats, time: int) -> float:
    return unforgotten(items, time - counts[TAUGHT_AT])


@inlined
def organic_share(overall: Floats) -> float:
    """The share of all acts that came as interactions or edges, and not only as clicks on slates."""
    return float(min(overall[ORGANIC] / (overall[AUDIENCE] + 20), 1.0))


@inlined
def overall_reward(items: ItemArrays) -> float:
    return float(items.overall[REWARD] / (items.overall[TAUGHT] + 1))


@inlined
def mean_reward(items: ItemArrays, item: int, time: int) -> tuple[float, float]:
    """The item's mean reward, smoothed toward everyone's, and how many shows it rests on."""
    shows = reward = 0.0
    if item >= 0:
        left = left_of_taught(items, items.counts[item], time)
        shows, reward = left * items.counts[item, TAUGHT], left * items.counts[item, REWARD]
    return (reward + _PRIOR_SHOWS * overall_reward(items)) / (shows + _PRIOR_SHOWS), shows + _PRIOR_SHOWS
