"""Records that describe a change to a row: tombstones, and the envelopes of Kafka Connect and Debezium."""

import re
from base64 import b64decode
from contextlib import suppress
from decimal import Decimal
from typing import Any, NamedTuple

from stream_hucb.events.fields import plain_number

# Where a mapping finds a Kafka record's key, and Debezium's letter for what happened to the row.
KEY, OPERATION = "$key", "$op"

# PostgreSQL leaves a long value out of an update that did not change it, and Debezium writes this instead.
_UNCHANGED = ("__debezium_unavailable_value", ["__debezium_unavailable_value"])
_DECIMALS = ("org.apache.kafka.connect.data.Decimal", "io.debezium.data.VariableScaleDecimal")
_LONGEST_DECIMAL = 100
_SHORT_BASE64 = re.compile(r"(?:[A-Za-z0-9+/]{4}){0,2}[A-Za-z0-9+/]{2}[A-Za-z0-9+/=]{2}")


class Change(NamedTuple):
    """What a mapping reads of one record."""

    row: dict[str, Any]
    # When the record was written, for a row that names no time.
    time: int | None = None
    deleted: bool = False
    # Whether it came in Kafka Connect's wrapper, which says what is a decimal.
    has_schema: bool = False


def with_key(row: dict[str, Any] | None, key: Any, time: int | None) -> Change:
    """A Kafka record. One with no value is a tombstone, whose row is what its key says."""
    if row is None:
        return Change((key if type(key) is dict else {}) | {KEY: key}, time, deleted=True)
    return Change(row if key is None else row | {KEY: key}, time)


def from_debezium(change: Change) -> Change:
    """The row in a change event. Raises ValueError for any other record."""
    if change.deleted:
        return change._replace(row=change.row | {OPERATION: "d"})
    event, key = without_schema(change.row), change.row.get(KEY)
    operation = event.get("op") if type(event) is dict else None
    if operation == "t":
        raise ValueError("a table was truncated, which names no row: delete its nodes one by one")
    row = event.get("before" if operation == "d" else "after") if operation in ("c", "r", "u", "d") else ""
    if type(row) is not dict and not (operation == "d" and row is None):
        raise ValueError("not a Debezium change event, which has `op`, and `after` or `before`")
    columns = {name: _plain(value) for name, value in (row or {}).items() if value not in _UNCHANGED}
    if operation == "d" and type(key) is dict and not any(columns[name] for name in columns.keys() - key):
        columns = {}  # PostgreSQL logged only the key, and Debezium has filled the rest with zeros
    time = event.get("ts_ms") if change.time is None else change.time
    extra = {KEY: key, OPERATION: operation}
    whole = (key if type(key) is dict else {}) | columns | extra
    return Change(whole, time, operation == "d", has_schema=event is not change.row)


def _plain(value: Any) -> Any:
    """A NUMERIC column with no fixed scale is a record, in Avro too."""
    if type(value) is dict and value.keys() == {"scale", "value"}:
        return _with_decimals(value, {"name": _DECIMALS[1]})
    return value


def refuse_encoded_decimals(properties: Any, encoded: set[str]) -> None:
    """JSON without its schema has lost a decimal's scale, and the rest would pass for a text.

    Only Base64's padding tells it from a word, so a property that has once shown it stays in `encoded`.
    """
    for name, value in properties.items() if type(properties) is dict else ():
        if type(value) is str and _SHORT_BASE64.fullmatch(value) and (value[-1] == "=" or name in encoded):
            encoded.add(name)
            raise ValueError(
                f"properties.{name}: looks like a decimal in Base64; "
                "set the connector's decimal.handling.mode to double"
            )


def without_schema(record: Any) -> Any:
    """Kafka Connect's JSON converter wraps each key and value as {"schema": …, "payload": …}."""
    if type(record) is dict and "payload" in record and "schema" in record:
        return _with_decimals(record["payload"], record["schema"])
    return record


def _with_decimals(value: Any, schema: Any) -> Any:
    """The converter writes a decimal as the Base64 of its digits, with the scale in the schema."""
    with suppress(ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
        if schema.get("name") in _DECIMALS:
            parts = value if type(value) is dict else schema["parameters"] | {"value": value}
            if len(parts["value"]) <= _LONGEST_DECIMAL and abs(int(parts["scale"])) <= _LONGEST_DECIMAL:
                raw = parts["value"]
                raw = raw if type(raw) is bytes else b64decode(raw, validate=True)
                digits = int.from_bytes(raw, signed=True)
                return plain_number(Decimal(f"{digits}e{-int(parts['scale'])}"))
        elif type(value) is dict:
            fields = {field["field"]: field for field in schema["fields"]}
            return {name: _with_decimals(each, fields.get(name)) for name, each in value.items()}
    return value
