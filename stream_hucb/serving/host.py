"""What the HTTP API needs from the process that holds the state."""

from collections.abc import AsyncIterable, Callable, Iterable
from typing import Any, Protocol

from prometheus_client.core import Metric

from stream_hucb.events import Decision, Event, Rejected, Request
from stream_hucb.processor import Processor


class Unavailable(Exception):
    """The host cannot do this now, but may soon. The caller gets the message, with status 503."""


class Host(Protocol):
    """Every member is used on the server's event loop, and must never block it for long.

    The API reaches the processor only through `read`. A host that changes its state on another thread guards
    it itself. Whatever changes the state is a method that ends in journal entries.
    """

    @property
    def phase(self) -> str:
        """What the host is doing, in a word or two. It is "ready" while it can answer."""

    @property
    def live(self) -> bool:
        """False if only a restart would help."""

    async def recommend(self, request: Request) -> Decision | Rejected:
        """Decide, and see that the decision reaches the journal. A repeated id gets the same answer."""

    async def accept(self, events: AsyncIterable[tuple[int, Event]]) -> list[tuple[int, Rejected]]:
        """Take numbered events, in order. Once they are durable, give back those that were refused.

        None is a request or a tick. The iterator lets other calls run whenever its loop has taken a
        millisecond, so the host need not cut a large import into slices.
        """

    async def configure(self, settings: dict[str, Any], dry_run: bool) -> dict[str, Any]:
        """Put a settings file in force, or only say what it would change. A UserError is a refusal."""

    async def read[T](self, function: Callable[[Processor], T]) -> T:
        """Call a quick function that changes nothing, while nothing else uses the processor."""

    async def status(self) -> dict[str, Any]:
        """`processor.status()`, with what only this host knows under "host"."""

    def collect(self) -> Iterable[Metric]:
        """The host's Prometheus metrics, and the processor's."""
