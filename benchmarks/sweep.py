"""Each feature at its usual size and at ten times it, to find what grows faster than it should.

python -m benchmarks.sweep [--policy KIND]...
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.synthetic import Shop, edges, skewed, tick
from stream_hucb import Processor


def rounds(kind):
    shop = Shop(kind).load()
    shop.play(5000)
    for candidates in (10, 100, 1000, None):
        yield f"A round, {candidates or 'no'} candidates named", sum(shop.play(1000, candidates))
    yield "A round, 100 candidates, 10 slots", sum(shop.play(1000, 100, 10))
    for paths in (1, 6):
        shop = Shop(kind, paths=paths).load()
        shop.play(5000)
        yield f"A round, 100 candidates, meta-paths: {paths}", sum(shop.play(1000, 100))


def graphs(kind):
    for items in (10_000, 100_000):
        shop = Shop(kind, users=items // 5, items=items)
        events = list(shop.graph())
        yield f"An edge in bulk, {items:,} items", shop.timed(events)[1] / len(events) * 1e6
        seconds = 0
        for second in range(1, 201):
            now = shop.now + 1000 * second
            new = edges(
                "item", shop.rng.integers(items, size=5), "tag", skewed(shop.rng, items // 10, 5), now
            )
            seconds += shop.timed([*new, tick(now)])[1]
        yield f"An edge in a trickle, {items:,} items", seconds / 1000 * 1e6
        began = time.process_time()
        Processor.restore(shop.processor.snapshot())
        yield f"Save and load, per item, {items:,} items", (time.process_time() - began) / items * 1e6


def _command_seconds(*arguments, stdin=None):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [sys.executable, "-m", "stream_hucb", *arguments]
    subprocess.run(command, stdin=stdin, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def pipe(kind):
    for count in (10_000, 100_000):
        shop, log = Shop(kind).load(), []
        with tempfile.TemporaryDirectory() as folder:
            model, events = Path(folder, "model"), Path(folder, "events")
            shop.processor.save(model)
            shop.play(count, log=log)
            events.write_text("".join(json.dumps(event) + "\n" for event in log))
            with events.open() as stdin:
                seconds = _command_seconds("pipe", "--snapshot", model, stdin=stdin)
        yield f"A round in `pipe`, start-up included, {count:,} rounds", seconds / count * 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--policy", action="append")
    kinds = parser.parse_args().policy or ["fused", "hucb", "c3ucb"]
    print("| CPU µs | " + " | ".join(f"`{kind}`" for kind in kinds) + " |\n|" + "---|" * (len(kinds) + 1))
    for part in (rounds, graphs, pipe):
        for row in zip(*(list(part(kind)) for kind in kinds), strict=True):
            print(f"| {row[0][0]} | " + " | ".join(f"{cost:.0f}" for _, cost in row) + " |", flush=True)


if __name__ == "__main__":
    main()
