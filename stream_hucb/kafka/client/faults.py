"""What stops a worker, and how to outlast a client call that never returns."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from kafka.errors import (
    CoordinatorLoadInProgressError,
    CoordinatorNotAvailableError,
    KafkaTimeoutError,
    NotCoordinatorError,
)

from stream_hucb.errors import UserError


class Gap(UserError):
    """Records that are needed have gone, so going on would give wrong results."""


class Unreachable(UserError):
    """Nobody answered. A running worker tries again; a command that has just started gives up."""


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def in_background[T](call: Callable[[], T]) -> Future[T]:
    """Run on a thread that, unlike an executor's, cannot keep the process alive."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(call())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def within[T](seconds: float, call: Callable[[], T]) -> T:
    """The call's result, or `KafkaTimeoutError` with the call left to itself."""
    try:
        return in_background(call).result(seconds)
    except TimeoutError:
        raise KafkaTimeoutError(f"no answer from Kafka in {seconds:g} s") from None


def when_coordinated[T](call: Callable[[], T]) -> T:
    """Wait for the coordinator: a cluster makes it when first asked, and loads it again after a restart."""
    for _ in range(100):
        with suppress(CoordinatorLoadInProgressError, CoordinatorNotAvailableError, NotCoordinatorError):
            return call()
        time.sleep(0.1)
    return call()


def discard(close: Callable[[], object]) -> None:
    """Close a client that may be broken, or whose broker may be away."""
    with suppress(Exception):
        within(2, close)


def discard_producer(producer: Any) -> None:
    """Its own `close` gives up if records are unsent, and leaves it retrying them."""
    producer._sender.force_close()
    discard(lambda: producer.close(timeout=1))
