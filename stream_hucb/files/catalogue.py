"""A catalogue: a table of items, whose other columns are their properties."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from stream_hucb.config.meta_paths import ITEM, USER
from stream_hucb.errors import UserError
from stream_hucb.events.fields import MAX_ID_LENGTH, MAX_PROPERTY_VALUES
from stream_hucb.events.models import Node, Rejected
from stream_hucb.events.parsing import parse_event
from stream_hucb.files import cells
from stream_hucb.files.names import HINTS, column_name, meaning
from stream_hucb.files.sources import split_hints
from stream_hucb.files.tables import Table

_LONGEST_TEXT, _MOST_PATHS = 1024, 8
_PROSE = re.compile(r"^(item_|product_)?name$|(title|description|summary|overview|text|url|link|image)s?$")
_CODE = re.compile(r"(^|_)(id|code|zip|sku|ean|upc|isbn|gtin)$")
_FLAG = re.compile(r"^(is|has|in|on)_|^(available|active|enabled|visible|published|instock)$")
_NAMES_OF_PROPERTIES = ("type", "property", "attribute", "key", "name")
# A column of numbers may have a few cells such as "on request".
_NUMERIC_SHARE = 0.7


@dataclass(frozen=True)
class Catalogue:
    """`nodes` have the timestamp 0: they are known from the start, and any later change wins."""

    nodes: list[Node]
    meta_paths: list[str]
    reading: str
    rejected: list[Rejected]


def read_catalogue(path: str | Path, columns: Mapping[str, str] | None = None) -> Catalogue:
    """Read a row for each item, or the long form `item_id,type,value`. Rows of one item add up.

    `columns` may be those of the history beside it: what does not apply to this table is passed over.
    """
    source, own = split_hints(path)
    shared = {key: value for key, value in (columns or {}).items() if key in HINTS and key != "header"}
    table = Table(source, shared | own)
    if "item_id" not in own:
        table.claim("item_id", [column_name(name) for name in [(columns or {}).get("item_id")] if name])
    table.find("item_id")
    table.claim("item_id", ["id"])
    ids = [name for name in table.names if name.endswith("_id")]
    table.claim("item_id", ids if ids == table.names[:1] else [])
    if "item_id" not in table.places:
        raise table.missing("item_id")
    items = table.ids("item_id", needed=True)
    properties: dict[str, dict[str, Any]] = {item: {} for item in table.good(item=items)["item"]}
    shared_by: dict[str, int] = {}
    for name, (rows, values) in _properties(table).items():
        pairs = table.good(item=items, value=values, wanted=rows).filter("wanted").drop_nulls()
        gathered = _gathered(pairs, name, table)
        for item, value in gathered.iter_rows():
            properties[item][name] = value
        if _relates_items(name, gathered):
            table.remark_on_spellings(gathered["value"])
            shared_by[name] = gathered.height
    node = {"type": "node", "node_type": ITEM, "timestamp": 0}
    events = [parse_event(node | {"node_id": item, "properties": own}) for item, own in properties.items()]
    rejected = table.rejected()
    rejected += [each.model_copy(update={"source": table.name}) for each in events if type(each) is Rejected]
    if not (nodes := [event for event in events if type(event) is Node]):
        raise UserError(f"{table.name} holds no items" + (f": {rejected[0].detail}" if rejected else ""))
    names = sorted(shared_by, key=lambda name: -shared_by[name])[:_MOST_PATHS]
    return Catalogue(nodes, [f"{USER}>{ITEM}>{name}>{ITEM}" for name in names], table.reading(), rejected)


def find_long_form(table: Table, item: str, name: str, value: str) -> bool:
    """Whether each row gives one value of one property. If so, its three columns get these names."""
    meanings = {meaning(table.names[place]): place for place in table.free()}
    names = {table.names[place]: place for place in table.free()}
    found = {
        item: table.places.get(item, meanings.get("item_id")),
        name: next((names[each] for each in _NAMES_OF_PROPERTIES if each in names), None),
        value: names.get("value"),
    }
    places = {ours: place for ours, place in found.items() if place is not None}
    if len(places) < len(found) or {*table.free()} - {*places.values()}:
        return False
    table.places |= places
    return True


def _properties(table: Table) -> dict[str, tuple[pl.Series, pl.Series]]:
    """For each property, which rows give it, and a column of values."""
    if find_long_form(table, "item_id", "type", "value"):
        names, values = table.ids("type", needed=True), table.text("value")
        found = {}
        for name in names.drop_nulls().unique(maintain_order=True):
            # Several numbers for one item are the ids of its attributes.
            rows = names.eq_missing(name)
            several = table.text("item_id").filter(rows).is_duplicated().any()
            own = values.set(~rows, None)
            found[name] = rows, _labels(own) if several else _typed(table, name, own, "value")
        return found
    found = {}
    for place in table.free():
        name, text = table.names[place], table.text(place)
        if name in found:
            raise table.error(f"two columns are named {name!r}")
        values = _typed(table, name, text, place)
        kind = {pl.Boolean: "yes or no", pl.Float64: "a number", pl.String: "text"}.get(type(values.dtype))
        table.shown[place] = kind or "a list"
        found[name] = text.is_not_null(), values
    return found


def _typed(table: Table, name: str, text: pl.Series, column: str | int) -> pl.Series:
    given = text.drop_nulls().unique().str.to_lowercase()
    words = [*cells.TRUTH, "0", "1"] if _FLAG.search(name) else [*cells.TRUTH]
    if given.is_in(words).all() and (given.len() > 1 or given.str.len_bytes().sum() > 1 or "1" in words):
        return text.str.to_lowercase().is_in(["1", *(word for word, one in cells.TRUTH.items() if one)])
    if _PROSE.search(name):
        return text
    numeric = given.str.contains(r"^[^\p{L}|;\[{]*\d[^\p{L}|;]*(e[-+]?\d+|usd|eur|gbp|chf|jpy)?$")
    is_code = _CODE.search(name) or given.str.contains(r"^0\d+$|^\d{14,}$").any()
    if not is_code and numeric.sum() >= _NUMERIC_SHARE * given.len():
        values = table.as_numbers(column).set(text.is_null(), None)
        if values.count() >= _NUMERIC_SHARE * text.count():
            if lost := text.count() - values.count():
                table.remarks.append(f"passed over {lost:,} cells of {name} that are not numbers")
            return values
    separators = cells.joiners(text, name)
    return _labels(text) if separators is None else cells.lists(text, separators)


def _labels(text: pl.Series) -> pl.Series:
    return cells.ids(text).fill_null(text)


def _gathered(pairs: pl.DataFrame, name: str, table: Table) -> pl.DataFrame:
    """One value for each item: all the texts that its rows give, or else the last row's value."""
    pairs, value = pairs.select("item", "value").unique(keep="last", maintain_order=True), pl.col("value")
    is_list = pairs["value"].dtype == pl.List
    if is_list or (pairs["value"].dtype == pl.String and pairs["item"].is_duplicated().any()):
        pairs = (pairs.explode("value") if is_list else pairs).drop_nulls()
        whole = pairs.group_by("item", maintain_order=True).agg(value.unique(maintain_order=True))
        cut = value.list.head(MAX_PROPERTY_VALUES).list.eval(pl.element().str.slice(0, MAX_ID_LENGTH))
    else:
        whole = pairs.unique("item", keep="last", maintain_order=True)
        cut = value.str.slice(0, _LONGEST_TEXT) if whole["value"].dtype == pl.String else value
    if shortened := whole.select((cut != value).sum()).item():
        table.remarks.append(f"shortened {name} for {shortened:,} items")
    return whole.with_columns(cut)


def _relates_items(name: str, values: pl.DataFrame) -> bool:
    """Whether the values are labels that items share, unlike titles, addresses, dates and barcodes."""
    labels = values["value"].explode() if values["value"].dtype == pl.List else values["value"]
    if labels.dtype != pl.String or _PROSE.search(name) or name in (USER, ITEM) or ">" in name:
        return False
    is_label = ~labels.str.contains(r"://|^/|^\d{1,4}[-/.]\d\d?[-/.]\d\d|^.{100}")
    return labels.n_unique() > 1 and (labels.is_duplicated() & is_label).sum() >= labels.len() / 3
