"""Charts as SVG text."""

import io
import warnings
from typing import Any

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from stream_hucb.evaluation.report.content import BarChart, Chart, IntervalChart, LineChart, show

_WIDTH = 8.0
_LONGEST_LABEL = 48
_GREY = "#57606a"
_STYLE: Any = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": _GREY,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "axes.titlelocation": "left",
    "axes.titleweight": "bold",
    "axes.titlesize": 11,
    "date.converter": "concise",
    "grid.color": "#e6e9ed",
}


def to_svg(chart: Chart) -> str:
    """An <svg> element, the same for the same chart."""
    with matplotlib.rc_context(_STYLE | {"svg.hashsalt": chart.title}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser's fonts draw the text
        figure = Figure(layout="constrained")
        axes = figure.subplots()
        if isinstance(chart, LineChart):
            height = _draw_lines(axes, chart)
        elif isinstance(chart, IntervalChart):
            height = _draw_intervals(axes, chart)
        else:
            height = _draw_bars(axes, chart)
        axes.set(title=show(chart.title), xlabel=show(chart.x_label))
        figure.set_size_inches(_WIDTH, height)
        text = io.StringIO()
        figure.savefig(text, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    return "<svg" + text.getvalue().partition("<svg")[2]


def _draw_lines(axes: Axes, chart: LineChart) -> float:
    legend: list[tuple[Artist, str]] = []
    for number, line in enumerate(chart.lines):
        x: Any = line.x
        (curve,) = axes.plot(x, line.y, "-" if number < 10 else ":", marker="o" if len(x) == 1 else "")
        legend.append((curve, line.name))
        if line.low is not None and line.high is not None:
            axes.fill_between(x, line.low, line.high, color=curve.get_color(), alpha=0.15, linewidth=0)
    if chart.reference:
        legend.append((axes.axhline(chart.reference[1], color=_GREY, linestyle="--"), chart.reference[0]))
    axes.set_ylabel(show(chart.y_label))
    axes.grid(axis="y")
    _add_legend(axes, legend)
    return max(3.6, 1 + 0.22 * len(legend))


def _draw_intervals(axes: Axes, chart: IntervalChart) -> float:
    for row, (value, low, high) in enumerate(chart.intervals.values()):
        axes.plot([low, high], [row, row], color=f"C{row}", linewidth=2, marker="|")
        axes.plot(value, row, "o", color=f"C{row}")
    if chart.reference:
        rule = axes.axvline(chart.reference[1], color=_GREY, linestyle="--")
        _add_legend(axes, [(rule, chart.reference[0])])
    return _name_rows(axes, list(chart.intervals))


def _draw_bars(axes: Axes, chart: BarChart) -> float:
    bars = axes.barh(range(len(chart.bars)), list(chart.bars.values()), height=0.6)
    axes.bar_label(bars, fmt="%.3g", padding=3)
    axes.margins(x=0.1)
    return _name_rows(axes, list(chart.bars))


def _name_rows(axes: Axes, names: list[str]) -> float:
    axes.set_yticks(range(len(names)), [_label(name) for name in names])
    axes.set_ylim(max(len(names), 1) - 0.4, -0.6)
    axes.grid(axis="x")
    return 1.1 + 0.34 * len(names)


def _add_legend(axes: Axes, entries: list[tuple[Artist, str]]) -> None:
    artists, labels = [artist for artist, _ in entries], [_label(name) for _, name in entries]
    axes.legend(artists, labels, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


def _label(name: str) -> str:
    text = show(name)
    return text if len(text) <= _LONGEST_LABEL else f"{text[:23]}…{text[-24:]}"
