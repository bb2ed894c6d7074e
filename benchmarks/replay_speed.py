"""`replay` of a file beside Vowpal Wabbit's native driver on its text format, on Last.fm with 25 candidates.

python -m benchmarks.replay_speed --data DIR [--rounds N] [--growth]

Each side runs in this process, three times in turn, and its least time counts. Our time for the items and
one round is start-up, and is taken off. `--growth` instead runs the command on a log and on one ten times
as long, and gives time and peak memory.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
import tomllib
from collections.abc import Callable, Iterator
from pathlib import Path

from vowpalwabbit import Workspace

from benchmarks.vowpal import COMMON, Lines
from stream_hucb import Config
from stream_hucb.evaluation.replay import Log, replay
from stream_hucb.simulation.pools import PoolWorld
from stream_hucb.simulation.public_data import load_dataset
from stream_hucb.simulation.world import START

ROUND_MILLISECONDS = 10
SETTINGS = """
policy = { kind = "linucb", feature_dimensions = 10 }
feedback = { window_seconds = 60, closed_seconds = 60 }
"""
# A child starts with its parent's peak memory, so a small process of its own has to start it.
METER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(f"{used.ru_utime + used.ru_stime:.1f} | {used.ru_maxrss / 1024:.0f}")
"""


def uniform_rounds(world: PoolWorld, rounds: int) -> Iterator[tuple[str, list[str], int, float]]:
    """The user, the candidates, the place of the one that was shown, and its reward."""
    rng = random.Random(world.seed)
    for number in range(rounds):
        [request] = world.requests(number % world.rounds, number % world.rounds + 1)
        shown = rng.randrange(len(request.candidates))
        [reward] = world.rewards(number % world.rounds, [request.candidates[shown]])
        yield request.user_id, request.candidates, shown, reward


def write_ours(path: Path, world: PoolWorld, rounds: int, edges: bool = False) -> Path:
    with path.open("w") as file:
        graph = (change for change in world.graph() if edges or change.type == "node")
        file.writelines(f"{change.model_dump_json()}\n" for change in graph)
        for number, (user, candidates, shown, reward) in enumerate(uniform_rounds(world, rounds)):
            keys = {"request_id": f"r{number}", "timestamp": START + number * ROUND_MILLISECONDS}
            item, chance = candidates[shown], 1 / len(candidates)
            events = [
                {"type": "request", **keys, "user_id": user, "candidates": candidates},
                {"type": "impression", **keys, "items": [item], "probabilities": [chance]},
                *([{"type": "click", **keys, "item_id": item}] if reward else []),
            ]
            file.writelines(f"{json.dumps(event)}\n" for event in events)
    return path


def write_theirs(path: Path, lines: Lines, world: PoolWorld, rounds: int) -> Path:
    with path.open("w") as file:
        for user, candidates, shown, reward in uniform_rounds(world, rounds):
            file.write("\n".join(lines.lesson(user, candidates, shown, reward, 1 / len(candidates))) + "\n\n")
    return path


def run_vowpal(path: Path, rounds: int) -> None:
    workspace = Workspace(f"{COMMON} -q UA --epsilon 0.02 -d {path}")
    assert workspace.get_weighted_examples() == rounds
    workspace.finish()


def seconds(work: Callable[[], object]) -> tuple[float, float]:
    cpu, wall = time.process_time(), time.perf_counter()
    work()
    return time.process_time() - cpu, time.perf_counter() - wall


def compare(folder: Path, lines: Lines, world: PoolWorld, rounds: int) -> None:
    config = Config.model_validate(tomllib.loads(SETTINGS))
    ours, empty = (Log([write_ours(folder / f"{n}.jsonl", world, n)]) for n in (rounds, 1))
    theirs = write_theirs(folder / "log.vw", lines, world, rounds)
    sides = [lambda: replay(empty, config), lambda: replay(ours, config), lambda: run_vowpal(theirs, rounds)]
    runs = [[seconds(side) for side in sides] for _ in range(3)]
    print("| `replay` of a file, `linucb` | Ours, µs a round | Vowpal Wabbit's driver | Speed ratio |")
    print("|---|---|---|---|")
    for column, clock in enumerate(["CPU time", "wall time"]):
        start, own, peer = (min(run[side][column] for run in runs) * 1e6 / rounds for side in range(3))
        print(f"| {clock} | {own - start:.1f} | {peer:.1f} | {peer / (own - start):.2f}× |")


def growth(folder: Path, world: PoolWorld, rounds: int) -> None:
    (folder / "settings.toml").write_text(SETTINGS)
    print("| Rounds | CPU seconds | Peak MiB |\n|---|---|---|")
    for count in (1, rounds, 10 * rounds):
        log = write_ours(folder / "log.jsonl", world, count)
        command = [sys.executable, "-m", "stream_hucb", "replay", log, "-c", folder / "settings.toml"]
        used = subprocess.check_output([sys.executable, "-c", METER, *command], text=True)
        print(f"| {count:,} | {used.strip()} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--rounds", type=int, default=50_000)
    parser.add_argument("--growth", action="store_true")
    options = parser.parse_args()
    dataset = load_dataset("lastfm", options.data)
    world = PoolWorld(dataset, "uniform", 0)
    with tempfile.TemporaryDirectory() as folder:
        if options.growth:
            growth(Path(folder), world, options.rounds)
        else:
            compare(Path(folder), Lines(dataset, graph=False), world, options.rounds)


if __name__ == "__main__":
    main()
