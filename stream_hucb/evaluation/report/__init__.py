"""Reports: plain descriptions of tables and charts, and their rendering for a terminal or a browser."""

from stream_hucb.evaluation.report.content import (
    BarChart,
    Block,
    Chart,
    IntervalChart,
    Line,
    LineChart,
    Page,
    Section,
    Table,
)
from stream_hucb.evaluation.report.page import to_html, write_html, write_svg
from stream_hucb.evaluation.report.terminal import print_blocks

__all__ = [
    "BarChart",
    "Block",
    "Chart",
    "IntervalChart",
    "Line",
    "LineChart",
    "Page",
    "Section",
    "Table",
    "print_blocks",
    "to_html",
    "write_html",
    "write_svg",
]
