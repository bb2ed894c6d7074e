"""`stream-hucb replay`: what other policies would have earned on a log."""

import json
import os
import re
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stream_hucb.cli.options import Columns, ConfigFile, GraphFiles, LogFiles, LogFormat, parse_setting
from stream_hucb.errors import UserError

if TYPE_CHECKING:
    from stream_hucb.config import Config

# A further process takes a second or two to start, and a smaller log would not repay that.
_BYTES_WORTH_A_PROCESS = 20 << 20
_BETWEEN_SETTINGS = re.compile(r",(?=\s*[\w.]+\s*=)")


class Mode(StrEnum):
    logged = "logged"
    online = "online"


def replay(
    logs: LogFiles,
    config_file: ConfigFile = None,
    policies: Annotated[
        list[str] | None,
        typer.Option(
            "--policy",
            metavar="KIND",
            help="A kind, with any settings (hucb:policy.exploration=0.1), or a .toml file. Repeatable.",
        ),
    ] = None,
    mode: Annotated[
        Mode, typer.Option(help="logged: trained on this log. online: exploring for itself.")
    ] = Mode.logged,
    format: LogFormat = "auto",
    graphs: GraphFiles = None,
    columns: Columns = None,
    uniform: Annotated[
        bool,
        typer.Option(
            "--uniform", help="Rounds with no probabilities were drawn evenly from their candidates."
        ),
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    report: Annotated[
        Path | None, typer.Option("--report", help="Also write an HTML page.", dir_okay=False)
    ] = None,
) -> None:
    """Estimate from a log which policy would get more clicks, and how sure that is."""
    from stream_hucb.config import load_config
    from stream_hucb.evaluation import replay as evaluation
    from stream_hucb.evaluation.replay import presentation
    from stream_hucb.evaluation.report import print_blocks, write_html

    config, log = load_config(config_file), evaluation.Log.from_arguments(logs, graphs, format, columns)
    if report:
        log.check_output(report)
    named = {text: _policy(config, text) for text in policies or []}
    jobs = min(os.cpu_count() or 1, 4) if log.size() >= _BYTES_WORTH_A_PROCESS else 1
    result = evaluation.replay(log, config, named, mode.value, uniform, jobs)
    if as_json:
        typer.echo(json.dumps(result.to_json(), indent=2))
    else:
        print_blocks(presentation.summary(result))
    if report:
        write_html(presentation.page(result), report)


def _policy(config: Config, text: str) -> Config:
    from stream_hucb.config import load_config

    if text.endswith(".toml"):
        return load_config(text)
    kind, _, settings = text.partition(":")
    try:
        changes = dict(map(parse_setting, _BETWEEN_SETTINGS.split(settings) if settings else []))
        return config.changed({"policy.kind": kind.strip().lower()} | changes)
    except UserError as error:
        raise UserError(f"--policy {text}: {error}") from None
