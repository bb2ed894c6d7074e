"""Sharing the processor, which is not thread-safe, between the worker's loop and the HTTP API."""

import threading
from collections.abc import Iterator

from stream_hucb.kafka.journal.records import Batch
from stream_hucb.storage.entries import Entry, Progressed

_SLICE_ENTRIES = 16


class Turns:
    """A lock that goes to whoever waits for it. Never hold it across Kafka I/O, or for a whole batch.

    A plain lock would go straight back to the busy loop that had just let it go.
    """

    def __init__(self) -> None:
        self._next_in_line, self._lock = threading.Lock(), threading.Lock()

    def __enter__(self) -> None:
        with self._next_in_line:
            self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()


def slices(batch: Batch, offset: int) -> Iterator[Batch]:
    """A batch that begins at `offset`, in parts that are each quick to apply. The last reaches its end."""
    part: list[Entry] = []
    for entry in batch.entries:
        # The clock closes windows, and so may be slow. An adoption goes with all of its entries.
        if part and batch.adoption is None and (len(part) == _SLICE_ENTRIES or type(part[-1]) is Progressed):
            yield Batch(part, None, offset)
            part = []
        part.append(entry)
    yield Batch(part, batch.adoption, batch.next_offset)
