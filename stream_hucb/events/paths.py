"""Dotted paths into plain data."""

import re
from collections.abc import Callable
from types import NoneType
from typing import Any

Getter = Callable[[dict[str, Any]], Any]


def getter(path: str) -> Getter:
    """Reads `a.b.c`, or None. In a list, a number picks an element and a name is read from every element."""
    steps = tuple(step for step in re.split(r"[.\[\]]", path.removeprefix("$.")) if step not in ("", "*"))
    if not steps:
        return lambda _: None
    if steps == (path,):
        return lambda record: record.get(path)
    # A flat record, such as a table's row, may have dots in its keys.
    return lambda record: record[path] if path in record else _follow(record, steps)


def _follow(value: Any, steps: tuple[str, ...]) -> Any:
    for depth, step in enumerate(steps):
        if type(value) is dict:
            value = value.get(step)
        elif type(value) is not list:
            return None
        elif step.isdecimal():
            value = value[int(step)] if int(step) < len(value) else None
        elif depth + 1 == len(steps):
            return joined([element.get(step) if type(element) is dict else None for element in value])
        else:
            return joined([_follow(element, steps[depth:]) for element in value])
    return value


def joined(values: list[Any]) -> list[Any] | None:
    """One flat list; None if no value is there. A gap stays, so that lists read side by side stay in step."""
    types = set(map(type, values))
    if list not in types:
        return None if types == {NoneType} else values
    return [each for value in values for each in (value if type(value) is list else (value,))]
