"""Columns of text as ids, numbers and lists, however spreadsheets and warehouses wrote them.

Each function reads a whole column, since one cell often says how the others are meant. A cell that cannot
be read becomes null.
"""

import ast
import csv
import json
import re

import polars as pl

from stream_hucb.events.fields import MAX_ID_LENGTH

_NULLS = r"NULL null Null (null) [NULL] \N \\N None none NONE nil undefined NaN nan NAN NaT N/A n/a #N/A <NA>"
_SPREADSHEET_ERRORS = ["#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#ERROR!"]
# A spreadsheet writes its truth values in its own language.
_YES, _NO = (
    "true t yes y wahr vrai verdadero like liked up",
    "false f no n falsch faux falso dislike disliked down",
)
TRUTH = dict.fromkeys(_YES.split(), 1.0) | dict.fromkeys(_NO.split(), 0.0)
EXPONENT = r"^\d(?:[.,]\d+)?[eE]\+\d+$"

_DECORATION = r"[\s'\u2019$€£¥₹%()]|\b(?:USD|EUR|GBP|CHF|JPY)\b"
# A number with a decimal point and commas between thousands, and the other way round.
_WITH_POINT = r"^[-+]?(?:\d*|[1-9]\d{0,2}(?:,\d{2,3})*,\d{3})(?:\.\d*)?(?:[eE][-+]?\d+)?$"
_WITH_COMMA = r"^[-+]?(?:\d*|[1-9]\d{0,2}(?:\.\d{3})+)(?:,\d*)?(?:[eE][-+]?\d+)?$"
BRACKETED = r"(?s)^(?:\[.*\]|\{.*\})$"
_RECURRING_SHARE = 0.6


class AmbiguousError(Exception):
    """A cell has two readings, and nothing in its column says which. A hint, such as dates=dmy, does."""

    def __init__(self, row: int, doubt: str, hint: str, choices: tuple[str, str]) -> None:
        self.row, self.doubt, self.hint, self.choices = row, doubt, hint, choices


def without_nulls(text: pl.Series) -> pl.Series:
    """Blanks and the words for "no value" become null. NA is a value among codes such as EU and APAC."""
    text = text.set(text.is_in(["", "(not set)", *_NULLS.split()]).fill_null(False), None)
    is_na = text.eq_missing("NA")
    if is_na.any() and (is_na.all() or not text.str.contains("^[A-Z]{2,5}$").all()):
        return text.set(is_na, None)
    return text


def ids(text: pl.Series) -> pl.Series:
    """7.0 and ="7" are 7. An id that a spreadsheet rounded, such as 1.23457E+11, is lost."""
    if text.str.contains_any([".0", '="', "+"]).any():
        text = text.str.replace(r'^(?:(0|[1-9]\d*)\.0|="(.+)")$', "${1}${2}")
        digits = text.str.replace(r"[eE].*", "").str.replace("[.,]", "")
        exact = digits.str.len_bytes() == text.str.extract(r"\+(\d+)$").cast(pl.Int32, strict=False) + 1
        text = pl.select(pl.when(~text.str.contains(EXPONENT)).then(text).when(exact).then(digits))[:, 0]
    is_lost = (text.str.len_chars() > MAX_ID_LENGTH) | text.is_in(_SPREADSHEET_ERRORS)
    return text.set(is_lost.fill_null(False), None) if is_lost.any() else text


def _bare(text: pl.Series) -> pl.Series:
    """Without signs of currency, and without spaces unless they part two numbers."""
    return text.str.replace(r"\d\s+(\d\d?\b|\d{4})", "?").str.replace_all(_DECORATION, "")


def decimal_mark(text: pl.Series) -> str | None:
    """The decimal mark, "point" or "comma", that more of the cells can only have been written with."""
    bare = _bare(text)
    lead = int(bare.str.contains(_WITH_POINT).sum()) - int(bare.str.contains(_WITH_COMMA).sum())
    return "point" if lead > 0 else "comma" if lead < 0 else None


def numbers(text: pl.Series, mark: str | None) -> pl.Series:
    """Finite numbers, with any currency sign, per cent sign or marks between thousands. Yes is 1, no 0."""
    values = text.cast(pl.Float64, strict=False)
    if mark != "point" or values.null_count() > text.null_count():
        text = text.str.normalize("NFKC").str.replace(r"^\((.*)\)$|^\u2212", "-${1}")
        bare = _bare(text)
        if mark is None and (either := bare.str.contains(r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$")).any():
            doubt = "may have a decimal mark, or a mark between thousands"
            raise AmbiguousError(either.arg_true()[0], doubt, "decimal", ("point", "comma"))
        form, between = (_WITH_COMMA, ".") if mark == "comma" else (_WITH_POINT, ",")
        plain = bare.str.replace_all(between, "", literal=True).str.replace(",", ".", literal=True)
        number = plain.cast(pl.Float64, strict=False) / (1 + 99 * text.str.ends_with("%").cast(pl.Int32))
        truth = text.str.to_lowercase().replace_strict(TRUTH, default=None, return_dtype=pl.Float64)
        values = pl.select(pl.when(bare.str.contains(form)).then(number).otherwise(truth))[:, 0]
    return values.set(~values.is_finite().fill_null(True), None)


def lists(text: pl.Series, separators: str) -> pl.Series:
    """Lists of ids as JSON, Python, NumPy or PostgreSQL writes them, or joined by any of these characters."""
    joined = text.str.replace_all(f"[{separators}]", "\x1f") if separators else text
    if (bracketed := text.str.contains(BRACKETED).fill_null(False)).any():
        written = text.filter(bracketed).unique()
        opened = pl.Series([_open_brackets(cell) for cell in written], dtype=pl.String)
        joined = text.replace(written, opened).zip_with(bracketed, joined)
    part = pl.element().str.strip_chars().str.replace(r"^(0|[1-9]\d*)\.0$", "${1}")
    return joined.str.split("\x1f").list.eval(part).list.filter(pl.element() != "")


def _open_brackets(cell: str) -> str:
    inside = " ".join(cell[1:-1].splitlines())
    if cell[0] == "{":
        return "\x1f".join(next(csv.reader([inside], escapechar="\\", skipinitialspace=True), []))
    try:
        values = json.loads(cell) if "'" not in cell else ast.literal_eval(re.sub(r"'\s+'", "','", cell))
        return "\x1f".join(str(value) for value in values if value is not None)
    except ValueError, SyntaxError, TypeError, RecursionError, MemoryError:
        return re.sub("," if "," in inside else r"\s+", "\x1f", inside)


def joiners(text: pl.Series, name: str) -> str | None:
    """The characters that join several values in this column's cells; None if it holds no lists.

    A comma is also punctuation, as in "Portland, OR". It joins values if the column's name is a plural, or
    if the parts recur in other cells.
    """
    distinct = text.drop_nulls().unique()
    if distinct.str.contains("|", literal=True).any():
        return "|"
    if distinct.len() and distinct.str.contains(BRACKETED).mean() > 0.5:  # type: ignore[operator]
        return ""
    if distinct.str.replace_all(r"&#?\w+;", "").str.contains(";").any():
        return ";"
    several = distinct.filter(distinct.str.contains(","))
    if several.is_empty():
        return None
    parts = lists(distinct, ",").explode()
    recurring = lists(several, ",").explode().is_in(parts.filter(parts.is_duplicated()).implode())
    is_plural = re.search("[^su]s$", name)
    return "," if is_plural or recurring.sum() > _RECURRING_SHARE * recurring.len() else None
