"""`stream-hucb warm`: a snapshot that has learned a history or a log."""

from pathlib import Path
from typing import Annotated

import typer

from stream_hucb.cli.options import Columns, ConfigFile, GraphFiles, Items, LogFiles, LogFormat
from stream_hucb.cli.progress import progress_bar


def warm(
    logs: LogFiles,
    snapshot: Annotated[Path, typer.Option("--snapshot", help="The file to write.", dir_okay=False)],
    items: Items = None,
    config_file: ConfigFile = None,
    format: LogFormat = "auto",
    graphs: GraphFiles = None,
    columns: Columns = None,
) -> None:
    """Learn from a table of who did what and when, or from any log, and save a snapshot to start from."""
    from stream_hucb.config import load_config
    from stream_hucb.evaluation import replay, warming
    from stream_hucb.evaluation.replay.presentation import describe_health
    from stream_hucb.evaluation.report import print_blocks
    from stream_hucb.storage.snapshot import require_replaceable

    config, log = load_config(config_file), replay.Log.from_arguments(logs, graphs, format, columns)
    log.check_output(snapshot)
    require_replaceable(snapshot)
    with progress_bar("Learning") as progress:
        processor, health = warming.warm(log, config, items, progress)
    processor.save(snapshot)
    if acts := health.counts["interactions"]:
        health.note(f"Learned from {acts:,} interactions.")
    # A history has no rounds, so the table of what became of them would say nothing.
    blocks = describe_health(health)[0 if health.counts["rounds"] or health.problems or not acts else 1 :]
    print_blocks([*blocks, f"Saved {config.policy.kind} to {snapshot}."])
