"""The command line. Each command is the function NAME in cli/NAME.py, and imports what is heavy inside it."""

import logging
import sys
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from stream_hucb.errors import UserError

# By what the user wants to do. Each has its line for `--help`.
COMMANDS = {
    "Try it": {
        "backtest": "See how it would have done on your own history.",
        "demo": "Watch it learn from simulated users.",
    },
    "Put it on a page": {
        "init": "Write a commented settings file.",
        "warm": "Learn a history, and save a snapshot to start from.",
        "serve": "Answer over HTTP, in one process with no Kafka.",
        "pipe": "Answer events from standard input.",
    },
    "Run it on Kafka": {
        "check": "Test the settings against the cluster.",
        "run": "Run a worker.",
        "send": "Send files of events to the topics.",
        "traffic": "Play simulated users against running workers.",
    },
    "Look after a deployment": {
        "status": "Show its traffic, its experiment and faults in its data.",
        "configure": "Change its settings while it runs.",
        "export": "Write its journal as a log.",
        "audit": "Make its decisions again, and report any that differ.",
        "snapshot": "Pull its model into a file, or push one to start from.",
        "inspect": "Show what a snapshot holds.",
    },
    "Compare policies": {
        "replay": "Judge them on a log of shown slates.",
        "simulate": "Play them against simulated users.",
        "convert": "Turn a public data set into events.",
    },
}


class _ByPurpose(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for purpose, commands in COMMANDS.items():
            with formatter.section(purpose):
                formatter.write_dl([(name.ljust(width), line) for name, line in commands.items()])


def build_app() -> typer.Typer:
    app = typer.Typer(
        cls=_ByPurpose,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback(help="A recommender that learns while it serves, over HTTP or in a Kafka pipeline.")(_start)
    for commands in COMMANDS.values():
        for name in commands:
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
