"""The bounds on what may wait inside the server. Past them, a call is refused at once."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping

from starlette.types import Message, Receive

from stream_hucb.serving.replies import Refusal

# Of all the bodies that one route holds at a time.
_MOST_BYTES = 64 * 2**20
_BODY_SECONDS = 60


class Entrance:
    """Each route has its own, so that a crowd of imports cannot shut out recommendations."""

    def __init__(self, answer: Callable[[bytes], Awaitable[bytes]], most_calls: int, body_bytes: int) -> None:
        self._answer, self._most_calls, self._body_bytes = answer, most_calls, body_bytes
        self._calls = self._bytes = 0

    async def enter(self, headers: Mapping[bytes, bytes], receive: Receive) -> bytes:
        """Read a call's body, and give the body of its answer."""
        if int(headers.get(b"content-length", 0)) > self._body_bytes:
            raise self._too_large()
        # Nearly every body comes whole, and a caller who sends none takes up no place.
        message = await receive()
        whole = message["type"] == "http.request" and not message.get("more_body")
        body = message.get("body", b"")
        if self._calls >= self._most_calls or self._bytes + len(body) > _MOST_BYTES:
            raise _overloaded()
        if not whole or len(body) > self._body_bytes:
            body = await self._read_rest(message, receive)
        self._calls += 1
        self._bytes += len(body)
        try:
            return await self._answer(body)
        finally:
            self._calls -= 1
            self._bytes -= len(body)

    async def _read_rest(self, message: Message, receive: Receive) -> bytes:
        body = bytearray()
        try:
            async with asyncio.timeout(_BODY_SECONDS):
                while message["type"] == "http.request":
                    body += message["body"]
                    self._bytes += len(message["body"])
                    if len(body) > self._body_bytes:
                        raise self._too_large()
                    if self._bytes > _MOST_BYTES or self._calls >= self._most_calls:
                        raise _overloaded()
                    if not message.get("more_body"):
                        return bytes(body)
                    message = await receive()
        except TimeoutError:
            raise Refusal(408, "timeout", f"The body took over {_BODY_SECONDS} s to arrive.") from None
        finally:
            self._bytes -= len(body)
        raise Refusal(400, "undecodable", "The body was cut short.")

    def _too_large(self) -> Refusal:
        return Refusal(413, "too_large", f"The body may take {self._body_bytes:,} bytes at most.")


def _overloaded() -> Refusal:
    return Refusal(503, "overloaded", "Too many calls are waiting. Try again shortly.")
