"""Events in few words, and a processor with a hand-moved clock."""

import numpy as np

from stream_hucb import Config, Processor, parse_event

T0 = 1_800_000_000_000
PATHS = ["user>user>item", "user>item>tag>item"]

# For the requests of an `unruly_stream` with `visits`.
SURFACES = {
    "home": {
        "filter": {"stock": {"not": 0}},
        "at_most": {"tag": 1},
        "exclude_kinds": ["purchase"],
        "boosts": [{"filter": {"stock": 2}, "by": 3}],
    }
}


def event(kind, /, seconds=0, **fields):
    return parse_event({"type": kind, "timestamp": T0 + int(seconds * 1000)} | fields)


def request(request_id, user="u", seconds=0, **fields):
    return event("request", seconds, request_id=request_id, user_id=user, **fields)


def impression(request_id, items, seconds=0, **fields):
    return event("impression", seconds, request_id=request_id, items=list(items), **fields)


def click(request_id, item, seconds=0, **fields):
    return event("click", seconds, request_id=request_id, item_id=item, **fields)


def act(item, user="u", seconds=0, **fields):
    return event("interaction", seconds, item_id=item, user_id=user, **fields)


def tick(seconds):
    return event("tick", seconds)


def node(name, seconds=0, **fields):
    node_type, node_id = name.split(":")
    return event("node", seconds, node_type=node_type, node_id=node_id, **fields)


def edge(source, target, seconds=0, **fields):
    ends = dict(zip(["source_type", "source_id"], source.split(":"), strict=True))
    ends |= zip(["target_type", "target_id"], target.split(":"), strict=True)
    return event("edge", seconds, **ends, **fields)


def of_type(kind, outputs):
    return [output for output in outputs if output.type == kind]


def processor(kind="hucb", feedback=(), settings=(), **policy):
    feedback = {"window_seconds": 60, **dict(feedback)}
    return Processor(
        Config.model_validate({"policy": {"kind": kind, **policy}, "feedback": feedback, **dict(settings)})
    )


class Driver:
    """Plays whole rounds: each is learned before the next begins."""

    def __init__(self, played):
        self.processor, self.rounds = played, 0

    def _finish(self, events):
        self.rounds += 1
        return self.processor.process([*events, tick(100 * self.rounds)])

    def teach(self, user, items, clicked=(), reward=1, **fields):
        name, now = f"t{self.rounds}", 100 * self.rounds
        clicks = [click(name, item, now, reward=reward) for item in clicked]
        return self._finish([impression(name, items, now, user_id=user, **fields), *clicks])

    def play(self, user, likes, **fields):
        name, now = f"p{self.rounds}", 100 * self.rounds
        [decision] = self.processor.process([request(name, user, now, **fields)])
        clicks = [click(name, item, now) for item in decision.items if item in likes]
        self._finish([impression(name, decision.items, now), *clicks])
        return decision

    def scores(self, user, candidates, **fields):
        asked = request("scores", user, candidates=list(candidates), k=len(candidates), **fields)
        decision = self.processor.choose(asked)
        return dict(zip(decision.items, decision.scores, strict=True))


def unruly_stream(seed, length=300, dimensions=3, visits=False):
    """Every kind of event over a few ids, so that repeats, deletions and stragglers all occur.

    Only with `visits` has it interactions, sessions, properties, filters and surfaces. Without, it is the
    stream from which tests/formats/1 was made.
    """
    events = _first_release_stream(seed, length, dimensions)
    return _with_visits(events, np.random.default_rng([seed, 1])) if visits else events


def _with_visits(events, rng):
    def one_of(*choices):
        return choices[rng.integers(len(choices))]

    def pick(prefix, count):
        return f"{prefix}{rng.integers(count)}"

    yield node("item:i0", properties={"stock": 1, "tag": "t0"})
    for given in events:
        fields = given.model_dump(exclude_none=True)
        if given.type in ("request", "impression"):
            session = {"session_id": pick("s", 4)}
            fields |= one_of({}, {}, session, session | {"user_id": None})
            fields |= one_of({}, {"surface": "home"}, {"surface": "other"})
        if given.type == "request":
            related = {"related_to": [pick("i", 14) for _ in range(rng.integers(1, 4))]}
            fields |= one_of({}, {}, related, {"filter": {"tag": [pick("t", 4), pick("t", 4)]}})
        if given.type == "node":
            tags = one_of(None, pick("t", 4), [pick("t", 4), pick("t", 4)])
            fields["properties"] = {"stock": int(rng.integers(3)), "tag": tags}
        yield parse_event(fields)
        if rng.random() < 0.4:
            user, session = pick("u", 6), pick("s", 4)
            user, session = one_of((user, None), (user, None), (None, session), (user, session))
            yield act(
                pick("i", 14),
                user,
                (given.timestamp - T0) / 1000 + one_of(0, 0, 0, 0, 1, -1000, 10**9),
                session_id=session,
                kind=one_of("view", "view", "purchase", "click"),
                value=one_of(1, 1, 1, 0, 1e12, -1),
                event_id=one_of(None, pick("e", 50)),
            )


def _first_release_stream(seed, length, dimensions):
    rng, now = np.random.default_rng(seed), 0

    def pick(prefix, count):
        return f"{prefix}{rng.integers(count)}"

    def items(most):
        return [pick("i", 12) for _ in range(rng.integers(1, most))]

    for step in range(length):
        name, user, at = f"r{step // 4 - rng.integers(3)}", pick("u", 6), now + rng.integers(-20, 20)
        deleted, roll = bool(rng.random() < 0.2), rng.random()
        if roll < 0.25:
            extras = [
                {},
                {"candidates": items(9)},
                {"candidates": items(9), "exclude": items(3), "explain": True},
            ]
            extras.append(
                {"context": {"a": pick("c", 2), "b": 2.5}, "item_features": {"i1": [1] * dimensions}}
            )
            yield request(
                name, None if deleted else user, at, k=int(rng.integers(1, 4)), **extras[rng.integers(4)]
            )
        elif roll < 0.45:
            shown = items(4)
            foreign = {"probabilities": [0.3] * len(shown), "candidates": items(9)} if deleted else {}
            yield impression(name, shown, at, user_id=user, **foreign)
        elif roll < 0.65:
            yield click(name, pick("i", 12), at, reward=rng.choice([1, 1, 1, -2, 1e6]).item())
        elif roll < 0.72:
            now += rng.integers(70)
            yield tick(now)
        elif roll < 0.8:
            name = rng.choice([f"user:{user}", pick("item:i", 12), pick("tag:t", 4)])
            yield node(name, at, deleted=deleted, features=rng.normal(size=dimensions).tolist())
        else:
            ends = [(f"user:{user}", pick("user:u", 6)), (f"user:{user}", pick("item:i", 12))]
            ends += [(pick("item:i", 12), pick("tag:t", 4))] * 2
            yield edge(*ends[rng.integers(4)], at, deleted=deleted, weight=float(rng.integers(1, 3)))
