"""The closed loop."""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from stream_hucb.events.models import Request
from stream_hucb.simulation.features import Floats
from stream_hucb.simulation.world import START, World

ROUND_MILLISECONDS = 1000


class Agent(Protocol):
    """Whatever plays a world: the processor, or a peer to compare it with."""

    def decide(self, requests: Sequence[Request]) -> list[list[str]]:
        """A slate for each request."""

    def learn(
        self, requests: Sequence[Request], slates: Sequence[list[str]], rewards: Sequence[list[float]]
    ) -> None:
        """Learn from the requests that were decided last."""


def play(world: World, agent: Agent, advance: Callable[[int], object] | None = None) -> Floats:
    """The score of each round. `advance` is told of the rounds played since it was last called."""
    scores: list[float] = []
    for start in range(0, world.rounds, world.feedback_every):
        numbers = range(start, min(start + world.feedback_every, world.rounds))
        requests = world.requests(start, numbers.stop, START + start * ROUND_MILLISECONDS)
        slates = agent.decide(requests)
        rewards = list(map(world.rewards, numbers, slates, strict=False))
        agent.learn(requests, slates, rewards)
        scores += map(world.score, numbers, slates, rewards, strict=False)
        if advance:
            advance(len(numbers))
    return np.array(scores)
