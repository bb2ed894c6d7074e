"""Records in somebody else's form become events, by the `[[inputs]]` settings."""

from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from pathlib import PurePath
from typing import Any

from stream_hucb.config import Config
from stream_hucb.config.inputs import InputSettings
from stream_hucb.errors import UserError
from stream_hucb.events.fields import MAX_CANDIDATES
from stream_hucb.events.models import Click, Edge, Event, Impression, Model, Node, Rejected, Request
from stream_hucb.events.parsing import parse_event, reject
from stream_hucb.events.paths import Getter, getter, joined

# `export` puts this field in every record. Such a record is ours, whatever the inputs say.
EXPORTED = "journal_position"

_MODELS: dict[str, type[Model]] = {
    "request": Request,
    "impression": Impression,
    "click": Click,
    "node": Node,
    "edge": Edge,
}
_OWN_TYPES = (*_MODELS, "tick")
_LISTS = {
    "items",
    "positions",
    "candidates",
    "exclude",
    "probabilities",
    "marginal_probabilities",
    "features",
}
# A list in one of these makes an event for each element.
_SPREAD = ("node_id", "source_id", "target_id", "item_id", "weight", "reward")
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


class Rule:
    """One input: which records it takes, and the events that it makes of each."""

    def __init__(self, settings: InputSettings) -> None:
        self.settings = settings
        known = _MODELS[settings.type].model_fields
        self.names = [name for name in known if name != "type"]
        for name in (*settings.fields, *settings.constants):
            if name not in self.names:
                raise UserError(
                    f"inputs: a {settings.type} has no field {name!r}: use {', '.join(self.names)}"
                )
        self.keeps_our_names = all(
            settings.fields.get(name, name) == name and name not in settings.constants
            for name in self.names
            if known[name].is_required()
        )
        self._constants = {"type": settings.type, **settings.constants}
        self._getters = [
            (name, _field_getter(name, settings.fields.get(name, name)))
            for name in self.names
            if name in settings.fields or name not in settings.constants
        ]
        self._tests = [
            (getter(path), {_as_text(each) for each in (wanted if isinstance(wanted, list) else [wanted])})
            for path, wanted in settings.where.items()
        ]
        self._anonymous = {_as_text(each) for each in settings.anonymous}
        self._spread = [name for name in _SPREAD if name in known]
        self._required = [name for name in self._spread if known[name].is_required()]

    def takes(self, record: dict[str, Any]) -> bool:
        for get, wanted in self._tests:
            value = get(record)
            if (
                wanted.isdisjoint(map(_as_text, value))
                if type(value) is list
                else _as_text(value) not in wanted
            ):
                return False
        return True

    def events(self, record: dict[str, Any], fallback_time: int | None) -> list[Event | Rejected]:
        try:
            events = [parse_event(each) for each in self._spread_out(self._read(record, fallback_time))]
        except ValueError as error:
            return [self._rejected(str(error), record)]
        for event in events:
            if type(event) is Rejected:
                return [self._rejected(event.detail, record)]
        return events

    def _read(self, record: dict[str, Any], fallback_time: int | None) -> dict[str, Any]:
        fields = dict(self._constants)
        for name, get in self._getters:
            value = get(record)
            if value is None or value == "":
                continue
            if name in _LISTS and type(value) is not list:
                value = [value]
            elif name == "context" and type(value) is dict and type(fields.get(name)) is dict:
                value = fields[name] | value
            fields[name] = value
        if self._anonymous and _as_text(fields.get("user_id")) in self._anonymous:
            del fields["user_id"]
        if self.settings.positions_from == 0 and type(fields.get("positions")) is list:
            fields["positions"] = [_from_one(position) for position in fields["positions"]]
        if "timestamp" not in fields:
            fields["timestamp"] = fallback_time
        elif self.settings.timestamp_unit != "ms":
            fields["timestamp"] = _in_milliseconds(fields["timestamp"], self.settings.timestamp_unit)
        return fields

    def _spread_out(self, fields: dict[str, Any]) -> list[dict[str, Any]]:
        lists = {name: fields[name] for name in self._spread if type(fields.get(name)) is list}
        if not lists:
            return [fields]
        lengths = set(map(len, lists.values()))
        if len(lengths) > 1 or lists.keys().isdisjoint(self._required):
            raise ValueError(f"{', '.join(lists)}: must be one value, or one for each id in a list")
        if max(lengths) > MAX_CANDIDATES:
            raise ValueError(f"{', '.join(lists)}: more than {MAX_CANDIDATES} values")
        return [fields | dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]

    def _rejected(self, detail: str, record: dict[str, Any]) -> Rejected:
        faulty = {problem.split(":")[0].split(".")[0] for problem in detail.split("; ")}
        paths = [f"{name} from {path}" for name, path in self.settings.fields.items() if name in faulty]
        return reject("invalid", f"{detail} (read as {', '.join([self.settings.type, *paths])})", record)


