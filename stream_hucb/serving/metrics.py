"""The Prometheus metrics that are about the processor alone, whichever host runs it.

The host's loop copies plain numbers here, so a scrape never touches the state.
"""

import logging
import time
from collections import Counter, deque
from collections.abc import Iterator, Mapping

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from stream_hucb.processor import Processor
from stream_hucb.serving.logs import Warnings

log = logging.getLogger(__name__)

PREFIX = "stream_hucb_"
_RATE_SECONDS = 300
# Weighing the meta-paths holds up requests for milliseconds.
_WEIGH_SECONDS = 60
_REFUSALS = ("late_click", "orphan_click", "unshown_click", "late_impression")
_FREQUENT = 0.05

# Counts in the state: the whole deployment's, and so the same on every worker.
_COUNTERS = {
    "clicks": ("clicks_joined", "Clicks joined to a shown slate."),
    "late_click": ("clicks_late", "Clicks that came after their window."),
    "orphan_click": ("clicks_orphan", "Clicks whose impression never came."),
    "unshown_click": ("clicks_unshown", "Clicks on an item that was not shown."),
    "late_impression": ("impressions_late", "Impressions that came after their window."),
    "evicted_decisions": ("decisions_evicted", "Decisions forgotten early, at feedback.max_open_windows."),
}


class ProcessorMetrics:
    """Call `observe` now and then. Until then there is no metric, since 0 would look like a reset."""

    def __init__(self) -> None:
        self._metrics: list[Metric] = []
        self._history: deque[tuple[float, Counter[str]]] = deque()
        self._weights: Mapping[str, float] = {}
        self._weigh_at = 0.0
        self._warnings = Warnings(log)

    def observe(self, processor: Processor) -> None:
        if time.monotonic() >= self._weigh_at:
            self._weights, self._weigh_at = processor.path_weights(), time.monotonic() + _WEIGH_SECONDS
        counts = Counter(processor.counts)
        recent = self._recent(counts)
        self._metrics = list(self._families(processor, counts, recent))
        refused = {name: recent[name] for name in _REFUSALS if recent[name]}
        if sum(refused.values()) >= max(10, _FREQUENT * recent["clicks"]):
            self._warnings.warn(
                "much feedback could not be joined lately", _RATE_SECONDS, joined=recent["clicks"], **refused
            )
        if recent["evicted_decisions"]:
            self._warnings.warn(
                "decisions were forgotten before their impressions came: raise feedback.max_open_windows",
                _RATE_SECONDS,
                decisions=recent["evicted_decisions"],
            )

    def collect(self) -> list[Metric]:
        return self._metrics

    def _recent(self, counts: Counter[str]) -> Counter[str]:
        now = time.monotonic()
        self._history.append((now, counts))
        while self._history[0][0] < now - _RATE_SECONDS:
            self._history.popleft()
        return counts - self._history[0][1]

    def _families(self, processor: Processor, counts: Counter[str], recent: Counter[str]) -> Iterator[Metric]:
        gauge, counter = GaugeMetricFamily, CounterMetricFamily
        yield gauge(PREFIX + "model_version", "Journal entries applied.", processor.position)
        yield gauge(PREFIX + "open_windows", "Shown slates that wait for clicks.", processor.open_windows)
        yield labelled(gauge, "meta_path_weight", "Weight over all users.", "path", self._weights)
        yield labelled(gauge, "unused_edges", "Edges that no meta-path uses.", "type", processor.unused_edges)
        for key, name in (("slates", "slates_learned"), ("clicked_slates", "slates_clicked")):
            yield labelled(counter, name, "Closed windows.", "source", _by_source(counts, key))
        clicked = _by_source(recent, "clicked_slates")
        rates = {key: clicked[key] / n for key, n in _by_source(recent, "slates").items() if n}
        yield labelled(gauge, "click_rate", "Of the last 5 minutes' slates.", "source", rates)
        for key, (name, meaning) in _COUNTERS.items():
            yield counter(PREFIX + name, meaning, counts[key])


def labelled(
    kind: type[CounterMetricFamily | GaugeMetricFamily],
    name: str,
    meaning: str,
    label: str,
    values: Mapping[str, float],
) -> Metric:
    """One metric, with a value for each value of its label."""
    family = kind(PREFIX + name, meaning, labels=[label])
    for key, value in dict(values).items():
        family.add_metric([key], value)
    return family


def _by_source(counts: Counter[str], key: str) -> dict[str, int]:
    """In shadow mode, the slates that are shown are another system's."""
    return {"ours": counts[key] - counts[f"other_{key}"], "other": counts[f"other_{key}"]}
