"""A column of times as epoch milliseconds. A time without a zone is UTC; one that is not understood, null."""

import polars as pl

from stream_hucb.events.fields import EPOCH_SECONDS
from stream_hucb.files.cells import EXPONENT, AmbiguousError

_DAY = 86_400_000
# Spreadsheets count days from 1899-12-30. These are the years 1982 to 2091.
_SPREADSHEET_DAYS, _SPREADSHEET_1970 = (30_000, 70_000), 25_569
_USUAL_FORMS = ("%Y-%m-%dT%H:%M:%S%.fZ", "%Y-%m-%d %H:%M:%S%.f")
_PARTS = (
    r"(?i)^(?:[a-z]{3,9}day,? |(?:mon|tue|wed|thu|fri|sat|sun),? )?(?<day>.+?)"
    r"(?:[T ,]+(?<hour>[01]?\d|2[0-3]):(?<minute>[0-5]\d)(?::(?<second>[0-5]\d(?:[.,]\d+)?))?"
    r"\s*(?<half>[AP]M)?\s*(?:Z|UTC|GMT)?\s*(?:(?<sign>[-+])(?<hours>\d\d?):?(?<minutes>\d\d)?(?: UTC)?)?)?$"
)
_CLEAR_DAYS = ("%Y %m %d", "%d %B %Y", "%B %d %Y")
_ORDERS = {"dmy": "%d %m %Y", "mdy": "%m %d %Y"}


def times(text: pl.Series, order: str | None) -> pl.Series:
    """`order` is "dmy" or "mdy", for dates such as 01/02/2024 in a column that does not show which."""
    found = _counted(text)
    for form in _USUAL_FORMS:
        if found.null_count() > text.null_count():
            usual = text.str.to_datetime(form, time_unit="ms", strict=False, cache=False).dt.epoch("ms")
            found = found.fill_null(usual.set((usual < 0).fill_null(False), None))
    if found.null_count() > text.null_count():
        found = found.fill_null(_written(text.set(found.is_not_null(), None), order))
    return found.set((found < 0).fill_null(False), None)


def _counted(text: pl.Series) -> pl.Series:
    """Times that are one number. Its size gives the unit; small ones are a simulated clock's milliseconds."""
    number = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    middle = pl.lit(number.median(), pl.Float64)
    value, cell = pl.lit(number), pl.lit(text)

    def dated(form: str) -> pl.Expr:
        return cell.str.to_datetime(form, time_unit="ms", strict=False).dt.epoch("ms")

    milliseconds = (
        pl.when(cell.str.contains(EXPONENT) & (cell.str.len_bytes() < 14))  # rounded by a spreadsheet
        .then(None)
        .when(value >= 1e17)
        .then(value / 1e6)
        .when(value >= 1e14)
        .then(value / 1e3)
        .when(value >= 1e13)
        .then(dated("%Y%m%d%H%M%S") if (number >= 1e13).any() else None)
        .when(value >= EPOCH_SECONDS.stop)
        .then(value)
        .when((value >= EPOCH_SECONDS.start) | (middle >= EPOCH_SECONDS.start) & (value >= 1e8))
        .then(value * 1000)
        .when(middle.is_between(1970_01_01, 2100_01_01))
        .then(dated("%Y%m%d") if number.is_between(1970_01_01, 2100_01_01).any() else None)
        .when(value.filter(value > 0).quantile(0.01).is_between(*_SPREADSHEET_DAYS) & (middle < 70_000))
        .then((value - _SPREADSHEET_1970) * _DAY)
        .otherwise(value)
    )
    return pl.select(milliseconds.round().cast(pl.Int64, strict=False))[:, 0]


def _written(text: pl.Series, order: str | None) -> pl.Series:
    parts = text.str.extract_groups(_PARTS).struct.unnest()

    def part(name: str) -> pl.Expr:
        return pl.col(name).str.replace(",", ".").cast(pl.Float64, strict=False).fill_null(0)

    afternoon = pl.col("half").str.to_uppercase() == "PM"
    hour = pl.when(afternoon.is_null()).then(part("hour")).otherwise(part("hour") % 12 + 12 * afternoon)
    zone = (part("hours") * 60 + part("minutes")) * pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    of_day = ((hour * 60 + part("minute") - zone) * 60 + part("second")) * 1000
    return _days(parts["day"], order) + parts.select(of_day.round().cast(pl.Int64))[:, 0]


def _days(text: pl.Series, order: str | None) -> pl.Series:
    words = text.str.replace_all(r"[-/., ]+", " ").str.replace(r"^(\w{1,9} \w{1,9}) ([0-6]\d)$", "$1 20$2")
    words = words.str.replace(r"^(\d\d? \w{1,9}) ([7-9]\d)$", "$1 19$2")
    words = words.zip_with(~text.str.contains(r"^\d{4}").fill_null(False), text.str.replace_all("[-/.]", " "))

    def read(form: str) -> pl.Series:
        days = words.str.to_date(form, strict=False).dt.epoch("ms")
        return days.set((days < -_DAY).fill_null(False), None)

    readings = {name: read(form) for name, form in _ORDERS.items()}
    day_first, month_first = readings.values()
    if order is None:
        only_day_first = (day_first.is_not_null() & month_first.is_null()).any()
        only_month_first = (month_first.is_not_null() & day_first.is_null()).any()
        differs = (day_first != month_first) & ~text.str.contains(".", literal=True)  # 1.2. is February
        if only_day_first == only_month_first and differs.any():
            doubt = "may have the day or the month first"
            raise AmbiguousError(differs.arg_true()[0], doubt, "dates", ("dmy", "mdy"))
        order = "mdy" if only_month_first and not only_day_first else "dmy"
    return pl.select(pl.coalesce(readings[order], *map(read, _CLEAR_DAYS)))[:, 0]
