"""What a sample of the input says about the settings, in words."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from statistics import median
from typing import Any, Literal, NamedTuple

from stream_hucb.config.inputs import paths_in
from stream_hucb.events import Click, Edge, Event, Impression, Node, Rejected, Request
from stream_hucb.events.changes import Change, with_key
from stream_hucb.events.paths import getter
from stream_hucb.events.rule import Rule
from stream_hucb.files.survey import GraphSurvey
from stream_hucb.kafka.client.faults import now_ms
from stream_hucb.kafka.client.wire import Decoder
from stream_hucb.processor import Processor

_MOST_CAUSES = 3
# A few bad records are a fact of life, and go to the dead letters. More suggest a wrong setting.
_TOLERATED_SHARE = 0.05
_ENOUGH = 20
_HOUR_MS = 3_600_000


class CheckResult(NamedTuple):
    level: Literal["ok", "warning", "error"]
    text: str


class Diagnosis:
    """Give it each topic's sample, then ask for the `overall` findings."""

    def __init__(self, processor: Processor, decoder: Decoder) -> None:
        self._processor, self._decoder = processor, decoder
        self._events: dict[str, list[Any]] = defaultdict(list)

    def topic(self, name: str, records: Sequence[Any]) -> Iterator[CheckResult]:
        counts: Counter[str] = Counter()
        causes: Counter[str] = Counter()
        for record in records:
            events = self._decoder.decode(name, record.value, record.headers, record.timestamp, record.key)
            counts.update([] if events else ["filtered out"])
            for event in map(self._judged, events):
                counts[event.type] += 1
                if isinstance(event, Rejected):
                    causes[event.detail] += 1
                else:
                    self._events[event.type].append(event)
        summary = f"{name}: {len(records):,} records read: " + ", ".join(
            f"{n:,} {k}" for k, n in counts.items()
        )
        many = causes.total() > _TOLERATED_SHARE * (counts.total() - counts["filtered out"])
        yield CheckResult("error" if many else "warning" if causes else "ok", summary)
        for cause, number in causes.most_common(_MOST_CAUSES):
            yield CheckResult(
                "error" if many else "warning", f"{name}: {number:,} rejected: {cause}{_hint(cause)}"
            )
        if rules := self._decoder.mapper.rules.get(name):
            for rule in rules:
                if rows := [row for record in records if (row := self._row(name, record, rule))]:
                    yield from _input_findings(f"{name}, {rule.settings.type}", rule, rows)

    def overall(self) -> Iterator[CheckResult]:
        yield from self._graph_findings()
        requests: list[Request] = self._events["request"]
        impressions: list[Impression] = self._events["impression"]
        clicks: list[Click] = self._events["click"]
        shown = {(each.request_id, item) for each in impressions for item in each.items}
        if shown and len(clicks) >= _ENOUGH and shown.isdisjoint((c.request_id, c.item_id) for c in clicks):
            yield CheckResult(
                "warning",
                "no sampled click has the ids of a sampled impression, so none would be joined: "
                f"a click has {clicks[-1].request_id!r} and {clicks[-1].item_id!r}, "
                f"an impression {max(shown)!r}",
            )
        if clicks and not impressions and self._processor.config.feedback.shown_on == "impression":
            yield CheckResult(
                "warning",
                "there are clicks but no impressions, so nothing is learned: "
                'send them, or set feedback.shown_on = "decision"',
            )
        if len(requests) >= _ENOUGH and len({each.request_id for each in requests}) * 2 < len(requests):
            yield CheckResult("warning", "most requests repeat a request_id: each slate needs one of its own")
        users = Counter(each.user_id for each in requests if each.user_id is not None)
        if len(users) >= _ENOUGH:
            (busiest, most), (_, second) = users.most_common(2)
            if most > max(_ENOUGH, 5 * second):
                yield CheckResult(
                    "warning",
                    f"{most / len(requests):.0%} of requests are from the user {busiest!r}: "
                    "if that stands for any visitor, list it in the input's `anonymous`",
                )

    def _graph_findings(self) -> Iterator[CheckResult]:
        edges = self._events["edge"] + [
            edge for node in self._events["node"] for edge in self._attributes(node)
        ]
        if not edges:
            if self._processor.config.policy.paths:
                yield CheckResult(
                    "warning",
                    "policy.meta_paths is set, but no edge was found in the topics: "
                    "send some, unless a snapshot brings them",
                )
            return
        survey, paths = GraphSurvey(edges), self._processor.config.policy.paths
        for path in paths:
            # Clicks make user–item edges.
            if missing := [name for name in survey.missing(path) if name != "item–user"]:
                yield CheckResult(
                    "warning",
                    f"{path.name} needs {' and '.join(missing)} edges, and the sample has none: "
                    f"its node types are {', '.join(survey.node_types)}",
                )
        if unused := [name for name in survey.suggestions() if name not in {path.name for path in paths}]:
            yield CheckResult(
                "ok" if paths else "warning", f"policy.meta_paths could also use {', '.join(unused)}"
            )

    def _attributes(self, node: Node) -> Iterator[Edge]:
        """An edge that stands for each property which is text, or which a meta-path names."""
        named = {name for path in self._processor.config.policy.meta_paths for name in path.split(">")}
        for name, value in (node.properties or {}).items():
            if value is not None and (name in named or isinstance(value, str | list)):
                ends: Any = {"source_type": node.node_type, "source_id": node.node_id, "target_type": name}
                for each in value if isinstance(value, list) else [value]:
                    yield Edge.model_construct(**ends, target_id=str(each), timestamp=node.timestamp)

    def _judged(self, event: Event | Rejected) -> Event | Rejected:
        output, _ = self._processor.handle_one(event, now_ms())
        return output if isinstance(output, Rejected) else event

    def _row(self, topic: str, record: Any, rule: Rule) -> Change | None:
        """What the rule reads of a record, unless that is undecodable or a deletion."""
        try:
            value = self._decoder.record(topic, record.value, record.headers) if record.value else None
            key = self._decoder.key(topic, record.key, record.headers)
            change = rule.unwrapped(with_key(value, key, record.timestamp))
        except ValueError:
            return None
        return None if change.deleted else change


