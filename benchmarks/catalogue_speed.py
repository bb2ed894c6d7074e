"""A large catalogue and a long history, beside implicit's ALS with 64 factors on one core.

    python -m benchmarks.catalogue_speed [size] [warm] [recommend] [--items N] [--acts N] [--size-acts N]

The history is made up: there is a user for every 20 acts, and each keeps mostly to one of 200 tastes.
All times are CPU time.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.stream_peers import fitted_als
from benchmarks.synthetic import START, skewed
from stream_hucb import Config, Processor, parse_event
from stream_hucb.evaluation.playback import Playback
from stream_hucb.evaluation.warming import unseen

ACTS_A_USER, ACTS_A_VISIT, TASTES, SPAN_MS = 20, 4, 200, 90 * 86_400_000
REQUESTS, TURNS, ACTS_AT_ONCE = 300, 10, 200_000
_RESTORE = """
import sys, time
from stream_hucb import Processor
began = time.process_time()
Processor.load(sys.argv[1])
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(time.process_time() - began, int(peak.split()[1]) / 2**20)
"""


def history(acts, items, start=0, stop=None):
    """Rows `start` to `stop` of a history of `acts`, with numbers for ids. Every item is in it."""
    rows, rng = np.arange(start, stop or acts), np.random.default_rng(start)
    visits = rng.integers(max(acts // ACTS_A_USER, 1), size=len(rows) // ACTS_A_VISIT + 1)
    users = visits.repeat(ACTS_A_VISIT)[: len(rows)]
    to_taste = skewed(rng, items // TASTES, len(rows)) * TASTES + users % TASTES
    chosen = np.where(rng.random(len(rows)) < 0.7, to_taste, skewed(rng, items, len(rows)))
    chosen = np.where(rows < items, rows, chosen)
    return pl.DataFrame({"user_id": users, "item_id": chosen, "timestamp": START + rows * (SPAN_MS // acts)})


def row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def children_cpu():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


@cache
def warmed(folder, acts, items):
    """The snapshot that the command makes from a CSV file, and its seconds from start to exit."""
    table, snapshot = Path(folder, "history.csv"), Path(folder, "warm.snapshot")
    for count in (min(acts, 500), acts):  # the first run compiles
        history(acts, items, stop=count).write_csv(table)
        command, began = [sys.executable, "-m", "stream_hucb", "warm", table], children_cpu()
        subprocess.run([*command, "--snapshot", snapshot], check=True, stdout=subprocess.DEVNULL)
    return snapshot, children_cpu() - began


@cache
def fitted(acts, items):
    """The model, its matrix, and the seconds that it took to make both from arrays."""
    import implicit  # noqa: F401

    users, chosen, _ = history(acts, items).to_numpy().T
    began = time.process_time()
    model, had = fitted_als(users, chosen, (users.max() + 1, items), factors=64)
    return model, had, time.process_time() - began


def warm(options, folder):
    ours, theirs = warmed(folder, options.acts, options.items)[1], fitted(options.acts, options.items)[2]
    what = f"`warm` on {options.acts:,} interactions, beside `fit`"
    row(what, f"{ours:.1f} s", f"{theirs:.1f} s", f"{theirs / ours:.2f}×")


def recommend(options, folder):
    """Ours is the whole request, from a dictionary to its decision, kept for feedback."""
    processor = Processor.load(warmed(folder, options.acts, options.items)[0])
    processor.warm_up()
    model, had, _ = fitted(options.acts, options.items)
    now, rng = START + SPAN_MS, np.random.default_rng(1)
    processor.process([parse_event({"type": "tick", "timestamp": now})])
    ours = theirs = 0.0
    for turn in range(TURNS):
        users = rng.choice(np.flatnonzero(np.diff(had.indptr)), REQUESTS).tolist()
        own_rows, began = [had[user] for user in users], time.process_time()
        for number, user in enumerate(users):
            fields = {"request_id": f"{turn}-{number}", "user_id": str(user), "timestamp": now, "k": 10}
            [decision] = processor.process([parse_event({"type": "request"} | fields)])
        between = time.process_time()
        for user, own in zip(users, own_rows, strict=True):
            model.recommend(user, own, N=10)
        ours, theirs = ours + between - began, theirs + time.process_time() - between
        assert len(decision.items) == 10
    each = [f"{seconds / TURNS / REQUESTS * 1e6:,.0f} µs" for seconds in (ours, theirs)]
    row(f"Ten from {options.items:,} items, beside `recommend`", *each, f"{theirs / ours:.1f}×")


def size(options, folder):
    """Run it first: the peak is the process's."""
    acts, processor, began = options.size_acts, Processor(Config()), time.process_time()
    absent = pl.lit(None, pl.String)
    for start in range(0, acts, ACTS_AT_ONCE):
        frame = history(acts, options.items, start, min(start + ACTS_AT_ONCE, acts)).with_columns(
            pl.col("user_id", "item_id").cast(pl.String),
            session_id=absent,
            kind=pl.lit("view"),
            value=1.0,
            event_id=absent,
        )
        Playback(frame).teach(processor, frame.height, unseen(0))
    learning, path = time.process_time() - began, Path(folder, "size.snapshot")
    processor.save(path)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    what = f"{processor.graph.users.live_count:,} users, {options.items:,} items, {acts:,} interactions"
    row(f"{what}: learning, and the peak with saving", f"{learning:.0f} s, {peak:.2f} GiB", "", "")
    seconds, peak = map(float, subprocess.check_output([sys.executable, "-c", _RESTORE, path]).split())
    what = f"Restoring those {path.stat().st_size / 2**20:,.0f} MiB in a new process"
    row(what, f"{seconds:.1f} s, {peak:.2f} GiB", "", "")


def main():
    parts = {part.__name__: part for part in (size, warm, recommend)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", choices=parts)
    parser.add_argument("--items", type=int, default=100_000)
    parser.add_argument("--acts", type=int, default=1_000_000, help="for warm and recommend")
    parser.add_argument("--size-acts", type=int, default=20_000_000, help="for size")
    options = parser.parse_args()
    print("| What | Ours | ALS | Our speed over its speed |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for name in options.parts or parts:
            parts[name](options, folder)


if __name__ == "__main__":
    main()
