"""What a policy is: it scores candidates, and learns from shown slots.

Exploration, slates, exclusions and feedback windows are not its business. It must read no clock and no
random state, change nothing in `score`, and never raise in `learn`.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np

from stream_hucb.config import Config
from stream_hucb.graph.graph import Graph
from stream_hucb.kernels.jit import Floats, Ints, Singles

# Users without a row: no id was given; the id has not been seen.
ANONYMOUS, NEW_USER = -1, -2
NO_FEATURES: Singles = np.zeros((0, 0), np.float32)
ONE_RANKER: Floats = np.ones(1)


class Query(msgspec.Struct, gc=False):
    user: int
    # Rows of `graph.items`. An item without one is -1 - its key (see NodeArrays.keys).
    items: Ints
    time: int
    context: dict[str, float | str] | None = None
    # No rows, or one for each item, as in NodeArrays.features. A row of zeros leaves the item's own.
    features: Singles = NO_FEATURES


class Lesson(msgspec.Struct, gc=False):
    """The slots of one slate that the user looked at, top first. Every item has a row.

    The clicks join the user's history in the graph after `learn`.
    """

    user: int
    items: list[int]
    rewards: tuple[float, ...]
    positions: tuple[int, ...]
    time: int
    # The request's timestamp. A later edge from the user to a shown item gives the reward away.
    asked_at: int
    context: dict[str, float | str] | None = None
    features: Singles = NO_FEATURES
    # With several rankers and known probabilities: per slot, its probability, and each ranker's vote for it.
    probabilities: tuple[float, ...] = ()
    votes: tuple[float, ...] = ()
    # The policy's `notes` on the whole decision, if the slate was its own.
    notes: bytes = b""


class Policy(ABC):
    # How many rankings `score` returns. Each slot draws one of them afresh.
    rankers = 1

    def __init__(self, config: Config, graph: Graph) -> None:
        self.config = config
        self.graph = graph

    @abstractmethod
    def score(self, query: Query) -> tuple[Floats, Floats]:
        """Scores [ranker, item], and the chance of each ranker: both C-ordered float64."""

    @abstractmethod
    def learn(self, lesson: Lesson) -> None: ...

    @abstractmethod
    def state(self) -> dict[str, Any]:
        """All that was learned, as plain values and numeric arrays."""

    @abstractmethod
    def restore(self, state: Mapping[str, Any]) -> None:
        """Take back a `state`, whose arrays are read-only. The graph is restored already."""

    def grow(self) -> None:  # noqa: B027
        """The graph has more nodes."""

    def item_changed(self, item: int) -> None:  # noqa: B027
        """The item is new, or has other features or attribute edges."""

    def forget_user(self, user: int) -> None:  # noqa: B027
        """Drop all that is kept for this user."""

    def notes(self, places: list[int]) -> bytes:
        """What to hand back in the lesson, if these places of the query scored last make up the slate."""
        return b""

    def explain(self, query: Query) -> list[dict[str, float]]:
        """For each item, named parts that add up to its score."""
        scores, weights = self.score(query)
        return [{"score": score} for score in (weights @ scores).tolist()]

    def path_weights(self, user: int) -> dict[str, float]:
        """How much each meta-path counts for this user, or for everyone if ANONYMOUS."""
        return {}


def half_life_ms(config: Config) -> float:
    """Infinite if nothing is forgotten."""
    return (config.policy.half_life_seconds or np.inf) * 1000
