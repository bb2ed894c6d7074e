"""Rounds through a real broker, beside two plain loops; the latency tail; and what more workers would give.

    python -m benchmarks.kafka_speed --data DIR [--policy KIND] [--broker HOST:PORT] [--only PART]

A round is a request with 25 candidates on Last.fm, its decision, its impression, any click, and learning.
The broker, the simulated users and the contestant share the machine. CPU is the contestant's, read on Linux.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
from confluent_kafka import ConsumerGroupTopicPartitions

from benchmarks.kafka_load import Users, make_rounds
from benchmarks.speed import PEERS
from stream_hucb import Config
from stream_hucb.kafka.journal.records import read_journal
from stream_hucb.kafka.journal.replica import restore
from stream_hucb.simulation.pools import PoolWorld
from stream_hucb.simulation.public_data import load_dataset
from tests.broker import Broker
from tests.kafka.deployment import ROOT, Deployment, eventually

WARM_UP, ROUNDS, LATENCY_SECONDS, PARTITIONS = 3000, 36_000, 12, 4
STEADY_SECONDS = 120
TOPICS = ("requests", "impressions", "clicks", "graph", "decisions")


def cpu_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


class Contestant:
    def __init__(self, deployment, users, processes):
        self.deployment, self.users, self.processes = deployment, users, processes

    def _committed(self):
        group = ConsumerGroupTopicPartitions(self.deployment.topic("workers"))
        found = self.deployment.admin.list_consumer_group_offsets([group])[group.group_id].result()
        return sum(each.offset for each in found.topic_partitions if not each.topic.endswith(".graph"))

    def throughput(self, count, until_learned=True):
        """Rounds a second, and each process's CPU microseconds a round."""
        began, cpu = time.perf_counter(), sum(map(cpu_seconds, self.processes))
        self.users.play(count)
        eventually(lambda: self._committed() == self.users.played + self.users.feedback_sent)
        seconds = time.perf_counter() - began
        # The last windows must still close, at a cost in CPU.
        for worker in self.deployment.workers if until_learned else ():
            worker.reaches("slates_learned_total", self.users.played)
        used = (sum(map(cpu_seconds, self.processes)) - cpu) / len(self.processes)
        return count / seconds, used / count * 1e6


class Arena:
    def __init__(self, options, address, directory):
        self.options, self.address, self.directory = options, address, directory
        self.world = PoolWorld(load_dataset("lastfm", options.data), "uniform")
        self._rounds = {}

    @contextmanager
    def enter(self, name, form="avro", candidates=25, workers=1, changes=None):
        settings = self.world.settings | {"policy.kind": self.options.policy, "kafka.format": form}
        settings |= {"feedback.window_seconds": self.options.window, "worker.metrics_port": 0}
        settings |= changes or {}
        if (form, candidates) not in self._rounds:
            self._rounds[form, candidates] = make_rounds(self.world, form, candidates)
        prefix = f"speed-{uuid.uuid4().hex[:8]}"
        with Deployment(self.address, prefix, self.directory, settings) as deployment, ExitStack() as stack:
            deployment.create(**dict.fromkeys(TOPICS, PARTITIONS))
            users = Users(deployment, self.world, form, self._rounds[form, candidates])
            stack.callback(users.consumer.close)
            if name == "worker":
                users.send_graph(self.world.graph())
                processes = [each.ready().process for each in [deployment.start() for _ in range(workers)]]
            else:
                peer = [name, self.address, prefix, form, str(self.options.data), self.options.policy]
                processes = [
                    subprocess.Popen([sys.executable, "-m", "benchmarks.kafka_peers", *peer], cwd=ROOT)
                ]
                stack.callback(processes[0].wait)
                stack.callback(processes[0].kill)
            contestant = Contestant(deployment, users, processes)
            contestant.throughput(WARM_UP, settings["feedback.window_seconds"] < 60)
            yield contestant


def row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def table(*headings):
    print()
    row(*headings)
    row(*["---"] * len(headings))


