"""Keys and values of Kafka records: JSON, bare Avro of our schemas, or either in a registry's frame."""

from codecs import BOM_UTF8
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any
from uuid import UUID

from pydantic import ValidationError

from stream_hucb.config import Config
from stream_hucb.config.kafka import ROLE_OF_EVENT
from stream_hucb.events import Event, Rejected, avro, parse_event, reject
from stream_hucb.events.changes import without_schema
from stream_hucb.events.fields import MAX_EVENT_BYTES
from stream_hucb.events.mapping import Mapper
from stream_hucb.events.models import Message
from stream_hucb.events.parsing import load_json, too_large
from stream_hucb.kafka.client.fetching import Oversized
from stream_hucb.kafka.client.registry import Registry, RegistryUnavailable

__all__ = ["Decoder", "Encoder", "RegistryUnavailable"]

Headers = Sequence[tuple[str, bytes | None]] | None

_BRACE, _TAB = b"{\t"
# By first byte: 0 leads an id, and 1 a GUID.
_FRAME_LENGTHS = {0: 5, 1: 17}


class Decoder:
    def __init__(self, config: Config) -> None:
        self._registry = Registry(config.kafka.registry) if config.kafka.registry else None
        self.mapper = Mapper(config)
        # Every topic that is read, and the types of event that it carries.
        self.topics: dict[str, set[str]] = {}
        for name, role in ROLE_OF_EVENT.items():
            self.topics.setdefault(config.kafka.topic(role), set()).add(name)
        self.topics |= {
            topic: {rule.settings.type for rule in rules} for topic, rules in self.mapper.rules.items()
        }
        self._json_validators: dict[str, Callable[[bytes], Event]] = {
            topic: avro.MODELS[min(types)].__pydantic_validator__.validate_json
            for topic, types in self.topics.items()
            if len(types) == 1 and topic not in self.mapper.rules
        }

    def decode(
        self,
        topic: str,
        value: bytes | None,
        headers: Headers = None,
        timestamp: int | None = None,
        key: bytes | None = None,
    ) -> list[Event | Rejected]:
        """A record's events: none if it is filtered out. Raises only `RegistryUnavailable`."""
        if value and (len(value) > MAX_EVENT_BYTES or type(value) is Oversized):
            return [too_large(value)]
        if value and value[0] == _BRACE and (validate := self._json_validators.get(topic)):
            try:
                return [validate(value)]
            except ValidationError:
                pass  # the longer way allows nulls, and names the fault
        mapped = topic in self.mapper.rules
        if value == b"" or (value is None and not mapped):
            return [reject("undecodable", "a tombstone" if value is None else "an empty value", key or b"")]
        try:
            record = self.record(topic, value, headers) if value else None
            plain_key = self.key(topic, key, headers, needed=value is None) if mapped else None
        except RegistryUnavailable:
            raise
        except ValueError as error:
            return [reject("undecodable", str(error), value or key or b"")]
        if record is not None and not mapped:
            return [self._own_event(topic, record)]
        return self.mapper.events_on(
            topic, record, timestamp if timestamp and timestamp > 0 else None, plain_key
        )

    def record(self, topic: str, value: bytes, headers: Headers = None) -> dict[str, Any]:
        """A value as plain data. Raises ValueError if it is not a record."""
        if framed := _unframe(value, headers, "__value_schema_id"):
            record = self._registered(*framed, f"{topic}-value")
        elif schema := avro.own_schema(value):
            record = avro.decode(value, schema)
        else:
            record = _from_json(value)
        if type(record) is not dict:
            raise ValueError("not a JSON object or an Avro record")
        return record

    def key(self, topic: str, key: bytes | None, headers: Headers = None, needed: bool = False) -> Any:
        """A mapped topic's key as plain data, if it is `needed` or an input reads it. Raises ValueError."""
        rules = self.mapper.rules[topic]
        if not key or not (needed or any(rule.reads_key for rule in rules)):
            return None
        if len(key) > MAX_EVENT_BYTES:
            raise ValueError(f"the key is longer than {MAX_EVENT_BYTES >> 20} MiB")
        if any(rule.settings.integer_keys for rule in rules):
            if len(key) not in (4, 8):
                raise ValueError(f"the key has {len(key)} bytes, but integer_keys needs 4 or 8")
            return int.from_bytes(key, signed=True)
        framed = _unframe(key, headers, "__key_schema_id")
        if framed and self._registry:
            return self._registered(*framed, f"{topic}-key")
        if key[0] in b'{"':
            with suppress(ValueError):  # or it is text that only begins so
                return without_schema(load_json(key))
        # Any other key is text as it stands: as JSON, 007 would be an error, and 1.10 another id.
        with suppress(UnicodeDecodeError):
            if min(key) >= _TAB:
                return key.decode()
        raise ValueError(
            "the key is neither text nor JSON: set kafka.registry.url, or the input's integer_keys"
        )

    def _registered(self, schema_id: int | str, body: bytes, subject: str) -> Any:
        name = f"{'ids' if isinstance(schema_id, int) else 'guids'}/{schema_id}"
        if self._registry is None:
            if schema := avro.own_schema(body):
                return avro.decode(body, schema)
            if body[0] == _BRACE:
                return _from_json(body)
            raise ValueError(
                f"looks like a Schema Registry record ({name}), but kafka.registry.url is not set"
            )
        writer = self._registry.schema(schema_id, subject)
        if writer is None:
            raise ValueError(f"the Schema Registry has no schema at {name}")
        if writer.kind == "JSON":
            return _from_json(body)
        if writer.kind != "AVRO":
            raise ValueError(f"the schema at {name} is {writer.kind}; only Avro and JSON are read")
        return avro.decode(body, writer.avro)

    def _own_event(self, topic: str, record: dict[str, Any]) -> Event | Rejected:
        types = self.topics[topic]
        if record.get("type") is None:
            record["type"] = _implied_type(types, record)
        name = record["type"]
        if type(name) is not str or name not in types:
            # The feedback clock follows topics, so a click that came another way would not be waited for.
            return reject("invalid", f"type: must be {' or '.join(sorted(types))} on {topic}", record)
        return parse_event(record)


