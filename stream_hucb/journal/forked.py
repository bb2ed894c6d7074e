"""A snapshot that does not hold up decisions.

A forked child has the state as it was at the fork, at no cost but the pages that change afterwards. It packs
the state into a pipe, which any thread of the parent may read.
"""

import gc
import os
import signal
import traceback
from collections.abc import Iterator
from contextlib import suppress
from typing import NoReturn

from stream_hucb.processor import Processor


class ForkedSnapshot:
    """Make it between two calls of `apply`, read its `chunks`, and always `close` it."""

    def __init__(self, processor: Processor) -> None:
        reading, writing = os.pipe()
        self._pipe = os.fdopen(reading, "rb")
        try:
            self._pid = os.fork()
            if self._pid == 0:
                _pack(processor, writing)
        finally:
            os.close(writing)

    def chunks(self, size: int = 1 << 20) -> Iterator[bytes]:
        """The bytes of a snapshot file. Raises OSError at the end if they are not whole."""
        while chunk := self._pipe.read(size):
            yield chunk
        _, status = os.waitpid(self._pid, 0)
        self._pid = 0
        if status:
            raise OSError(f"packing the state ended with status {os.waitstatus_to_exitcode(status)}")

    def close(self) -> None:
        self._pipe.close()
        if self._pid:
            os.kill(self._pid, signal.SIGKILL)
            os.waitpid(self._pid, 0)


def _pack(processor: Processor, pipe: int) -> NoReturn:
    status = 1
    try:
        gc.disable()
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, signal.SIG_DFL)
        # The parent's sockets must close when it dies, even if we outlive it.
        os.closerange(3, pipe)
        os.closerange(pipe + 1, min(os.sysconf("SC_OPEN_MAX"), 65_536))
        os.nice(10)
        with suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
            score.write("1000")  # if memory runs out, lose a snapshot rather than the parent
        with open(pipe, "wb") as output:
            processor.write(output)
        status = 0
    except BrokenPipeError:
        pass
    except Exception:
        os.write(2, traceback.format_exc().encode())
    finally:
        os._exit(status)
