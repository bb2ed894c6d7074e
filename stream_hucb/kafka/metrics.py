"""What a worker tells its operators: its status, Prometheus metrics, and warnings that do not flood the log.

The worker's loop copies plain numbers here, so a scrape never touches the state.
"""

import logging
import time
from bisect import bisect_left
from collections import Counter, deque
from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import Any

from kafka import TopicPartition
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric

from stream_hucb.kafka.clock import now_ms
from stream_hucb.kafka.handling import Work
from stream_hucb.kafka.replica import Replica

log = logging.getLogger(__name__)

_PREFIX = "stream_hucb_"
_LATENCY_MS = (5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000, 10_000, 30_000)
_WARN_SECONDS = 10
_RATE_SECONDS = 300
# Weighing the meta-paths holds up requests for milliseconds.
_WEIGH_SECONDS = 10
_DEAD_AFTER_SECONDS = 300
_REFUSALS = ("late_click", "orphan_click", "unshown_click", "late_impression")
_FREQUENT = 0.05

# Counts in the state: the whole deployment's, and so the same on every worker.
_STATE_COUNTERS = {
    "clicks": ("clicks_joined", "Clicks joined to a shown slate."),
    "late_click": ("clicks_late", "Clicks that came after their window."),
    "orphan_click": ("clicks_orphan", "Clicks whose impression never came."),
    "unshown_click": ("clicks_unshown", "Clicks on an item that was not shown."),
    "late_impression": ("impressions_late", "Impressions that came after their window."),
}
_GAUGES = {
    "model_version": "Journal entries applied.",
    "open_windows": "Shown slates that wait for clicks.",
    "journal_lag_offsets": "Offsets from this worker's state to the journal's end.",
    "journal_lag_seconds": "Time since this worker was last known to hold the whole journal.",
    "snapshot_age_seconds": "Time since the newest snapshot, or since the deployment began.",
}


