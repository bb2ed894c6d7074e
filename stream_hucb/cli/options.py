"""Options that several commands share."""

import tomllib
from pathlib import Path
from typing import Annotated, Any

import typer

from stream_hucb.errors import UserError

ConfigFile = Annotated[
    Path | None, typer.Option("--config", "-c", help="Settings, in TOML.", exists=True, dir_okay=False)
]

LogFiles = Annotated[
    list[str], typer.Argument(metavar="LOG...", help="Files or folders, gzipped or not; - is standard input.")
]
LogFormat = Annotated[
    str, typer.Option("--format", help="events (JSON Lines, Avro), table (CSV, Parquet), obd or dsjson.")
]
GraphFiles = Annotated[
    list[str] | None, typer.Option("--graph", metavar="FILE", help="An edge list, or item:tag=FILE.")
]
Items = Annotated[
    str | None,
    typer.Option("--items", metavar="CATALOGUE", help="A table of items; its other columns are properties."),
]
Columns = Annotated[
    list[str] | None,
    typer.Option("--column", metavar="OURS=THEIRS", help="Names a table's column: reward=purchased."),
]


def parse_setting(text: str) -> tuple[str, Any]:
    """A value is TOML, or else plain text."""
    name, equals, value = (part.strip() for part in text.partition("="))
    if not (name and equals):
        raise UserError(f"{text!r}: write KEY=VALUE, as in policy.exploration=0.1")
    try:
        return name, tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return name, value
