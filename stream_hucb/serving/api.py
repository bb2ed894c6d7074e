"""The HTTP API, as an ASGI application over any `Host`."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from functools import cache, partial
from operator import itemgetter
from time import perf_counter

import msgspec
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, ProcessCollector, generate_latest
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route, Router
from starlette.types import Receive, Scope, Send

from stream_hucb.config.http import HttpSettings
from stream_hucb.errors import UserError
from stream_hucb.events import Decision, Event, Rejected
from stream_hucb.events.fields import MAX_EVENT_BYTES
from stream_hucb.serving.bodies import (
    MAX_BODY_BYTES,
    EventReader,
    Piece,
    read_request,
    read_settings_change,
    split_events,
)
from stream_hucb.serving.console import FILES, console_file
from stream_hucb.serving.entrance import Entrance
from stream_hucb.serving.guard import Guard
from stream_hucb.serving.host import Host, Unavailable
from stream_hucb.serving.openapi import describe_api
from stream_hucb.serving.preview import examples, preview
from stream_hucb.serving.replies import Problem, Refusal, send_json
from stream_hucb.serving.traffic import Traffic

log = logging.getLogger(__name__)

# How long an import may keep other calls waiting.
_SLICE_SECONDS = 0.001
_PAGE_HEADERS = {"x-content-type-options": "nosniff", "cache-control": "no-store"}

_encode = msgspec.json.Encoder().encode


class Api:
    """Posts are most of the work, so they go straight to their method. Starlette routes the rest."""

    def __init__(self, host: Host, settings: HttpSettings) -> None:
        self._host, self._guard, self._traffic = host, Guard(settings), Traffic()
        self._reader, self._importing = EventReader(), asyncio.Lock()
        self._posts = {
            "/v1/recommend": Entrance(self._recommend, settings.max_waiting, MAX_EVENT_BYTES),
            "/v1/events": Entrance(self._events, settings.max_waiting, MAX_BODY_BYTES),
            "/v1/preview": Entrance(self._preview, settings.max_waiting, MAX_EVENT_BYTES),
            "/v1/configure": Entrance(self._configure, settings.max_waiting, MAX_EVENT_BYTES),
        }
        self._pages = {
            "/v1/status": self._status,
            "/v1/examples": self._examples,
            "/openapi.json": self._openapi,
            "/ready": self._ready,
            "/live": self._live,
            "/metrics": self._metrics,
        } | dict.fromkeys(FILES, console_file)
        self._router = Router([Route(path, page) for path, page in self._pages.items()])
        self._registry = CollectorRegistry()
        for collector in (host, self._traffic, ProcessCollector(registry=None)):
            self._registry.register(collector)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path, method, headers = scope["path"], scope["method"], dict(scope["headers"])
        try:
            self._guard.check(path, headers)
            if method == "POST" and (entrance := self._posts.get(path)):
                return await send_json(send, await entrance.enter(headers, receive))
            if method in ("GET", "HEAD") and path in self._pages:
                return await self._router(scope, receive, send)
            refusal = self._no_route(path)
        except Refusal as error:
            refusal = error
        except Unavailable as error:
            refusal = Refusal(503, "unavailable", str(error))
        except Exception:
            log.exception("a call failed", extra={"path": path})
            refusal = Refusal(500, "internal", "The server failed. Its log says why.")
        self._traffic.refusals[refusal.reason] += 1
        allowed = [(b"allow", b"POST" if path in self._posts else b"GET, HEAD")]
        return await refusal.send(send, allowed if refusal.status == 405 else ())

    def _no_route(self, path: str) -> Refusal:
        if path in self._posts or path in self._pages:
            return Refusal(405, "wrong_method", f"Use {'POST' if path in self._posts else 'GET'} here.")
        paths = [each for each in (*self._posts, *self._pages) if not each.startswith("/console/")]
        return Refusal(404, "not_found", f"The paths are {', '.join(paths)}.")

    async def _recommend(self, body: bytes) -> bytes:
        began = perf_counter()
        request = read_request(body)
        answer = await self._host.recommend(request)
        if type(answer) is not Decision:
            assert isinstance(answer, Rejected)
            raise Refusal(_status_of(answer), answer.reason, answer.detail)
        self._traffic.answered(request.surface, perf_counter() - began)
        return _encode(answer.__dict__)

    async def _events(self, body: bytes) -> bytes:
        pieces = split_events(body)
        problems: list[tuple[int, str, str]] = []
        async with aclosing(self._read_in_slices(pieces, problems)) as events:
            refused = await self._host.accept(events)
        problems += [(index, each.reason, each.detail) for index, each in refused]
        rejected = []
        for index, reason, detail in sorted(problems, key=itemgetter(0)):
            self._traffic.rejections.add(reason, detail)
            rejected.append({"index": index} | Problem.fields_of(reason, detail))
            if len(rejected) % 500 == 0:
                await asyncio.sleep(0)
        accepted = len(pieces) - len(rejected)
        self._traffic.accepted += accepted
        return _encode({"accepted": accepted, "rejected": rejected})

    async def _read_in_slices(
        self, pieces: Sequence[Piece], problems: list[tuple[int, str, str]]
    ) -> AsyncGenerator[tuple[int, Event]]:
        """The valid events, by index. The time that the host takes over them counts towards a slice."""
        read, pause_at = self._reader.read, perf_counter() + _SLICE_SECONDS
        for index, piece in enumerate(pieces):
            if perf_counter() > pause_at:
                # Imports take turns, so that ten of them delay a recommendation no more than one.
                async with self._importing:
                    await asyncio.sleep(0)
                pause_at = perf_counter() + _SLICE_SECONDS
            event = read(piece)
            if isinstance(event, Rejected):
                problems.append((index, event.reason, event.detail))
            else:
                yield index, event

    async def _preview(self, body: bytes) -> bytes:
        answer = await self._host.read(partial(preview, read_request(body)))
        if isinstance(answer, Rejected):
            raise Refusal(422, answer.reason, answer.detail)
        return answer.model_dump_json().encode()

    async def _configure(self, body: bytes) -> bytes:
        change = read_settings_change(body)
        try:
            return _encode(await self._host.configure(change.settings, change.dry_run))
        except UserError as error:
            raise Refusal(422, "refused", str(error)) from None

    async def _status(self, _: Request) -> Response:
        return _page(_encode(await self._host.status() | {"http": self._traffic.status()}))

    async def _examples(self, _: Request) -> Response:
        return _page(_encode(await self._host.read(examples)))

    async def _openapi(self, _: Request) -> Response:
        return _page(_openapi())

    async def _ready(self, _: Request) -> Response:
        return self._probe(self._host.live and self._host.phase == "ready")

    async def _live(self, _: Request) -> Response:
        return self._probe(self._host.live)

    def _probe(self, passed: bool) -> Response:
        if not passed:
            raise Unavailable(f"The server is {self._host.phase}.")
        return _page(_encode({"phase": self._host.phase}))

    async def _metrics(self, _: Request) -> Response:
        return _page(generate_latest(self._registry), CONTENT_TYPE_PLAIN_0_0_4)


def _status_of(rejected: Rejected) -> int:
    if rejected.reason == "too_large":
        return 413
    # The id was well formed, or the request would not have reached the host.
    return 409 if rejected.detail.startswith("request_id: ") else 422


def _page(body: bytes, media_type: str = "application/json") -> Response:
    return Response(body, headers=_PAGE_HEADERS, media_type=media_type)


@cache
def _openapi() -> bytes:
    return _encode(describe_api())
