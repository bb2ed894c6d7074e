"""The key and the bounds, on a server in a thread whose host is a stand-in."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import pytest

from stream_hucb import Config, Processor
from stream_hucb.config.http import HttpSettings
from stream_hucb.errors import UserError
from stream_hucb.serving.api import Api
from stream_hucb.serving.host import Unavailable
from stream_hucb.serving.server import bind, server_for
from stream_hucb.serving.traffic import Traffic, _Surface
from tests.serving.served import call, item, until


class SlowHost:
    """Holds posted events until it is told to let them go."""

    phase, live = "ready", True

    def __init__(self):
        self.held, self.released, self.fault = 0, threading.Event(), None
        self._processor = Processor(Config(policy={"kind": "random"}))

    async def recommend(self, request):
        if self.fault:
            raise self.fault
        return self._processor.choose(request)

    async def accept(self, events):
        self.held += 1
        await asyncio.to_thread(self.released.wait)
        return []

    async def status(self):
        return {}

    def collect(self):
        return []


@contextmanager
def serving(host, **settings):
    settings = HttpSettings(port=0, **settings)
    with bind(settings) as listener:
        server = server_for(Api(host, settings))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            until(lambda: server.started)
            yield partial(call, listener.getsockname()[1])
        finally:
            host.released.set()
            server.should_exit = True
            thread.join()


def test_overload_gets_503_at_once_and_only_on_its_own_route():
    host = SlowHost()
    with ThreadPoolExecutor() as pool, serving(host, max_waiting=3) as ask:
        waiting = [pool.submit(ask, "/v1/events", item(number)) for number in range(3)]
        until(lambda: host.held == 3)
        status, problem, headers = ask("/v1/events", item(3))
        assert (status, problem["reason"], headers["retry-after"]) == (503, "overloaded", "1")
        assert ask("/v1/recommend", {"candidates": ["a"]}).status == 200
        host.released.set()
        assert [each.result().status for each in waiting] == [200] * 3
        assert ask("/v1/events", item(3)).status == 200


def test_waiting_bodies_are_bounded_in_bytes():
    host, body = SlowHost(), b"{}".ljust(8 * 2**20)
    with ThreadPoolExecutor(8) as pool, serving(host) as ask:
        for _ in range(8):
            pool.submit(ask, "/v1/events", body)
        until(lambda: host.held == 8)
        assert ask("/v1/events", body).status == 503


def test_a_hosts_trouble_is_json_too():
    host = SlowHost()
    with serving(host) as ask:
        host.fault, host.phase = Unavailable("Not yet."), "starting"
        assert ask("/v1/recommend", {})[:2] == (
            503,
            {"reason": "unavailable", "detail": "Not yet.", "field": None},
        )
        assert (ask("/ready").status, ask("/live").status) == (503, 200)
        host.fault = KeyError("private")
        status, problem, _ = ask("/v1/recommend", {})
        assert (status, problem["reason"]) == (500, "internal")
        assert "private" not in problem["detail"]


def test_the_key_opens_the_api_under_any_name():
    with serving(SlowHost(), key="s3cret\n") as ask:
        for wrong in ("", "Bearer", "Bearer s3cre", "Bearer s3crets", "Basic s3cret", "Bearer s3crét"):
            for path in ("/v1/status", "/v1/nothing", "/%761/status"):
                status, _, headers = ask(path, Authorization=wrong)
                assert (status, headers["www-authenticate"]) == (401, "Bearer")
        assert ask("/v1/events", item(1)).status == 401
        assert ask("/v1/status", Authorization="bearer s3cret", Host="shop.example").status == 200
        assert ask("/v1/status", Authorization="Bearer s3cret", Origin="https://other.example").status == 403
        assert ask("/ready", Host="shop.example").status == ask("/metrics").status == 200
        assert ask("/metrics", Host="rebound.example").status == 401
        assert ask("/metrics", Host="shop.example", Authorization="Bearer s3cret").status == 200


def test_another_address_needs_a_key():
    with pytest.raises(UserError, match="STREAM_HUCB_HTTP__KEY"):
        bind(HttpSettings(host="0.0.0.0", port=0))


def test_a_port_in_use_is_named():
    with bind(HttpSettings(port=0)) as taken:
        taken.listen()
        with pytest.raises(UserError, match="Address already in use"):
            bind(HttpSettings(port=taken.getsockname()[1]))


@pytest.mark.parametrize("key", ["", " ", "two words", "clé"])
def test_a_key_that_no_header_can_carry_is_refused_unprinted(key):
    with pytest.raises(UserError, match=r"^http\.key: must be ASCII") as error:
        Config().changed({"http.key": key})
    assert not key.strip() or key not in str(error.value)


def test_traffic_is_kept_by_minute_in_bounded_space():
    surface = _Surface()
    for minute in range(1, 1001):
        for number in range(100):
            surface.add(0.1 if number < 2 else 0.001, minute * 60 + number / 2)
    buckets = surface.buckets()
    assert [each["start"] for each in buckets] == [minute * 60_000 for minute in range(821, 1001)]
    assert all(each["requests"] == 100 for each in buckets)
    assert all(1 <= each["p50_ms"] < 1.2 and 100 <= each["p99_ms"] < 120 for each in buckets)

    traffic = Traffic()
    for number in range(1000):
        traffic.answered(f"surface {number}", 1e6)
    surfaces = traffic.status()["surfaces"]
    assert (len(surfaces), sum(each["requests"] for each in surfaces)) == (33, 1000)
