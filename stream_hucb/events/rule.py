"""One `[[inputs]]` table: which records it takes, and the events that it makes of each."""

from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any

from stream_hucb.config.inputs import InputSettings
from stream_hucb.errors import UserError
from stream_hucb.events.changes import KEY, Change, from_debezium, refuse_encoded_decimals
from stream_hucb.events.fields import MAX_CANDIDATES, MAX_EVENT_BYTES
from stream_hucb.events.models import ADDED_FIELDS, MODELS, Event, Rejected
from stream_hucb.events.parsing import parse_event, reject
from stream_hucb.events.paths import Getter, as_object, getter, joined

_LISTS = {
    "items",
    "positions",
    "candidates",
    "exclude",
    "related_to",
    "probabilities",
    "marginal_probabilities",
    "features",
}
# These take a table of paths, and constants may add to them.
_MAPS = ("context", "properties", "filter")
# A list in one of these makes an event for each element.
_SPREAD = ("node_id", "source_id", "target_id", "item_id", "weight", "reward", "value", "event_id")
_MOST_SPREAD_BYTES = 16 * MAX_EVENT_BYTES
# All that a deletion needs.
_IDENTITY = {"node_type", "node_id", "source_type", "source_id", "target_type", "target_id"}
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_ABSENT = object()


class Rule:
    def __init__(self, settings: InputSettings) -> None:
        self.settings = settings
        known = MODELS[settings.type].model_fields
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
        self.reads_key = bool(settings.envelope) or any(path.startswith(KEY) for path in settings.paths())
        self.deletes = "deleted" in known
        self._constants = {"type": settings.type, **settings.constants}
        # Other systems' records often have a `filter` or `properties` that means something else.
        unless_named = {*settings.constants, *ADDED_FIELDS.get(settings.type, ())}
        self._getters = [
            (name, _field_getter(name, settings.fields.get(name, name)))
            for name in self.names
            if name in settings.fields or name not in unless_named
        ]
        self._tests = [
            (getter(path), {_as_text(each) for each in (wanted if isinstance(wanted, list) else [wanted])})
            for path, wanted in settings.where.items()
        ]
        self._anonymous = {_as_text(each) for each in settings.anonymous}
        self._encoded: set[str] = set()
        self._spread = [name for name in _SPREAD if name in known]
        self._required = [name for name in self._spread if known[name].is_required()]

    def unwrapped(self, change: Change) -> Change:
        """Without the input's envelope. Raises ValueError if the record is not in one."""
        return from_debezium(change) if self.settings.envelope == "debezium" else change

    def takes(self, record: dict[str, Any], unless_absent: bool = False) -> bool:
        """Whether it passes `where`. With `unless_absent`, a field that the record lacks is not tested."""
        for get, wanted in self._tests:
            value = get(record)
            if value is None and unless_absent:
                continue
            if wanted.isdisjoint(map(_as_text, value if type(value) is list else (value,))):
                return False
        return True

    def events(self, change: Change) -> list[Event | Rejected]:
        """All the record's events, or one `Rejected`."""
        events: list[Event | Rejected] = []
        try:
            for fields in self._spread_out(self._deletion(change) if change.deleted else self._read(change)):
                event = parse_event(fields)
                if type(event) is Rejected:
                    return [self._rejected(event.detail, change.row)]
                events.append(event)
        except ValueError as error:
            return [self._rejected(str(error), change.row)]
        return events

    def _deletion(self, change: Change) -> dict[str, Any]:
        """Its time is the record's: a time in the row is that of the row's last change."""
        named = {name: value for name, value in self._read(change).items() if name in _IDENTITY}
        return named | {"type": self.settings.type, "timestamp": change.time, "deleted": True}

    def _read(self, change: Change) -> dict[str, Any]:
        fields, record = dict(self._constants), change.row
        for name, get in self._getters:
            value = get(record)
            if value is None or value == "":
                continue
            if name in _LISTS:
                value = value if type(value) is list else [value]
            elif name in _MAPS:
                value = as_object(value)
                if type(value) is dict and type(fields.get(name)) is dict:
                    value = fields[name] | value
            elif value == [] and name not in self._required:
                continue
            fields[name] = value
        if self.settings.envelope and not (change.deleted or change.has_schema):
            refuse_encoded_decimals(fields.get("properties"), self._encoded)
        if self._anonymous and "user_id" in fields and _as_text(fields["user_id"]) in self._anonymous:
            del fields["user_id"]
        if self.settings.positions_from == 0 and type(fields.get("positions")) is list:
            fields["positions"] = [_from_one(position) for position in fields["positions"]]
        if "timestamp" not in fields:
            fields["timestamp"] = change.time
        elif self.settings.timestamp_unit != "ms":
            fields["timestamp"] = _in_milliseconds(fields["timestamp"], self.settings.timestamp_unit)
        return fields

    def _spread_out(self, fields: dict[str, Any]) -> Iterator[dict[str, Any]]:
        lists = {name: fields[name] for name in self._spread if type(fields.get(name)) is list}
        if not lists:
            yield fields
            return
        lengths = set(map(len, lists.values()))
        if len(lengths) > 1 or lists.keys().isdisjoint(self._required):
            raise ValueError(f"{', '.join(lists)}: must be one value, or one for each id in a list")
        if max(lengths) > MAX_CANDIDATES:
            raise ValueError(f"{', '.join(lists)}: more than {MAX_CANDIDATES} values")
        shared = {name: value for name, value in fields.items() if name not in lists}
        if max(lengths) * len(repr(shared)) > _MOST_SPREAD_BYTES:
            raise ValueError(f"{', '.join(lists)}: its events would take over {_MOST_SPREAD_BYTES >> 20} MiB")
        order = _as_text(shared.get("event_id"))
        for number, row in enumerate(zip(*lists.values(), strict=True)):
            # The lines of one order are several acts, which one id would turn into one.
            line = {"event_id": f"{order}#{number}"} if order else {}
            yield shared | dict(zip(lists, row, strict=True)) | line

    def _rejected(self, detail: str, record: dict[str, Any]) -> Rejected:
        faulty = {problem.split(":")[0].split(".")[0] for problem in detail.split("; ")}
        paths = [f"{name} from {path}" for name, path in self.settings.fields.items() if name in faulty]
        return reject("invalid", f"{detail} (read as {', '.join([self.settings.type, *paths])})", record)


def _field_getter(name: str, source: str | list[str] | dict[str, str]) -> Getter:
    if isinstance(source, str):
        return getter(source)
    if name == "properties":
        table = source if isinstance(source, dict) else {path.rpartition(".")[2]: path for path in source}
        columns = [(key, getter(path, _ABSENT)) for key, path in table.items()]
        return lambda row: {
            key: _property(value) for key, get in columns if (value := get(row)) is not _ABSENT
        }
    if isinstance(source, dict):
        if name not in _MAPS:
            raise UserError(
                f"inputs: fields.{name} must be a path in quotes; {', '.join(_MAPS)} take a table"
            )
        named = [(key, getter(path)) for key, path in source.items()]
        return lambda record: {key: value for key, get in named if (value := get(record)) is not None}
    several = [getter(path) for path in source]
    if name == "features":
        return lambda record: joined([get(record) for get in several])
    nothing: tuple[object, ...] = (None, "") if name in _LISTS else (None, "", [])
    return lambda record: next((value for get in several if (value := get(record)) not in nothing), None)


def _property(value: Any) -> Any:
    """An empty text is no value, and neither is a gap in a list."""
    if type(value) is list:
        return [each for each in value if each not in (None, "")]
    return None if value == "" else value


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
