"""From the body of a call to events, with the fields filled in that a caller may leave out."""

import io
import os
import time
from codecs import BOM_UTF8
from collections.abc import Sequence
from itertools import islice
from typing import Any

import msgspec
from pydantic import BaseModel, ValidationError

from stream_hucb.events import (
    Click,
    Edge,
    Event,
    Impression,
    Interaction,
    Node,
    Rejected,
    Request,
    parse_event,
    reject,
)
from stream_hucb.events.fields import MAX_EVENT_BYTES
from stream_hucb.events.parsing import load_json
from stream_hucb.serving.replies import Refusal

MAX_BODY_BYTES = 8 * 2**20
MAX_EVENTS = 50_000

type Piece = bytes | msgspec.Raw

# These find where each value ends without building it, so they hold up nobody for long.
_split_array = msgspec.json.Decoder(list[msgspec.Raw]).decode
_split_values = msgspec.json.Decoder(msgspec.Raw).decode_lines

POSTED_EVENTS = (Impression, Click, Interaction, Node, Edge)
_POSTED = [model.model_fields["type"].default for model in POSTED_EVENTS]
_NOT_POSTED = {
    "request": "type: a request goes to /v1/recommend, which answers it",
    "tick": "type: the server keeps its own clock, and takes no ticks",
}
_SUBJECTS = {
    "node": ("node_type", "node_id"),
    "edge": ("source_type", "source_id", "target_type", "target_id"),
    "interaction": ("user_id", "session_id"),
}
_MOST_AHEAD_MS = 1000


class SettingsChange(BaseModel, extra="forbid", strict=True):
    """A whole settings file. With `dry_run`, the answer says what would change, and nothing does."""

    settings: dict[str, Any]
    dry_run: bool = False


def read_settings_change(body: bytes) -> SettingsChange:
    try:
        return SettingsChange.model_validate(_read_json(body))
    except ValidationError as error:
        fault = error.errors()[0]
        detail = f"{fault['loc'][0]}: {fault['msg']}" if fault["loc"] else "The body must be one JSON object."
        raise Refusal(422, "invalid", detail) from None


def _read_json(body: bytes) -> Any:
    try:
        return load_json(body.removeprefix(BOM_UTF8))
    except ValueError as error:
        raise Refusal(400, "undecodable", f"The body is not JSON: {error}") from None


def read_request(body: bytes) -> Request:
    fields = _read_json(body)
    if type(fields) is not dict:
        raise Refusal(422, "invalid", 'The body must be one JSON object, such as {"k": 10}.')
    if fields.get("type") not in (None, "request"):
        raise Refusal(422, "invalid", "type: must be request; other events go to /v1/events")
    fields["type"] = "request"
    if fields.get("request_id") is None:
        fields["request_id"] = os.urandom(16).hex()
    if fields.get("timestamp") is None:
        fields["timestamp"] = time.time_ns() // 1_000_000
    request = parse_event(fields)
    if type(request) is not Request:
        assert isinstance(request, Rejected)
        raise Refusal(422, request.reason, request.detail)
    return request


def split_events(body: bytes) -> Sequence[Piece]:
    """The text of each event, from an array or from values in a row.

    The values need no line breaks between them, since `curl -d @FILE` takes those out.
    """
    body = body.removeprefix(BOM_UTF8).strip()
    if not body:
        raise Refusal(400, "undecodable", "The body is empty. Send an event, an array or JSON Lines.")
    pieces: Sequence[Piece]
    try:
        pieces = _split_array(body) if body.startswith(b"[") else _split_values(body)
    except (msgspec.DecodeError, RecursionError) as error:
        # One broken line spoils only itself.
        pieces = list(islice(filter(bytes.strip, io.BytesIO(body)), MAX_EVENTS + 1))
        if body.startswith(b"[") or not any(map(_looks_whole, pieces)) or len(pieces) == 1:
            raise Refusal(400, "undecodable", f"The body is not JSON: {error}") from None
    if len(pieces) > MAX_EVENTS:
        raise Refusal(413, "too_large", f"The body holds over {MAX_EVENTS:,} events. Send it in parts.")
    return pieces


def _looks_whole(line: bytes) -> bool:
    return line.startswith(b"{") and line.rstrip().endswith(b"}")


class EventReader:
    """Reads posted events. One without a timestamp gets the present time."""

    def __init__(self) -> None:
        self._now = 0
        # By subject, the last timestamp that was given, unless it has passed.
        self._given: dict[str, int] = {}

    def read(self, piece: Piece) -> Event | Rejected:
        text = bytes(piece)
        if len(text) > MAX_EVENT_BYTES:
            return reject("too_large", f"An event may take {MAX_EVENT_BYTES:,} bytes at most.", text)
        try:
            fields = load_json(text)
        except ValueError as error:
            return reject("undecodable", f"Not JSON: {error}", text)
        if type(fields) is not dict:
            return reject("invalid", "An event must be a JSON object.", text)
        kind = str(fields.get("type"))
        if kind not in _POSTED:
            return reject(
                "invalid", _NOT_POSTED.get(kind, f"type: must be one of {', '.join(_POSTED)}"), text
            )
        if fields.get("timestamp") is None:
            fields["timestamp"] = self._timestamp(fields, _SUBJECTS.get(kind))
        return parse_event(fields)

    def _timestamp(self, fields: dict[str, Any], names: tuple[str, ...] | None) -> int:
        """Timestamps order the changes to a node and the acts of a user, so no two of those may share one."""
        now = time.time_ns() // 1_000_000
        if names is None:
            return now
        if now != self._now:
            self._now, self._given = now, {key: last for key, last in self._given.items() if last >= now}
        subject = "\0".join([str(fields.get(name)) for name in names])
        self._given[subject] = min(self._given.get(subject, now - 1) + 1, now + _MOST_AHEAD_MS)
        return self._given[subject]
