"""What a report says, apart from how it is shown. Every string is plain text, never markup."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

Cell = str | int | float | None


@dataclass(frozen=True)
class Table:
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    title: str = ""

    def texts(self) -> list[list[str]]:
        return [[show(cell) for cell in row] for row in self.rows]

    def is_numeric(self, column: int) -> bool:
        return not any(isinstance(row[column], str) for row in self.rows)


@dataclass(frozen=True)
class Line:
    """A curve, with a band around it if `low` and `high` are given."""

    name: str
    x: Sequence[float] | Sequence[datetime]
    y: Sequence[float]
    low: Sequence[float] | None = None
    high: Sequence[float] | None = None


@dataclass(frozen=True)
class LineChart:
    """`reference` names a level to draw as a dashed rule."""

    title: str
    x_label: str
    y_label: str
    lines: Sequence[Line]
    reference: tuple[str, float] | None = None


@dataclass(frozen=True)
class IntervalChart:
    """A (value, low, high) for each name."""

    title: str
    x_label: str
    intervals: Mapping[str, tuple[float, float, float]]
    reference: tuple[str, float] | None = None


@dataclass(frozen=True)
class BarChart:
    title: str
    x_label: str
    bars: Mapping[str, float]


Chart = LineChart | IntervalChart | BarChart
Block = str | Table | Chart  # a string is a paragraph


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Page:
    title: str
    summary: str
    sections: Sequence[Section]


def show(cell: Cell) -> str:
    """A cell as text. Control characters are spelt out, so that an id cannot steer a terminal."""
    if cell is None:
        return "–"
    if isinstance(cell, str):
        return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in cell)
    return f"{cell:,.0f}" if isinstance(cell, int) or abs(cell) >= 1000 else f"{cell:.4g}"
