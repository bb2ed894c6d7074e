"""`serve` over HTTP, beside other servers on the same uvicorn.

    python -m benchmarks.http rounds --data DIR    beside FastAPI around Vowpal Wabbit, which stores nothing
    python -m benchmarks.http catalogue            beside an empty handler
    python -m benchmarks.http failover             on Kafka: one worker's p99 when the other is killed

A round is two calls on Last.fm: a request with 25 candidates, then its impression and any click. Weights
are learned when a window closes, which by default is after 600 s. So `serve` runs a second time with a window
of one second, which puts learning inside a short run. The servers take turns under 32 connections.
"""

import argparse
import itertools
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
from msgspec.json import decode, encode
from prometheus_client import ProcessCollector

from benchmarks.http_failover import failover
from benchmarks.http_load import Load, post
from benchmarks.synthetic import START, skewed
from stream_hucb import Config, Processor, parse_event

TURNS = 5
FILTER = {"in_stock": True, "price": {"max": 50}}


class Server:
    def __init__(self, stack, *arguments):
        command = [sys.executable, "-m", *map(str, arguments)]
        self._process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
        stack.callback(self._process.kill)
        self.load = stack.enter_context(closing(Load(int(self._process.stdout.readline().split(b":")[-1]))))

    def cpu_seconds(self):
        metrics = ProcessCollector(pid=lambda: self._process.pid, registry=None).collect()
        return next(each.samples[0].value for each in metrics if each.name == "process_cpu_seconds")


def ours(stack, processor, settings=""):
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    processor.save(folder / "model")
    (folder / "settings").write_text(settings)
    places = ["--data", folder / "data", "--snapshot", folder / "model", "-c", folder / "settings"]
    return Server(stack, "stream_hucb", "serve", "--port", 0, *places)


def race(servers, visits, seconds):
    """By name: visits a second, and the server's CPU microseconds for each."""
    for server in servers.values():
        server.load.run(visits, 1)
    done, took = Counter(), Counter()
    cpu_before = {name: server.cpu_seconds() for name, server in servers.items()}
    for _, (name, server) in itertools.product(range(TURNS), servers.items()):
        began = time.perf_counter()
        done[name] += len(server.load.run(visits, seconds / TURNS))
        took[name] += time.perf_counter() - began
    return {
        name: (done[name] / took[name], (server.cpu_seconds() - cpu_before[name]) / done[name] * 1e6)
        for name, server in servers.items()
    }


def print_race(unit, results):
    """The first is the peer."""
    peer_rate, peer_cost = next(iter(results.values()))
    print(f"| Server | {unit} a second | CPU time for each |\n|---|---|---|")
    for name, (rate, cost) in results.items():
        print(f"| {name} | {rate:,.0f}, {rate / peer_rate:.2f}× | {cost:.0f} µs, {peer_cost / cost:.2f}× |")


def rounds(stack, options):
    from stream_hucb.simulation.pools import PoolWorld
    from stream_hucb.simulation.public_data import load_dataset

    world = PoolWorld(load_dataset("lastfm", options.data), rounds=options.rounds)
    script = [
        (
            encode({"user_id": request.user_id, "candidates": request.candidates})[1:],
            {item for item in request.candidates if world.rewards(number, [item])[0]},
        )
        for number, request in enumerate(world.requests(0, world.rounds, START))
    ]

    def visit(number, fields, likes):
        name = str(number)
        answer = yield post(b"/v1/recommend", b'{"request_id":"%d",%s' % (number, fields))
        [item] = decode(answer)["items"]
        events = [{"type": "impression", "request_id": name, "items": [item]}]
        if item in likes:
            events.append({"type": "click", "request_id": name, "item_id": item})
        receipt = yield post(b"/v1/events", encode(events))
        assert decode(receipt)["accepted"] == len(events), receipt

    processor = Processor(Config().changed(world.settings))
    processor.process(world.graph())
    servers = {
        "FastAPI around Vowpal Wabbit": Server(stack, "benchmarks.http_peers", options.data),
        "`serve`, default settings": ours(stack, processor),
        "`serve`, 1 s window": ours(stack, processor, "feedback.window_seconds = 1"),
    }
    visits = (visit(number, *each) for number, each in enumerate(itertools.cycle(script)))
    print_race("Rounds", race(servers, visits, options.seconds))


def shop(items, users):
    """Half of the items are in stock, and half of those pass the price. A user has about ten views."""
    rng = np.random.default_rng(0)
    for item, category in enumerate(skewed(rng, max(items // 100, 1), items).tolist()):
        properties = {"category": f"c{category}", "in_stock": item % 2 == 0, "price": rng.uniform(0, 100)}
        yield {
            "type": "node",
            "node_type": "item",
            "node_id": item,
            "timestamp": START,
            "properties": properties,
        }
    for number, item in enumerate(skewed(rng, items, 10 * users).tolist()):
        yield {"type": "interaction", "user_id": number % users, "item_id": item, "timestamp": START + number}


def catalogue(stack, options):
    users = max(options.items // 10, 1)
    processor = Processor(Config(policy={"meta_paths": ["user>item>category>item"]}))
    processor.process(map(parse_event, shop(options.items, users)))
    calls = [
        post(b"/v1/recommend", encode({"user_id": user, "k": 10, "filter": FILTER})) for user in range(users)
    ]

    def visit(call):
        yield call

    servers = {"An empty handler": Server(stack, "benchmarks.http_peers"), "`serve`": ours(stack, processor)}
    visits = map(visit, itertools.cycle(calls))
    results = race(servers, visits, options.seconds)
    print_race("Requests", results)

    rate, durations = results["`serve`"][0] / 2, {name: [] for name in servers}
    for _, (name, server) in itertools.product(range(TURNS), servers.items()):
        durations[name] += server.load.run(visits, options.seconds / TURNS, rate)
    print(f"\n| At {rate:,.0f} requests a second | Median | p99 |\n|---|---|---|")
    for name, each in durations.items():
        median, p99 = np.quantile(each, [0.5, 0.99]) * 1000
        peer_p99 = np.quantile(durations["An empty handler"], 0.99) * 1000
        print(f"| {name} | {median:.2f} ms | {p99:.2f} ms, {p99 / peer_p99:.1f}× |")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=["rounds", "catalogue", "failover"])
    parser.add_argument("--data", type=Path, help="the folder of public data sets, for rounds")
    parser.add_argument("--seconds", type=float, default=20, help="of load on each server")
    parser.add_argument("--rounds", type=int, default=20_000, help="different rounds, played in a circle")
    parser.add_argument("--items", type=int, default=100_000)
    parser.add_argument("--rate", type=int, default=200, help="for failover: by HTTP, and by topic")
    parser.add_argument("--kills", type=int, default=3)
    options = parser.parse_args()
    if options.part == "rounds" and options.data is None:
        parser.error("rounds needs --data")
    with ExitStack() as stack:
        {"rounds": rounds, "catalogue": catalogue, "failover": failover}[options.part](stack, options)


if __name__ == "__main__":
    main()
