"""The command line. Each command is the function NAME in cli/NAME.py, and imports what is heavy inside it."""

import logging
import sys
from importlib import import_module
from typing import Annotated

import typer

from stream_hucb.errors import UserError

COMMANDS = [
    "backtest",
    "demo",
    "serve",
    "run",
    "status",
    "configure",
    "pipe",
    "inspect",
    "init",
    "replay",
    "warm",
    "simulate",
    "convert",
    "check",
    "send",
    "traffic",
    "export",
    "audit",
    "snapshot",
]


def build_app() -> typer.Typer:
    app = typer.Typer(
        no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
    )
    app.callback(help="An online recommender for Kafka pipelines.")(_start)
    for name in COMMANDS:
        app.command(name)(getattr(import_module(f"{__name__}.{name}"), name))
    return app


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("stream-hucb"))
        raise typer.Exit


def _start(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("stream_hucb").setLevel(logging.INFO)


def main() -> None:
    try:
        build_app()(prog_name="stream-hucb")
    except UserError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        place = "" if error.filename is None else f"{error.filename}: "
        sys.exit(f"error: {place}{error.strerror or error}")
