"""Cells as spreadsheets and warehouses write them."""

import io
import random
from datetime import UTC, datetime

import pytest

from stream_hucb.errors import UserError
from stream_hucb.files.tables import Table

NOON = 1_705_320_000_000  # 2024-01-15T12:00:00Z
DAY = 86_400_000


def column(name, cells, separator=";", **hints):
    text = "\n".join([f"note{separator}{name}", *(f'x{separator}"{cell}"' for cell in cells)])
    table = Table(io.BytesIO(text.encode()), hints, by_option=True, name="t.csv")
    table.find(name)
    return table


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        *((cell, NOON) for cell in (NOON, NOON // 1000, NOON * 1000, NOON * 10**6, f"{NOON}.0")),
        ("1705320000.25", NOON + 250),
        ("45306.5", NOON),
        ("45306,5", NOON),
        ("45306", NOON - DAY // 2),
        ("20240115", NOON - DAY // 2),
        ("20240115120000", NOON),
        ("2024-01-15", NOON - DAY // 2),
        ("2024-01-15 12:00:00.123456 UTC", NOON + 123),
        ("2024-01-15T17:30:00+05:30", NOON),
        ("2024-01-15 07:00:00-05", NOON),
        ("2024-01-15 04:00:00.000 -0800", NOON),
        ("2024-01-15 13:00:00 +0100 UTC", NOON),
        ("20240115T12:00:00Z", NOON),
        ("2024/01/15 12:00", NOON),
        ("1/15/2024 12:00:00 PM", NOON),
        ("1/15/24 12:00 AM", NOON - DAY // 2),
        ("15/01/2024 12:00", NOON),
        ("02.01.2024 12:00", NOON - 13 * DAY),
        ("15-Jan-24 12:00", NOON),
        ("January 15, 2024 12:00", NOON),
        ("Mon, 15 Jan 2024 12:00:00 GMT", NOON),
        ("7", 7),
    ],
)
def test_times(cell, expected):
    assert column("timestamp", [cell]).times().to_list() == [expected]


@pytest.mark.parametrize(
    "cell", ["1.70532E+12", "2024-02-30", "2024-01-15 12:00 EST", "12:00", "soon", "1900-01-01", "-5", "NULL"]
)
def test_a_time_that_is_not_understood_costs_its_row_alone(cell):
    table = column("timestamp", ["2024-01-15T12:00:00Z", cell])
    assert table.good(time=table.times())["time"].to_list() == [NOON]
    assert [each.source for each in table.rejected()] == ["t.csv:3"]


def test_one_date_settles_the_order_of_its_column_and_so_does_a_hint():
    first = [column("timestamp", ["01/02/2024", other]).times()[0] for other in ("13/02/2024", "02/13/2024")]
    assert first == [datetime(2024, *day, tzinfo=UTC).timestamp() * 1000 for day in ((2, 1), (1, 2))]
    assert [column("timestamp", ["01/02/2024"], dates=each).times()[0] for each in ("dmy", "mdy")] == first
    with pytest.raises(UserError, match=r"t.csv:3: '01/02/2024' .* --column dates=dmy or --column dates=mdy"):
        column("timestamp", ["01/01/2024", "01/02/2024"]).times()


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.234,50", "2.000"], [1234.5, 2000]),
        (["1,234.50", "2,000"], [1234.5, 2000]),
        (["0,5", "2,000"], [0.5, 2]),
        (["0.5", "2.000"], [0.5, 2]),
        (["1\xa0234,5", "1'000", "12,50 €"], [1234.5, 1000, 12.5]),
        (
            ["$1,23,456.5", "(12.5)", "\u22123", "25%", "1.5E+3", "USD 4"],
            [123456.5, -12.5, -3, 0.25, 1500, 4],
        ),
        (["TRUE", "no", "t", "", r"\N", "#N/A"], [1, 0, 1, None, None, None]),
    ],
)
def test_numbers(cells, expected):
    table = column("value", cells)
    assert (table.numbers("value").to_list(), table.rejected()) == (expected, [])


@pytest.mark.parametrize("cell", ["inf", "#DIV/0!", "about 3", "1,2,3", "3 4", "-", "1e999"])
def test_what_is_no_number_costs_its_row(cell):
    table = column("value", ["0.5", cell])
    assert table.good(value=table.numbers("value"))["value"].to_list() == [0.5]


def test_a_mark_that_could_be_either_is_asked_about():
    with pytest.raises(
        UserError, match=r"t.csv:3: '1,234' .* --column decimal=point or --column decimal=comma"
    ):
        column("value", ["7", "1,234"]).numbers("value")
    assert column("value", ["1,234"], decimal="comma").numbers("value")[0] == 1.234
    assert column("value", ["1.234"], decimal="comma").numbers("value")[0] == 1234
    assert column("value", ["1.234"], separator=",").numbers("value")[0] == 1.234


@pytest.mark.parametrize("seed", range(5))
def test_any_amounts_come_back_in_any_notation(seed):
    rng = random.Random(seed)
    amounts = [rng.randrange(-(10 ** rng.randrange(1, 11)), 10**9) / 100 for _ in range(200)]
    for between, mark in [("", "."), ("", ","), (",", "."), (".", ","), (" ", ","), ("'", ".")]:
        cells = [f"{amount:,.2f}".translate({ord(","): between, ord("."): mark}) for amount in amounts]
        assert column("value", cells).numbers("value").to_list() == amounts


def test_ids():
    cells = [
        "007",
        "7.0",
        "web 2.0",
        '=""007""',
        "1.01E+02",
        "12e45",
        "Nan",
        "NULL",
        r"\N",
        "NA",
        "1.23457E+11",
    ]
    table = column("user_id", cells)
    assert table.ids("user_id").to_list() == [
        "007",
        "7",
        "web 2.0",
        "007",
        "101",
        "12e45",
        "Nan",
        *[None] * 4,
    ]
    assert [each.source for each in table.rejected()] == ["t.csv:12"]
    assert column("user_id", ["EU", "NA"]).ids("user_id").to_list() == ["EU", "NA"]


@pytest.mark.parametrize(
    "cell", ["a|7", "a; 7", "a,7.0", "a 7", '[""a"", 7]', "['a', '7']", "['a' '7']", "[a, 7]", "{a,7}"]
)
def test_lists(cell):
    assert column("candidates", [cell]).lists("candidates").to_list() == [["a", "7"]]
