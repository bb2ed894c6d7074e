"""A real log through a real broker to two workers, beside the same events embedded; then `audit`.

    python -m benchmarks.streams_kafka --data DIR [--log NAME] [--asked N] [--rows N] [--broker HOST:PORT]

The earlier part is imported as interactions, with its dates moved so that it ends now. The latest part is
played in waves, at the time of day: many users each ask for ten items, and then all act. It fails if the
hit rates are more than 5% apart, or if a decision cannot be made again.
"""

import argparse
import subprocess
import sys
import tempfile
import uuid
from contextlib import ExitStack, closing
from itertools import batched
from pathlib import Path

import numpy as np
from confluent_kafka import ConsumerGroupTopicPartitions

from benchmarks.streams import LOGS, NextItem
from stream_hucb import Config, Processor
from stream_hucb.evaluation.backtest.acts import SLOTS
from stream_hucb.evaluation.backtest.protocol import next_items
from stream_hucb.evaluation.warming import unseen
from stream_hucb.events import Click, Edge, Impression, Interaction, Request, Tick
from stream_hucb.kafka.tools.publisher import Publisher, Requester
from stream_hucb.storage.entries import EdgeChanged
from tests.broker import Broker
from tests.kafka.deployment import PATIENCE, Deployment, eventually, now

WAVE, LOOK_AHEAD, IMPORTED_AT_ONCE, MOST_APART = 100, 500, 2000, 0.05


class OnKafka:
    def __init__(self, deployment, publisher, requester):
        self._deployment, self._publisher, self._requester = deployment, publisher, requester
        self.times = []

    def now(self):
        self.times.append(now())
        return self.times[-1]

    def ask(self, requests):
        return self._requester.ask(requests)

    def send(self, events):
        """Wait until the workers have taken the acts, as a person takes a moment between two pages."""
        self._publisher.send(events)
        self._publisher.flush()
        topic = self._deployment.topic("interactions")
        eventually(lambda: self._committed(topic) >= self._publisher.delivered[topic])

    def _committed(self, topic):
        group = ConsumerGroupTopicPartitions(self._deployment.topic("workers"))
        found = self._deployment.admin.list_consumer_group_offsets([group])[group.group_id].result()
        return sum(each.offset for each in found.topic_partitions if each.topic == topic)


class Embedded:
    """Its clock shows the `times` that the run on Kafka read."""

    def __init__(self, config, times):
        self._processor, self._times = Processor(config), iter(times)

    def now(self):
        time = next(self._times)
        self.send([Tick(timestamp=time)])
        return time

    def ask(self, requests):
        return [decision.items for decision in self._processor.process(requests)]

    def send(self, events):
        self._processor.process(events)


def waves(acts, rows):
    """Each wave has the next row of as many users as there are among the rows that come soon."""
    waiting = list(rows)
    while waiting:
        firsts = {}
        for row in waiting[:LOOK_AHEAD]:
            firsts.setdefault(acts[row].user_id, row)
        wave = list(firsts.values())[:WAVE]
        waiting = sorted(set(waiting) - set(wave))
        yield wave


def play(host, playback, start):
    """The hit rate of the rows from `start` on."""
    acts = list(playback.acts(0, len(playback)))

    def events(row, time):
        act = acts[row]
        for entry in playback.introduction(row, act.item_id):
            if type(entry) is EdgeChanged:
                tag = {"target_type": entry.target_type, "target_id": entry.target_id}
                yield Edge(source_type="item", source_id=act.item_id, timestamp=time, **tag)
        yield Interaction(user_id=act.user_id, item_id=act.item_id, timestamp=time)

    shift = host.now() - acts[start - 1].timestamp
    for rows in batched(range(start), IMPORTED_AT_ONCE, strict=False):
        host.send([event for row in rows for event in events(row, acts[row].timestamp + shift)])
    hits = 0
    for wave in waves(acts, range(start, len(acts))):
        time, feedback = host.now(), []
        keys = [{"request_id": str(row), "timestamp": time} for row in wave]
        slates = host.ask(
            [Request(user_id=acts[row].user_id, k=SLOTS, **key) for row, key in zip(wave, keys, strict=True)]
        )
        for row, key, slate in zip(wave, keys, slates, strict=True):
            feedback.append(Impression(user_id=acts[row].user_id, items=slate, **key))
            if acts[row].item_id in slate:
                hits += 1
                feedback.append(Click(item_id=acts[row].item_id, **key))
            feedback += events(row, time)
        host.send(feedback)
    return hits / (len(acts) - start)


def through_kafka(address, folder, log, start):
    """The hit rate, the times that the clock was read, each worker's decisions, and the run of `audit`."""
    settings = log.settings | {"worker.metrics_port": 0}
    with Deployment(address, f"streams-{uuid.uuid4().hex[:8]}", folder, settings) as deployment:
        workers, config = [deployment.start().ready() for _ in range(2)], deployment.config
        with Publisher(config) as publisher, closing(Requester(config, publisher, PATIENCE)) as requester:
            host = OnKafka(deployment, publisher, requester)
            rate = play(host, log.playback, start)
        shares = [int(worker.metric("decisions_total")) for worker in workers]
    audit = [sys.executable, "-m", "stream_hucb", "audit", "-c", Path(folder, f"{deployment.prefix}-0.toml")]
    return rate, host.times, shares, subprocess.run(audit, stdout=subprocess.PIPE, text=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="holds a folder for each log")
    parser.add_argument(
        "--log", choices=[name for name in LOGS if LOGS[name] is NextItem], default="yoochoose"
    )
    parser.add_argument("--asked", type=int, default=5000, help="how many of the latest rows are asked about")
    parser.add_argument("--rows", type=int, help="use only so many of the log's first rows")
    parser.add_argument("--broker", help="one to use, rather than starting one; its topics are left there")
    options = parser.parse_args()
    log = NextItem(options.data / options.log, options.rows)
    start, config = len(log.playback) - options.asked, Config().changed(log.settings)
    if start < 1:
        parser.error("--asked must be less than the number of rows")
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        address = options.broker or stack.enter_context(Broker(folder)).address
        on_kafka, times, shares, audit = through_kafka(address, folder, log, start)
    embedded = play(Embedded(config, times), log.playback, start)
    log.judged = np.arange(start, len(log.playback))
    one_by_one = log.hits(next_items(Processor(config), log.playback, log.judged, unseen(0))).mean()

    print(
        f"| The last {options.asked:,} events of {options.log} | Hit rate | Kafka's over it |\n|---|---|---|"
    )
    print(f"| Two workers, which made {shares[0]:,} and {shares[1]:,} decisions | {on_kafka:.3f} | |")
    print(f"| Embedded, the same events | {embedded:.3f} | {on_kafka / embedded:.3f} |")
    print(f"| Embedded, one by one at the log's own times | {one_by_one:.3f} | {on_kafka / one_by_one:.3f} |")
    print(f"\n{audit.stdout}", end="")
    sys.exit(audit.returncode or int(abs(on_kafka / embedded - 1) > MOST_APART))


if __name__ == "__main__":
    main()
