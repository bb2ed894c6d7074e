"""A file as a grid of text: CSV and its relatives, Parquet, JSON Lines or Avro.

A grid is a Polars frame. It has the columns "0", "1" and so on, each row's `line` in the file, and the
`fault` of a row that could not be taken apart. Its first row holds the headings, if the file has any.
"""

import csv
import io
import json
import re
from collections.abc import Iterator
from itertools import batched, chain
from typing import Any

import polars as pl

from stream_hucb.errors import UserError
from stream_hucb.events.fields import MAX_EVENT_BYTES
from stream_hucb.files.records import records_in
from stream_hucb.files.sources import TOO_LARGE, kind_of

_SEPARATORS = ("\t", "::", ";", ",", "|")
_BETWEEN_CELLS = "\x1f"
_BLOCK_CHARACTERS, _BLOCK_RECORDS, _SAMPLE_LINES = 4 << 20, 50_000, 30
# The Open Bandit Dataset has eighty of these, which would take most of the memory.
_NEVER_READ = "user-item_affinity_"


def read_grid(file: io.BufferedReader, name: str) -> tuple[pl.DataFrame, str | None]:
    """The grid, and the separator if the file is delimited text."""
    kind = kind_of(file, name)
    if kind == "table":
        return _delimited(io.TextIOWrapper(file, "utf-8", "surrogateescape"), name)
    grid = _parquet(file, name) if kind == "parquet" else _records(records_in(file, name))
    headings = [heading[1:] for heading in grid.columns[2:]]
    first = {"line": [0], "fault": [None]} | {str(place): [text] for place, text in enumerate(headings)}
    grid.columns = list(first)
    return pl.concat([pl.DataFrame(first, grid.schema), grid]), None


def _delimited(text: io.TextIOWrapper, name: str) -> tuple[pl.DataFrame, str]:
    blocks: list[pl.DataFrame] = []
    separator, start, headings = "", 1, list[str]()
    while block := text.read(_BLOCK_CHARACTERS) + text.readline(MAX_EVENT_BYTES + 1):
        block = re.sub(r'\A"?sep=."?\n', "\n", block) if start == 1 else block  # Excel's hint
        lines = block.removesuffix("\n").split("\n")
        if max(map(len, lines)) > MAX_EVENT_BYTES:
            raise UserError(f"{name}:{start + lines.index(max(lines, key=len))}: {TOO_LARGE}")
        separator = separator or _separator(lines)
        numbers, between = range(start, start + len(lines) + 1), separator
        if '"' in block and separator != "::":
            (numbers, lines), between = _unquoted(lines, text, separator, name, start), _BETWEEN_CELLS  # type: ignore[assignment]
        try:
            rows = pl.DataFrame({"line": pl.Series(numbers[:-1], dtype=pl.Int64), "text": lines})
        except UnicodeEncodeError, TypeError:
            bad = next(n for n, line in enumerate(lines) if re.search("[\udc80-\udcff]", line))
            raise UserError(f"{name}:{numbers[bad]}: not UTF-8 text; save the file as UTF-8") from None
        start = numbers[-1]
        rows = rows.filter(pl.col("text").str.contains(rf"[^\s\x00\x1a{between}]"))
        if not rows.is_empty():
            headings = headings or rows["text"][0].split(between)
            blocks.append(_cells(rows, between, headings))
    empty = pl.DataFrame(schema={"line": pl.Int64, "fault": pl.String})
    return pl.concat(blocks or [empty]), separator


def _separator(lines: list[str]) -> str:
    """The one that splits the most lines as it does the first."""
    sample = [re.sub('"[^"]*"', "_", line) for line in lines[: 10 * _SAMPLE_LINES] if line.strip()]
    sample = sample[:_SAMPLE_LINES] or [""]

    def agreement(separator: str) -> int:
        counts = [line.count(separator) for line in sample]
        return counts.count(counts[0]) if counts[0] else 0

    best = max(_SEPARATORS, key=agreement)
    if agreement(best):
        return best
    return " " if agreement(" ") == len(sample) else max(reversed(_SEPARATORS), key="".join(sample).count)


def _unquoted(
    lines: list[str], rest: io.TextIOWrapper, separator: str, name: str, start: int
) -> tuple[list[int], list[str]]:
    """Each row's line, then the next row's; and the rows. Polars refuses quotes as people type them."""
    csv.field_size_limit(MAX_EVENT_BYTES)
    source = chain((line + "\n" for line in lines), iter(lambda: rest.readline(MAX_EVENT_BYTES), ""))
    reader = csv.reader(source, delimiter=separator, skipinitialspace=True, strict=True)
    numbers, rows = [start], []
    try:
        while reader.line_num < len(lines):
            rows.append(_BETWEEN_CELLS.join(next(reader)))
            numbers.append(start + reader.line_num)
    except csv.Error as error:
        raise UserError(f"{name}:{numbers[-1]}: not valid CSV; check its quotes ({error})") from None
    return numbers, rows


def _cells(rows: pl.DataFrame, separator: str, headings: list[str]) -> pl.DataFrame:
    cells, width = pl.col("text"), len(headings)
    rows = rows.with_columns(cells.str.split(separator))
    misfit = cells.list.len() != width
    if rows.select(misfit.any()).item():  # empty cells at the end of a row do no harm
        misfit = (cells.list.len() < width) | cells.list.slice(width).list.join("").str.contains(r"\S")
    fault = pl.format(f"the row has {{}} cells, but the first row has {width}", cells.list.len())
    kept = [place for place, heading in enumerate(headings) if not heading.startswith(_NEVER_READ)]
    return rows.select(
        "line",
        pl.when(misfit).then(fault).alias("fault"),
        *(cells.list.get(place, null_on_oob=True).alias(str(n)) for n, place in enumerate(kept)),
    )


def _records(records: Iterator[tuple[int, Any]]) -> pl.DataFrame:
    blocks = [pl.DataFrame(schema={"line": pl.Int64, "fault": pl.String})]
    for block in batched(records, _BLOCK_RECORDS, strict=False):
        lines, found = zip(*block, strict=True)
        rows = [row if type(row) is dict else {} for row in found]
        faults = [None if type(row) is dict else getattr(row, "detail", "not an object") for row in found]
        columns = {
            f" {key}": _column([row.get(key) for row in rows])
            for key in dict.fromkeys(chain.from_iterable(rows))
        }
        blocks.append(pl.DataFrame({"line": lines, "fault": pl.Series(faults, dtype=pl.String)} | columns))
    return pl.concat(blocks, how="diagonal")


def _column(values: list[Any]) -> pl.Series:
    def as_text(value: Any) -> str:
        return json.dumps(value, default=str) if type(value) in (list, dict) else str(value)

    write = str if {list, dict}.isdisjoint(map(type, values)) else as_text
    return pl.Series([None if value is None else write(value) for value in values], dtype=pl.String)


def _parquet(file: io.BufferedReader, name: str) -> pl.DataFrame:
    def as_text(column: pl.Series) -> pl.Series:
        if isinstance(column.dtype, pl.Datetime):
            return column.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        if column.dtype.is_nested():
            return _column(column.to_list())
        return column

    try:
        table = pl.read_parquet(file.read())
        columns = [as_text(column).cast(pl.String).alias(f" {column.name}") for column in table]
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise UserError(f"{name}: the Parquet file cannot be read ({error})") from None
    lines = pl.int_range(1, table.height + 1, eager=True)
    return pl.DataFrame({"line": lines}).with_columns(pl.lit(None, pl.String).alias("fault"), *columns)
