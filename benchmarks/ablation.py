"""What each group of signals is worth to `fused`: its click rate without them, as a multiple of random's.

    python -m benchmarks.ablation --data DIR [--column NAME]... [--seeds N...]

A signal is left out by fixing its weight at zero. The worlds are those of `benchmarks.clicks`.
"""

import argparse
from pathlib import Path
from statistics import mean
from typing import NamedTuple

from benchmarks.clicks import COLUMNS, build_world
from stream_hucb.config import Config
from stream_hucb.policies.fused import Fused
from stream_hucb.policies.fused.effects import ATTRIBUTE, FEATURE, ITEM
from stream_hucb.policies.fused.signals import Signal
from stream_hucb.simulation.embedded import EmbeddedAgent, configure
from stream_hucb.simulation.loop import play

USUAL_COLUMNS = ("lastfm-uniform", "lastfm-popular", "yelp-uniform", "movielens-popular")


class Group(NamedTuple):
    signals: tuple[str, ...] = ()
    effect: int | None = None
    optimism: float = 1.0


GROUPS = {
    "nothing": Group(),
    "taste": Group(("share", "lift", "rare", "surprise", "echo")),
    "attributes": Group(("degree", "bare", "appeal", "niche"), ATTRIBUTE),
    "circles": Group(("circle clicks", "circle features", "circle share", "circle rare")),
    "co-clicks": Group(("co-clicks", "co-click rate", "echo")),
    "popularity": Group(("audience", "shows", "novelty", "rate"), ITEM),
    "repeats": Group(("skipped", "clicked", "affinity")),
    "features": Group(("feature clicks", "feature surprises", "circle features"), FEATURE),
    "optimism": Group(optimism=0.0),
}


class Ablated(Fused):
    without = Group()

    def priors(self) -> tuple[list[Signal], tuple[float, ...]]:
        signals, variances = super().priors()
        return (
            [
                signal._replace(spread=0.0) if signal.name in self.without.signals else signal
                for signal in signals
            ],
            tuple(0.0 if kind == self.without.effect else value for kind, value in enumerate(variances)),
        )


def lift(group: Group, column: str, data: Path, seed: int) -> float:
    Ablated.without = group
    world = build_world(COLUMNS[column], data, seed)
    settings = {
        "policy.kind": "custom",
        "policy.custom": f"{__name__}:Ablated",
        "policy.fused.optimism": group.optimism,
        "seed": seed,
    }
    agent = EmbeddedAgent(world, configure(world, Config(), settings))
    return float(play(world, agent).mean() / world.random_score())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="holds lastfm/, yelp/ and movielens/")
    parser.add_argument("--column", action="append", choices=COLUMNS, metavar="NAME")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    options = parser.parse_args()

    columns = options.column or USUAL_COLUMNS
    print(f"| Without | {' | '.join(columns)} |\n|---|{'---|' * len(columns)}")
    for name, group in GROUPS.items():
        lifts = (
            mean(lift(group, column, options.data, seed) for seed in options.seeds) for column in columns
        )
        print(f"| {name} | {' | '.join(f'{value:.2f}' for value in lifts)} |", flush=True)


if __name__ == "__main__":
    main()
