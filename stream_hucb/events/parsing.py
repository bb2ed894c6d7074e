"""From plain data to events. What is not an event becomes a `Rejected`."""

import json
import reprlib
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BaseModel, Field, TypeAdapter, ValidationError
from pydantic_core import from_json

from stream_hucb.errors import describe
from stream_hucb.events.fields import MAX_EVENT_BYTES
from stream_hucb.events.models import Event, Rejected

MAX_ORIGINAL_LENGTH = 16_384
_MAPS = ("context", "item_features", "filter")

_EVENTS = TypeAdapter[Event](Annotated[Event, Field(discriminator="type")]).validator
_validate = _EVENTS.validate_python


def load_json(text: bytes | str) -> Any:
    """Plain data, or a ValueError."""
    return from_json(text, cache_strings="keys")  # ids are too many for a cache


def parse_event(data: Mapping[str, Any]) -> Event | Rejected:
    """The event that `data["type"]` names. A null stands for an absent field."""
    try:
        event: Event = _validate(data)
    except ValidationError as error:
        if isinstance(data, Mapping) and any(map(_has_null, (data, *map(data.get, _MAPS)))):
            maps = {name: _without_nulls(data[name]) for name in _MAPS if _has_null(data.get(name))}
            return parse_event(_without_nulls(data) | maps)
        if isinstance(data, Mapping) and "type" not in data:
            return reject("invalid", "type: is missing; it names the event, such as request or click", data)
        return reject("invalid", describe(error, skip=1), data)
    return event


def _has_null(fields: object) -> bool:
    return isinstance(fields, Mapping) and any(value is None for value in fields.values())


def _without_nulls(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def parse_json(text: bytes | str) -> Event | Rejected:
    """One JSON object as an event."""
    if len(text) > MAX_EVENT_BYTES:
        return too_large(text)
    try:
        data = load_json(text)
    except ValueError as error:
        return reject("undecodable", f"not JSON: {error}", text)
    return parse_event(data)


def too_large(original: bytes | str, source: str | None = None) -> Rejected:
    return reject("too_large", f"an event may take at most {MAX_EVENT_BYTES >> 20} MiB", original, source)


def reject(reason: str, detail: str, original: object, source: str | None = None) -> Rejected:
    return Rejected(reason=reason, detail=detail, original=_as_text(original), source=source)


def _as_text(original: object) -> str:
    if isinstance(original, BaseModel):
        original = original.model_dump(exclude_none=True)
    if not isinstance(original, bytes | str):
        try:
            original = json.dumps(original, default=str, skipkeys=True, ensure_ascii=False)
        except ValueError, RecursionError:
            original = reprlib.repr(original)
    raw = original if isinstance(original, bytes) else original.encode(errors="backslashreplace")
    text = raw[:MAX_ORIGINAL_LENGTH].decode(errors="backslashreplace")
    return text if len(raw) <= MAX_ORIGINAL_LENGTH else f"{text}… (cut; {len(raw)} bytes in all)"
