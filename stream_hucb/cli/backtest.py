"""`stream-hucb backtest`: how often the next item of a history would have been among our ten."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from stream_hucb.cli.options import Columns, ConfigFile, Items
from stream_hucb.cli.progress import progress_bar


def backtest(
    histories: Annotated[
        list[str],
        typer.Argument(metavar="HISTORY...", help="Tables of user, item and time; - is standard input."),
    ],
    items: Items = None,
    config_file: ConfigFile = None,
    columns: Columns = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    report: Annotated[
        Path | None, typer.Option("--report", help="Also write an HTML page with plots.", dir_okay=False)
    ] = None,
) -> None:
    """See on your own history how often the next item was among our ten, beside simple baselines."""
    from stream_hucb.config import load_config
    from stream_hucb.evaluation import backtest as evaluation
    from stream_hucb.evaluation.backtest import presentation
    from stream_hucb.evaluation.logs.log import Log
    from stream_hucb.evaluation.report import print_blocks, write_html

    config, log = load_config(config_file), Log.from_arguments(histories, None, "auto", columns)
    if report:
        replace(log, graphs=[items] if items else []).check_output(report)
    with progress_bar("Backtesting") as progress:
        result = evaluation.backtest(log, config, items, progress)
    if as_json:
        typer.echo(json.dumps(result.to_json(), indent=2))
    else:
        print_blocks(presentation.summary(result))
    if report:
        write_html(presentation.page(result), report)
