"""A long run with many faults, checked by the verifier: `python -m tests.kafka.soak [--rounds N] [--rate N]`.

Three workers with the default timeouts, on a broker of its own. A killed worker is started again at once.
Beside the rounds on the topics, sessions ask over HTTP and buy, and an experiment runs over all of them.
"""

import argparse
import random
import signal
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from tests.broker import Broker
from tests.kafka.deployment import Deployment, eventually
from tests.kafka.http_traffic import HttpTraffic, api
from tests.kafka.traffic import Traffic, graph
from tests.kafka.verifier import faults

PARTITIONS = 6
SETTINGS = {
    "policy.meta_paths": ["user>item>tag>item"],
    # Short memories, so that the state reaches its level early in the run.
    "feedback.window_seconds": 5,
    "feedback.decision_seconds": 60,
    "feedback.closed_seconds": 120,
    "worker.snapshot_seconds": 20,
    "worker.partitions": PARTITIONS,
    "worker.metrics_port": 0,
    "http.port": 0,
    "experiment": {
        "name": "soak",
        "goal": "purchase",
        "variants": [
            {"name": "best sellers", "share": 0.5, "policy": {"kind": "popularity"}},
            {"name": "ours", "share": 0.5},
        ],
    },
}
FREEZE_SECONDS = 15
# Rounds a second at most: each waits for the one before it.
HTTP_RATE = 100


class Soak:
    def __init__(self, broker, deployment):
        self.broker, self.deployment = broker, deployment
        self.workers = [deployment.start().ready() for _ in range(3)]
        self.random = random.Random(0)
        self.began = time.monotonic()
        self.recoveries = defaultdict(list)
        self.over_http = HttpTraffic(self.workers, HTTP_RATE)

    def kill(self):
        # Never the first, whose memory shows any leak.
        number = self.random.choice([1, 2])
        self.workers[number].kill()
        self.workers[number] = self.deployment.start()

    def freeze(self):
        worker = self.random.choice(self.workers)
        worker.signal(signal.SIGSTOP)
        time.sleep(FREEZE_SECONDS)
        worker.signal(signal.SIGCONT)

    def restart(self):
        self.broker.stop(gracefully=True)
        self.broker.start()

    def outage(self):
        self.broker.stop()
        time.sleep(60)
        self.broker.start()

    def inflict(self, fault, traffic):
        """Recovery lasts until a decision made after the fault has been read, for every request partition."""
        for worker in self.workers:
            worker.until(lambda worker=worker: worker.get("/ready")[0] == 200)
        sizes = [worker.metric("process_resident_memory_bytes") / 2**20 for worker in self.workers]
        at, first = time.monotonic(), traffic.answered
        traffic.watch()
        getattr(self, fault)()
        if fault in ("restart", "outage"):
            traffic.watch()  # from the broker's return
        eventually(lambda: len(traffic.resumed) == PARTITIONS, 600)
        self.recoveries[fault].append(max(traffic.resumed.values()))
        memory = ", ".join(f"{size:.0f}" for size in sizes)
        print(
            f"{at - self.began:4.0f} s, round {first:9,}, MiB {memory}: {fault}, "
            f"next decision after {self.recoveries[fault][-1]:.1f} s",
            flush=True,
        )

    def run(self, rounds, rate, plan):
        self.random.shuffle(plan)
        self.deployment.send("graph", graph())
        first = self.workers[0]
        first.until(lambda: api(first, "/v1/preview", {}).body.get("decision", {}).get("items"))
        with Traffic(self.deployment, rate, users=5000, candidates=25) as traffic, self.over_http:
            for number, fault in enumerate(plan, 1):
                self._await(traffic, rounds * number // (len(plan) + 1))
                self.inflict(fault, traffic)
            self._await(traffic, rounds)
        for worker in self.workers:
            worker.reaches("slates_learned_total", traffic.answered + len(self.over_http.answered))
            worker.until(lambda worker=worker: worker.metric("input_lag_offsets") == 0)
        variants = api(first, "/v1/status").body["experiment"]["variants"]
        print("In the experiment:", ", ".join(f"{each['users']:,} in {each['name']}" for each in variants))
        assert all(each["users"] for each in variants)
        for worker in self.workers:
            worker.stop()
        print(
            f"{traffic.answered:,} rounds, {traffic.clicked:,} clicks, {time.monotonic() - self.began:.0f} s"
        )
        for fault, times in self.recoveries.items():
            print(
                f"{len(times)} × {fault}: median {statistics.median(times):.1f} s, worst {max(times):.1f} s"
            )

    @staticmethod
    def _await(traffic, rounds):
        eventually(lambda: traffic.answered >= rounds, 3600)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=1_000_000, help="at least this many")
    parser.add_argument("--rate", type=int, default=2500, help="requests a second")
    parser.add_argument("--kills", type=int, default=30)
    parser.add_argument("--only-kills", action="store_true", help="no freeze, restart or outage")
    options = parser.parse_args()
    plan = ["kill"] * options.kills + ([] if options.only_kills else ["freeze"] * 3 + ["restart", "outage"])
    directory = Path(tempfile.mkdtemp(prefix="soak-"))
    print(f"Logs and topics are kept in {directory}")
    # As a broker has it by default: it adds to the time that a dead worker's transaction blocks readers.
    usual = {"transaction.abort.timed.out.transaction.cleanup.interval.ms": 10_000}
    with (
        Broker(directory, properties=usual) as broker,
        Deployment(broker.address, "soak", directory, SETTINGS) as deployment,
    ):
        soak = Soak(broker, deployment)
        soak.run(options.rounds, options.rate, plan)
        found = faults(deployment) | soak.over_http.faults(deployment)
    print(found or "Nothing lost, nothing doubled, and equal states.")
    sys.exit(bool(found))


if __name__ == "__main__":
    main()
