"""Large catalogues, a million users, and start-up.

python -m benchmarks.scale [--policy KIND] [catalogue] [users] [start]
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.synthetic import START, Shop
from stream_hucb import Config

_LOAD = """
import sys, time
from stream_hucb import Processor
began = time.perf_counter()
Processor.load(sys.argv[1])
print(time.perf_counter() - began)
"""


def peak_gib():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def users(kind):
    """Run it first: the peak is the process's."""
    shop = Shop(kind, users=10**6, items=10**5, friendships=2_500_000, histories=2_000_000)
    began = time.process_time()
    shop.load()
    print(f"| 1M users, 100,000 items, 5M edges: loading the graph | {time.process_time() - began:.0f} s |")
    for start in range(0, shop.users, 1000):
        requests = shop.requests(1000, 10)
        for user, request in enumerate(requests, start):
            request["user_id"] = f"u{user}"
        shop.timed(shop.feedback(shop.timed(requests)[0]))
    print(f"| Peak memory, once every user has played a round | {peak_gib():.2f} GiB |")
    print(f"| A round with 25 candidates | {sum(shop.play(20_000)):.0f} µs |")
    with tempfile.TemporaryDirectory() as folder:
        path, began = Path(folder, "model"), time.perf_counter()
        shop.processor.save(path)
        size = path.stat().st_size / 2**20
        print(f"| Saving | {time.perf_counter() - began:.1f} s, {size:.0f} MiB, peak {peak_gib():.2f} GiB |")
        seconds = float(subprocess.check_output([sys.executable, "-c", _LOAD, path]))
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20
    print(f"| Restoring, in a new process | {seconds:.1f} s, peak {peak:.2f} GiB |")


def catalogue(kind):
    shops = [Shop(kind, items=items).load() for items in (10**4, 10**6)]
    for shop in shops:
        shop.play(10_000, None)
    turns = [[shop.play(500, None)[0] for shop in shops] for _ in range(10)]
    small, large = (sum(costs) / len(turns) for costs in zip(*turns, strict=True))
    print(f"| Whole catalogue: 10,000, 1M items | {small:.0f} µs, {large:.0f} µs: {large / small:.2f}× |")


def start(kind):
    def best(arguments, text=""):
        def once():
            began = time.perf_counter()
            command = [sys.executable, "-m", "stream_hucb", *arguments]
            subprocess.run(command, input=text, text=True, check=True, capture_output=True)
            return time.perf_counter() - began

        return min(once() for _ in range(5))

    print(f"| `--help` | {best(['--help']):.2f} s |")
    request = json.dumps({"type": "request", "request_id": 1, "timestamp": START, "candidates": [1, 2]})
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "c.toml").write_text(f'policy.kind = "{kind}"')
        seconds = best(["pipe", "-c", f"{folder}/c.toml"], request)
    print(f"| `pipe`, from start to exit with one decision | {seconds:.2f} s |")


def main():
    parts = {part.__name__: part for part in (users, catalogue, start)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="|".join(parts))
    parser.add_argument("--policy", default=Config().policy.kind)
    arguments = parser.parse_args()
    print("| What | Measured |\n|---|---|")
    for name in arguments.parts or parts:
        parts[name](arguments.policy)


if __name__ == "__main__":
    main()
