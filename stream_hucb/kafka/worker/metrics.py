"""What a worker tells its operators: its status, Prometheus metrics, and warnings that do not flood the log.

The worker's loop copies plain numbers here, so a scrape never touches the state.
"""

import logging
import time
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import accumulate
from typing import Any

from kafka import TopicPartition
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric

from stream_hucb.kafka.client.faults import now_ms
from stream_hucb.kafka.journal.replica import Replica
from stream_hucb.kafka.worker.batches import Work
from stream_hucb.serving.logs import Warnings
from stream_hucb.serving.metrics import PREFIX, ProcessorMetrics, labelled
from stream_hucb.serving.traffic import Rejections

log = logging.getLogger(__name__)

_LATENCY_MS = (5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000, 10_000, 30_000)
_DEAD_AFTER_SECONDS = 300
_AS_LONG_AS_THE_SNAPSHOT = ("restoring", "upgrading")
_GAUGES = {
    "journal_lag_offsets": "Offsets from this worker's state to the journal's end.",
    "journal_lag_seconds": "Time since this worker was last known to hold the whole journal.",
    "snapshot_age_seconds": "Time since the newest snapshot, or since the deployment began.",
}


class Metrics:
    def __init__(self) -> None:
        self._status = "starting"
        # What keeps it from being ready, whatever its status. Any thread may add or remove its own.
        self.troubles: dict[object, str] = {}
        # Of more metrics.
        self.sources: list[Callable[[], Iterable[Metric]]] = []
        self._beat_at = time.monotonic()
        self._records: Counter[str] = Counter()
        self._rejected = Rejections()
        self._reconnects = 0
        self._latencies, self._latency_sum = [0] * (len(_LATENCY_MS) + 1), 0
        self._gauges: dict[str, float] = {}
        self._lags: Mapping[TopicPartition, int] = {}
        self._processor = ProcessorMetrics()
        self.warn = Warnings(log).warn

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
    def phase(self) -> str:
        """What the worker is doing, or what is wrong. It is "ready" only while all is well."""
        return next(iter(list(self.troubles.values())), self._status)

    @property
    def disconnected(self) -> bool:
        return self._status == "disconnected"

    @property
    def live(self) -> bool:
        """A broker that is away is no reason to restart a worker; a loop that has stopped turning is."""
        return (
            self._status in _AS_LONG_AS_THE_SNAPSHOT or time.monotonic() - self._beat_at < _DEAD_AFTER_SECONDS
        )

    def beat(self) -> None:
        self._beat_at = time.monotonic()

    def reconnecting(self, error: Exception) -> None:
        self.beat()
        self._reconnects += 1
        self.warn("starting again from what Kafka holds", kind=type(error).__name__, cause=str(error))

    def count(self, work: Work) -> None:
        now = now_ms()
        self._records.update(work.records)
        for asked_at in work.asked_at:
            self._latencies[bisect_left(_LATENCY_MS, now - asked_at)] += 1
        self._latency_sum += max(0, now * len(work.asked_at) - sum(work.asked_at))
        for each in work.rejected:
            self._rejected.add(each.reason, each.detail, source=each.source or "")
            self.warn("a record was rejected", reason=each.reason, detail=each.detail, source=each.source)

    def observe(
        self, replica: Replica, lags: Mapping[TopicPartition, int], journal_lag: int, staleness: float
    ) -> None:
        self._processor.observe(replica.processor)
        self._lags = lags
        self._gauges = {
            "journal_lag_offsets": journal_lag,
            "journal_lag_seconds": staleness,
            "snapshot_age_seconds": (now_ms() - replica.saved_at) / 1000,
        }

    def summary(self) -> dict[str, Any]:
        """What the HTTP API's status says of this worker."""
        return {"kind": "run", "phase": self.phase, "dead_letters": self._rejected.status()} | self._gauges

    def collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily(PREFIX + "ready", "1 while it takes input.", self.phase == "ready")
        yield CounterMetricFamily(PREFIX + "reconnects", "Fresh starts after an error.", self._reconnects)
        yield CounterMetricFamily(PREFIX + "decisions", "Decisions committed.", sum(self._latencies))
        yield labelled(CounterMetricFamily, "records", "Input records committed.", "topic", self._records)
        yield labelled(
            CounterMetricFamily, "rejected", "Dead letters committed.", "reason", self._rejected.counts
        )
        for source in (self._processor.collect, *self.sources):
            yield from source()
        for name, value in self._gauges.items():
            yield GaugeMetricFamily(PREFIX + name, _GAUGES[name], value)
        lags = GaugeMetricFamily(
            PREFIX + "input_lag_offsets", "Offsets unread.", labels=["topic", "partition"]
        )
        for (topic, number), lag in self._lags.items():
            lags.add_metric([topic, str(number)], lag)
        yield lags
        bounds = [*(str(ms / 1000) for ms in _LATENCY_MS), "+Inf"]
        yield HistogramMetricFamily(
            PREFIX + "decision_latency_seconds",
            "From a request record's timestamp to its decision's commit.",
            list(zip(bounds, accumulate(self._latencies), strict=True)),
            self._latency_sum / 1000,
        )
