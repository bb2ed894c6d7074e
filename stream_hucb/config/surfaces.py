"""Surfaces: the places on a page, and the rules of each."""

import math
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from stream_hucb.config.base import Section
from stream_hucb.events.fields import MAX_SLOTS, Filter, Id

_MOST_RULES = 32


def _can_match(conditions: dict[str, Any]) -> dict[str, Any]:
    """A request may well ask for nothing, but in the settings that is a slip."""
    for name, condition in conditions.items():
        if condition == []:
            raise ValueError(f"{name} lists no value, so no item would pass")
        if condition == {}:
            raise ValueError(f"{name} needs a value, or min, max or not")
        if isinstance(condition, dict) and condition.get("min", -math.inf) > condition.get("max", math.inf):
            raise ValueError(f"{name} has a min above its max, so no item would pass")
    return conditions


def _not_true_or_false(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a number")
    return value


_Filter = Annotated[Filter, AfterValidator(_can_match)]
_Numeric = BeforeValidator(_not_true_or_false)


class Boost(Section):
    filter: _Filter = Field(min_length=1)
    # Multiplies the odds.
    by: Annotated[float, Field(ge=1e-6, le=1e6), _Numeric]


class SurfaceSettings(Section):
    filter: _Filter | None = None
    at_most: dict[Id, Annotated[int, Field(ge=1, le=MAX_SLOTS), _Numeric]] = Field(
        default_factory=dict, max_length=_MOST_RULES
    )
    exclude_kinds: tuple[Id, ...] = Field((), max_length=_MOST_RULES)
    boosts: tuple[Boost, ...] = Field((), max_length=_MOST_RULES)