def _hint(cause: str) -> str:
    if "looks like seconds" in cause or "looks like microseconds" in cause:
        return "; set the input's timestamp_unit"
    if cause.startswith("positions") and "greater than or equal to 1" in cause:
        return "; if they count from 0, set the input's positions_from = 0"
    return ""


def _input_findings(label: str, rule: Rule, rows: list[Change]) -> Iterator[CheckResult]:
    taken = [each for each in rows if rule.takes(each.row)]
    if not taken:
        seen = "; ".join(_values_at(path, [each.row for each in rows]) for path in rule.settings.where)
        yield CheckResult(
            "warning",
            f"{label}: no sampled record passes `where` {rule.settings.where}. In the sample, {seen}",
        )
        return
    for name, source in rule.settings.fields.items():
        for path in filter(None, paths_in(source)):
            if all(getter(path)(each.row) is None for each in taken):
                keys = ", ".join(islice(_dotted_paths(taken[-1].row), 30))
                # With no user in any request, nothing is personal, and nothing else would say so.
                grave = (
                    (rule.settings.type, name) == ("request", "user_id")
                    and len(taken) >= _ENOUGH
                    and isinstance(source, str)
                )
                yield CheckResult(
                    "error" if grave else "warning",
                    f"{label}: no record has {path}, for {name}; the last has {keys}",
                )
    made = [(e, each.time or 0) for each in taken for e in rule.events(each) if not isinstance(e, Rejected)]
    if made:
        yield CheckResult("ok", f"{label}: for example {made[-1][0].model_dump_json(exclude_defaults=True)}")
        yield from _suspect_values(label, rule, made)


def _dotted_paths(record: dict[str, Any]) -> Iterator[str]:
    for key, value in record.items():
        if isinstance(value, dict) and value:
            yield from (f"{key}.{path}" for path in _dotted_paths(value))
        else:
            yield key


def _suspect_values(label: str, rule: Rule, made: Sequence[tuple[Event, int]]) -> Iterator[CheckResult]:
    impressions = [event for event, _ in made if isinstance(event, Impression)]
    positions = [position for each in impressions for position in each.positions or ()]
    if rule.settings.positions_from == 0 and len(positions) >= _ENOUGH and min(positions) > 1:
        yield CheckResult("warning", f"{label}: positions_from is 0, but no position is 0")
    tiles = {(each.request_id, *each.items) for each in impressions if len(each.items) == 1}
    if not positions and len({request_id for request_id, _ in tiles}) < len(tiles):
        yield CheckResult(
            "warning", f"{label}: these come one per tile, so their order is lost unless positions is mapped"
        )
    hours = median(abs(event.timestamp - time) for event, time in made) / _HOUR_MS
    if hours > 24 * 365 and rule.settings.type not in ("node", "edge", "interaction"):
        yield CheckResult(
            "warning", f"{label}: timestamps are years from the records' own: check timestamp_unit"
        )


def _values_at(path: str, records: list[dict[str, Any]]) -> str:
    values = Counter(repr(getter(path)(record))[:60] for record in records)
    return f"{path} is {', '.join(value for value, _ in values.most_common(8))}"
