"""A made-up shop of any size, with skewed users and hub tags, for timing only."""

import time

import numpy as np

from stream_hucb import Config, Processor, parse_event

START = 1_700_000_000_000
WINDOW_MS = 600_000
ATTRIBUTES = ["tag", "brand", "city", "colour", "shop"]


def skewed(rng, count, size):
    """Numbers below `count`, of which the first hundredth get about a fifth of the draws."""
    return (count * rng.random(size) ** 3).astype(np.int64)


def edges(source_type, sources, target_type, targets, timestamp=START):
    fixed = {"type": "edge", "source_type": source_type, "target_type": target_type, "timestamp": timestamp}
    for source, target in zip(sources, targets, strict=True):
        yield fixed | {"source_id": f"{source_type[0]}{source}", "target_id": f"{target_type[0]}{target}"}


def tick(timestamp):
    return {"type": "tick", "timestamp": timestamp}


class Shop:
    """Each user has a friend or more and an item; each item has five of each attribute that a path uses."""

    def __init__(self, kind, users=2000, items=10_000, paths=2, friendships=None, histories=None):
        self.users, self.items, self.rng = users, items, np.random.default_rng(0)
        self.friendships, self.histories = friendships or 3 * users, histories or 2 * users
        self.attributes = ATTRIBUTES[: max(paths - 1, 1)]
        meta_paths = [*(f"user>item>{name}>item" for name in self.attributes), "user>user>item"][:paths]
        self.processor = Processor(Config().changed({"policy.kind": kind, "policy.meta_paths": meta_paths}))
        self.processor.warm_up()
        self.now, self.rounds = START, 0

    def graph(self):
        rng, users, items = self.rng, self.users, self.items
        for name in self.attributes:
            yield from edges("item", np.arange(5 * items) // 5, name, skewed(rng, items // 10, 5 * items))
        yield from edges(
            "user", np.arange(self.friendships) % users, "user", skewed(rng, users, self.friendships)
        )
        yield from edges(
            "user", np.arange(self.histories) % users, "item", skewed(rng, items, self.histories)
        )
        yield tick(START)

    def load(self):
        self.processor.process(map(parse_event, self.graph()))
        return self

    def requests(self, count, candidates, k=1):
        made = []
        for user in skewed(self.rng, self.users, count).tolist():
            self.rounds += 1
            offered = candidates and [
                f"i{item}" for item in self.rng.integers(self.items, size=candidates).tolist()
            ]
            fields = {"request_id": str(self.rounds), "user_id": f"u{user}", "k": k, "candidates": offered}
            made.append({"type": "request", "timestamp": self.now} | fields)
        return made

    def feedback(self, decisions):
        """Every slate is shown, and one in five is clicked."""
        events = []
        for number, decision in enumerate(decisions):
            shared = {"request_id": decision.request_id, "timestamp": self.now}
            events.append({"type": "impression", "items": decision.items} | shared)
            if number % 5 == 0:
                events.append({"type": "click", "item_id": decision.items[-1]} | shared)
        self.now += WINDOW_MS
        return [*events, tick(self.now)]

    def timed(self, events):
        """The outputs, and the CPU seconds that they took."""
        began = time.process_time()
        outputs = self.processor.process(map(parse_event, events))
        return outputs, time.process_time() - began

    def play(self, rounds, candidates=25, k=1, log=None):
        """CPU microseconds a round for deciding, and for feedback and learning."""
        deciding = learning = 0.0
        for _ in range(rounds // 100):
            requests = self.requests(100, candidates, k)
            decisions, seconds = self.timed(requests)
            feedback = self.feedback(decisions)
            deciding, learning = deciding + seconds, learning + self.timed(feedback)[1]
            if log is not None:
                log += requests + feedback
        return deciding / rounds * 1e6, learning / rounds * 1e6
