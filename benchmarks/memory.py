"""What open rounds cost in memory, what saving adds, and whether heavy traffic loses probabilities.

python -m benchmarks.memory [--rounds N] [--seconds N] [candidates] [catalogue] [traffic] [huge]

Settings are the defaults, and every id is a UUID. Rounds are decided and shown, for a fixed set of users.
Memory is the resident size that Linux reports, and each part runs in a process of its own. `huge` is run
only when it is named: it needs about 6 GiB of memory and as much disk.
"""

import argparse
import multiprocessing
import random
import tempfile
import time
import uuid
from pathlib import Path

from stream_hucb import Processor, parse_event

START = 1_800_000_000_000
RATE, ITEMS, BATCH = 2500, 10_000, 250


def resident(field="VmRSS"):
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(field))


class Traffic:
    def __init__(self, users=None):
        self.random, self.played = random.Random(0), 0
        self.items = [self.new_id() for _ in range(ITEMS)]
        self.users = users and [self.new_id() for _ in range(users)]
        self.processor = Processor()
        self.processor.warm_up()
        self.send([{"type": "node", "node_type": "item", "node_id": item} for item in self.items])
        self.send([{"type": "tick"}])

    def new_id(self):
        return str(uuid.UUID(int=self.random.getrandbits(128), version=4))

    def send(self, events, delay_ms=0):
        """The events are spread over the time that their rounds take."""
        return self.processor.process(
            parse_event({"timestamp": START + (self.played + place) * 1000 // RATE + delay_ms} | event)
            for place, event in enumerate(events)
        )

    def play(self, rounds, fields):
        """Returns how many outcomes came, and how many of them had no probabilities or no user."""
        outcomes = lost = 0
        for _ in range(rounds // BATCH):
            users = self.random.choices(self.users, k=BATCH) if self.users else None
            decisions = self.send(
                {"type": "request", "request_id": self.new_id(), "user_id": user, **fields(self)}
                for user in users or [self.new_id() for _ in range(BATCH)]
            )
            shown = [{"type": "impression", "request_id": d.request_id, "items": d.items} for d in decisions]
            self.send(shown, delay_ms=300)
            self.played += BATCH
            for outcome in self.send([{"type": "tick"}] * (self.played % RATE == 0)):
                outcomes += 1
                lost += outcome.probabilities is None or outcome.user_id is None
        return outcomes, lost


def candidates(traffic):
    return {"candidates": traffic.random.sample(traffic.items, 25)}


def catalogue(_):
    return {"k": 10}


def save(traffic, path):
    Path("/proc/self/clear_refs").write_text("5")  # the peak starts again from now
    before, began = resident(), time.process_time()
    traffic.processor.save(path)
    print(
        f"  saved {path.stat().st_size / 2**20:,.0f} MiB in {time.process_time() - began:.1f} s, with a peak "
        f"of {resident('VmHWM') / before:.2f}× the process's {before / 2**20:,.0f} MiB"
    )


def open_rounds(fields, rounds):
    traffic = Traffic(users=1000)
    traffic.play(4 * RATE, fields)  # what does not grow with the rounds is not theirs
    before, open_before = resident(), traffic.processor.open_windows
    traffic.play(rounds, fields)
    opened = traffic.processor.open_windows - open_before
    print(
        f"{fields.__name__}: {(resident() - before) / opened:,.0f} bytes for each of {opened:,} open rounds"
    )
    with tempfile.TemporaryDirectory() as folder:
        save(traffic, Path(folder, "model"))


def steady_traffic(seconds):
    traffic = Traffic(users=10_000)
    before = resident()
    outcomes, lost = traffic.play(seconds * RATE, candidates)
    processor = traffic.processor
    print(
        f"traffic: {RATE:,} rounds a second for {seconds:,} s gave {outcomes:,} outcomes, {lost:,} of them "
        f"with no probabilities or user; {processor.counts['evicted_decisions']:,} decisions were evicted\n"
        f"  {(resident() - before) / processor.open_windows:,.0f} bytes for each open round, counting the "
        "closed rounds and ids that are still held, and what was learned"
    )


def huge(gibibytes):
    """Requests with a long context make a large state quickly."""
    traffic, context = Traffic(), random.Random(1)
    before = resident()
    while resident() - before < gibibytes * 2**30:
        traffic.play(
            BATCH,
            lambda _: {
                "candidates": traffic.items[:25],
                "context": {f"field{number}": context.randbytes(100).hex() for number in range(100)},
            },
        )
    expected, open_windows = traffic.processor.digest(), traffic.processor.open_windows
    print(f"huge: {open_windows:,} open rounds take {(resident() - before) / 2**30:.2f} GiB")
    with tempfile.TemporaryDirectory() as folder:
        save(traffic, Path(folder, "model"))
        traffic.processor = None
        Path("/proc/self/clear_refs").write_text("5")
        same = Processor.load(Path(folder, "model")).digest() == expected
    print(f"  loaded, with a peak of {resident('VmHWM') / 2**30:.2f} GiB; the state is the same: {same}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", choices=["candidates", "catalogue", "traffic", "huge"])
    parser.add_argument("--rounds", type=int, default=1_200_000, help="open at once; a quarter for catalogue")
    parser.add_argument("--seconds", type=int, default=3600, help="of traffic")
    parser.add_argument("--gibibytes", type=float, default=4.5, help="of the huge state")
    options = parser.parse_args()
    parts = {
        "candidates": (open_rounds, candidates, options.rounds),
        "catalogue": (open_rounds, catalogue, options.rounds // 4),
        "traffic": (steady_traffic, options.seconds),
        "huge": (huge, options.gibibytes),
    }
    for name in options.parts or ["candidates", "catalogue", "traffic"]:
        process = multiprocessing.get_context("spawn").Process(target=parts[name][0], args=parts[name][1:])
        process.start()
        process.join()
        if process.exitcode:
            raise SystemExit(f"{name} failed")


if __name__ == "__main__":
    main()
