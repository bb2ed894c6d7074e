"""What a policy is: it scores candidates, and learns from shown slots.

Exploration, slates, exclusions and feedback windows are not its business. It must read no clock and no
random state, change nothing in `score`, and never raise in `learn`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from math import hypot
from typing import Any

import msgspec
import numpy as np

from stream_hucb.activity.activity import NO_ROWS, Activity
from stream_hucb.activity.sessions import ANONYMOUS as ANONYMOUS
from stream_hucb.activity.sessions import NEW_USER as NEW_USER
from stream_hucb.activity.trail import NEVER, lay_trail
from stream_hucb.config import Config
from stream_hucb.errors import UserError
from stream_hucb.graph.graph import Graph, unit_length
from stream_hucb.kernels.jit import Floats, Ints, Singles

NO_FEATURES: Singles = np.zeros((0, 0), np.float32)
NO_LENGTHS: Singles = np.zeros(0, np.float32)
ONE_RANKER: Floats = np.ones(1)

type Context = dict[str, float | str]


def context_of(context: Context | None, surface: str | None) -> Context | None:
    """A surface's name is part of the context."""
    return context if surface is None else {**(context or {}), "surface": surface}


class Query(msgspec.Struct, gc=False):
    # The row of the user or the session in `graph.users`; else ANONYMOUS or NEW_USER.
    user: int
    # Rows of `graph.items`. An item without one is -1 - its key (see NodeArrays.keys).
    items: Ints
    time: int
    context: dict[str, float | str] | None = None
    # No rows, or one for each item, as in NodeArrays.features. A row of zeros leaves the item's own.
    features: Singles = NO_FEATURES
    # The length that each row of features had, or -1 if none was given.
    lengths: Singles = NO_LENGTHS
    # The row of a session that the user is logging in from, and those of the request's `related_to`.
    session: int = -1
    related: Ints = NO_ROWS
    # For a slate that was shown at this time: the acts that answer it are left out.
    asked_at: int = NEVER
    has_trail: bool = False


class Lesson(msgspec.Struct, gc=False):
    """The slots of one slate that the user looked at, top first. Every item has a row.

    Its clicks are in the user's history already.
    """

    user: int
    items: list[int]
    rewards: tuple[float, ...]
    positions: tuple[int, ...]
    time: int
    # The request's timestamp. A later act of the user on a shown item gives the reward away.
    asked_at: int
    context: dict[str, float | str] | None = None
    features: Singles = NO_FEATURES
    # With several rankers and known probabilities: per slot, its probability, and each ranker's vote for it.
    probabilities: tuple[float, ...] = ()
    votes: tuple[float, ...] = ()
    # The policy's `notes`, a row for each item, if it took any when the slate was decided or shown.
    notes: bytes = b""
    lengths: Singles = NO_LENGTHS
    # How much each slot may teach of its item: below 1 if this user has been shown it unusually often.
    says: Sequence[float] = ()

    def query(self) -> Query:
        """Asks about these items as of the request."""
        rows = np.array(self.items, np.int32)
        return Query(
            self.user, rows, self.time, self.context, self.features, self.lengths, asked_at=self.asked_at
        )


class Policy(ABC):
    # How many rankings `score` returns. Each slot draws one of them afresh.
    rankers = 1
    # Every visitor's acts, and every item's statistics. A custom policy has it once its `__init__` is done.
    activity: Activity
    # Of several policies that learn the same slates, one notes in `activity` how surprising they were.
    remembers = True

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

    def forget_rows(self, node_type: str, rows: Ints) -> None:  # noqa: B027
        """These rows of deleted nodes are about to go to new ones. Unless this is overridden, none does."""

    def foresee(self, user: int, item: int, key: int, shortlist: Callable[[], Query] | None) -> None:  # noqa: B027
        """The user's next act, which does not count yet, is on this item. `key` is a source of randomness.

        There is no `shortlist` for an act that is to be learned in haste.
        """

    def boosted(self, scores: Floats, log_factors: Floats) -> Floats:
        """The scores with each item's odds multiplied. One that is no chance is multiplied itself."""
        factors, chance = np.exp(log_factors), (scores > 0) & (scores < 1)
        boosted: Floats = np.where(
            chance,
            scores * factors / (1 + chance * scores * (factors - 1)),
            scores * factors ** np.sign(scores),
        )
        return boosted

    def notes(self, places: list[int]) -> bytes:
        """What to hand back in the lesson, if these places of the query scored last make up the slate.

        It has a row for each place, all of one length.
        """
        return b""

    def notes_on(self, query: Query) -> bytes:
        """The same for all the items of another system's slate."""
        if type(self).notes is Policy.notes:
            return b""
        self.score(query)
        return self.notes(list(range(len(query.items))))

    def explain(self, query: Query) -> list[dict[str, float]]:
        """For each item, named parts that add up to its score."""
        scores, weights = self.score(query)
        return [{"score": score} for score in (weights @ scores).tolist()]

    def path_weights(self, user: int) -> dict[str, float]:
        """How much each meta-path counts for this user, or for everyone if ANONYMOUS."""
        return {}

    def checked_score(self, query: Query) -> tuple[Floats, Floats]:
        """`score`, made safe for kernels, which check nothing."""
        scores, weights = (np.array(part, np.float64, order="C") for part in self.score(query))
        shape = (self.rankers, len(query.items))
        if (scores.shape, weights.shape) != (shape, shape[:1]) or not (weights.min() >= 0 < weights.sum()):
            raise UserError(
                f"{type(self).__name__}.score must give scores of shape {shape}, and a chance for each row"
            )
        return scores, weights / weights.sum()


class BuiltInPolicy(Policy):
    def __init__(self, config: Config, graph: Graph, activity: Activity) -> None:
        super().__init__(config, graph)
        self.activity = activity
        if config.policy.kind != "custom":
            self.checked_score = self.score  # type: ignore[method-assign]

    def forget_rows(self, node_type: str, rows: Ints) -> None:
        """Nothing, for a policy that keeps nothing by row."""


def prepare_trail(activity: Activity, query: Query) -> None:
    """Lay the trail of acts that retrieval and signals read for this query."""
    lay_trail(
        activity.arrays, query.user, query.session, query.time, query.related, query.items, query.asked_at
    )
    query.has_trail = True


def give_features(
    asked: Query | Lesson, graph: Graph, items: Sequence[str], given: Mapping[str, list[float]]
) -> None:
    """Fill in a request's `item_features` for these items."""
    asked.features = np.zeros((len(items), graph.items.store.data.features.shape[1]), np.float32)
    asked.lengths = np.full(len(items), -1, np.float32)
    for place, item in enumerate(items):
        if item in given:
            asked.features[place, : len(given[item])] = unit_length(given[item])
            asked.lengths[place] = hypot(*given[item])


def half_life_ms(config: Config) -> float:
    """Infinite if nothing is forgotten."""
    return (config.policy.half_life_seconds or np.inf) * 1000
