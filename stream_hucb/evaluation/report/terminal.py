"""A report's paragraphs and tables in a terminal."""

from collections.abc import Iterable

import rich.box
import rich.console
import rich.table

from stream_hucb.evaluation.report.content import Block, Table, show

_WIDTH_OF_A_FILE = 160


def print_blocks(blocks: Iterable[Block]) -> None:
    """Charts are left out."""
    console = rich.console.Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = _WIDTH_OF_A_FILE
    for block in blocks:
        if isinstance(block, str):
            console.print(show(block), soft_wrap=True)
        elif isinstance(block, Table):
            console.print(_as_rich(block))


def _as_rich(table: Table) -> rich.table.Table:
    drawn = rich.table.Table(title=show(table.title), title_justify="left", box=rich.box.SIMPLE_HEAD)
    for number, column in enumerate(table.columns):
        drawn.add_column(
            show(column), justify="right" if table.is_numeric(number) else "left", overflow="fold"
        )
    for row in table.texts():
        drawn.add_row(*row)
    return drawn
