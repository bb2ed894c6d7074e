"""What an edge costs in a trickle, as a multiple of what it costs in bulk; and what a catalogue costs.

python -m benchmarks.edges [--items N]
"""

import argparse
import time

import numpy as np

from benchmarks.synthetic import START, Shop, edges, skewed, tick
from stream_hucb import Config, Processor, parse_event
from stream_hucb.processor.rehearsal import rehearse_rules
from stream_hucb.ranking.rules import Rules

SECONDS, EDGES_A_SECOND = 400, 5


def trickle(items):
    shop = Shop("random", users=items // 5, items=items)
    events = list(shop.graph())
    bulk = shop.timed(events)[1] / len(events)
    events = []
    for now in range(START + 1000, START + 1000 * SECONDS + 1, 1000):
        tags = skewed(shop.rng, items // 10, EDGES_A_SECOND)
        events += [*edges("item", shop.rng.integers(items, size=EDGES_A_SECOND), "tag", tags, now), tick(now)]
    each = shop.timed([*events, tick(now + 60_000)])[1] / (SECONDS * EDGES_A_SECOND)
    print(f"| An edge in bulk | {bulk * 1e6:.1f} µs |")
    print(f"| An edge in a trickle | {each * 1e6:.1f} µs, {each / bulk:.1f}× |")


def node(item, timestamp, **properties):
    fields = {"node_type": "item", "node_id": f"i{item}", "timestamp": timestamp, "properties": properties}
    return parse_event({"type": "node"} | fields)


def request(conditions):
    return parse_event({"type": "request", "request_id": "r", "timestamp": START, "filter": conditions})


def microseconds(step, arguments):
    began = time.process_time()
    for argument in arguments:
        step(argument)
    return (time.process_time() - began) / len(arguments) * 1e6


def catalogue(items):
    paths = ["user>item>category>item", "user>item>brand>item"]
    config = Config().changed({"policy.kind": "random", "policy.meta_paths": paths})
    processor, rng = Processor(config), np.random.default_rng(0)
    events = [
        node(
            item,
            START,
            title=f"Product {item}",
            category=f"c{rng.integers(200)}",
            brand=f"b{rng.integers(items // 50)}",
            price=rng.uniform(1, 100),
            in_stock=bool(rng.random() < 0.8),
        )
        for item in range(items)
    ]
    print(f"| An item with five properties | {microseconds(processor.process, [events]) / items:.1f} µs |")
    rules = Rules(config, processor.graph)

    def match(asked):
        return rules.of(asked).matching

    def change_and_match(change):
        processor.process([change])
        match(repeated)

    new = [request({"in_stock": True, "price": {"max": 20 + number / 10}}) for number in range(500)]
    repeated = new[-1]
    print(f"| A new filter with two conditions | {microseconds(match, new):.0f} µs |")
    print(f"| A repeated filter | {microseconds(match, [repeated] * 5000):.1f} µs |")
    changes = [node(rng.integers(items), START + 1, in_stock=bool(rng.random() < 0.5)) for _ in range(5000)]
    print(f"| A change of stock, then a repeated filter | {microseconds(change_and_match, changes):.1f} µs |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--items", type=int, default=100_000)
    size = parser.parse_args().items
    rehearse_rules()
    print(f"| {size:,} items | CPU time |\n|---|---|")
    trickle(size)
    catalogue(size)
