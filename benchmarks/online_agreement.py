"""`replay --mode online` on uniform Last.fm logs, beside the same policy's closed loop over as many rounds.

python -m benchmarks.online_agreement --data DIR
"""

import argparse
import tempfile
from pathlib import Path
from statistics import mean

from benchmarks.replay_speed import ROUND_MILLISECONDS, write_ours
from stream_hucb import Config
from stream_hucb.evaluation.replay import Log, replay
from stream_hucb.evaluation.replay.results import PolicyResult
from stream_hucb.simulation.dataset import Dataset
from stream_hucb.simulation.embedded import EmbeddedAgent, configure
from stream_hucb.simulation.loop import play
from stream_hucb.simulation.pools import PoolWorld
from stream_hucb.simulation.public_data import load_dataset

KINDS = ["popularity", "linucb", "hucb", "c3ucb", "fused"]
CANDIDATES = 25
RUNS = 8


def closed_loop(dataset: Dataset, kind: str, rounds: int, seed: int) -> float:
    world = PoolWorld(dataset, "uniform", seed, rounds=rounds)
    config = configure(world, Config(), {"policy.kind": kind, "seed": seed})
    return float(play(world, EmbeddedAgent(world, config)).mean())


def replayed(dataset: Dataset, seed: int) -> list[PolicyResult]:
    logged = PoolWorld(dataset, "uniform", seed)
    # The closed loop's feedback waits for half a batch on average; one logged round in 25 is accepted.
    delay = logged.feedback_every / 2 * CANDIDATES * ROUND_MILLISECONDS / 1000
    config = Config().changed(logged.settings | {"feedback.window_seconds": delay, "seed": seed})
    policies = {kind: config.changed({"policy.kind": kind}) for kind in KINDS}
    with tempfile.TemporaryDirectory() as folder:
        log = Log([write_ours(Path(folder, "log.jsonl"), logged, logged.rounds, edges=True)])
        return replay(log, config, policies, "online").findings


def spread(values: list[float]) -> str:
    return f"{mean(values):.3f} ({min(values):.3f} to {max(values):.3f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    dataset = load_dataset("lastfm", parser.parse_args().data)
    print("| Policy | Online replay | Its interval | Closed loop | Intervals that hold that mean |")
    print("|---|---|---|---|---|")
    for findings in zip(*(replayed(dataset, seed) for seed in range(RUNS)), strict=True):
        kind, accepted = findings[0].policy, round(mean(each.effective_sample_size for each in findings))
        levels = [each.estimates["replay"].level for each in findings]
        live = [closed_loop(dataset, kind, accepted, seed) for seed in range(RUNS, 2 * RUNS)]
        width = mean(high - low for _, low, high in levels) / 2
        held = sum(low <= mean(live) <= high for _, low, high in levels)
        online = spread([value for value, _, _ in levels])
        print(f"| `{kind}` | {online} | ±{width:.3f} | {spread(live)} | {held} of {RUNS} |")


if __name__ == "__main__":
    main()
