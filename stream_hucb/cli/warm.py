"""`stream-hucb warm`: a snapshot that has learned a log."""

from pathlib import Path
from typing import Annotated

import typer

from stream_hucb.cli.options import Columns, ConfigFile, GraphFiles, LogFiles, LogFormat


def warm(
    logs: LogFiles,
    snapshot: Annotated[Path, typer.Option("--snapshot", help="The file to write.", dir_okay=False)],
    config_file: ConfigFile = None,
    format: LogFormat = "auto",
    graphs: GraphFiles = None,
    columns: Columns = None,
) -> None:
    """Learn from any log, with or without probabilities, and save a snapshot to start from."""
    from stream_hucb.config import load_config
    from stream_hucb.evaluation import replay
    from stream_hucb.evaluation.replay.presentation import describe_health
    from stream_hucb.evaluation.report import print_blocks
    from stream_hucb.storage.snapshot import require_replaceable

    config, log = load_config(config_file), replay.Log.from_arguments(logs, graphs, format, columns)
    log.check_output(snapshot)
    require_replaceable(snapshot)
    processor, health = replay.warm(log, config)
    processor.save(snapshot)
    print_blocks([*describe_health(health), f"Saved {config.policy.kind} to {snapshot}."])
