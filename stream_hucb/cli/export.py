"""`export`: the journal as a log."""

import gzip
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Annotated, cast

import typer

from stream_hucb.cli.options import ConfigFile

log = logging.getLogger(__name__)


def export(
    config_file: ConfigFile = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", dir_okay=False, help="A file in place of standard output; .gz is zipped."
        ),
    ] = None,
) -> None:
    """Write a deployment's journal as JSON Lines, for replay, warm and pipe."""
    from stream_hucb.config import load_config
    from stream_hucb.kafka.clients import plain_errors
    from stream_hucb.kafka.export import Exporter
    from stream_hucb.kafka.history import History

    with plain_errors():
        history = History(load_config(config_file))
        exporter = Exporter(history.processor)
        if history.from_snapshot:
            log.info(
                "The retained journal starts from a snapshot. The log opens with the graph as it was then; "
                "earlier rounds, and the ids of nodes deleted earlier, are not in it."
            )
        with _written(output) as file:
            file.writelines(exporter.graph_lines())
            file.writelines(exporter.lines(history.entries()))
    counts = ", ".join(f"{number:,} {name}" for name, number in exporter.counts.items())
    log.info("Exported: %s. Windows still open: %d.", counts or "nothing", history.processor.open_windows)


@contextmanager
def _written(path: Path | None) -> Iterator[IO[bytes]]:
    """A file gets its name only when it is whole, since half a log would read as a shorter one."""
    if path is None:
        yield sys.stdout.buffer
        return
    special = path.is_symlink() or (path.exists() and not path.is_file())
    partial = path if special else path.with_name(f"{path.name}.partial")
    try:
        with gzip.open(partial, "wb", 3) if path.suffix == ".gz" else open(partial, "wb") as file:
            yield cast(IO[bytes], file)
        if not special:
            partial.replace(path)
    finally:
        if not special:
            partial.unlink(missing_ok=True)
