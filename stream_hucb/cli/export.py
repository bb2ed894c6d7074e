"""`export`: the journal as a log."""

import logging

from stream_hucb.cli.deployment import DataFolder, retained_past
from stream_hucb.cli.options import ConfigFile
from stream_hucb.cli.output import LogOutput, written

log = logging.getLogger(__name__)


def export(config_file: ConfigFile = None, data: DataFolder = None, output: LogOutput = None) -> None:
    """Write a deployment's journal as JSON Lines, for replay, warm and pipe."""
    from stream_hucb.journal.erasure import Erasures
    from stream_hucb.journal.export import Exporter

    with retained_past(config_file, data) as history:
        exporter = Exporter(history.processor, Erasures(history.entries, history.processor.position))
        if history.from_snapshot:
            log.info(
                "The retained journal starts from a snapshot. The log opens with the graph as it was then; "
                "earlier rounds, and the ids of nodes deleted earlier, are not in it."
            )
        with written(output) as file:
            file.writelines(exporter.graph_lines())
            file.writelines(exporter.lines(history.entries()))
    counts = ", ".join(f"{number:,} {name}" for name, number in exporter.counts.items())
    log.info("Exported: %s. Windows still open: %d.", counts or "nothing", history.processor.open_windows)