class Encoder:
    def __init__(self, config: Config) -> None:
        self._kafka = config.kafka
        self._json = config.kafka.format == "json"
        self._registry = Registry(config.kafka.registry) if config.kafka.registry and not self._json else None
        self._frames: dict[tuple[str, str], bytes] = {}

    def prepare(self) -> None:
        """Register what a worker writes, so that `encode` never waits. May raise `RegistryUnavailable`."""
        if self._registry:
            self._frame(self._registry, self._kafka.topic("decisions"), "decision")
            self._frame(self._registry, self._kafka.topic("rejected"), "rejected")

    def encode(self, topic: str, model: Message) -> bytes:
        if self._json:
            return model.__pydantic_serializer__.to_json(model)
        if self._registry:
            return self._frame(self._registry, topic, model.__dict__["type"]) + avro.encode(model)
        return avro.encode(model)

    def _frame(self, registry: Registry, topic: str, name: str) -> bytes:
        if (topic, name) not in self._frames:
            schema = avro.SCHEMAS[name]
            shared = sum(self._kafka.topic(role) == topic for role in ROLE_OF_EVENT.values()) > 1
            subject = f"{topic}-{schema['namespace']}.{schema['name']}" if shared else f"{topic}-value"
            self._frames[topic, name] = b"\0" + registry.register(subject, schema).to_bytes(4)
        return self._frames[topic, name]


def _from_json(value: bytes) -> Any:
    try:
        return load_json(value.removeprefix(BOM_UTF8))
    except ValueError as error:
        raise ValueError(f"neither JSON ({error}) nor Avro of a known schema") from None


def _unframe(data: bytes, headers: Headers, header: str) -> tuple[int | str, bytes] | None:
    """The schema's id or GUID, and the rest. It is in the last header of that name, or leads the data."""
    for name, content in reversed(headers or ()):
        if name == header and content and len(content) == _frame_length(content):
            return _schema_id(content), data
    length = _frame_length(data)
    return (_schema_id(data[:length]), data[length:]) if 0 < length < len(data) else None


def _frame_length(data: bytes) -> int:
    return _FRAME_LENGTHS.get(data[0], 0)


def _schema_id(frame: bytes) -> int | str:
    return str(UUID(bytes=frame[1:])) if frame[0] else int.from_bytes(frame[1:])


_TELLTALES = {
    "node": "node_id",
    "edge": "source_id",
    "click": "item_id",
    "interaction": "item_id",
    "impression": "items",
}


def _implied_type(types: set[str], record: dict[str, Any]) -> str | None:
    """The topic's one type, or the only one whose own field the record has."""
    fitting = types if len(types) == 1 else {name for name in types if _TELLTALES.get(name) in record}
    if fitting == {"click", "interaction"}:
        return "click" if "request_id" in record else "interaction"
    return min(fitting) if len(fitting) == 1 else None
