"""The values of Kafka records: JSON, bare Avro of our schemas, or either in a Schema Registry frame."""

from codecs import BOM_UTF8
from collections.abc import Callable, Sequence
from typing import Any
from uuid import UUID

from pydantic import ValidationError

from stream_hucb.config import Config
from stream_hucb.config.kafka import ROLE_OF_EVENT
from stream_hucb.events import Event, Rejected, avro, parse_event, reject
from stream_hucb.events.mapping import Mapper
from stream_hucb.events.models import Model
from stream_hucb.events.parsing import load_json
from stream_hucb.kafka.client.registry import Registry, RegistryUnavailable

__all__ = ["Decoder", "Encoder", "RegistryUnavailable"]

Headers = Sequence[tuple[str, bytes | None]] | None

_BRACE = ord("{")
_FRAME_LENGTH = 5
_SCHEMA_HEADER = "__value_schema_id"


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
        self, topic: str, value: bytes | None, headers: Headers = None, timestamp: int | None = None
    ) -> list[Event | Rejected]:
        """A record's events: none if it is filtered out. Raises only `RegistryUnavailable`."""
        if not value:
            return [reject("undecodable", "a tombstone" if value is None else "an empty value", b"")]
        if value[0] == _BRACE and (validate := self._json_validators.get(topic)):
            try:
                return [validate(value)]
            except ValidationError:
                pass  # the longer way allows nulls, and names the fault
        try:
            record = self.record(value, headers)
        except RegistryUnavailable:
            raise
        except ValueError as error:
            return [reject("undecodable", str(error), value)]
        if topic in self.mapper.rules:
            return self.mapper.events_on(topic, record, timestamp if timestamp and timestamp > 0 else None)
        return [self._own_event(topic, record)]

    def record(self, value: bytes, headers: Headers = None) -> dict[str, Any]:
        """A value as plain data. Raises ValueError if it is not a record."""
        if headers and (key := _schema_key(headers)):
            record = self._registered(key, value)
        elif schema := avro.own_schema(value):
            record = avro.decode(value, schema)
        elif value[0] == 0 and len(value) > _FRAME_LENGTH:
            record = self._registered(f"ids/{int.from_bytes(value[1:_FRAME_LENGTH])}", value[_FRAME_LENGTH:])
        else:
            record = _from_json(value)
        if type(record) is not dict:
            raise ValueError("not a JSON object or an Avro record")
        return record

    def _registered(self, key: str, body: bytes) -> Any:
        if self._registry is None:
            if schema := avro.own_schema(body):
                return avro.decode(body, schema)
            if body[0] == _BRACE:
                return _from_json(body)
            raise ValueError(
                f"looks like a Schema Registry record ({key}), but kafka.registry.url is not set"
            )
        writer = self._registry.schema(key)
        if writer is None:
            raise ValueError(f"the Schema Registry has no schema at {key}")
        if writer.kind == "JSON":
            return _from_json(body)
        if writer.kind != "AVRO":
            raise ValueError(f"the schema at {key} is {writer.kind}; only Avro and JSON are read")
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

    def encode(self, topic: str, model: Model) -> bytes:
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


def _schema_key(headers: Headers) -> str | None:
    for name, value in headers or ():
        if name == _SCHEMA_HEADER and value:
            if value[0] == 1 and len(value) == 17:
                return f"guids/{UUID(bytes=bytes(value[1:]))}"
            if value[0] == 0 and len(value) == _FRAME_LENGTH:
                return f"ids/{int.from_bytes(value[1:])}"
    return None


_TELLTALES = {"node": "node_id", "edge": "source_id", "click": "item_id", "impression": "items"}


def _implied_type(types: set[str], record: dict[str, Any]) -> str | None:
    """The topic's one type, or the only one whose own field the record has."""
    fitting = types if len(types) == 1 else {name for name in types if _TELLTALES.get(name) in record}
    return min(fitting) if len(fitting) == 1 else None
