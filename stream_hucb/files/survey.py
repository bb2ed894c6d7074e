"""What a sample of graph events says about the settings: meta-paths, and the length of features."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise

from stream_hucb.config.meta_paths import ITEM, USER, MetaPath, parse_meta_path
from stream_hucb.events.models import Edge, Node

_MOST_PATHS = 8


class GraphSurvey:
    def __init__(self, events: Iterable[object]) -> None:
        self.feature_lengths: Counter[int] = Counter()
        # For each type of edge, both ways round: its pairs of ids.
        self._links: dict[tuple[str, str], set[tuple[str, str]]] = defaultdict(set)
        for event in events:
            if isinstance(event, Edge) and not event.deleted:
                self._links[event.source_type, event.target_type].add((event.source_id, event.target_id))
                self._links[event.target_type, event.source_type].add((event.target_id, event.source_id))
            elif isinstance(event, Node) and event.node_type == ITEM and event.features:
                self.feature_lengths[len(event.features)] += 1

    @property
    def node_types(self) -> list[str]:
        return sorted({source for source, _ in self._links})

    def suggestions(self) -> list[str]:
        """Short paths before long ones, and those with the most edges first."""
        found = [path for types in self._walks() if (path := _as_path(types))]
        found.sort(key=lambda path: (len(path.types) > 3, -len(self._links[path.types[0], path.types[1]])))
        return [path.name for path in found[:_MOST_PATHS]]

    def missing(self, path: MetaPath) -> list[str]:
        """The types of edge on the path that the sample has none of."""
        return sorted({"–".join(sorted(pair)) for pair in pairwise(path.types) if pair not in self._links})

    def _walks(self) -> Iterator[tuple[str, ...]]:
        for end, middle in self._links:
            if end == middle and end in (USER, ITEM):
                yield end, end
            elif end in (USER, ITEM):
                # item>user>item already covers what user>item>user would, and only it can be written.
                if self._is_shared(end, middle) and (end, middle) != (USER, ITEM):
                    yield end, middle, end
                for start, far in self._links:
                    beyond = start == middle and {USER, ITEM}.isdisjoint((middle, far)) and far != middle
                    if beyond and (end, far) not in self._links and self._is_shared(middle, far):
                        yield end, middle, far, middle, end

    def _is_shared(self, source: str, target: str) -> bool:
        """A type whose nodes each have one neighbour, such as a barcode, relates nothing."""
        pairs = self._links[source, target]
        return len({node for _, node in pairs}) < len(pairs)


def _as_path(types: tuple[str, ...]) -> MetaPath | None:
    try:
        path = parse_meta_path(">".join((*types, ITEM) if types[0] == USER else (USER, *types)))
    except ValueError:
        return None
    return path if path.types == types else None  # a type's name may hold an arrow
