"""`check`: settings against the cluster."""

from collections import Counter
from typing import Annotated

import typer

from stream_hucb.cli.options import ConfigFile
from stream_hucb.cli.output import printable

_LONGEST_LINE = 600


def check(
    config_file: ConfigFile = None,
    sample: Annotated[int, typer.Option(min=1, help="About how many records to read of each topic.")] = 2000,
) -> None:
    """Test the settings against the cluster and a sample of its records. Writes to no topic."""
    from stream_hucb.config import load_config
    from stream_hucb.kafka.tools.checks import check_deployment

    if config_file is None:
        print("No file was given (-c FILE), so these are the defaults and any STREAM_HUCB_ variables.")
    levels: Counter[str] = Counter()
    for level, text in check_deployment(load_config(config_file), sample):
        levels[level] += 1
        print(f"{level:8}{printable(text[:_LONGEST_LINE])}", flush=True)
    print(f"Errors: {levels['error']}. Warnings: {levels['warning']}.")
    if levels["error"]:
        raise typer.Exit(1)
