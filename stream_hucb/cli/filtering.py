"""Standard input through a processor to standard output."""

import io
import os
import signal
import sys
from collections.abc import Callable, Iterable
from typing import Any

from stream_hucb.errors import UserError
from stream_hucb.events import Output, Rejected
from stream_hucb.feedback.ticks import with_ticks
from stream_hucb.files.event_files import read_events
from stream_hucb.processor import Processor


class _StoppedError(Exception):
    pass


class _Input(io.RawIOBase):
    """Standard input, which a signal ends between two events and never inside one."""

    name = "<stdin>"

    def __init__(self, before_waiting: Callable[[], None]) -> None:
        self._before_waiting = before_waiting
        self._waiting = self._stopped = False
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._stop)

    def _stop(self, *_: object) -> None:
        waiting, self._waiting, self._stopped = self._waiting, False, True
        if waiting:
            raise _StoppedError

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._before_waiting()
        data = b""
        try:
            self._waiting = True
            if not self._stopped:
                data = os.read(sys.stdin.fileno(), len(buffer))
            self._waiting = False
        except _StoppedError:
            pass
        buffer[: len(data)] = data
        return len(data)


def run_filter(
    processor: Processor, flush: bool, between_reads: Callable[[], None], at_end: Callable[[], None]
) -> int:
    """Returns how many events were rejected. `at_end` is called wherever the state is whole."""
    lines: list[bytes] = []
    rejected = 0

    def write(outputs: Iterable[Output]) -> None:
        nonlocal rejected
        for output in outputs:
            rejected += type(output) is Rejected
            lines.append(output.__pydantic_serializer__.to_json(output))

    def send() -> None:
        """Whoever writes the input may be waiting for an answer."""
        if lines:
            sys.stdout.buffer.write(b"\n".join(lines) + b"\n")
            sys.stdout.buffer.flush()
            lines.clear()

    def before_waiting() -> None:
        send()
        between_reads()

    def finish() -> None:
        try:
            at_end()
        finally:
            send()

    config = processor.config
    events = read_events(io.BufferedReader(_Input(before_waiting), 1 << 16), config)
    try:
        for event in with_ticks(events, config.feedback.window_seconds, processor.clock):
            if outputs := processor.process((event,)):
                write(outputs)
        if flush:
            write(processor.flush())
    except UserError, BrokenPipeError:
        finish()
        raise
    finish()
    return rejected
