"""For commands that read a deployment of either kind: workers on Kafka, or the folder of `serve`."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Protocol

import typer

if TYPE_CHECKING:
    from stream_hucb.processor import Processor
    from stream_hucb.storage.entries import Entry

DataFolder = Annotated[
    Path | None,
    typer.Option(
        "--data", metavar="DIR", exists=True, file_okay=False, help="serve's folder, in place of Kafka."
    ),
]


class Past(Protocol):
    """The oldest state that can be rebuilt, and the journal from there to now."""

    from_snapshot: bool

    @property
    def processor(self) -> Processor: ...

    def entries(self) -> Iterable[Entry]: ...


@contextmanager
def retained_past(config_file: Path | None, data: Path | None, since_upgrade: bool = False) -> Iterator[Past]:
    from stream_hucb.config import load_config

    if data:
        from stream_hucb.local import history as local

        yield local.FolderHistory(data, load_config(config_file) if config_file else None)
        return
    from stream_hucb.kafka.client.clients import plain_errors
    from stream_hucb.kafka.journal.history import TopicHistory

    with plain_errors():
        history = TopicHistory(load_config(config_file))
        if since_upgrade:
            history.skip_earlier_release()
        yield history
