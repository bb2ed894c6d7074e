"""Graphs as tables: a row for each edge."""

import re
from collections.abc import Collection, Iterator, Mapping

import polars as pl

from stream_hucb.config.meta_paths import ITEM, USER
from stream_hucb.events.fields import EPOCH_SECONDS, MAX_MAGNITUDE
from stream_hucb.events.models import Edge, unchecked
from stream_hucb.files import cells
from stream_hucb.files.catalogue import find_long_form
from stream_hucb.files.names import column_name, meaning
from stream_hucb.files.sources import Types
from stream_hucb.files.tables import Table

_ENDS = ("source", "target")
_FOUR = ("source_type", "source_id", "target_type", "target_id")
_TYPE_COLUMN = re.compile(r"([^\W\d]{2,}?)(?:_?ids?)?(?:_?[12])?")
_OTHER_USERS = ("friend", "follower", "followee", "following")
_USUAL_TYPES = (USER, ITEM, "category", "tag", "genre", "brand")
# As Auth0 and others name a user: the bar joins no two ids.
_QUALIFIED_USER = r"^[a-z][\w-]*\|[^|]{8,}$"


def is_edge_list(table: Table) -> bool:
    """Whether the header could be that of no history and no log."""
    meanings = {meaning(name) for name in table.names}
    if meanings >= set(_FOUR) or "deleted" in meanings:
        return True
    others = [name for name in table.names if name and meaning(name) not in ("weight", "timestamp")]
    types = [_node_type(name, (), {}) for name in others]
    if len(types) != 2 or None in types or "reward" in meanings:
        return False
    # Beside a user, any id that is no other user's is taken for the item.
    return types == [USER, USER] or not meanings & {"user_id", "session_id"}


def read_edges(
    table: Table, types: Types | None, known: Collection[str], aliases: Mapping[str, str]
) -> Iterator[Edge]:
    """Edges with no time have timestamp 0: they are known from the start, and any later change wins.

    `known` are the node types that meta-paths name. `aliases` are what other files call users and items.
    """
    if "header" not in table.hints and table.has_header and table.separator:
        table.take_header(_has_header(table, {*known, *aliases, *map(column_name, types or ())}))
    if types := _find_ends(table, types, known, aliases):
        table.shown |= {table.places[f"{end}_id"]: kind for end, kind in zip(_ENDS, types, strict=True)}
    weight = "weight" if "rating" not in table.places else "rating"
    weights = table.numbers(weight)
    table.refuse((weights <= 0) | (weights > MAX_MAGNITUDE), weight, "is not a weight above 0, up to 1e12")
    columns: dict[str, pl.Series] = {}
    for end, kind in zip(_ENDS, types or (None, None), strict=True):
        # The long form of a catalogue has no column for its items' type.
        given = table.ids(f"{end}_type", needed=True).fill_null(kind or ITEM)
        columns |= {f"{end}_type": given, f"{end}_id": _ids(table, f"{end}_id", kind)}
        if kind not in (USER, ITEM):
            table.remark_on_spellings(columns[f"{end}_id"])
    edges = table.good(
        **columns,
        timestamp=table.times(needed=False).fill_null(0),
        weight=weights.fill_null(1.0),
        deleted=table.numbers("deleted").fill_null(0) != 0,
    )
    edges = edges.drop("line").explode("source_id").explode("target_id").drop_nulls()
    return (unchecked(Edge, {"type": "edge"} | row) for row in edges.iter_rows(named=True))


def _has_header(table: Table, known: Collection[str]) -> bool:
    if len(first := table.first_row[:2]) < 2 or not first[1]:
        raise table.error("an edge list starts with a header or an edge: remove any title above it")
    below = [table.text(0), table.text(1)]
    words_over_numbers = any(
        not re.search(r"\d", cell) and column.str.contains(r"\d").all() and column.count()
        for cell, column in zip(first, below, strict=True)
    )
    if first == ["0", "1"]:  # as a data frame names its columns
        return not all(column.str.contains(r"^\d+$").all() for column in below)
    if any(re.fullmatch(r"[-+]?\d[\d.,]*", cell) for cell in table.first_row):
        return False
    usual = [
        n in (*known, *_USUAL_TYPES, "id", "name") or "_id" in n or bool(meaning(n)) for n in table.names
    ]
    recurs = any((column == cell).any() for cell, column in zip(first, below, strict=True))
    if all(usual):
        return True
    if recurs or any(map(_is_like_its_column, first, below, strict=True)):
        return False
    if any(usual) or words_over_numbers:
        return True
    raise table.error(
        "it is not clear whether the first row is a header or an edge. "
        f"Say which with {table.option('header', 'yes')} or {table.option('header', 'no')}"
    )


