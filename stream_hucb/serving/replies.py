"""The shapes of the API's own answers, and how an answer is sent."""

import re
from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel
from starlette.types import Send

_JSON = (b"content-type", b"application/json")
# A rejection's detail opens with the field at fault: "context.price: must be …".
_FIELD = re.compile(r"([a-z_]+(?:\..*?)?): ")
_HEADERS = {401: [(b"www-authenticate", b"Bearer")], 503: [(b"retry-after", b"1")]}


class Problem(BaseModel):
    """Why a call was refused. `reason` is for programs and `detail` for people."""

    reason: str
    detail: str
    field: str | None

    @staticmethod
    def fields_of(reason: str, detail: str) -> dict[str, Any]:
        named = _FIELD.match(detail)
        return {"reason": reason, "detail": detail, "field": named and named[1]}


class RejectedEvent(Problem):
    """An event that changed nothing. `index` is its place in the body, from 0."""

    index: int


class Receipt(BaseModel):
    """How many events are now stored, and which were not."""

    accepted: int
    rejected: list[RejectedEvent]


class Refusal(Exception):
    """Ends a call with this status and a `Problem`."""

    def __init__(self, status: int, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.status, self.reason, self.detail = status, reason, detail

    async def send(self, send: Send, headers: Iterable[tuple[bytes, bytes]] = ()) -> None:
        body = Problem(**Problem.fields_of(self.reason, self.detail)).model_dump_json().encode()
        await send_json(send, body, self.status, [*headers, *_HEADERS.get(self.status, ())])


async def send_json(
    send: Send, body: bytes, status: int = 200, headers: Iterable[tuple[bytes, bytes]] = ()
) -> None:
    length = (b"content-length", b"%d" % len(body))
    await send({"type": "http.response.start", "status": status, "headers": (_JSON, length, *headers)})
    await send({"type": "http.response.body", "body": body})
