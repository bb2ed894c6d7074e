"""The made-up shop's backend, which calls the HTTP API as a real one would."""

import json
import math
import time
from collections.abc import Callable
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from typing import Any

from stream_hucb.simulation.shop import Shop

_VISITS_A_SECOND = 150
# Posted events wait for the disk, so several visits share a call.
_VISITS_A_BATCH = 25
# Visits swell and ebb as over a day, which here lasts this long.
_DAY_SECONDS = 120


def keep_visiting(shop: Shop, port: int, on_open: Callable[[], None]) -> None:
    """Wait for the server on this machine's port, stock it, and send it visitors until it stops."""
    with closing(HTTPConnection("127.0.0.1", port)) as connection:

        def post(path: str, body: object) -> Any:
            connection.request("POST", path, json.dumps(body).encode())
            reply = connection.getresponse()
            answer = json.load(reply)
            if reply.status != 200:
                raise RuntimeError(f"{path} answered {answer}")
            return answer

        while connection.sock is None:
            with suppress(ConnectionRefusedError):
                connection.connect()
            time.sleep(0.1)
        with suppress(ConnectionError, HTTPException):
            post("/v1/events", list(shop.past(time.time_ns() // 1_000_000)))
            on_open()
            while True:
                began = time.monotonic()
                decisions = [post("/v1/recommend", shop.request()) for _ in range(_VISITS_A_BATCH)]
                post("/v1/events", [event for each in decisions for event in shop.reaction(each)])
                rate = _VISITS_A_SECOND * (1 + 0.3 * math.sin(math.tau * began / _DAY_SECONDS))
                time.sleep(max(0, began + _VISITS_A_BATCH / rate - time.monotonic()))
