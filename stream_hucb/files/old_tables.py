"""CSV, TSV and Parquet files as numbered rows of cells, a few at a time."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from stream_hucb.errors import UserError
from stream_hucb.events.models import Rejected
from stream_hucb.events.parsing import reject
from stream_hucb.files.sources import MAX_LINE_BYTES, kind_of

_PARQUET_ROWS = 20_000
_EXCEL_HINT = re.compile("sep=.")

Row = tuple[int, Sequence[Any]]


class TableFile:
    """`header` is the first row that is not blank; `columns` are its cells in snake_case."""

    def __init__(self, file: io.BufferedReader, name: str) -> None:
        self.name = name
        self.rows = self._parquet_rows() if kind_of(file, name) == "parquet" else self._text_rows(file)
        self.header_line, self.header = next(self.rows, (1, ()))
        self.columns = [column_name(cell) for cell in self.header]

    def error(self, cause: str) -> UserError:
        found = ", ".join(repr(cell[:40]) for cell in self.header[:12]) or "nothing"
        return UserError(f"{self.name}:{self.header_line}: {cause}. The first row has {found}")

    def find(self, *names: str) -> int | None:
        """The place of the first of these names that is a column."""
        for name in names:
            if self.columns.count(name) > 1:
                raise self.error(f"two columns are named {name!r}")
            if name in self.columns:
                return self.columns.index(name)
        return None

    def misfit(self, row: Row) -> Rejected | None:
        """A row with too few or too many cells has lost track of its columns."""
        cells, width = row[1], len(self.header)
        if len(cells) == width or (len(cells) > width and not any(cells[width:])):
            return None
        return self.reject(row, f"the row has {len(cells)} cells, but the first row has {width}")

    def reject(self, row: Row, detail: str) -> Rejected:
        return reject("invalid", detail, list(row[1]), f"{self.name}:{row[0]}")

    def _text_rows(self, file: io.BufferedReader) -> Iterator[Row]:
        csv.field_size_limit(MAX_LINE_BYTES)
        lines = self._lines(file)
        opening = []
        for line in lines:
            opening.append("" if _EXCEL_HINT.fullmatch(line.rstrip("\r\n")) else line)
            if opening[-1].strip():
                break
        separator = max(",;\t|", key="".join(opening[-1:]).count)
        reader = csv.reader(chain(opening, lines), delimiter=separator, skipinitialspace=True, strict=True)
        start = 1
        try:
            for cells in reader:
                if any(stripped := list(map(str.strip, cells))):
                    yield start, stripped
                start = reader.line_num + 1
        except csv.Error as error:
            raise UserError(f"{self.name}:{start}: not valid CSV; check its quotes ({error})") from None

    def _lines(self, file: io.BufferedReader) -> Iterator[str]:
        for number, line in enumerate(io.TextIOWrapper(file, "utf-8", "surrogateescape", newline=""), 1):
            try:
                line.encode()
            except UnicodeEncodeError:
                raise UserError(f"{self.name}:{number}: not UTF-8 text; save the file as UTF-8") from None
            yield line

    def _parquet_rows(self) -> Iterator[Row]:
        import polars

        try:
            table = polars.scan_parquet(Path(self.name), glob=False)
            yield 0, table.collect_schema().names()
            for start in range(0, table.select(polars.len()).collect().item(), _PARQUET_ROWS):
                yield from enumerate(table.slice(start, _PARQUET_ROWS).collect().iter_rows(), start + 1)
        except (polars.exceptions.PolarsError, polars.exceptions.PanicException) as error:
            raise UserError(f"{self.name}: the Parquet file cannot be read ({error})") from None


def column_name(heading: str) -> str:
    """One name for Item ID, itemId and item_id."""
    words = re.sub(r"(?<=[a-z])(?=I[Dd]\b)", "_", heading)
    return re.sub(r"[\W_]+", "_", words).strip("_").lower()
