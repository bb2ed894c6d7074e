"""`replay --mode online` on a uniform Last.fm log, beside the same policy's closed loop over as many rounds.

python -m benchmarks.online_agreement --data DIR
"""

import argparse
import tempfile
from pathlib import Path
from statistics import mean

from benchmarks.replay_speed import ROUND_MILLISECONDS, write_ours
from stream_hucb import Config
from stream_hucb.evaluation.replay import Log, replay
from stream_hucb.evaluation.simulation.dataset import Dataset
from stream_hucb.evaluation.simulation.embedded import EmbeddedAgent, configure
from stream_hucb.evaluation.simulation.loop import play
from stream_hucb.evaluation.simulation.pools import PoolWorld
from stream_hucb.evaluation.simulation.public_data import load_dataset

KINDS = ["popularity", "linucb", "hucb", "c3ucb", "fused"]
CANDIDATES = 25
RUNS = 8


def closed_loop(dataset: Dataset, kind: str, rounds: int, seed: int) -> float:
    world = PoolWorld(dataset, "uniform", seed, rounds=rounds)
    config = configure(world, Config(), {"policy.kind": kind})
    return float(play(world, EmbeddedAgent(world, config)).mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    dataset = load_dataset("lastfm", parser.parse_args().data)
    logged = PoolWorld(dataset, "uniform", 0)
    # The closed loop's feedback waits for half a batch on average; one logged round in 25 is accepted.
    delay = logged.feedback_every / 2 * CANDIDATES * ROUND_MILLISECONDS / 1000
    config = Config().changed(logged.settings | {"feedback.window_seconds": delay})
    with tempfile.TemporaryDirectory() as folder:
        log = Log([write_ours(Path(folder, "log.jsonl"), logged, logged.rounds, edges=True)])
        result = replay(
            log, config, {kind: config.changed({"policy.kind": kind}) for kind in KINDS}, "online"
        )
    print("| Policy | Accepted rounds | Online replay | Its interval | Closed loop, mean (range) |")
    print("|---|---|---|---|---|")
    for finding in result.findings:
        accepted = round(finding.effective_sample_size)
        value, low, high = finding.estimates["replay"].level
        live = [closed_loop(dataset, finding.policy, accepted, seed) for seed in range(1, RUNS + 1)]
        runs = f"{mean(live):.3f} ({min(live):.3f} to {max(live):.3f})"
        print(f"| `{finding.policy}` | {accepted:,} | {value:.3f} | {low:.3f} to {high:.3f} | {runs} |")


if __name__ == "__main__":
    main()
