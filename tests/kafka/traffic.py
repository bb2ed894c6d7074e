"""Steady load from librdkafka: requests, then an impression and perhaps a click for each decision.

It writes in transactions, so offsets have gaps. That also makes every click punctual however the broker
behaves, since an impression cannot be read before its click has arrived.
"""

import json
import random
import threading
import time

from confluent_kafka import KafkaException, Producer

from tests.kafka.deployment import eventually, now

ITEMS, TAGS = 200, 5
MOST_UNANSWERED = 25_000
BAD = [("bad", b"")]


def graph():
    edge = {"type": "edge", "source_type": "item", "target_type": "tag"}
    return [edge | {"source_id": f"i{item}", "target_id": f"t{item % TAGS}"} for item in range(ITEMS)]


def request(name, user=0, **more):
    return {"request_id": name, "user_id": f"u{user}", "candidates": ["i0", "i1", "i2"], **more}


class Traffic:
    """Use it in a `with` block, which ends when every request has had its feedback."""

    def __init__(self, deployment, rate=200, users=50, candidates=10, feedback_to=None):
        self._deployment, self._rate, self._users = deployment, rate, users
        self._rounds = 10**9
        self._impressions, self._clicks = feedback_to or ("impressions", "clicks")
        self._random = random.Random(0)
        self._pools = [[f"i{n}" for n in self._random.sample(range(ITEMS), candidates)] for _ in range(500)]
        self._is_answered = bytearray()
        self.answered = self.clicked = 0
        self.watch()
        self.widen()
        self._stopped = False
        self._thread = threading.Thread(target=self._run, daemon=True)

    @property
    def asked(self):
        return len(self._is_answered)

    def watch(self):
        """Note in `resumed`, by request partition, how soon a decision made from now on is read."""
        self._watching_since, self.resumed = now() + 50, {}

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
                assert self.answered == self.asked
        finally:
            self._stopped = True

    def flows(self, rounds=100):
        """Wait until that many requests made from now on are answered."""
        start = self.asked
        eventually(lambda: self.asked >= start + rounds and all(self._is_answered[start : start + rounds]))

    def _run(self):
        consumer = self._deployment.consumer()
        consumer.assign(self._deployment.partitions("decisions"))
        began = time.monotonic()
        while not self._stopped and (self.asked < self._rounds or self.answered < self.asked):
            messages = consumer.consume(20_000, 0.05)
            records = [each for message in messages if not message.error() for each in self._react(message)]
            due = min(
                self._rounds, int((time.monotonic() - began) * self._rate), self.answered + MOST_UNANSWERED
            )
            records += [each for number in range(self.asked, due) for each in self._ask(number)]
            if records:
                self._send(records)
        consumer.close()

    def _ask(self, number):
        self._is_answered.append(False)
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
        if not name.startswith("r") or self._is_answered[number := int(name[1:])]:
            return
        self._is_answered[number] = True
        if message.timestamp()[1] > self._watching_since:
            self.resumed.setdefault(number % self.widths["requests"], (now() - self._watching_since) / 1000)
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