class Metrics:
    def __init__(self) -> None:
        self._status = "starting"
        self._beat_at = time.monotonic()
        self._records: Counter[str] = Counter()
        self._rejected: Counter[str] = Counter()
        self._reconnects = 0
        self._latencies, self._latency_sum = [0] * (len(_LATENCY_MS) + 1), 0
        self._counts: Counter[str] = Counter()
        self._history: deque[tuple[float, Counter[str]]] = deque()
        self._gauges: dict[str, float] = {}
        self._lags: Mapping[TopicPartition, int] = {}
        self._weights: Mapping[str, float] = {}
        self._weigh_at = 0.0
        self._click_rates: Mapping[str, float] = {}
        self._unused: Mapping[str, int] = {}
        self._warned_at: dict[str, float] = {}

    @property
    def status(self) -> str:
        return self._status

    @status.setter
    def status(self, status: str) -> None:
        self.beat()
        if status != self._status:
            self._status = status
            log.info(status)

    @property
    def live(self) -> bool:
        """A broker that is away is no reason to restart a worker; a loop that has stopped turning is."""
        return time.monotonic() - self._beat_at < _DEAD_AFTER_SECONDS

    def beat(self) -> None:
        self._beat_at = time.monotonic()

    def reconnecting(self, error: Exception) -> None:
        self.beat()
        self._reconnects += 1
        self._warn("starting again from what Kafka holds", kind=type(error).__name__, cause=str(error))

    def count(self, work: Work) -> None:
        now = now_ms()
        self._records.update(work.records)
        for asked_at in work.asked_at:
            self._latencies[bisect_left(_LATENCY_MS, now - asked_at)] += 1
        self._latency_sum += max(0, now * len(work.asked_at) - sum(work.asked_at))
        for each in work.rejected:
            self._rejected[each.reason] += 1
            self._warn("a record was rejected", reason=each.reason, detail=each.detail, source=each.source)
        for cause in work.delays:
            self._warn("records wait for the Schema Registry", cause=cause)

    def observe(
        self, replica: Replica, lags: Mapping[TopicPartition, int], journal_lag: int, staleness: float
    ) -> None:
        processor = replica.processor
        self._counts, self._lags = Counter(processor.counts), lags
        self._unused = dict(processor.unused_edges)
        if time.monotonic() >= self._weigh_at:
            self._weights, self._weigh_at = processor.path_weights(), time.monotonic() + _WEIGH_SECONDS
        recent = self._recent_counts()
        clicked = _by_source(recent, "clicked_slates")
        self._click_rates = {key: clicked[key] / n for key, n in _by_source(recent, "slates").items() if n}
        self._gauges = {
            "model_version": processor.position,
            "open_windows": processor.open_windows,
            "journal_lag_offsets": journal_lag,
            "journal_lag_seconds": staleness,
            "snapshot_age_seconds": (now_ms() - replica.saved_at) / 1000,
        }
        refused = {name: recent[name] for name in _REFUSALS if recent[name]}
        if sum(refused.values()) >= max(10, _FREQUENT * recent["clicks"]):
            self._warn(
                "much feedback could not be joined lately", _RATE_SECONDS, joined=recent["clicks"], **refused
            )

    def _recent_counts(self) -> Counter[str]:
        now = time.monotonic()
        self._history.append((now, self._counts))
        while self._history[0][0] < now - _RATE_SECONDS:
            self._history.popleft()
        return self._counts - self._history[0][1]

    def _warn(self, message: str, every: float = _WARN_SECONDS, **fields: Any) -> None:
        key = message + fields.get("kind", "")
        if key not in self._warned_at or time.monotonic() - self._warned_at[key] >= every:
            self._warned_at[key] = time.monotonic()
            log.warning(message, extra=fields)

    def collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily(_PREFIX + "ready", "1 while it takes input.", self._status == "ready")
        yield CounterMetricFamily(_PREFIX + "reconnects", "Fresh starts after an error.", self._reconnects)
        yield CounterMetricFamily(_PREFIX + "decisions", "Decisions committed.", sum(self._latencies))
        yield _labelled(CounterMetricFamily, "records", "Input records committed.", "topic", self._records)
        yield _labelled(CounterMetricFamily, "rejected", "Dead letters committed.", "reason", self._rejected)
        yield _labelled(
            GaugeMetricFamily, "meta_path_weight", "Weight over all users.", "path", self._weights
        )
        yield _labelled(
            GaugeMetricFamily, "unused_edges", "Edges that no meta-path uses.", "type", self._unused
        )
        for key, name in (("slates", "slates_learned"), ("clicked_slates", "slates_clicked")):
            yield _labelled(
                CounterMetricFamily, name, "Closed windows.", "source", _by_source(self._counts, key)
            )
        yield _labelled(
            GaugeMetricFamily, "click_rate", "Of the last 5 minutes' slates.", "source", self._click_rates
        )
        for key, (name, meaning) in _STATE_COUNTERS.items():
            yield CounterMetricFamily(_PREFIX + name, meaning, self._counts[key])
        for name, value in self._gauges.items():
            yield GaugeMetricFamily(_PREFIX + name, _GAUGES[name], value)
        lags = GaugeMetricFamily(
            _PREFIX + "input_lag_offsets", "Offsets unread.", labels=["topic", "partition"]
        )
        for (topic, number), lag in self._lags.items():
            lags.add_metric([topic, str(number)], lag)
        yield lags
        bounds = [*(str(ms / 1000) for ms in _LATENCY_MS), "+Inf"]
        yield HistogramMetricFamily(
            _PREFIX + "decision_latency_seconds",
            "From a request record's timestamp to its decision's commit.",
            list(zip(bounds, accumulate(self._latencies), strict=True)),
            self._latency_sum / 1000,
        )


def _by_source(counts: Counter[str], key: str) -> dict[str, int]:
    """In shadow mode, the slates that are shown are another system's."""
    return {"ours": counts[key] - counts[f"other_{key}"], "other": counts[f"other_{key}"]}


def _labelled(
    kind: type[CounterMetricFamily | GaugeMetricFamily],
    name: str,
    meaning: str,
    label: str,
    values: Mapping[str, float],
) -> Metric:
    family = kind(_PREFIX + name, meaning, labels=[label])
    for key, value in dict(values).items():
        family.add_metric([key], value)
    return family
