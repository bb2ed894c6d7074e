"""The one reader of tables: it finds our columns among a table's, reads their cells, and says how."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from shlex import quote

import polars as pl

from stream_hucb.errors import UserError
from stream_hucb.events.fields import MAX_ID_LENGTH
from stream_hucb.events.models import Rejected
from stream_hucb.events.parsing import reject
from stream_hucb.files import cells
from stream_hucb.files.grids import read_grid
from stream_hucb.files.names import COLUMNS, check_hints, column_name, meaning, usual_names
from stream_hucb.files.sources import Source, name_of, opened
from stream_hucb.files.times import times

_ABSENT = "none"
_NOBODY = ["anonymous", "Anonymous", "guest", "Guest", "unknown", "Unknown", "-"]
_TOTALS = ("total", "totals", "grandtotal", "sum")
_MOST_NAMED, _SAMPLE_ROWS = 12, 1000


class Table:
    """A whole table in memory. Reading a column marks the rows whose cell is bad, and `good` drops them.

    `hints` map our names for columns to the table's headings or to their numbers, and may hold any of
    `HINTS`. They come from --column if `by_option`, and otherwise from behind the file's name.
    """

    def __init__(
        self, source: Source, hints: Mapping[str, str], by_option: bool = False, name: str = ""
    ) -> None:
        check_hints(hints)
        self.name, self.hints, self._by_option = name or name_of(source), hints, by_option
        with opened(source) as file:
            self._grid, self.separator = read_grid(file, self.name)
        self._grid = self._grid.rechunk()
        first = self._grid.row(0) if self._grid.height else (1, None)
        self._first_line, self.first_row = first[0] or 1, [(cell or "").strip() for cell in first[2:]]
        self.places: dict[str, int] = {}
        # What `reading` says besides: what a column was taken for, by its place, and anything assumed.
        self.shown: dict[int, str] = {}
        self.remarks: list[str] = []
        numbered = any(name.isdigit() and name not in self.first_row for name in hints.values())
        self.take_header(hints.get("header", "no" if numbered else "yes") == "yes")

    def take_header(self, has_header: bool) -> None:
        """Say whether the first row holds headings. Without them the columns are known by number."""
        self.has_header = has_header or self.separator is None
        numbers = [str(place + 1) for place in range(len(self.first_row))]
        self.headings = self.first_row if self.has_header else numbers
        self.names = [column_name(heading) for heading in self.headings]
        self._rows = self._grid.slice(int(self.has_header))
        if (
            self.has_header and self.separator and len(self.headings) > 1
        ):  # files that were joined repeat their header
            same = (
                pl.col(str(place)).eq_missing(self._grid[0, place + 2]) for place in range(1, len(numbers))
            )
            starts = (
                pl.col("0").str.ends_with(self.first_row[0]).fill_null(False)
            )  # after any byte-order mark
            self._rows = self._rows.filter(~pl.all_horizontal(starts, *same))
        self.lines, self._faults = self._rows["line"], self._rows["fault"]
        last = [(cell or "").strip().lower() for row in self._rows.tail(1).rows() for cell in row[2:]]
        if "" in last and "".join(filter(str.isalpha, "".join(last))) in _TOTALS:
            self._faults = self._faults.clone().scatter(self._rows.height - 1, "this is a row of totals")
        self._texts: dict[int, pl.Series] = {}

    def option(self, key: str, value: str) -> str:
        return f"--column {key}={quote(value)}" if self._by_option else f"{self.name}:{key}={quote(value)}"

    def error(self, cause: str) -> UserError:
        found = ", ".join(repr(cell[:40]) for cell in self.first_row[:_MOST_NAMED]) or "nothing"
        return UserError(f"{self.name}:{self._first_line}: {cause}. The first row has {found}")

    def missing(self, ours: str) -> UserError:
        if self._grid.is_empty():
            return UserError(f"{self.name}: the file is empty")
        return self.error(
            f"no {ours} column: name it with {self.option(ours, 'NAME')} (in a file with no header, give "
            "its number), or remove any title above the header"
        )

    def find(self, *wanted: str) -> None:
        """Fill `places` for those of these columns that the table has. A hint comes before a usual name."""
        for ours in wanted:
            if ours not in self.hints:
                self.claim(
                    ours, [*usual_names(ours), *(name for name in self.names if meaning(name) == ours)]
                )
            elif self.hints[ours] != _ABSENT:
                self.places[ours] = self.named(self.hints[ours])

    def claim(self, ours: str, names: Iterable[str]) -> None:
        """Unless `ours` is found already, take the first of these names that a free column has."""
        free = self._unpromised()
        for name in () if ours in self.places else names:
            found = [p for p in free if self.names[p].replace("_", "") == name.replace("_", "")]
            if len(found) > 1:
                raise self.error(f"two columns are named {self.names[found[0]]!r}")
            if found:
                self.places[ours] = found[0]
                return

    def claim_the_only_id(self, ours: str) -> None:
        """Take the one free column that could be an id, such as song_id."""
        others = [place for place in self._unpromised() if not meaning(self.names[place])]
        if len(others) > 1:
            others = [place for place in others if self.names[place].endswith("_id")]
        if len(others) == 1 and ours not in (*self.places, *self.hints) and self.names[others[0]] != "id":
            self.places[ours] = others[0]

    def claim_the_only_time(self) -> None:
        """Failing a usual name, take the one free column that holds times, such as viewed_at."""
        if "timestamp" in (*self.places, *self.hints):
            return
        found = [place for place in self.free() if self.holds_times(place)]
        if len(found) > 1:
            options = " or ".join(self.option("timestamp", self.headings[place]) for place in found)
            raise self.error(f"several columns hold times. Say which with {options}")
        if found:
            self.places["timestamp"] = found[0]

    def holds_times(self, place: int) -> bool:
        """Dates show themselves. A large number is a time only under a name that says so."""
        form = r"^\d{1,4}[-/.]\w{1,3}[-/.]\d{2,4}\b"
        if re.search(r"(_at|_on|_ts|_ms|time|date|stamp|epoch|created|when)$", self.names[place]):
            form += r"|^(\d{8,}|[3-6]\d{4})([.,]\d+)?$|\b\d{4}\b.*:"
        sample = self.text(place).head(_SAMPLE_ROWS).drop_nulls()
        return sample.str.contains(form).sum() > 0.8 * sample.len()

    def aliases(self) -> dict[str, str]:
        """What this table calls users and items, such as {"song": "item"}."""
        found = [kind for kind in ("user", "item") if f"{kind}_id" in self.places]
        return {re.sub("_?id$", "", self.names[self.places[f"{kind}_id"]]): kind for kind in found}

    def named(self, heading: str) -> int:
        if column_name(heading) in self.names:
            return self.names.index(column_name(heading))
        if heading.isdigit() and 1 <= int(heading) <= len(self.names):
            return int(heading) - 1
        raise self.error(f"no column is named {heading!r}")

    def free(self) -> list[int]:
        """The columns that nothing reads yet. One without a name, such as a data frame's index, is none."""
        named = (place for place, name in enumerate(self.names) if not re.fullmatch(r"(unnamed_\d+)?", name))
        return [place for place in named if place not in (*self.places.values(), *self.shown)]

    def _unpromised(self) -> list[int]:
        promised = {column_name(heading) for ours, heading in self.hints.items() if ours in COLUMNS}
        return [place for place in self.free() if self.names[place] not in promised]

    def as_written(self, place: int) -> pl.Series:
        return self._rows[str(place)].fill_null("")

    def text(self, column: str | int) -> pl.Series:
        """The cells of one of our columns, or of a place; null where there is no value."""
        place = self.places.get(column) if isinstance(column, str) else column
        if place is None:
            return pl.repeat(None, self._rows.height, dtype=pl.String, eager=True)
        if place not in self._texts:
            stripped = self._rows[str(place)].str.strip_chars(" \t\n\xa0\x00\u200b\ufeff")
            if (stripped.str.len_bytes() > stripped.str.len_chars()).any():
                stripped = stripped.str.normalize("NFC")  # macOS stores accents apart from their letters
            self._texts[place] = cells.without_nulls(stripped)
        return self._texts[place]

    def ids(self, ours: str, needed: bool = False) -> pl.Series:
        if ours not in self.places:
            return self.text(ours)
        complaint = "is too long for an id, or a spreadsheet has spoilt it"
        found = self._checked(ours, cells.ids(self.text(ours)), complaint, needed)
        if ours == "user_id" and not needed:
            return found.set(found.is_in(_NOBODY).fill_null(False), None)
        return found

    def items(self) -> pl.Series:
        """The item of each row. A cell that joins several, such as a basket, is not taken for one."""
        items = self.ids("item_id", needed=True)
        if (joined := items.str.contains(r"[|;,]")).any():
            parts = cells.lists(items.set(~joined.fill_null(False), None), "|;,")
            known = parts.list.eval(pl.element().is_in(items.unique().implode())).list.any()
            several = known | items.str.contains(cells.BRACKETED)
            self.refuse(joined & several, "item_id", "holds several items: give each a row of its own")
        return items

    def lists(self, ours: str, separators: str | None = None, needed: bool = False) -> pl.Series:
        """Without `separators`, ids may be joined by | ; or a comma, or else by spaces."""
        text = self.text(ours)
        if separators is None:
            separators = "|;," if text.str.contains("[|;,]").any() else r"\s"
        self.refuse(text.str.contains(r"^\[[^\]]*$"), ours, "is neither a whole list nor ids joined by |")
        found = cells.lists(text, separators)
        longest = found.list.eval(pl.element().str.len_chars()).list.max()
        self.refuse(longest > MAX_ID_LENGTH, ours, "has a value that is too long for an id")
        return self._checked(ours, found, "is not a list", needed)

    def numbers(self, ours: str, needed: bool = False) -> pl.Series:
        return self._checked(ours, self.as_numbers(ours), "is not a number", needed)

    def as_numbers(self, column: str | int) -> pl.Series:
        """The column's own cells say which mark is the decimal one, or else the other columns' do."""
        text, mark = self.text(column), self.hints.get("decimal")
        if not text.count():
            return text.cast(pl.Float64)
        if self.separator is None or (self.separator != ";" and not text.str.contains(",").any()):
            mark = mark or "point"
        if (mark := mark or cells.decimal_mark(text)) is None:
            sample = [self.text(place).head(_SAMPLE_ROWS) for place in range(len(self.names))]
            mark = cells.decimal_mark(pl.concat(sample))
        with self._asking(column):
            return cells.numbers(text, mark)

    def times(self, needed: bool = True) -> pl.Series:
        """Epoch milliseconds. The date and the time of day may have a column each."""
        text = self.text("timestamp")
        if "timestamp" not in self.places:
            return text.cast(pl.Int64)
        if text.head(_SAMPLE_ROWS).str.contains(r"^\d\d?:").sum() > text.head(_SAMPLE_ROWS).count() / 2:
            self.claim("date", ["date", "day", "event_date"])
            text = self.text("date") + " " + text
        with self._asking("date" if "date" in self.places else "timestamp"):
            found = times(text, self.hints.get("dates"))
        complaint = "is not a time from 1970 on: write it as 2027-01-15T08:00:00Z, or as epoch milliseconds"
        return self._checked("timestamp", found, complaint, needed)

    @contextmanager
    def _asking(self, column: str | int) -> Iterator[None]:
        try:
            yield
        except cells.AmbiguousError as error:
            options = " or ".join(self.option(error.hint, choice) for choice in error.choices)
            place, cell = f"{self.name}:{self.lines[error.row]}", self.text(column)[error.row]
            raise UserError(f"{place}: {cell!r} {error.doubt}. Say which with {options}") from None

    def _checked(self, ours: str, values: pl.Series, complaint: str, needed: bool) -> pl.Series:
        if ours in self.places and values.has_nulls():
            self.refuse(values.is_null() & self.text(ours).is_not_null(), ours, complaint)
            self.refuse(values.is_null() & needed, ours, "has no value")
        return values

    def refuse(self, rows: pl.Series, ours: str, complaint: str) -> None:
        """Mark these rows as bad, for their cell in one of our columns."""
        if ours in self.places and rows.any():
            place = self.places[ours]
            cell = self.as_written(place).str.slice(0, 60)
            fault = f"{self.headings[place]}: '" + cell + f"' {complaint}"
            self._faults = self._faults.fill_null(fault.set(~rows.fill_null(False), None))

    def remark_on_spellings(self, labels: pl.Series) -> None:
        """Labels are compared exactly, as in events, so Rock beside rock is worth a word."""
        found = (labels.explode() if labels.dtype == pl.List else labels).drop_nulls().unique().sort()
        plain = found.str.normalize("NFKC").str.to_lowercase().str.strip_chars_end(".")
        if (twins := plain.filter(plain.is_duplicated())).len():
            first, second = found.filter(plain == twins[0]).head(2)
            self.remarks.append(f"kept spellings such as {first[:40]!r} and {second[:40]!r} apart")

    def is_good(self) -> pl.Series:
        return self._faults.is_null()

    def good(self, **columns: pl.Series) -> pl.DataFrame:
        """These columns and `line`, for the rows that nothing has marked as bad."""
        return pl.DataFrame(columns | {"line": self.lines}).filter(self.is_good())

    def rejected(self) -> list[Rejected]:
        bad = self._rows.filter(~self.is_good()).with_columns(fault=self._faults.drop_nulls())
        return [reject("invalid", fault, row, f"{self.name}:{line}") for line, fault, *row in bad.iter_rows()]

    def reading(self) -> str:
        """One line on how the columns were read, and which were left out."""
        taken = {place: ours for ours, place in self.places.items()} | self.shown
        read = [
            self.headings[place] + ("" if self.names[place] in (ours, f"{ours}_id") else f" as {ours}")
            for place, ours in sorted(taken.items())
        ]
        left = [self.headings[place] for place in self.free()]
        left[_MOST_NAMED:] = [f"{len(left) - _MOST_NAMED} more"] * (len(left) > _MOST_NAMED)
        parts = [f"read {'' if self.has_header else 'the columns '}{', '.join(read)}", *self.remarks]
        line = "; ".join(parts + [f"left out {', '.join(left)}"] * bool(left))
        return f"{self.name}: {''.join(each if each.isprintable() else ' ' for each in line)}."