def _is_like_its_column(cell: str, column: pl.Series) -> bool:
    """Whether a cell with digits has the form of the ids below it, as u1 has above u2."""
    if not re.search(r"\d", cell):
        return False
    same_letters = column.str.replace_all(r"\d+", "0") == re.sub(r"\d+", "0", cell)
    return same_letters.any() or (column.str.len_chars() == len(cell)).all()


def _find_ends(
    table: Table, types: Types | None, known: Collection[str], aliases: Mapping[str, str]
) -> Types | None:
    """Find the columns. Returns the types of the two ends, unless columns hold those too."""
    places = table.places
    if {meaning(name) for name in table.names} >= set(_FOUR):
        table.find(*_FOUR, "weight", "timestamp", "deleted")
        return None
    if types is None and find_long_form(table, "source_id", "target_type", "target_id"):
        return None
    table.find(*(name for name in ("source_id", "target_id") if types or name in table.hints))
    if not table.has_header:
        table.claim("source_id", ["1"])
        table.claim("target_id", ["2"])
        if len(table.names) == 3 and not table.hints.keys() & {"weight", "timestamp"}:
            numbers = table.text(2).cast(pl.Float64, strict=False)
            is_time = table.holds_times(2) or (numbers.count() and (numbers >= EPOCH_SECONDS.start).all())
            table.claim("timestamp" if is_time else "weight", ["3"])
    for end, kind in zip(_ENDS, types or (), strict=False):
        table.claim(f"{end}_id", [f"{column_name(kind)}_id", column_name(kind)])
    for ours in ("weight", "timestamp", "deleted", "rating"):
        spare = len(table.free()) > sum(f"{end}_id" not in places for end in _ENDS)
        if spare and not (ours == "rating" and "weight" in places):
            table.find(ours)
    for end, kind in zip(_ENDS, types or (), strict=False):
        same = [table.names[p] for p in table.free() if _node_type(table.names[p], known, aliases) == kind]
        table.claim(f"{end}_id", same[:1])
    missing = [end for end in _ENDS if f"{end}_id" not in places]
    ids = [place for place in table.free() if table.names[place].endswith("_id")]
    usual = [place for place in table.free() if place in ids or table.names[place] in (*known, *_USUAL_TYPES)]
    choices = next((each for each in (ids, usual) if len(each) == len(missing)), table.free())
    if len(choices) == len(missing):
        places |= {f"{end}_id": place for end, place in zip(missing, choices, strict=True)}
    elif missing and types:
        options = " and ".join(table.option(f"{end}_id", "NAME") for end in missing)
        raise table.error(f"it is not clear which columns to read: name them with {options}")
    return types or _types_in_header(table, known, aliases)


def _types_in_header(table: Table, known: Collection[str], aliases: Mapping[str, str]) -> Types:
    names = [table.names[place] for end in _ENDS if (place := table.places.get(f"{end}_id")) is not None]
    types = [kind for name in names if (kind := _node_type(name, known, aliases))]
    if len(types) != 2:
        raise table.error(
            f"an edge list needs the columns {', '.join(_FOUR)}, or two that are named after node types "
            "(item_id, tag_id); or name the types with the file, as in item:tag=FILE. A table of items and "
            "their properties goes with --items"
        )
    plain = [re.sub("_?id$", "", name) for name in names]
    if types[0] == types[1] in plain and all(map(meaning, plain)):  # item_id,product_id: a variant's product
        return plain[0], plain[1]
    return types[0], types[1]


def _node_type(name: str, known: Collection[str], aliases: Mapping[str, str]) -> str | None:
    """The node type that a column is named after: product_id and similar_products hold items."""
    if not (match := _TYPE_COLUMN.fullmatch(name)) or meaning(name) in ("source_id", "target_id"):
        return None
    forms = [match[1], match[1].removesuffix("s"), re.sub("ies$", "y", match[1])]
    if named := [form for form in (name, *forms) if form in known and form not in (USER, ITEM)]:
        return named[0]
    for word in (*forms, *(form.rpartition("_")[2] for form in forms)):
        if word in _OTHER_USERS or meaning(word) in ("user_id", "item_id"):
            return ITEM if meaning(word) == "item_id" else USER
    return aliases.get(match[1], match[1])


def _ids(table: Table, ours: str, kind: str | None) -> pl.Series:
    """A list of ids for each row: a cell such as Action|Comedy gives an edge for each."""
    text = table.text(ours)
    is_one = kind is None or (kind == USER and text.str.contains(_QUALIFIED_USER).any())
    if is_one or (separators := cells.joiners(text, table.names[table.places[ours]])) is None:
        return table.ids(ours, needed=True).to_frame().select(pl.concat_list(pl.all()))[:, 0]
    table.remarks.append(f"split the joined values of {table.headings[table.places[ours]]}")
    return table.lists(ours, separators, needed=True)