class Mapper:
    def __init__(self, config: Config) -> None:
        self.rules: dict[str, list[Rule]] = {}
        for settings in config.inputs:
            self.rules.setdefault(settings.topic_in(config.kafka), []).append(Rule(settings))
        everything = [rule for rules in self.rules.values() for rule in rules]
        # With no topic to go by, an input with no filter would take the records of all the others.
        self._anywhere = [rule for rule in everything if rule.settings.where or len(self.rules) == 1]
        self._needs_topic = len(self._anywhere) < len(everything)
        self._filters_type = any("type" in rule.settings.where for rule in everything)
        lookalikes = {rule.settings.type for rule in self._anywhere if rule.keeps_our_names}
        self._plainly_ours = [name for name in _OWN_TYPES if name not in lookalikes]

    def topic_of(self, file: str | PurePath) -> str | None:
        """The input topic that a file is named after, as shop.clicks-01.jsonl is after shop.clicks."""
        name = PurePath(file).name
        named = [each for each in self.rules if name.startswith(each) and not name[len(each) :][:1].isalpha()]
        return max(named, key=len, default=None)

    def events_on(self, topic: str, record: dict[str, Any], time: int | None) -> list[Event | Rejected]:
        """The events of a mapped topic's record: none if it is filtered out. `time` is the record's own."""
        return _apply([rule for rule in self.rules[topic] if rule.takes(record)], record, time)

    def events(self, record: Any, topic: str | None = None) -> list[Event | Rejected]:
        """The same for a file's record. A file whose topic is unknown may mix in events of our own form."""
        if not self.rules or type(record) is not dict or EXPORTED in record:
            return [parse_event(record)]
        if topic in self.rules:
            return self.events_on(topic, record, None)
        own = parse_event(record) if record.get("type") in self._plainly_ours else None
        if own is not None and type(own) is not Rejected:
            return [own]
        if rules := [rule for rule in self._anywhere if rule.takes(record)]:
            return _apply(rules, record, None)
        if own is not None and not self._filters_type:
            return [own]
        if self._needs_topic:
            detail = (
                "cannot tell which input this is: name the file after its topic, or give each input a `where`"
            )
            return [reject("invalid", detail, record)]
        return []


def _apply(
    rules: Sequence[Rule], record: dict[str, Any], fallback_time: int | None
) -> list[Event | Rejected]:
    return [event for rule in rules for event in rule.events(record, fallback_time)]


def _field_getter(name: str, source: str | list[str] | dict[str, str]) -> Getter:
    if isinstance(source, str):
        return getter(source)
    if isinstance(source, dict):
        if name != "context":
            raise UserError(f"inputs: fields.{name} must be a path in quotes; only context takes a table")
        named = [(key, getter(path)) for key, path in source.items()]
        return lambda record: {key: value for key, get in named if (value := get(record)) is not None}
    several = [getter(path) for path in source]
    if name == "features":
        return lambda record: joined([get(record) for get in several])
    return lambda record: next((value for get in several if (value := get(record)) not in (None, "")), None)


def _as_text(value: Any) -> str | None:
    """What filters compare, so that 7 is "7" and true is "true"."""
    if type(value) is str or value is None:
        return value
    if type(value) is float and value.is_integer():
        value = int(value)
    return str(value).lower() if isinstance(value, int | float) else None


def _from_one(position: Any) -> Any:
    if type(position) is str and position.strip().isdecimal():
        return int(position) + 1
    return position + 1 if type(position) in (int, float) else position


def _in_milliseconds(time: Any, unit: str) -> Any:
    if type(time) in (int, float, str, Decimal):
        with suppress(ArithmeticError, ValueError):  # ISO 8601 needs no unit; the model judges the rest
            milliseconds = Decimal(str(time)) * 1000 / _PER_SECOND[unit]
            return int(min(max(milliseconds, Decimal(-1)), Decimal(10**18)))
    return time
