"""Owns the lists and the statistics, and keeps the graph's index of user–item edges in step with them."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from stream_hucb.activity import acts, leaders, shows, statistics
from stream_hucb.activity.arrays import (
    ACT,
    EDGE,
    LINK,
    SHOW,
    VISIT,
    ActivityArrays,
    TrailArrays,
)
from stream_hucb.activity.exclusions import list_excluded
from stream_hucb.activity.kinds import FIRST_KINDS, Kinds
from stream_hucb.activity.links import MOST_LINKS, MOST_TIED
from stream_hucb.activity.statistics import ACTED_AT, AUDIENCE, BORN_AT, UPDATED_AT
from stream_hucb.config import Config
from stream_hucb.config.core import MOST_HISTORY
from stream_hucb.events.fields import MAX_RELATED, MAX_SLOTS
from stream_hucb.graph.graph import Graph
from stream_hucb.kernels.jit import Flags, Ints, entry_point
from stream_hucb.kernels.lists import Lists, clear, extent, remove_keys
from stream_hucb.kernels.pinned import pin
from stream_hucb.kernels.store import Store
from stream_hucb.storage.snapshot import Part

NO_ROWS: Ints = np.zeros(0, np.int32)
# An act that is dated further ahead of the clock has a wrong date.
FURTHEST_AHEAD_MS = 86_400_000
_LARGEST_BLOCK = 1 << 16


class Act(NamedTuple):
    """An act as people read it."""

    item_id: str
    timestamp: int
    kind: str
    value: float


def _trail_store() -> Store[TrailArrays]:
    length = MOST_HISTORY + MAX_RELATED
    arrays = TrailArrays(
        sizes=np.zeros(3, np.int64),
        items=np.zeros(length, np.int32),
        times=np.zeros(length, np.int64),
        kinds=np.zeros(length, np.int32),
        weights=np.zeros(length, np.float32),
        later_items=np.zeros(MAX_SLOTS, np.int32),
        later_times=np.zeros(MAX_SLOTS, np.int64),
        likeness=np.zeros(0, np.float32),
        met_through=np.zeros(0, np.int32),
        met=np.zeros(0, np.int32),
        ranks=np.zeros(0, np.float32),
        marks=np.zeros(0, np.uint8),
    )
    return Store(arrays, {"visitors": ["likeness", "met_through", "met", "ranks"], "items": ["marks"]}, [])


@entry_point
def _forget_items(activity: ActivityArrays, rows: Ints, flags: Flags) -> None:
    for row in rows:
        clear(activity.visits, row)
        clear(activity.links, row)
    remove_keys(activity.acts, flags)
    remove_keys(activity.shows, flags)
    remove_keys(activity.links, flags)


@entry_point
def _take_shows(activity: ActivityArrays, source: int, index: int, target: int) -> None:
    records, index = activity.shows.records, extent(activity.shows, source)[0] + index
    given = records[index]
    own = records[shows.bring_to_end(activity, target, activity.shows.keys[index], given["second"])]
    own["count"] += given["count"]
    own["taught"], own["skips"] = max(own["taught"], given["taught"]), max(own["skips"], given["skips"])
    own["surprise"] += given["surprise"]
    own["doubt"] += given["doubt"]


@entry_point
def _date_acts(activity: ActivityArrays, visitors: int, now: int) -> None:
    """Give a date to the acts that have none, or one in the future. They keep their order."""
    records = activity.acts.records
    for visitor in range(visitors):
        start, end = extent(activity.acts, visitor)
        first = last = now
        for index in range(start, end):
            if 0 < records[index]["time"] <= now + FURTHEST_AHEAD_MS:
                first, last = min(first, records[index]["time"]), max(last, records[index]["time"])
        for index in range(start, end):
            time = records[index]["time"]
            records[index]["time"] = last if time > now + FURTHEST_AHEAD_MS else time or first


class Activity:
    def __init__(self, config: Config, graph: Graph) -> None:
        self._graph = graph
        self.lists = {
            "acts": Lists(ACT, _LARGEST_BLOCK),
            "shows": Lists(SHOW, 2 * _LARGEST_BLOCK),
            "visits": Lists(VISIT, 4 * acts.MOST_VISITS),
            "links": Lists(LINK, 8 * (MOST_TIED + 1) * MOST_LINKS),
        }
        self.statistics = statistics.item_store((config.policy.half_life_seconds or np.inf) * 1000)
        self._trail, self._limits = _trail_store(), np.zeros(4, np.int64)
        stores: list[Any] = [*self.lists.values(), self.statistics, self._trail]
        self.arrays = pin(ActivityArrays(*(store.pinned for store in stores), self._limits))  # type: ignore[call-arg]
        self._overall = self.statistics.data.overall
        self.kinds = Kinds()
        self._has_rejections = False
        # A list of shows from format 1 may be a little over the cap.
        self._found = np.zeros(MOST_HISTORY + acts.MOST_LASTING + 2 * shows.CAPPED_SHOWS, np.int32)
        self.reconfigure(config)
        self.grow()

    def reconfigure(self, config: Config) -> None:
        settings = config.catalogue
        self._exclude_clicked, self._most_shows = settings.exclude_clicked, settings.max_shows or 0
        excluded_kinds = {kind for surface in config.surfaces.values() for kind in surface.exclude_kinds}
        self._limits[:] = (
            config.graph.history,
            shows.CAPPED_SHOWS if settings.max_shows else shows.USUAL_SHOWS,
            settings.exclude_clicked or not excluded_kinds.isdisjoint(FIRST_KINDS),
            config.feedback.window_seconds * 1000,
        )

    def grow(self) -> None:
        """The graph has more rows."""
        visitors, items, lists = len(self._graph.users), len(self._graph.items), self.lists
        if visitors >= self._trail.rows["visitors"]:
            self._trail.fit("visitors", visitors + 1)
            lists["acts"].fit("owners", visitors)
            lists["shows"].fit("owners", visitors)
        if items > self._trail.rows["items"]:
            self._trail.fit("items", items)
            self.statistics.fit("items", items)
            lists["visits"].fit("owners", items)
            lists["links"].fit("owners", items)

    @property
    def latest(self) -> int:
        """When the latest act or show counted."""
        return int(self._overall.item(UPDATED_AT))

    def last_acted(self, visitor: int) -> int:
        """The timestamp of the visitor's latest act, or -1."""
        own = self.lists["acts"].data
        start, end = extent(own, visitor)
        return int(own.records["time"][end - 1]) if end > start else -1

    def has_act(self, visitor: int, key: int) -> bool:
        own = self.lists["acts"].data
        records = own.records[slice(*extent(own, visitor))]
        return key in records["key"] or key in records["twin"]

    def recognise(
        self, visitor: int, item: int, time: int, kind: int, value: float, key: int, named: bool
    ) -> int:
        """See `acts.recognise`."""
        self._has_rejections |= value < 0
        return acts.recognise(self.arrays, visitor, item, time, kind, value, key, named)

    def record(
        self,
        visitor: int,
        item: int,
        time: int,
        kind: int,
        value: float,
        key: int,
        counts_at: int,
        twin: int = 0,
    ) -> None:
        """Add an act that `recognise` did not know."""
        earlier, left, low = acts.record(self.arrays, visitor, item, time, kind, value, key, twin, counts_at)
        if low:
            self.make_room()
        if self._graph.walks_histories:
            if kind == EDGE:
                self._graph.link(visitor, item, value, time, lightly=False)
            elif value >= 0 and not earlier:
                self._graph.link(visitor, item, 1.0, time)
            if left >= 0:
                self._graph.unlink(visitor, left)

    def reweigh(self, visitor: int, item: int, weight: float, time: int) -> None:
        """An edge that reports a click is no second act, but its weight stands in the graph."""
        if self._graph.walks_histories and item in self.lists["acts"].keys_of(visitor):
            self._graph.link(visitor, item, weight, time, lightly=False)

    def make_room(self) -> None:
        for lists in self.lists.values():
            lists.make_room()

    def retract(self, visitor: int, item: int, until: int) -> None:
        if acts.retract(self.arrays, visitor, item, until):
            self._graph.unlink(visitor, item, lightly=False)

    def move(self, session: int, user: int) -> None:
        """Give the user the session's acts and shows. Their items have counted them already."""
        own = self.lists["acts"].data
        places = slice(*extent(own, session))
        moved = zip(own.keys[places].tolist(), own.records[places].tolist(), strict=True)
        for item, (time, value, key, twin, kind) in moved:
            if acts.recognise(self.arrays, user, item, time, kind, value, key, False) > acts.MERGED:
                self.record(user, item, time, kind, value, key, -1, twin)
        start, end = extent(self.lists["shows"].data, session)
        for index in range(end - start):
            _take_shows(self.arrays, session, index, user)
            self.lists["shows"].make_room()

    def erase(self, visitor: int) -> None:
        acts.erase(self.arrays, visitor)

    def introduce(self, item: int, time: int) -> None:
        """The item may be new to the catalogue, or have come back."""
        if self._graph.items.store.data.alive[item]:
            leaders.introduce(self.statistics.pinned, item, time)

    def withdraw(self, item: int) -> None:
        """The item is deleted: take it off the lists of leading and of new items."""
        if leaders.withdraw(self.statistics.pinned, item):
            self.rank_items()

    def forget_items(self, rows: Ints) -> None:
        """These rows are about to be used again."""
        flags = np.zeros(len(self._graph.items), np.uint8)
        flags[rows] = 1
        _forget_items(self.arrays, rows, flags)
        self.statistics.data.counts[rows] = self.statistics.data.standing[rows] = 0

    def start_clock(self, now: int) -> None:
        """What came with no date is as old as this, and nothing is younger."""
        data, items = self.statistics.data, self._graph.items
        counts = data.counts[: self.statistics.rows["items"]]
        for table in (counts, data.overall[None]):
            times = table[:, UPDATED_AT : BORN_AT + 1]
            times[(times == 0) | (times > now)] = now
            table[table[:, AUDIENCE] == 0, ACTED_AT] = 0
        counts[[row for row, name in enumerate(items.names) if not name]] = 0
        self.rank_items()
        _date_acts(self.arrays, len(self._graph.users), now)

    def rank_items(self) -> None:
        """Make the lists of leading items again, from the counts."""
        items = self._graph.items
        leaders.rank(self.statistics.pinned, items.store.data.live[: items.live_count])

    def excluded(self, visitor: int, kinds: Iterable[str] = ()) -> Ints:
        """The rows of the items that this visitor is not to be shown. Valid until the next call."""
        if visitor < 0 or not (self._has_rejections or self._exclude_clicked or self._most_shows or kinds):
            return NO_ROWS
        numbers = np.array(self.kinds.find(kinds), np.int32) if kinds else NO_ROWS
        found = self._found
        return found[
            : list_excluded(self.arrays, visitor, self._exclude_clicked, numbers, self._most_shows, found)
        ]

    def history(self, visitor: int) -> list[Act]:
        """Latest first. Acts on deleted items are left out."""
        own, items = self.lists["acts"].data, self._graph.items
        kinds = self.kinds.names()
        places = slice(*extent(own, visitor)) if visitor >= 0 else slice(0)
        return [
            Act(items.names[item], time, kinds[kind], value)
            for item, (time, value, _, _, kind) in zip(
                own.keys[places].tolist(), own.records[places].tolist(), strict=True
            )
            if items.store.data.alive[item]
        ][::-1]

    def pairs(self) -> int:
        """How many pairs of a visitor and a living item the histories hold."""
        alive, count = self._graph.items.store.data.alive, 0
        for chunk in self.lists["acts"].chunks():
            visitors = np.repeat(np.arange(len(chunk["lengths"])), chunk["lengths"])
            count += len(np.unique((visitors << 32 | chunk["keys"])[alive[chunk["keys"]] != 0]))
        return count

    def parts(self) -> Iterator[Part]:
        facts = {"kinds": self.kinds.state(), "rejections": self._has_rejections}
        yield Part("items", 1, facts | self.statistics.state())
        for name, lists in self.lists.items():
            for chunk in lists.chunks():
                yield Part(name, 1, chunk)

    def restore(self, name: str, state: Mapping[str, Any]) -> None:
        """Take back one of `parts`."""
        if name in self.lists:
            self.lists[name].add_chunk(state)
        else:
            self.kinds, self._has_rejections = Kinds(state["kinds"]), state["rejections"]
            self.statistics.restore(state)
            if state.get("unranked"):
                self.rank_items()
