"""Dotted paths into plain data."""

import re
from collections.abc import Callable
from contextlib import suppress
from types import NoneType
from typing import Any

from pydantic_core import from_json

Getter = Callable[[dict[str, Any]], Any]

# The fields of one element of a list that stands for an object, as analytics exports and warehouses write it.
_PAIRS = (("key", "value"), ("name", "value"), ("Key", "Value"), ("Name", "Value"))
# A pair's value may have a field for each type, of which one is set.
_TYPED = re.compile(r"(string|int|float|double|bool)(_v|V)alue")


def getter(path: str, absent: Any = None) -> Getter:
    """Reads `a.b.c`, or gives `absent`. In a list, a number picks an element, and a name is read from all."""
    steps = tuple(step for step in re.split(r"[.\[\]]", path.removeprefix("$.")) if step not in ("", "*"))
    if not steps:
        return lambda _: absent
    if steps == (path,):
        return lambda record: record.get(path, absent)
    # A flat record, such as a table's row, may have dots in its keys.
    return lambda record: record[path] if path in record else _follow(record, steps, absent)


def _follow(value: Any, steps: tuple[str, ...], absent: Any = None) -> Any:
    for depth, step in enumerate(steps):
        if type(value) is dict:
            if step not in value:
                return absent
            value = value[step]
        elif value is None:
            return None
        elif type(value) is list and step.isdecimal():
            value = value[int(step)] if int(step) < len(value) else None
        elif type(value) is list and ((pair := _pair_fields(value)) is None or step in pair):
            return joined([_follow(element, steps[depth:]) for element in value])
        else:
            # A path may go on to name the field of the type, as in params.slot.int_value.
            value = as_object(value, untyped=depth + 1 == len(steps))
            return _follow(value, steps[depth:], absent) if type(value) is dict else absent
    return value


def as_object(value: Any, untyped: bool = True) -> Any:
    """The object that a list of key/value pairs, or JSON in a text, stands for. Anything else as it is."""
    if type(value) is str and value.startswith("{"):
        with suppress(ValueError):
            return from_json(value)
    if type(value) is list and (pair := _pair_fields(value)):
        with suppress(KeyError, TypeError):
            return {
                each[pair[0]]: _untyped(each.get(pair[1])) if untyped else each.get(pair[1]) for each in value
            }
    return {} if value == [] else value


def _pair_fields(elements: list[Any]) -> tuple[str, str] | None:
    first = elements[0] if elements else None
    if type(first) is dict and len(first) == 2:
        return next((pair for pair in _PAIRS if pair[0] in first and pair[1] in first), None)
    return None


def _untyped(value: Any) -> Any:
    typed = [name for name in value if _TYPED.fullmatch(name)] if type(value) is dict else ()
    for name in typed:
        if (found := value[name]) is not None:
            # JSON exports write 64-bit integers as text.
            is_digits = name.startswith("int") and type(found) is str and re.fullmatch(r"-?\d{1,19}", found)
            return int(found) if is_digits else found
    return None if typed else value


def joined(values: list[Any]) -> list[Any] | None:
    """One flat list; None if no value is there. A gap stays, so that lists read side by side stay in step."""
    types = set(map(type, values))
    if list not in types:
        return None if types == {NoneType} else values
    return [each for value in values for each in (value if type(value) is list else (value,))]