def throughput(arena, form):
    found = {}
    for name in ("worker", "vowpal", "forward"):
        with arena.enter(name, form) as contestant:
            found[name] = contestant.throughput(ROUNDS // 2 if name == "vowpal" else ROUNDS)
    rate, cpu = found["worker"]
    peers = [("vowpal", "Vowpal Wabbit, at least once", 3.5), ("forward", "forwarding, exactly once", 0.5)]
    for name, label, target in peers:
        peer_rate, peer_cpu = found[name]
        ours, theirs = f"{rate:,.0f} ({cpu:.0f} µs CPU)", f"{peer_rate:,.0f} ({peer_cpu:.0f} µs CPU)"
        ratio = f"{rate / peer_rate:.2f}× ({peer_cpu / cpu:.2f}× by CPU)"
        row(f"Rounds a second, {form}", label, ours, theirs, ratio, f"{target}×")
    return rate


def steady(arena):
    """With default settings, once rounds are opened, learned and forgotten at the same rate."""
    defaults, rates = Config().feedback, []
    with arena.enter("worker", changes={"feedback.window_seconds": defaults.window_seconds}) as contestant:
        began = time.monotonic()
        while (elapsed := time.monotonic() - began) < defaults.decision_seconds + STEADY_SECONDS:
            rates.append((elapsed, *contestant.throughput(3 * ROUNDS, until_learned=False)))
            print("{:.0f} s: {:,.0f} a second, {:.0f} µs CPU".format(*rates[-1]), file=sys.stderr)
        [worker] = contestant.deployment.workers
        assert worker.metric("decisions_evicted_total") == 0
        held = f"{worker.metric('open_windows'):,.0f} open"
        held += f", {worker.metric('process_resident_memory_bytes') / 2**30:.1f} GiB"
    rate = statistics.harmonic_mean(rate for elapsed, rate, _ in rates if elapsed > defaults.decision_seconds)
    with arena.enter("vowpal") as contestant:
        peer = contestant.throughput(ROUNDS)[0]
    what = f"Rounds a second, default settings ({held})"
    row(what, "Vowpal Wabbit, at least once", f"{rate:,.0f}", f"{peer:,.0f}", f"{rate / peer:.2f}×", "3.5×")


def latency(arena, rate):
    count = min(int(rate * LATENCY_SECONDS), arena.world.rounds - WARM_UP - 100)
    lone, loaded = {}, {}
    for name, snapshot_seconds in (("worker", 4), ("forward", 4), ("worker", 300)):
        with arena.enter(name, changes={"worker.snapshot_seconds": snapshot_seconds}) as contestant:
            lone[name] = np.median(contestant.users.play(30, rate=7)) * 1000
            latencies = contestant.users.play(count, rate, edge_rate=100)
            loaded[name, snapshot_seconds] = np.percentile(latencies, [50, 99]) * 1000
    peer = loaded["forward", 4]
    for label, own in (("a snapshot every 4 s", loaded["worker", 4]), ("no snapshot", loaded["worker", 300])):
        ours, theirs = (f"{p99:.0f} ms (median {p50:.0f})" for p50, p99 in (own, peer))
        what = f"Request to decision at {rate:,.0f} a second, p99, with 100 edges a second and {label}"
        row(what, "forwarding", ours, theirs, f"{own[1] / peer[1]:.2f}×", "at most 2×")
    ours, theirs = (f"{each:.0f} ms" for each in lone.values())
    row("A lone request, median", "forwarding", ours, theirs, f"{lone['worker'] / lone['forward']:.2f}×", "")


def repeated_microseconds(config, rounds):
    """CPU a round to fetch and apply the journal, which every worker does."""
    replica = restore(config, oldest=True)
    replica.processor.warm_up()
    began = None
    for batch in read_journal(config, 0):
        if began is None and replica.processor.counts["slates"] >= WARM_UP:
            began = time.process_time()
        replica.apply(batch)
    return (time.process_time() - began) / rounds * 1e6


def scale_out(arena):
    count, measured = ROUNDS // 2, {}
    for workers in (1, 2):
        with arena.enter("worker", candidates=100, workers=workers) as contestant:
            measured[workers] = contestant.throughput(count)
        if workers == 1:
            repeated = repeated_microseconds(contestant.deployment.config, count)
    whole = measured[1][1]
    table("Workers, 100 candidates", "Projected CPU a round, each", "Projected rounds a second", "Measured")
    for workers in (1, 2, 4, 16):
        each = repeated + (whole - repeated) / workers
        rate, cpu = measured.get(workers, (0, 0))
        row(
            str(workers),
            f"{each:.0f} µs",
            f"{1e6 / each:,.0f}",
            f"{cpu:.0f} µs; {rate:,.0f} a second" if cpu else "",
        )
    row("The ceiling", f"{repeated:.0f} µs", f"{1e6 / repeated:,.0f}", "")
    print(f"\nEvery worker repeats {repeated / whole:.0%} of a round (target: at most 20%).")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--policy", choices=list(PEERS), default=Config().policy.kind)
    parser.add_argument("--broker", help="one to use, rather than starting one; its topics are left there")
    parser.add_argument(
        "--only", choices=["avro", "json", "scale", "steady"], help="avro includes the latency"
    )
    parser.add_argument(
        "--window", type=float, default=1, help="seconds; with the default 600, a short run learns nothing"
    )
    options = parser.parse_args()
    options.data = options.data.resolve()
    with tempfile.TemporaryDirectory() as directory, ExitStack() as stack:
        address = options.broker or stack.enter_context(Broker(directory, quick=False)).address
        arena = Arena(options, address, directory)
        with arena.enter("forward") as contestant:
            contestant.throughput(ROUNDS)  # or the first contestant would meet a cold JVM
        if options.only != "scale":
            table(f"What ({options.policy})", "Beside", "Ours", "The peer", "Ratio", "Target")
        if options.only in (None, "json"):
            throughput(arena, "json")
        if options.only in (None, "avro"):
            latency(arena, throughput(arena, "avro") / 2)
        if options.only in (None, "steady"):
            steady(arena)
        if options.only in (None, "scale"):
            scale_out(arena)


if __name__ == "__main__":
    main()
