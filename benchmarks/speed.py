"""A round through the library, beside Vowpal Wabbit's Python binding.

    python -m benchmarks.speed --data DIR

A round is a request with 25 candidates on Last.fm, its decision, its impression, any click, and learning.
Each side pays for making its dictionaries or lines, and for the garbage collector as Python ships it.
The contestants take turns of 1,000 rounds, so that a noisy moment falls on all of them.
"""

import argparse
import json
import time
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

from benchmarks.vowpal import PLAIN, WITH_GRAPH, Vowpal
from stream_hucb import Config, Processor, parse_event
from stream_hucb.simulation.pools import PoolWorld
from stream_hucb.simulation.public_data import load_dataset
from stream_hucb.simulation.world import START

BATCH, TURN, WINDOW_MS = 100, 1000, 600_000
PEERS = {"hucb": PLAIN, "c3ucb": PLAIN, "fused": WITH_GRAPH}


def feedback(request_id, items, likes, now):
    events = [{"type": "impression", "request_id": request_id, "timestamp": now, "items": items}]
    for item in items:
        if item in likes:
            events.append({"type": "click", "request_id": request_id, "item_id": item, "timestamp": now})
    return events


class Ours:
    def __init__(self, world, kind, batched):
        self.processor = Processor(Config().changed(world.settings | {"policy.kind": kind}))
        self.processor.warm_up()
        self.processor.process([*world.graph(), parse_event({"type": "tick", "timestamp": START})])
        self.send = self._in_one_call if batched else self._one_a_call

    def _in_one_call(self, events):
        return self.processor.process([parse_event(event) for event in events])

    def _one_a_call(self, events):
        return [output for event in events for output in self.processor.process([parse_event(event)])]

    def play(self, requests, likes):
        now, events = requests[0]["timestamp"], []
        for decision, liked in zip(self.send(requests), likes, strict=True):
            events += feedback(decision.request_id, decision.items, liked, now)
        self.send([*events, {"type": "tick", "timestamp": now + WINDOW_MS}])


class Peer:
    def __init__(self, dataset, arguments):
        self.vowpal = Vowpal(dataset, arguments)

    def play(self, requests, likes):
        requests = [SimpleNamespace(**request) for request in requests]
        slates = self.vowpal.decide(requests)
        self.vowpal.learn(
            requests, slates, [[float(s[0] in liked)] for s, liked in zip(slates, likes, strict=True)]
        )


def race(world, contestants):
    """CPU microseconds a round, by name."""
    seconds = Counter()
    for first in range(0, world.rounds, TURN):
        batches = [batch(world, start) for start in range(first, min(first + TURN, world.rounds), BATCH)]
        for name, contestant in contestants.items():
            for text, likes in batches:
                began = time.process_time()
                contestant.play(json.loads(text), likes)
                seconds[name] += time.process_time() - began
    return {name: total / world.rounds * 1e6 for name, total in seconds.items()}


def batch(world, start):
    requests = world.requests(start, start + BATCH, START + start // BATCH * WINDOW_MS)
    likes = [
        {item for item in request.candidates if world.rewards(number, [item])[0]}
        for number, request in enumerate(requests, start)
    ]
    return json.dumps([request.model_dump(exclude_none=True) for request in requests]), likes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--rounds", type=int)
    parser.add_argument("--policy", action="append", choices=list(PEERS))
    arguments = parser.parse_args()
    dataset = load_dataset("lastfm", arguments.data)
    world, kinds = PoolWorld(dataset, rounds=arguments.rounds), arguments.policy or list(PEERS)
    contestants = {(kind, batched): Ours(world, kind, batched) for kind in kinds for batched in (True, False)}
    contestants |= {settings: Peer(dataset, settings) for settings in {PEERS[kind] for kind in kinds}}
    costs = race(world, contestants)
    print("| Policy | Vowpal Wabbit | 100 events a call | One event a call |\n|---|---|---|---|")
    for kind in kinds:
        peer, ours = costs[PEERS[kind]], [costs[kind, batched] for batched in (True, False)]
        print(
            f"| `{kind}` | {peer:.0f} µs | "
            + " | ".join(f"{us:.1f} µs, {peer / us:.1f}×" for us in ours)
            + " |"
        )


if __name__ == "__main__":
    main()
