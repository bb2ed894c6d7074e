"""stream-hucb convert"""

import json
import sys
from itertools import chain
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from stream_hucb.cli.output import LogOutput, written
from stream_hucb.errors import UserError


def convert(
    name: Annotated[Literal["lastfm", "yelp", "movielens"], Argument(help="The data set.")],
    folder: Annotated[Path, Argument(exists=True, file_okay=False, help="Its files, as published.")],
    output: LogOutput = None,
    history: Annotated[bool, Option("--history", help="Add the likes, as user-item edges.")] = False,
    log: Annotated[int, Option(min=0, metavar="ROUNDS", help="Add a uniformly random policy's log.")] = 0,
    pool: Annotated[Literal["uniform", "popular", "rated"], Option(help="The log's candidates.")] = "uniform",
    no_features: Annotated[bool, Option("--no-features", help="Leave out the items' features.")] = False,
    seed: Annotated[int, Option(min=0, help="The log's seed.")] = 0,
) -> None:
    """Turn a public data set into events, as JSON Lines for send, pipe and replay."""
    from stream_hucb.simulation.public_data import load_dataset
    from stream_hucb.simulation.uniform_log import uniform_log

    if history and log:
        raise UserError("give --history or --log, not both: the history would give away the log's clicks")
    dataset = load_dataset(name, folder, disliked_items=pool == "rated")
    if no_features:
        dataset = dataset.without_features()
    events = chain(dataset.graph(), dataset.history() if history else uniform_log(dataset, pool, log, seed))
    with written(output) as file:
        file.writelines(event.model_dump_json(exclude_none=True).encode() + b"\n" for event in events)
    settings = (
        f"{key.removeprefix('policy.')} = {json.dumps(value)}" for key, value in dataset.settings.items()
    )
    print("# Settings for these events:", "[policy]", *settings, sep="\n", file=sys.stderr)
