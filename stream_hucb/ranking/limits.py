"""A surface's `at_most`: which items count against which limit, and how a shortlist stays wide enough.

A group is the items that share one value of a limited property, such as all those of one brand.
"""

from collections.abc import Mapping

import numpy as np

from stream_hucb.events.fields import MAX_SLOTS
from stream_hucb.graph.catalogue import PAGE, ValueArrays
from stream_hucb.graph.graph import Graph
from stream_hucb.kernels.hashing import scramble
from stream_hucb.kernels.jit import Flags, Floats, Ints, Longs, entry_point
from stream_hucb.ranking.conditions import Clause, Conditions
from stream_hucb.ranking.draw import Caps

# How many items outside the shortlist are looked at in one go.
_BATCH = 128
_MOST_SAMPLED, _MOST_SPARES = 1024, 256


@entry_point
def _group(
    values: ValueArrays,
    rows: Ints,
    owners: Ints,
    starts: Ints,
    groups: Ints,
    properties: Ints,
    codes: Floats,
    table: Ints,
) -> int:
    """Fill `starts` and `groups`, and each group's property and code. Returns their number, or -1 if full."""
    count = total = 0
    for place, row in enumerate(rows):
        entry = values.first[row] if row >= 0 else 0
        while entry:
            for which, owner in enumerate(owners):
                if owner == values.owners[entry // PAGE]:
                    if total == len(groups):
                        return -1
                    code = values.codes[entry]
                    slot = scramble(int(code * 128), which) % len(table)
                    group = table[slot] - 1
                    while group >= 0 and (properties[group] != which or codes[group] != code):
                        slot = (slot + 1) % len(table)
                        group = table[slot] - 1
                    if group < 0:
                        properties[count], codes[count], table[slot] = which, code, count + 1
                        group, count = count, count + 1
                    groups[total], total = group, total + 1
            entry = values.following[entry]
        starts[place + 1] = total
    return count


class Limits:
    def __init__(self, graph: Graph, at_most: Mapping[str, int]) -> None:
        self._graph, self._names = graph, list(at_most)
        self._limits = np.array(list(at_most.values()), np.int32)

    def caps(self, rows: Ints) -> Caps:
        return self._grouped(rows)[0]

    def _grouped(self, rows: Ints) -> tuple[Caps, Ints, Floats]:
        """Also gives each group's property, as a place in `at_most`, and the code of its value."""
        catalogue, room = self._graph.catalogue, len(rows) * len(self._names) + 1
        owners = np.array([catalogue.names.get(name, -1) for name in self._names], np.int32)
        starts = np.zeros(len(rows) + 1, np.int32)
        while True:
            groups, properties, codes = np.empty(room, np.int32), np.empty(room, np.int32), np.empty(room)
            table = np.zeros(2 * room, np.int32)
            count = _group(catalogue.store.data, rows, owners, starts, groups, properties, codes, table)
            if count >= 0:
                caps = Caps(starts, groups[: starts[-1]], self._limits[properties[:count]])
                return caps, properties[:count], codes[:count]
            room *= 4

    def fill(self, rows: Ints, k: int, eligible: Flags, excluded: Flags | None) -> Ints:
        """The shortlist, followed by enough other eligible items that the limits leave no slate short.

        It gathers items that could all stand in one slate. If no item is in more than n groups, each item of
        a slate shuts out at most n of those gathered, so n(k - 1) + 1 of them leave one for the last slot.
        """
        gathered, widest = _Gathering(), 1
        caps, properties, codes = self._grouped(rows)
        if len(rows):
            widest = max(int(np.diff(caps.starts).max()), 1)
        gathered.take(caps, properties, codes, widest * (k - 1) + 1)
        if gathered.size > widest * (k - 1) or _is_wide(caps, properties, k):
            return rows
        others = eligible.copy() if excluded is None else eligible & (excluded[: len(eligible)] == 0)
        others[rows[rows >= 0]] = 0
        fitting, found = others.copy(), [rows]
        while gathered.size <= widest * (k - 1):
            full = [Clause(self._names[which], [*same], True) for which, same in gathered.full.items()]
            Conditions(self._graph, full).narrow(fitting)
            if not len(batch := _spread(fitting, _BATCH, rows)):
                if widest > 1:
                    others[np.concatenate([rows[:0], *found[1:]])] = 0
                    found.append(self._spares(np.concatenate(found), _spread(others, _MOST_SAMPLED, rows)))
                break
            caps, properties, codes = self._grouped(batch)
            widest = max(int(np.diff(caps.starts).max()), widest)
            found.append(batch[gathered.take(caps, properties, codes, widest * (k - 1) + 1)])
            fitting[found[-1]] = 0
        return np.concatenate(found)

    def _spares(self, rows: Ints, others: Ints) -> Ints:
        """For when too few items fit together: those whose mix of groups the shortlist could run out of."""
        caps = self.caps(np.concatenate([rows, others]))
        places, count = _places(caps), len(caps.starts) - 1
        # Equal mixes get equal sums, and a slate has no use for more of a mix than its lowest limit.
        marks = np.random.default_rng(0).integers(2**40, size=len(caps.limits))
        mixes = np.bincount(places, marks[caps.groups], count)
        useful = np.full(count, MAX_SLOTS, np.int32)
        np.minimum.at(useful, places, caps.limits[caps.groups])
        order = np.argsort(mixes, kind="stable")
        earlier = np.arange(count) - np.searchsorted(mixes[order], mixes[order])
        spares = np.sort(order[(earlier < useful[order]) & (order >= len(rows))])
        return others[spares[:_MOST_SPARES] - len(rows)]


class _Gathering:
    """Items that could all stand in one slate."""

    def __init__(self) -> None:
        self.size = 0
        # By property, the codes of the groups that have no room left.
        self.full: dict[int, list[float]] = {}
        self._room: dict[tuple[int, float], int] = {}

    def take(self, caps: Caps, properties: Ints, codes: Floats, wanted: int) -> list[int]:
        """Add the items that fit until `wanted` are gathered, and return their places."""
        starts, groups, limits = (array.tolist() for array in caps)
        keys, taken = list(zip(properties.tolist(), codes.tolist(), strict=True)), []
        room = [self._room.get(key, limit) for key, limit in zip(keys, limits, strict=True)]
        for place in range(len(starts) - 1):
            own = groups[starts[place] : starts[place + 1]]
            if all(map(room.__getitem__, own)):
                for group in own:
                    room[group] = self._room[keys[group]] = room[group] - 1
                    if not room[group]:
                        self.full.setdefault(keys[group][0], []).append(keys[group][1])
                taken.append(place)
                self.size += 1
                if self.size >= wanted:
                    break
        return taken


def _places(caps: Caps) -> Longs:
    """The place that each entry of `caps.groups` belongs to."""
    return np.repeat(np.arange(len(caps.starts) - 1), np.diff(caps.starts))


def _is_wide(caps: Caps, properties: Ints, k: int) -> bool:
    """Whether items are left for the last slot, even if the slots above fill the largest groups they can."""
    places, count = _places(caps), len(caps.starts) - 1
    sizes, shut_out = np.bincount(caps.groups, minlength=len(caps.limits)), k - 1
    for which in set(properties.tolist()):
        own = properties == which
        most_values = np.bincount(places[own[caps.groups]]).max()
        filled = (k - 1) * most_values // caps.limits[own][0]
        shut_out += np.sort(sizes[own])[::-1][:filled].sum()
    return bool(shut_out < count)


def _spread(flags: Flags, most: int, shortlist: Ints) -> Ints:
    """Flagged rows from all over the catalogue. Where they start depends on the shortlist, so it varies."""
    rows = np.flatnonzero(flags.view(np.bool_))
    if len(rows) > most:
        rows = rows[(np.arange(most) * len(rows) // most + int(shortlist.sum())) % len(rows)]
    return rows.astype(np.int32)
