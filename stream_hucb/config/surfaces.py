"""Surfaces: the places on a page, and the rules of each."""

from pydantic import Field

from stream_hucb.config.base import Section
from stream_hucb.events.fields import Filter, Id


class Boost(Section):
    filter: Filter
    # Multiplies the odds.
    by: float = Field(gt=0, le=1e6)


class SurfaceSettings(Section):
    filter: Filter | None = None
    at_most: dict[Id, int] = Field(default_factory=dict)
    exclude_kinds: tuple[Id, ...] = ()
    boosts: tuple[Boost, ...] = ()
