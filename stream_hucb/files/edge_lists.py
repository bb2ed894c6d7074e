"""Graphs as tables: a row for each edge."""

import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from stream_hucb.events.models import Event, Rejected
from stream_hucb.events.parsing import parse_event
from stream_hucb.files.old_cells import as_id, as_number, as_time
from stream_hucb.files.old_tables import TableFile, column_name
from stream_hucb.files.sources import Source

_ENDS = ("source_type", "source_id", "target_type", "target_id")
_OPTIONAL = ("weight", "timestamp", "deleted")
_TYPED_PATH = re.compile(r"([\w-]+):([\w-]+)=(.+)")
_TYPE_COLUMN = re.compile(r"([^\W\d]{2,}?)(?:_?id)?(?:_?[12])?")
_NEUTRAL = {"source", "target", "from", "to", "src", "dst"}
_USUAL_HEADINGS = {"id", "sku", "product", "name", "label", "category", *_NEUTRAL}
_READERS = {"source_id": as_id, "target_id": as_id, "weight": as_number, "timestamp": as_time}

Types = tuple[str, str]


def split_types(source: Source) -> tuple[Source, Types | None]:
    """The file and node types of an argument such as item:tag=tags.tsv."""
    if isinstance(source, str | Path) and not Path(source).exists():  # noqa: SIM102
        if typed := _TYPED_PATH.fullmatch(str(source)):
            return Path(typed[3]), (typed[1], typed[2])
    return source, None


def is_edge_list(table: TableFile) -> bool:
    """Whether the header could be nothing else."""
    only_ends = len(_other_columns(table)) == 2 and _types_in_header(table) is not None
    return only_ends or set(_ENDS) <= set(table.columns)


def read_edges(table: TableFile, types: Types | None = None) -> Iterator[Event | Rejected]:
    """Edges with no time have timestamp 0: they are known from the start, and any later change wins."""
    rows = table.rows
    places = {name: place for name in (*_ENDS, *_OPTIONAL) if (place := table.find(name)) is not None}
    constants: dict[str, object] = {"type": "edge"} | ({} if "timestamp" in places else {"timestamp": 0})
    if not set(_ENDS) <= set(places):
        if types and not _has_header(table, types):
            if len(table.header) < 2 or not all(table.header[:2]):
                raise table.error("an edge list starts with a header or an edge: remove any title above it")
            rows = chain([(table.header_line, table.header)], rows)
            places = {"weight": 2} if len(table.header) == 3 else {}
            ends = list(range(len(table.header)))
        else:
            ends = _named_columns(table, types) if types else _id_columns(table)
            types = types or _types_in_header(table)
        if types is None or len(ends) < 2:
            raise table.error(
                f"an edge list needs the columns {', '.join(_ENDS)}, or two that are named after node types "
                "(item_id, tag_id); or name the types with the file, as in item:tag=FILE"
            )
        places = dict(zip(("source_id", "target_id"), ends, strict=False)) | places
        constants |= dict(zip(("source_type", "target_type"), types, strict=True))
    for row in rows:
        if misfit := table.misfit(row):
            yield misfit
            continue
        fields = {name: row[1][place] for name, place in places.items() if row[1][place] not in ("", None)}
        fields |= {name: read(fields[name]) for name, read in _READERS.items() if name in fields}
        edge = parse_event(constants | fields)
        yield table.reject(row, edge.detail) if type(edge) is Rejected else edge


def _other_columns(table: TableFile) -> list[int]:
    """A first column without a name is a data frame's index."""
    return [place for place, name in enumerate(table.columns) if (name or place) and name not in _OPTIONAL]


def _id_columns(table: TableFile) -> list[int]:
    ids = [place for place, name in enumerate(table.columns) if name.endswith("_id")]
    return ids if len(ids) == 2 else _other_columns(table)


def _types_in_header(table: TableFile) -> Types | None:
    named = [_TYPE_COLUMN.fullmatch(table.columns[place]) for place in _id_columns(table)]
    types = [match[1] for match in named if match and match[1] not in _NEUTRAL]
    if len(named) != 2 or len(types) != 2:
        return None
    return types[0], "user" if types == ["user", "friend"] else types[1]


def _has_header(table: TableFile, types: Types) -> bool:
    known = {*map(column_name, types), *_USUAL_HEADINGS}
    return any(name in known or name.endswith("_id") for name in table.columns)


def _named_columns(table: TableFile, types: Types) -> list[int]:
    """A column that is named after a type holds it. The others go in order, if they leave no choice."""
    free, ends = _other_columns(table), {}
    for end, name in enumerate(map(column_name, types)):
        if named := [place for place in free if table.columns[place] in (name, f"{name}_id")]:
            ends[end] = min(named, key=lambda place: table.columns[place] == name)
            free.remove(ends[end])
    missing = [end for end in range(2) if end not in ends]
    ids = [place for place in free if table.columns[place].endswith("_id")]
    choices = ids if len(ids) == len(missing) else free
    if missing and len(choices) != len(missing):
        names = " and ".join(f"{types[end]}_id" for end in missing)
        raise table.error(f"it is not clear which columns to read: name them {names}")
    ends |= dict(zip(missing, choices, strict=False))
    return [ends[0], ends[1]]
