"""Click rate as a multiple of random's, beside Vowpal Wabbit and popularity. docs/clicks.md has the method.

    python -m benchmarks.clicks --data DIR [--policy NAME]... [--column NAME]... [--fresh]

Finished runs are kept in benchmarks/results/clicks and are not repeated; after changing a policy, pass
`--policy NAME --fresh`.
"""

import argparse
import json
import re
import sys
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import mean

from benchmarks.vowpal import PLAIN, WITH_GRAPH, Vowpal
from stream_hucb.config import Config
from stream_hucb.simulation.loop import Agent, play
from stream_hucb.simulation.pools import Pool, PoolWorld
from stream_hucb.simulation.public_data import load_dataset

RESULTS = Path(__file__).parent / "results" / "clicks"
POLICIES = ("fused", "hucb", "c3ucb", "vowpal", "popularity")
# In each column all of these play the first seed, the best two play the rest, and the better is reported.
VOWPAL_SETTINGS = (*(f"{WITH_GRAPH} -l {rate}" for rate in (0.5, 0.25, 0.125)), PLAIN, "-q UA --epsilon 0.02")


@dataclass(frozen=True)
class Column:
    dataset: str
    pool: Pool
    slots: int = 1
    features: bool = True
    useless_paths: int = 0
    policies: tuple[str, ...] = POLICIES


def _columns() -> dict[str, Column]:
    pools = [(name, pool) for name in ("lastfm", "yelp", "movielens") for pool in ("uniform", "popular")]
    variants = {
        "": {},
        "-slates": {"slots": 5},
        "-no-features": {"features": False, "policies": ("fused",)},
        "-useless-paths": {"useless_paths": 10, "policies": ("fused",)},
    }
    return {
        f"{name}-{pool}{suffix}": Column(name, pool, **options)
        for suffix, options in variants.items()
        for name, pool in pools
        if not suffix or (name != "movielens" and (suffix == "-no-features" or pool == "uniform"))
    }


COLUMNS = _columns()
_dataset = cache(load_dataset)


def build_world(column: Column, data: Path, seed: int) -> PoolWorld:
    dataset = _dataset(column.dataset, data).with_useless_paths(column.useless_paths, seed)
    return PoolWorld(
        dataset if column.features else dataset.without_features(), column.pool, seed, column.slots
    )


def build_agent(policy: str, settings: str, world: PoolWorld) -> Agent:
    if policy == "vowpal":
        return Vowpal(world.dataset, settings, world.seed)
    from stream_hucb.simulation.embedded import EmbeddedAgent, configure

    return EmbeddedAgent(world, configure(world, Config(), {"policy.kind": policy, "seed": world.seed}))


def measure(options: argparse.Namespace, column: str, policy: str, seeds: list[int]) -> list[float]:
    @cache
    def run(settings: str, seed: int) -> float:
        path = RESULTS / (re.sub(r"[^\w.]+", "-", f"{column} {policy} {settings} seed{seed}") + ".json")
        if options.fresh or not path.exists():
            started = time.process_time()
            world = build_world(COLUMNS[column], options.data, seed)
            lift = play(world, build_agent(policy, settings, world)).mean() / world.random_score()
            seconds = time.process_time() - started
            print(f"{path.stem}: {lift:.2f} in {seconds:.0f} s of CPU", file=sys.stderr)
            path.write_text(json.dumps({"lift": lift, "cpu_seconds": seconds}))
        return json.loads(path.read_text())["lift"]

    tried = VOWPAL_SETTINGS if policy == "vowpal" else [""]
    finalists = sorted(tried, key=lambda settings: run(settings, seeds[0]))[-2:]
    return max(([run(settings, seed) for seed in seeds] for settings in finalists), key=mean)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="holds lastfm/, yelp/ and movielens/")
    parser.add_argument("--policy", action="append", choices=POLICIES)
    parser.add_argument("--column", action="append", choices=COLUMNS, metavar="NAME", help="\n".join(COLUMNS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--fresh", action="store_true", help="run again what was kept")
    options = parser.parse_args()
    RESULTS.mkdir(parents=True, exist_ok=True)

    policies = options.policy or POLICIES
    print(f"| | {' | '.join(policies)} |\n|---|{'---|' * len(policies)}")
    for column in options.column or COLUMNS:
        cells = dict.fromkeys(policies, "")
        for policy in (policy for policy in policies if policy in COLUMNS[column].policies):
            lifts = measure(options, column, policy, options.seeds)
            cells[policy] = f"{mean(lifts):.2f} ({min(lifts):.2f}–{max(lifts):.2f})"
        print(f"| {column} | {' | '.join(cells.values())} |", flush=True)


if __name__ == "__main__":
    main()
