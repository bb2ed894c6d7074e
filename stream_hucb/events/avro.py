"""Avro schemas derived from the models, and records in that encoding.

Every schema opens with the string field `type`. So a bare record names its own schema, and its first byte
tells it from JSON and from a Schema Registry frame.
`python -m stream_hucb.events.avro DIR` writes the schemas.
"""

import json
import sys
from collections.abc import Iterable, Iterator
from io import BytesIO
from pathlib import Path
from types import NoneType, UnionType
from typing import IO, Annotated, Any, Literal, Union, get_args, get_origin

import fastavro

from stream_hucb.events.avro_reading import read_record
from stream_hucb.events.models import ADDED_FIELDS, MODELS, Message

__all__ = ["MODELS", "SCHEMAS", "decode", "encode", "own_schema", "write_container"]

_PRIMITIVES = {NoneType: "null", bool: "boolean", int: "long", float: "double", str: "string"}


def schema_of(model: type[Message]) -> dict[str, Any]:
    fields = []
    for name, field in model.model_fields.items():
        fields.append({"name": name, "type": _avro_type(field.annotation)})
        if not field.is_required():
            fields[-1]["default"] = field.default
    doc = (model.__doc__ or "").strip()
    return {
        "type": "record",
        "namespace": "stream_hucb",
        "name": model.__name__,
        "doc": doc,
        "fields": fields,
    }


def _avro_type(annotation: Any) -> Any:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _avro_type(arguments[0])
    if origin is Literal:
        return "string"
    if origin in (Union, UnionType):
        # A default of null is valid only if null comes first.
        branches = [_avro_type(argument) for argument in arguments]
        flat = [each for branch in branches for each in (branch if isinstance(branch, list) else [branch])]
        return sorted(flat, key=lambda branch: branch != "null")
    if origin is list:
        return {"type": "array", "items": _avro_type(arguments[0])}
    if origin is dict:
        return {"type": "map", "values": _avro_type(arguments[1])}
    return _PRIMITIVES[annotation]


SCHEMAS = {name: schema_of(model) for name, model in MODELS.items()}
_PARSED = {name: fastavro.parse_schema(schema) for name, schema in SCHEMAS.items()}
_OPENING = 5  # the length of the type's name, and four of its letters
_BY_OPENING = {(bytes([2 * len(name)]) + name.encode())[:_OPENING]: _PARSED[name] for name in SCHEMAS}


def _in_two_parts(name: str) -> tuple[Any, Any, dict[str, None]]:
    """The first fields, the added ones, and their values when all are null, as they mostly are."""
    schema, cut = SCHEMAS[name], -len(ADDED_FIELDS[name])
    first, added = (schema | {"fields": part} for part in (schema["fields"][:cut], schema["fields"][cut:]))
    return fastavro.parse_schema(first), fastavro.parse_schema(added), dict.fromkeys(ADDED_FIELDS[name])


# A bare record does not say which release's schema wrote it, so the added fields are read if they are there.
_PARTS = {id(_PARSED[name]): _in_two_parts(name) for name in ADDED_FIELDS}


def encode(model: Message) -> bytes:
    """One bare record."""
    fields = model.__dict__
    buffer = BytesIO()
    fastavro.schemaless_writer(buffer, _PARSED[fields["type"]], fields)
    return buffer.getvalue()


def own_schema(data: bytes) -> Any:
    """Which of our schemas a bare record says it has, or None."""
    return _BY_OPENING.get(data[:_OPENING])


def decode(data: bytes, schema: Any) -> Any:
    """One bare record, as plain data. Raises ValueError unless the schema accounts for every byte."""
    buffer = BytesIO(data)
    first, added, nulls = _PARTS.get(id(schema), (schema, None, {}))
    record = read_record(buffer, first)
    if not (rest := data[buffer.tell() :]):
        return record
    if added and rest == bytes(len(nulls)):  # a null is one zero byte
        return record | nulls
    if added:
        record |= read_record(buffer, added)
    if buffer.read(1):
        raise ValueError("the Avro record is longer than its schema")
    return record


def write_container(file: IO[bytes], models: Iterable[Message]) -> None:
    """A container file that may hold any mix of events."""
    records: Iterator[Any] = ((f"stream_hucb.{type(each).__name__}", each.__dict__) for each in models)
    fastavro.writer(file, list(SCHEMAS.values()), records, codec="deflate")


def write_schemas(directory: Path) -> None:
    directory.mkdir(exist_ok=True)
    for name, schema in SCHEMAS.items():
        (directory / f"{name}.avsc").write_text(json.dumps(schema, indent=2) + "\n", encoding="utf-8")


if __name__ == "__main__":
    write_schemas(Path(sys.argv[1]))
