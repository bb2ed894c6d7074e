"""Simulated logs whose truth is known: a few users and items, and readers who stop at their first click."""

import random
from dataclasses import dataclass, field

from stream_hucb import Config, Processor
from stream_hucb.evaluation.logs.health import Health
from stream_hucb.evaluation.logs.ordering import timed
from stream_hucb.evaluation.replay.judge import Judge
from stream_hucb.evaluation.replay.round_joiner import RoundJoiner
from stream_hucb.evaluation.replay.steps import LoggedRound
from stream_hucb.events import Click, Impression, Request, Tick

START = 1_700_000_000_000
ITEMS = ["a", "b", "c", "d"]
APPEAL = {
    "u1": {"a": 0.05, "b": 0.10, "c": 0.20, "d": 0.40},
    "u2": {"a": 0.10, "b": 0.05, "c": 0.35, "d": 0.25},
    "u3": {"a": 0.30, "b": 0.05, "c": 0.10, "d": 0.35},
}
CONFIG = Config.model_validate({"feedback": {"window_seconds": 20}})
# How much each fixed logger likes each item. "default" is the product's own default policy.
LOGGERS = {"uniform": [1, 1, 1, 1], "skewed": [12, 4, 2, 2], "default": None}


def true_value(user: str, chances, k: int, above: tuple[str, ...] = ()) -> float:
    """The expected clicks of a slate, where `chances(above)` gives each of ITEMS' chance in the next slot."""
    value = 0.0
    for item, chance in zip(ITEMS, chances(above), strict=True):
        appeal = APPEAL[user][item]
        below = true_value(user, chances, k - 1, (*above, item)) if k > 1 and chance else 0.0
        value += chance * (appeal + (1 - appeal) * below)
    return value


@dataclass
class SimulatedLog:
    events: list = field(default_factory=list)
    truth: float = 0.0  # the logged policy's mean expected reward
    clicks: int = 0


def simulate(logger: str, k: int, rounds: int, seed: int, config: Config = CONFIG) -> SimulatedLog:
    """A round a second, logged by one of LOGGERS; "default" is whatever policy `config` names."""
    rng, log, liking = random.Random(seed), SimulatedLog(), LOGGERS[logger]
    processor = None if liking else Processor(config.changed({"seed": seed}))

    def fixed(above):
        weights = [0 if item in above else weight for item, weight in zip(ITEMS, liking, strict=True)]
        return [weight / sum(weights) for weight in weights]

    for number in range(rounds):
        keys = {"request_id": str(number), "timestamp": START + number * 1000}
        request = Request(**keys, user_id=rng.choice(list(APPEAL)), k=k, candidates=ITEMS)
        if processor:
            processor.process([Tick(timestamp=request.timestamp)])
            chances = processor.distribution(request).chances
            [decision] = processor.process([request])
            events = [request, decision, Impression(**keys, items=decision.items)]
        else:
            chances, items, probabilities = fixed, [], []
            for _ in range(k):
                [(item, chance)] = rng.choices(list(zip(ITEMS, fixed(items), strict=True)), fixed(items))
                items, probabilities = [*items, item], [*probabilities, chance]
            events = [request, Impression(**keys, items=items, probabilities=probabilities)]
        liked = [item for item in events[-1].items if rng.random() < APPEAL[request.user_id][item]]
        events += [Click(**keys, item_id=item) for item in liked[:1]]
        if processor:
            processor.process(events[2:])
        log.events += events
        log.clicks += bool(liked)
        log.truth += true_value(request.user_id, chances, k) / rounds
    return log


class KnowingJudge(Judge):
    """Also sums what its policy, as it stood at each request, would really have earned."""

    earned = 0.0

    def meet(self, logged: LoggedRound) -> None:
        request = logged.request
        self.earned += true_value(request.user_id, self.processor.distribution(request).chances, request.k)
        super().meet(logged)


def judge_knowingly(log: SimulatedLog, kinds: list[str], floor: float | None = None) -> list[KnowingJudge]:
    health = Health()
    judges = [KnowingJudge(CONFIG.changed({"policy.kind": kind}), health, floor) for kind in kinds]
    for steps in RoundJoiner(CONFIG.feedback, False, health).steps(timed(log.events, health)):
        for judge in judges:
            judge.play(steps)
    for judge in judges:
        judge.finish()
    return judges
