"""What this process has answered and refused, kept in bounded space for `/v1/status` and `/metrics`."""

import time
from bisect import bisect_left
from collections import Counter, deque
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily, Metric

from stream_hucb.serving.metrics import PREFIX, labelled

_BUCKET_SECONDS = 60
# A surface that is new has shorter ones, so that its chart has a line from the start.
_FIRST_BUCKET_SECONDS, _FIRST_MINUTES = 5, 5
_KEPT_BUCKETS = 180
# Callers choose the names, so all after this many share one.
_MOST_SURFACES = 32
_OTHER_SURFACES = "(others)"
# From 50 µs to 52 s, each a fifth above the last.
_BOUNDS = [50e-6 * 2 ** (step / 4) for step in range(81)]
_KEPT_REJECTIONS = 20


class Traffic:
    """Recommendations by surface and by minute: how many, and how long they took."""

    def __init__(self) -> None:
        self._surfaces: dict[str | None, _Surface] = {}
        self.refusals: Counter[str] = Counter()
        self.accepted = 0
        self.rejections = Rejections()

    def answered(self, name: str | None, seconds: float) -> None:
        surface = self._surfaces.get(name)
        if surface is None:
            name = name if len(self._surfaces) < _MOST_SURFACES else _OTHER_SURFACES
            surface = self._surfaces.get(name) or self._surfaces.setdefault(name, _Surface())
        surface.add(seconds, time.time())

    def status(self) -> dict[str, Any]:
        return {
            "surfaces": [
                {"surface": name, "requests": sum(each.total), "buckets": each.buckets()}
                for name, each in self._surfaces.items()
            ],
            "refused_calls": dict(self.refusals),
            "accepted_events": self.accepted,
            "rejected_events": self.rejections.status(),
        }

    def collect(self) -> Iterator[Metric]:
        counter = CounterMetricFamily
        yield labelled(counter, "http_refused_calls", "Calls that got an error.", "reason", self.refusals)
        yield counter(PREFIX + "http_accepted_events", "Posted events that were stored.", self.accepted)
        yield labelled(
            counter, "http_rejected_events", "Posted events that were not.", "reason", self.rejections.counts
        )
        latency = HistogramMetricFamily(
            PREFIX + "http_recommend_seconds", "From a request's body to its answer.", labels=["surface"]
        )
        for name, surface in self._surfaces.items():
            bounds = [*(f"{bound:.6g}" for bound in _BOUNDS), "+Inf"]
            buckets = list(zip(bounds, accumulate(surface.total), strict=True))
            latency.add_metric([name or ""], [*buckets[:-1:4], buckets[-1]], surface.seconds)
        yield latency


class _Surface:
    def __init__(self) -> None:
        self.total, self.seconds = [0] * (len(_BOUNDS) + 1), 0.0
        self._past: deque[dict[str, float]] = deque(maxlen=_KEPT_BUCKETS - 1)
        self._start, self._width, self._before = 0, 0, self.total.copy()
        self._new_until = 0.0

    def add(self, seconds: float, now: float) -> None:
        if now >= self._start + self._width:
            if self._start:
                self._past.append(self._latest())
            else:
                self._new_until = (now // 60 + _FIRST_MINUTES) * 60
            self._width = _FIRST_BUCKET_SECONDS if now < self._new_until else _BUCKET_SECONDS
            self._start, self._before = int(now // self._width) * self._width, self.total.copy()
        self.total[bisect_left(_BOUNDS, seconds)] += 1
        self.seconds += seconds

    def buckets(self) -> list[dict[str, float]]:
        """Oldest first. A stretch without requests has none."""
        return [*self._past, self._latest()]

    def _latest(self) -> dict[str, float]:
        up_to = list(accumulate(now - before for now, before in zip(self.total, self._before, strict=True)))

        def quantile_ms(share: float) -> float:
            return round(1000 * _BOUNDS[min(bisect_left(up_to, share * up_to[-1]), len(_BOUNDS) - 1)], 3)

        return {
            "start": self._start * 1000,
            "seconds": self._width,
            "requests": up_to[-1],
            "p50_ms": quantile_ms(0.5),
            "p99_ms": quantile_ms(0.99),
        }


class Rejections:
    """How many events were rejected for each reason, and the latest few."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self._latest: deque[dict[str, Any]] = deque(maxlen=_KEPT_REJECTIONS)

    def add(self, reason: str, detail: str, **more: str) -> None:
        self.counts[reason] += 1
        self._latest.append({"time": time.time_ns() // 1_000_000, "reason": reason, "detail": detail, **more})

    def status(self) -> dict[str, Any]:
        return {"counts": dict(self.counts), "latest": list(self._latest)}
