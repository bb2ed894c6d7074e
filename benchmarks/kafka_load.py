"""Last.fm's users on the other side of a broker, played through librdkafka so that they take little CPU."""

import time
from typing import NamedTuple

import numpy as np
from confluent_kafka import Producer

from benchmarks.kafka_peers import decode, encode
from stream_hucb.simulation.pools import POOL_SIZE
from stream_hucb.simulation.world import START, feedback

MOST_UNANSWERED = 10_000
# The rounds are played in a circle, and each gets its number in place of this.
ANY_ID = "#" * 9
# Unkeyed and lingering for 5 ms, as by default: a request for every record would be all that the broker did.
PRODUCER = {"linger.ms": 5, "socket.nagle.disable": True, "queue.buffering.max.messages": 10**6}


class Round(NamedTuple):
    value: bytes
    likes: set[str]


def make_rounds(world, form, candidates=POOL_SIZE):
    """Larger pools are filled with the candidates of the rounds that follow."""
    requests, rounds = world.requests(0, world.rounds), []
    for number, request in enumerate(requests):
        following = requests[number : number + 2 * candidates // POOL_SIZE - 1]
        pool = list(dict.fromkeys(item for each in following for item in each.candidates))[:candidates]
        likes = {item for item in pool if world.rewards(number, [item])[0]}
        rounds.append(Round(encode(form, dict(request) | {"request_id": ANY_ID, "candidates": pool}), likes))
    return rounds


class Users:
    def __init__(self, deployment, world, form, rounds):
        self.topic, self.form, self.rounds = deployment.topic, form, rounds
        self.producer = Producer(deployment.client | PRODUCER)
        self.consumer = deployment.consumer(**{"fetch.wait.max.ms": 100, "socket.nagle.disable": True})
        self.consumer.assign(deployment.partitions("decisions"))
        self.played = self.feedback_sent = 0
        self._request = world.requests(0, 1)[0]
        self._templates = [dict(event) for event in feedback(self._request, ["item"], [1.0], START)]
        self._edge = next(dict(event) for event in world.graph() if event.type == "edge")
        self._ends = world.dataset.edges.filter(target_type=self._edge["target_type"]).rows(named=True)

    def send_graph(self, events):
        for event in events:
            self.producer.produce(self.topic("graph"), encode(self.form, dict(event)))
        self.producer.flush()

    def play(self, count, rate=None, edge_rate=0):
        """Each round's seconds from request to decision. Both rates are a second."""
        first, began = self.played, time.perf_counter()
        asked_at, latencies, edges = [], [], 0
        while len(latencies) < count:
            elapsed = time.perf_counter() - began
            due = min(count, int(elapsed * rate) if rate else len(latencies) + MOST_UNANSWERED)
            for number in range(first + len(asked_at), first + due):
                asked_at.append(time.perf_counter())
                value = self.rounds[number % len(self.rounds)].value
                self.producer.produce(
                    self.topic("requests"), value.replace(ANY_ID.encode(), b"%09d" % number)
                )
            while edges < elapsed * edge_rate:
                self._change_edge(edges := edges + 1)
            messages = self.consumer.consume(2000, 0.001 if rate else 0.02)
            now = time.perf_counter()
            latencies += [now - asked_at[self._react(each) - first] for each in messages if not each.error()]
            self.producer.poll(0)
        self.producer.flush()
        self.played += count
        return np.array(latencies)

    def _react(self, message):
        decision = decode(self.form, "decision", message.value())
        name, [item] = decision["request_id"], decision["items"]
        impression, click = self._templates
        shown = impression | {"request_id": name, "user_id": decision["user_id"], "items": [item]}
        self._send("impressions", shown)
        if item in self.rounds[int(name) % len(self.rounds)].likes:
            self._send("clicks", click | {"request_id": name, "item_id": item})
        return int(name)

    def _send(self, role, event):
        self.feedback_sent += 1
        self.producer.produce(self.topic(role), encode(self.form, event))

    def _change_edge(self, number):
        ends = self._ends[number * 7919 % len(self._ends)]
        edge = self._edge | ends | {"weight": ends["weight"] + 1, "timestamp": START + number}
        self.producer.produce(self.topic("graph"), encode(self.form, edge))
