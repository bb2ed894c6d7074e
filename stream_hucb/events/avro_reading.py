"""Reading Avro of any writer's schema into the plain data that the same record has in JSON.

So a UUID is its text, a decimal is a number, and a date or time is ISO 8601. A value that its logical type
cannot express stays as it is stored, since the record's other fields may be all that is wanted of it.
"""

import json
from collections.abc import Callable
from datetime import date, time
from decimal import Decimal
from typing import IO, Any

import fastavro
from fastavro import _read_common
from fastavro.read import LOGICAL_READERS

from stream_hucb.events.fields import MAX_EVENT_BYTES, plain_number

_OURS = "as-json-"
_LONGEST_DECIMAL_BYTES = 64

# Nulls take no bytes, so a record of five could otherwise ask for a list of ten million.
_read_common.MAX_ZERO_BYTE_ITEMS = min(_read_common.MAX_ZERO_BYTE_ITEMS, MAX_EVENT_BYTES)


def _as_json(read: Callable[..., Any]) -> Callable[..., Any]:
    def convert(stored: Any, schema: Any, _: Any) -> Any:
        if type(stored) is bytes and len(stored) > _LONGEST_DECIMAL_BYTES:
            return stored
        try:
            value = read(stored, schema, None)
        except ArithmeticError, LookupError, ValueError:
            return stored
        if isinstance(value, Decimal):
            return plain_number(value)
        return value.isoformat() if isinstance(value, date | time) else str(value)

    return convert


# Under names of our own, so that a program which embeds us reads its Avro as before.
for _name, _read in list(LOGICAL_READERS.items()):
    if _name != "string-uuid":
        LOGICAL_READERS[_name.replace("-", f"-{_OURS}", 1)] = _as_json(_read)


def parse_schema(text: str | bytes, named: dict[str, Any] | None = None, expand: bool = False) -> Any:
    """A writer's schema, ready for `read_record`. `named` holds the types that it may refer to."""

    def ours(part: dict[str, Any]) -> dict[str, Any]:
        logical = part.get("logicalType")
        return part | {"logicalType": _OURS + logical} if isinstance(logical, str) else part

    schema = json.loads(text, object_hook=ours)
    return fastavro.parse_schema(schema, named, expand=expand, _ignore_default_error=True)


def read_record(buffer: IO[bytes], schema: Any) -> Any:
    """The next value in the buffer, or a ValueError."""
    try:
        return fastavro.schemaless_reader(buffer, schema, None)
    except Exception as error:  # fastavro lets through whatever the wrong bytes happen to cause
        raise ValueError(f"the Avro record does not fit its schema ({type(error).__name__})") from None
