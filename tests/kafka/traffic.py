"""Steady load from librdkafka: requests, then an impression and perhaps a click for each decision.

It writes in transactions, so offsets have gaps. That also makes every click punctual however the broker
behaves, since an impression cannot be read before its click has arrived.
"""

import json
import random
import threading
import time
from array import array

from confluent_kafka import KafkaException, Producer

from tests.kafka.deployment import eventually, now

ITEMS, TAGS = 200, 5
BAD = [("bad", b"")]


def graph():
    edge = {"type": "edge", "source_type": "item", "target_type": "tag"}
    return [edge | {"source_id": f"i{item}", "target_id": f"t{item % TAGS}"} for item in range(ITEMS)]


def request(name, user=0, **more):
    return {"request_id": name, "user_id": f"u{user}", "candidates": ["i0", "i1", "i2"], **more}


class Traffic:
    """Use it in a `with` block, which ends when every request has had its feedback."""

    def __init__(self, deployment, rate=200, rounds=10**9, users=50, candidates=10, feedback_to=None):
        self._deployment, self._rate, self._rounds, self._users = deployment, rate, rounds, users
        self._impressions, self._clicks = feedback_to or ("impressions", "clicks")
        self._random = random.Random(0)
        self._pools = [[f"i{n}" for n in self._random.sample(range(ITEMS), candidates)] for _ in range(500)]
        # By round: when its request was made, and when its decision was read.
        self.asked_at, self.answered_at = array("d"), array("d")
        self.answered = self.clicked = 0
        self.widen()
        self._stopped = False
        self._thread = threading.Thread(target=self._run, daemon=True)

    def widen(self):
        """Use the partitions that there are now."""
        roles = ("requests", self._impressions, self._clicks)
        self.widths = {role: len(self._deployment.partitions(role)) for role in roles}
        self._producer = None

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, failure, *_):
        self._rounds = 0
        try:
            if not failure:
                eventually(lambda: not self._thread.is_alive())
                assert self.answered == len(self.asked_at)
        finally:
            self._stopped = True

    def flows(self, rounds=100):
        """Wait until that many requests made from now on are answered."""
        start = len(self.asked_at)
        eventually(
            lambda: len(self.asked_at) >= start + rounds and all(self.answered_at[start : start + rounds])
        )

    def _run(self):
        consumer = self._deployment.consumer()
        consumer.assign(self._deployment.partitions("decisions"))
        began = time.monotonic()
        while not self._stopped and (len(self.asked_at) < self._rounds or self.answered < len(self.asked_at)):
            messages = consumer.consume(20_000, 0.05)
            records = [each for message in messages if not message.error() for each in self._react(message)]
            due = min(self._rounds, int((time.monotonic() - began) * self._rate), len(self.asked_at) + 5000)
            records += [each for number in range(len(self.asked_at), due) for each in self._ask(number)]
            if records:
                self._send(records)
        consumer.close()

    def _ask(self, number):
        self.asked_at.append(time.monotonic())
        self.answered_at.append(0)
        user, pool = self._random.randrange(self._users), self._random.choice(self._pools)
        yield (
            "requests",
            number,
            json.dumps(request(f"r{number}", user, candidates=pool, k=2, timestamp=now())),
            None,
        )
        if number % 97 == 0:
            yield self._random.choice(list(self.widths)), number, b"\xff not an event", BAD

    def _react(self, message):
        decision = json.loads(message.value())
        name = decision["request_id"]
        if not name.startswith("r") or self.answered_at[number := int(name[1:])]:
            return
        self.answered_at[number] = time.monotonic()
        self.answered += 1
        shared = {"request_id": name, "timestamp": now()}
        yield (
            self._impressions,
            number,
            json.dumps(shared | {"type": "impression", "items": decision["items"]}),
            None,
        )
        if liked := [
            item for item in decision["items"] if int(item[1:]) % TAGS == int(decision["user_id"][1:]) % TAGS
        ]:
            self.clicked += 1
            yield self._clicks, number // 3, json.dumps(shared | {"type": "click", "item_id": liked[0]}), None

    def _send(self, records):
        """When in doubt it sends again, as an application would."""
        while not self._stopped:
            try:
                widths = self.widths
                producer = self._producer or self._connect()
                producer.begin_transaction()
                for role, spread, value, headers in records:
                    topic = self._deployment.topic(role)
                    producer.produce(topic, value, partition=spread % widths[role], headers=headers)
                return producer.commit_transaction(120)
            except KafkaException:
                self._producer = None
        return None

    def _connect(self):
        options = {
            "transactional.id": f"{self._deployment.prefix}.traffic",
            "transaction.timeout.ms": 120_000,
        }
        producer = Producer(self._deployment.client | options)
        producer.init_transactions(120)
        self._producer = producer
        return producer
