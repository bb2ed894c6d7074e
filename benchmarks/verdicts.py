"""How often `replay` calls `random` worse on a default log of ten slots from the whole catalogue.

python -m benchmarks.verdicts [--logs 10] [--rounds 20000] [--data DIR]

Users read from the top and click their first like. They are made-up listeners, or with --data Last.fm's.
"""

import argparse
import tempfile
from collections.abc import Iterable
from math import comb
from pathlib import Path

import numpy as np

from stream_hucb import Config, Processor
from stream_hucb.evaluation.replay import Log, Result, replay
from stream_hucb.events import Event, Tick
from stream_hucb.simulation.dataset import Dataset
from stream_hucb.simulation.generated import generate_dataset
from stream_hucb.simulation.pools import PoolWorld
from stream_hucb.simulation.public_data import load_dataset
from stream_hucb.simulation.world import START, feedback

SLOTS = 10


def write_log(path: Path, world: PoolWorld, config: Config) -> float:
    """Log all that a processor reads and writes while it serves the world, a round a second.

    Returns what `random` would really have earned, choosing among the items that were eligible.
    """
    processor, dataset, worth = Processor(config), world.dataset, []
    liked = np.split(dataset.items[dataset.likes.indices], dataset.likes.indptr[1:-1])
    likes = {user: set(items) for user, items in zip(dataset.users, liked, strict=True)}
    with path.open("w") as file:

        def log(lines: list) -> list:
            file.writelines(f"{line.model_dump_json()}\n" for line in lines)
            for outcome in (line for line in lines if line.type == "outcome"):
                eligible, slots = outcome.candidates, len(outcome.items)
                others = len(set(eligible) - likes[outcome.user_id])
                worth.append(1 - comb(others, slots) / comb(len(eligible), slots))
            return lines

        def serve(events: Iterable[Event]) -> list:
            return log([line for event in events for line in (event, *processor.process([event]))])

        serve([*world.graph(START - 1000), Tick(timestamp=START - 1000)])
        for number in range(world.rounds):
            now = START + number * 1000
            [request] = world.requests(number, number + 1, now)
            items = serve([Tick(timestamp=now), request])[-1].items
            serve(feedback(request, items, world.rewards(number, items), now))
        log(processor.flush())
    return float(np.mean(worth))


def judge_random(
    dataset: Dataset, rounds: int, seed: int, changes: dict | None = None
) -> tuple[Result, float]:
    """What `replay` says of `random`, and the truth."""
    world = PoolWorld(dataset, "catalogue", seed, SLOTS, rounds)
    config = Config().changed(world.settings | {"seed": seed} | (changes or {}))
    with tempfile.TemporaryDirectory() as folder:
        truth = write_log(path := Path(folder, "log.jsonl"), world, config)
        return replay(Log([path]), config, {"random": config.changed({"policy.kind": "random"})}), truth


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=int, default=10)
    parser.add_argument("--rounds", type=int, default=20_000)
    parser.add_argument("--data", type=Path)
    options = parser.parse_args()
    dataset = load_dataset("lastfm", options.data) if options.data else generate_dataset(users=1000)
    print(
        "| Seed | Logged | `random` | Its ceiling | The interval's top | Verdict |\n|---|---|---|---|---|---|"
    )
    worse = 0
    for seed in range(options.logs):
        result, truth = judge_random(dataset, options.rounds, seed)
        [found] = result.findings
        ceiling, word = found.estimates["ceiling"].level, found.verdict.word
        figures = (
            f"{figure:.3f}" for figure in (result.logged.value.value, truth, ceiling.value, ceiling.high)
        )
        print(f"| {seed} | {' | '.join(figures)} | {word} |", flush=True)
        worse += word == "worse"
    print(f"\n`random` is called worse in {worse} of {options.logs} logs.")


if __name__ == "__main__":
    main()
