"""The rules that apply to a request: its own filter, and the settings of its surface.

Filters are remembered, with the items that pass them, but only to save time: no result depends on it.
"""

import math
from collections import OrderedDict
from difflib import get_close_matches
from itertools import islice

import numpy as np

from stream_hucb.config import Config
from stream_hucb.config.surfaces import SurfaceSettings
from stream_hucb.events import Request
from stream_hucb.graph.graph import Graph
from stream_hucb.kernels.jit import Flags, Floats, Ints
from stream_hucb.ranking.conditions import Conditions, Matching, clauses_of
from stream_hucb.ranking.draw import Caps
from stream_hucb.ranking.limits import Limits
from stream_hucb.storage.entries import pack

# A remembered filter takes five bytes for each item row.
_MOST_FILTERS, _LEAST_FILTERS, _MOST_FILTER_ROWS = 256, 16, 25_000_000
_NAMES_COMPARED = 200


class _Surface:
    def __init__(self, settings: SurfaceSettings, graph: Graph) -> None:
        self.settings = settings
        self.clauses = list(clauses_of(settings.filter or {}))
        self.conditions = Conditions(graph, self.clauses)
        self.boosts = [(Conditions(graph, clauses_of(b.filter)), math.log(b.by)) for b in settings.boosts]
        self.limits = Limits(graph, settings.at_most) if settings.at_most else None


class RequestRules:
    """Rows are those of `graph.items`. One below zero is an unknown item, which has no properties."""

    def __init__(self, surface: _Surface, conditions: Conditions, filters: bool) -> None:
        self._surface, self._conditions = surface, conditions
        self.filters = filters
        self.exclude_kinds = surface.settings.exclude_kinds

    @property
    def matching(self) -> Matching | None:
        """The living items that pass the surface's filter and the request's; None if there is neither."""
        return self._conditions.matching() if self.filters else None

    def passes(self, rows: Ints) -> Flags:
        """1 for each item that passes both filters and is not deleted."""
        return self._conditions.passes(_as_rows(rows))

    def boosts(self, rows: Ints) -> Floats | None:
        """For each item, the logarithm of the product of the factors that apply to it."""
        if not self._surface.boosts:
            return None
        total = np.zeros(len(rows))
        for conditions, logarithm in self._surface.boosts:
            total += logarithm * conditions.passes(_as_rows(rows))
        return total

    def caps(self, rows: Ints) -> Caps | None:
        """The groups of `at_most`. A list counts for each of its values; no value means no cap."""
        limits = self._surface.limits
        return limits.caps(_as_rows(rows)) if limits else None

    def fill(self, rows: Ints, k: int, excluded_flags: Flags | None = None) -> Ints:
        """The shortlist, followed by other matching items if the caps could leave a slate of k short.

        `excluded_flags` has a flag for each item row, set for those that must not be added.
        """
        limits = self._surface.limits
        if limits is None:
            return rows
        return limits.fill(_as_rows(rows), k, self._conditions.matching().flags, excluded_flags)


def _as_rows(rows: Ints) -> Ints:
    return np.ascontiguousarray(rows, np.int32)


class Rules:
    """Make another when the surfaces' settings change."""

    def __init__(self, config: Config, graph: Graph) -> None:
        self._graph, blank = graph, SurfaceSettings()
        self._surfaces: dict[str | None, _Surface] = {
            name: _Surface(settings, graph) for name, settings in config.surfaces.items() if settings != blank
        }
        self._no_surface = _Surface(blank, graph)
        self._unfiltered = {
            name: RequestRules(surface, surface.conditions, bool(surface.clauses))
            for name, surface in self._surfaces.items()
        }
        self._filtered: OrderedDict[tuple[_Surface, bytes], RequestRules] = OrderedDict()

    def check(self, request: Request) -> str | None:
        """Why the request is rejected, if it is.

        A surface's filter is let through until the first property arrives: a page may be up before its
        catalogue is.
        """
        known = self._graph.catalogue.names
        for name in request.filter or ():
            if name not in known:
                return f"filter: {self._unknown(name)}"
        if known and (surface := self._surfaces.get(request.surface)) is not None:
            for name in surface.settings.filter or ():
                if name not in known:
                    return f"surfaces.{request.surface}.filter: {self._unknown(name)}"
        return None

    def warnings(self) -> list[str]:
        """A line for each property that a surface names and no item has had. Caps and boosts never reject."""
        lines = []
        for surface_name, surface in self._surfaces.items():
            settings = surface.settings
            boosted = [name for boost in settings.boosts for name in boost.filter]
            for setting, names in (
                ("filter", settings.filter),
                ("at_most", settings.at_most),
                ("boosts", boosted),
            ):
                lines += [
                    f"surfaces.{surface_name}.{setting}: {self._unknown(name)}"
                    for name in dict.fromkeys(names or ())
                    if name not in self._graph.catalogue.names
                ]
        return lines

    def _unknown(self, name: str) -> str:
        known = list(islice(self._graph.catalogue.names, _NAMES_COMPARED))
        close = get_close_matches(name.lower(), known, 1)
        return f"no item has had a property {name!r}" + (f"; did you mean {close[0]!r}?" if close else "")

    def of(self, request: Request) -> RequestRules | None:
        if not request.filter:
            return self._unfiltered.get(request.surface)
        surface, remembered = self._surfaces.get(request.surface, self._no_surface), self._filtered
        if (rules := remembered.get(key := (surface, pack(request.filter)))) is not None:
            remembered.move_to_end(key)
            return rules
        most = max(min(_MOST_FILTER_ROWS // (len(self._graph.items) + 1), _MOST_FILTERS), _LEAST_FILTERS)
        while len(remembered) >= most:
            remembered.popitem(last=False)
        conditions = Conditions(self._graph, [*surface.clauses, *clauses_of(request.filter)])
        rules = remembered[key] = RequestRules(surface, conditions, True)
        return rules
