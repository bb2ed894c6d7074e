"""`serve` from start to stop."""

import asyncio
import logging
import signal
import socket
from contextlib import closing
from pathlib import Path

import uvloop

from stream_hucb.config import Config
from stream_hucb.errors import UserError
from stream_hucb.local.folder import open_folder
from stream_hucb.local.host import LocalHost
from stream_hucb.local.lock import locked
from stream_hucb.serving.api import Api
from stream_hucb.serving.server import bind, server_for, url_of

log = logging.getLogger(__name__)


def serve_folder(folder: Path, given: Config, from_file: bool, seed: Path | None = None) -> None:
    """Answer calls until SIGINT or SIGTERM. `given` is from a file, or from the environment alone."""
    # Loading never yields, so asyncio's own handling would put off a Ctrl-C. It is safe to die at any point.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    with bind(given.http) as listener, locked(folder) as lock:
        print(url_of(listener), file=lock, flush=True)
        uvloop.run(_serve(listener, folder, given, from_file, seed))


async def _serve(
    listener: socket.socket, folder: Path, given: Config, from_file: bool, seed: Path | None
) -> None:
    log.info("loading the model")
    processor, journal = open_folder(folder, given, from_file, seed)
    processor.warm_up()
    host = LocalHost(folder, processor, journal)
    del processor  # the host replaces it after a failed write, and two may not fit
    server = server_for(Api(host, given.http))
    # Once it has stopped, uvicorn raises its signal again, which would end us before the last snapshot.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: setattr(server, "should_exit", True))
    upkeep = asyncio.create_task(host.run())
    upkeep.add_done_callback(lambda _: setattr(server, "should_exit", True))
    listener.listen()
    print(f"Listening on {url_of(listener)}", flush=True)
    with closing(journal):
        await server.serve([listener])
        upkeep.cancel()
        await asyncio.wait([upkeep])
        await host.close()
        await asyncio.get_running_loop().shutdown_default_executor()
    if not upkeep.cancelled():
        try:
            upkeep.result()
        except* UserError as errors:
            raise errors.exceptions[0] from None
    log.info("stopped")
