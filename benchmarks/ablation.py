"""What each signal is worth to `fused` on shuffled likes: the click rate without it, over random's.

    python -m benchmarks.ablation --data DIR [--column NAME]... [--without SIGNAL]... [--seeds N...]

The worlds are those of `benchmarks.clicks`. `benchmarks.streams --ablation` does the same on real logs.
"""

import argparse
from pathlib import Path
from statistics import mean

from benchmarks.clicks import COLUMNS, build_world
from stream_hucb.config import Config
from stream_hucb.policies.fused import Fused
from stream_hucb.policies.fused.signals import SIGNALS
from stream_hucb.simulation.embedded import EmbeddedAgent, configure
from stream_hucb.simulation.loop import play

USUAL_COLUMNS = ("lastfm-uniform", "lastfm-popular", "yelp-uniform", "movielens-popular")
# The learner needs the columns of `baseline`.
OPTIONAL_SIGNALS = [name for name in SIGNALS if name != "baseline"]


class Ablated(Fused):
    without = ""

    def signals(self):
        return {name: signal for name, signal in super().signals().items() if name != self.without}


def settings_without(signal):
    Ablated.without = signal
    return {"policy.kind": "custom", "policy.custom": f"{__name__}:Ablated"}


def lift(signal, column, data, seed):
    world = build_world(COLUMNS[column], data, seed)
    agent = EmbeddedAgent(world, configure(world, Config(), settings_without(signal) | {"seed": seed}))
    return float(play(world, agent).mean() / world.random_score())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="holds lastfm/, yelp/ and movielens/")
    parser.add_argument("--column", action="append", choices=COLUMNS, metavar="NAME")
    parser.add_argument("--without", action="append", choices=OPTIONAL_SIGNALS, metavar="SIGNAL")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    options = parser.parse_args()

    columns = options.column or USUAL_COLUMNS
    print(f"| Without | {' | '.join(columns)} |\n|---|{'---|' * len(columns)}")
    for signal in ["nothing", *(options.without or OPTIONAL_SIGNALS)]:
        lifts = (mean(lift(signal, each, options.data, seed) for seed in options.seeds) for each in columns)
        print(f"| {signal} | {' | '.join(f'{value:.2f}' for value in lifts)} |", flush=True)


if __name__ == "__main__":
    main()
