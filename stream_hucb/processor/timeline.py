"""Decisions, slates and clicks over time, for each surface, in bounded space.

Buckets begin short and are merged into longer ones as they fill up. Once they last an hour, the oldest go.
"""

from collections import Counter
from collections.abc import Mapping
from typing import Any

FIELDS = ("decisions", "slates", "slots", "clicked_slates", "clicks")
_WIDTHS_MS = (10_000, 30_000, 60_000, 300_000, 900_000, 3_600_000)
_MOST_BUCKETS = 168
# Callers choose the names, so all after this many share one.
_MOST_SURFACES, _OTHERS = 32, "(others)"
_NO_SURFACE = ""

type _Bucket = dict[str, list[int]]


class Timeline:
    """Traffic with no surface costs nothing here: it is what the named ones leave of `totals`."""

    def __init__(self, totals: Counter[str]) -> None:
        self._totals, self._totals_before = totals, [totals[field] for field in FIELDS]
        self._width, self._past = _WIDTHS_MS[0], dict[int, _Bucket]()
        self._names: set[str] = set()
        self._present: _Bucket = {}
        # When the present bucket ends; 0 until the clock starts.
        self.ends_at = 0

    def _counts(self, surface: str) -> list[int]:
        if surface not in self._names and len(self._names) >= _MOST_SURFACES:
            surface = _OTHERS
        self._names.add(surface)
        return self._present.setdefault(surface, [0] * len(FIELDS))

    def count_decision(self, surface: str) -> None:
        (self._present.get(surface) or self._counts(surface))[0] += 1

    def count_slate(self, surface: str, rewards: tuple[float, ...]) -> None:
        counts, clicks = self._present.get(surface) or self._counts(surface), len(rewards) - rewards.count(0)
        counts[1] += 1
        counts[2] += len(rewards)
        counts[3] += clicks > 0
        counts[4] += clicks

    def advance(self, now: int) -> None:
        """Begin the bucket that `now` is in. Call it once `ends_at` has come."""
        if self.ends_at:
            self._past, self._present = self._buckets(self.ends_at - self._width), {}
            self._totals_before = [self._totals[field] for field in FIELDS]
        while self._past and now - next(iter(self._past)) >= _MOST_BUCKETS * self._width:
            self._make_room()
        self._list_names()
        self.ends_at = now - now % self._width + self._width

    def _list_names(self) -> None:
        self._names = {name for bucket in (*self._past.values(), self._present) for name in bucket if name}

    def _make_room(self) -> None:
        if self._width == _WIDTHS_MS[-1]:
            del self._past[next(iter(self._past))]
            return
        self._width = _WIDTHS_MS[_WIDTHS_MS.index(self._width) + 1]
        short, self._past = self._past, {}
        for start, bucket in short.items():
            _add(self._past, start - start % self._width, bucket)

    def _buckets(self, present_start: int) -> dict[int, _Bucket]:
        rest = [
            self._totals[field] - self._totals_before[place] - sum(c[place] for c in self._present.values())
            for place, field in enumerate(FIELDS)
        ]
        buckets = dict(self._past)
        if present := self._present | ({_NO_SURFACE: rest} if any(rest) else {}):
            _add(buckets, present_start, present)
        return buckets

    def status(self, now: int) -> list[dict[str, Any]]:
        rows: dict[str, list[dict[str, int]]] = {}
        start = self.ends_at - self._width if self.ends_at else now - now % self._width
        for begun, bucket in self._buckets(start).items():
            for name, counts in bucket.items():
                rows.setdefault(name, []).append({"start": begun, **dict(zip(FIELDS, counts, strict=True))})
        surfaces = [
            {"surface": name or None, **{field: sum(row[field] for row in buckets) for field in FIELDS}}
            | {"bucket_seconds": self._width // 1000, "buckets": buckets}
            for name, buckets in rows.items()
        ]
        return sorted(surfaces, key=lambda each: (-each["decisions"], each["surface"] or ""))

    def state(self) -> dict[str, Any]:
        return {
            "before": self._totals_before,
            "width": self._width,
            "ends_at": self.ends_at,
            "past": list(self._past.items()),
            "present": self._present,
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        self._totals_before, self._width, self.ends_at = state["before"], state["width"], state["ends_at"]
        self._past, self._present = dict(state["past"]), state["present"]
        self._list_names()


def _add(buckets: dict[int, _Bucket], start: int, more: _Bucket) -> None:
    """Replaces the bucket, and leaves the former one as it was."""
    merged = dict(buckets.get(start, {}))
    for name, counts in more.items():
        merged[name] = [a + b for a, b in zip(counts, merged.get(name, [0] * len(FIELDS)), strict=True)]
    buckets[start] = merged
