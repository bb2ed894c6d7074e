"""What an experiment is made of, and what one run of it gives."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from stream_hucb.simulation.features import Floats
from stream_hucb.simulation.loop import Agent
from stream_hucb.simulation.world import World

Measure = Literal["clicks", "regret", "reward"]


class WorldMaker(Protocol):
    def __call__(self, *, seed: int) -> World: ...


@dataclass(frozen=True, eq=False)
class Player:
    """A row of the results: the processor with these settings, or else a peer."""

    name: str
    world: WorldMaker
    settings: Mapping[str, Any] = field(default_factory=dict)
    peer: Callable[[World], Agent] | None = None
    against: str | None = None  # another player, whose result this one's is given as a share of


@dataclass(frozen=True)
class Experiment:
    name: str  # fit for a file name
    title: str
    description: str
    measure: Measure
    players: Sequence[Player]


@dataclass(frozen=True)
class Run:
    scores: Floats
    random_score: float | None
    cpu_seconds: float
    learned: Mapping[str, float]
