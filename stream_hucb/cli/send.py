"""`send`: files of events to the topics."""

import logging
import sys
from typing import Annotated

import typer

from stream_hucb.cli.options import ConfigFile
from stream_hucb.errors import UserError

log = logging.getLogger(__name__)

_MOST_LISTED = 20


def send(
    files: Annotated[
        list[str] | None,
        typer.Argument(help="JSON Lines, Avro or edge lists, gzipped or not. Without any: standard input."),
    ] = None,
    config_file: ConfigFile = None,
) -> None:
    """Send files of events to the topics, each event to its own."""
    from stream_hucb.config import load_config
    from stream_hucb.events import Rejected, Tick
    from stream_hucb.files.event_files import read_events
    from stream_hucb.files.sources import opened, split_types
    from stream_hucb.kafka.client.clients import plain_errors
    from stream_hucb.kafka.tools.publisher import Publisher
    from stream_hucb.kafka.worker.adoption import GRACE_MS

    config, bad = load_config(config_file), 0
    sources = [sys.stdin.buffer if name == "-" else name for name in files or ["-"]]
    for name in filter("-".__ne__, files or ()):
        with opened(split_types(name)[0]):  # a misspelt name must not leave the job half done
            pass
    with plain_errors():
        publisher = Publisher(config)
        try:
            with publisher:
                for event in read_events(sources, config):
                    if isinstance(event, Rejected):
                        bad += 1
                        if bad <= _MOST_LISTED:
                            log.warning("%s: %r", event.source, event.detail)
                    elif not isinstance(event, Tick):
                        publisher.send((event,))
        finally:
            for topic, number in publisher.delivered.items():
                print(f"{number:,} sent to {topic}")
    if publisher.delivered[config.kafka.topic("requests")] and not publisher.worker_has_run:
        log.warning(
            "No worker has run yet. The first answers no request that is over %d s old.", GRACE_MS // 1000
        )
    if bad:
        raise UserError(f"{bad:,} bad records were not sent")
    if not publisher.delivered:
        print("There was no event to send.")
