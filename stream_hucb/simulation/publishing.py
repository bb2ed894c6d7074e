"""Findings to the terminal, an HTML report and SVG files."""

import sys
from collections.abc import Sequence
from pathlib import Path

from stream_hucb.errors import UserError
from stream_hucb.evaluation.report import Page, print_blocks, write_html, write_svg
from stream_hucb.simulation.experiment import Experiment
from stream_hucb.simulation.results import Result, as_section, charts

_SUMMARY = "Each policy starts with the graph alone, and learns from the clicks on what it chose to show."


def check_place(report: Path | None, plots: Path | None = None) -> None:
    """Fail before the long work, not after it."""
    if plots:
        plots.mkdir(parents=True, exist_ok=True)
    if report and not report.parent.is_dir():
        raise UserError(f"cannot write {report}: there is no folder {report.parent}")


def publish(
    title: str,
    findings: Sequence[tuple[Experiment, Sequence[Result]]],
    report: Path | None,
    plots: Path | None = None,
    quiet: bool = False,
) -> None:
    sections = [as_section(*finding) for finding in findings]
    if not quiet:
        print_blocks(block for section in sections for block in (section.title, *section.blocks))
    if plots:
        for finding in findings:
            for name, chart in charts(*finding).items():
                write_svg(chart, plots / f"{name}.svg")
    if report:
        write_html(Page(title, _SUMMARY, sections), report)
        print(f"Report: {report}", file=sys.stderr)
