"""The processor as a filter."""

import logging
import sys
import time
from pathlib import Path
from typing import Annotated

import typer

from stream_hucb.cli.options import ConfigFile
from stream_hucb.errors import UserError

log = logging.getLogger(__name__)

_SAVE_EVERY_SECONDS, _RETRY_SECONDS = 300, 30


def pipe(
    config: ConfigFile = None,
    snapshot: Annotated[
        Path | None,
        typer.Option(help="Start from this file if it exists, and save to it. Open windows then stay open."),
    ] = None,
) -> None:
    """Read events as JSON Lines, and write decisions, outcomes and rejections as JSON Lines."""
    from stream_hucb import Processor, load_config
    from stream_hucb.cli.filtering import run_filter

    settings = load_config(config)
    if snapshot is not None and snapshot.exists():
        given = config is not None or settings.model_fields_set - {"kafka"}
        processor = Processor.load(snapshot, settings if given else None)
    else:
        processor = Processor(settings)
    due = time.monotonic() + _SAVE_EVERY_SECONDS

    def save() -> None:
        try:
            if snapshot is not None:
                processor.save(snapshot)
        except OSError as error:
            raise UserError(f"{snapshot} was not saved: {error.strerror or error}") from None

    def save_if_due() -> None:
        """A full disk is no reason to stop answering, and the last snapshot is still whole."""
        nonlocal due
        if time.monotonic() >= due:
            try:
                save()
                due = time.monotonic() + _SAVE_EVERY_SECONDS
            except UserError as error:
                log.warning("%s. Trying again in %d seconds.", error, _RETRY_SECONDS)
                due = time.monotonic() + _RETRY_SECONDS

    if snapshot is not None and not snapshot.exists():
        save()  # a path that cannot be written should fail before any input is used up
    if sys.stdin.isatty():
        log.info("Reading events from the terminal, one JSON object a line. End with Ctrl-D.")
    rejected = run_filter(processor, flush=snapshot is None, between_reads=save_if_due, at_end=save)
    if rejected:
        log.warning('Events rejected: %d. Each is in the output, with "type":"rejected".', rejected)
    for name, count in processor.unused_edges.items():
        log.warning("%s edges that no meta-path uses: %d", name, count)
