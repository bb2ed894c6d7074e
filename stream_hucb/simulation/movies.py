"""The C3-UCB paper's MovieLens world, and CombCascade, the context-free peer that it is compared with."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.sparse.linalg import svds

from stream_hucb.config.meta_paths import ITEM, USER
from stream_hucb.errors import UserError
from stream_hucb.events.models import Edge, Node, Request
from stream_hucb.simulation.dataset import Dataset, node_events
from stream_hucb.simulation.features import Floats
from stream_hucb.simulation.world import START, World, make_request, stop_at_first

_RANK, _MOVIES, _SLOTS = 5, 200, 4


class MovieWorld(World):
    """Half of what was watched gives user and movie vectors; users click the other half.

    A round's score is the discount of the slot that was clicked.
    """

    feedback_every = 1

    def __init__(
        self, dataset: Dataset, discount: float, most_watched: bool, rounds: int, seed: int = 0
    ) -> None:
        if min(dataset.rated.shape) <= _RANK:
            raise UserError(f"{dataset.name} is too small: it takes more than {_RANK} users and movies")
        self.rounds, self.discount = rounds, discount
        self.settings = {
            "policy.feature_dimensions": _RANK + 1,
            "policy.position_discount": discount,
            "policy.exploration": 0.0,
        }
        rng = np.random.default_rng(seed)
        history = dataset.rated.astype(np.float64)
        history.data = rng.integers(2, size=history.nnz).astype(np.float64)
        order = (
            np.argsort(-history.sum(axis=0), kind="stable")
            if most_watched
            else rng.permutation(history.shape[1])
        )
        movies = order[:_MOVIES]

        left, values, right = svds(history, k=_RANK, v0=rng.normal(size=min(history.shape)))
        self._user_vectors = _lifted(left * np.sqrt(values))
        self._movie_vectors = _lifted(right.T[movies] * np.sqrt(values))
        self._user_ids, self._movie_ids = dataset.users.tolist(), dataset.items[movies].tolist()
        future = (dataset.rated - history)[:, movies].toarray() > 0
        self._attractive = [set(dataset.items[movies[row]]) for row in future]
        self._users: list[int] = rng.integers(len(dataset.users), size=rounds).tolist()

    def graph(self, timestamp: int = START) -> Iterator[Node | Edge]:
        yield from node_events(USER, self._user_ids, self._user_vectors, timestamp)
        yield from node_events(ITEM, self._movie_ids, self._movie_vectors, timestamp)

    def requests(self, start: int, stop: int, timestamp: int = START, prefix: str = "") -> list[Request]:
        return [
            make_request(f"{prefix}{number}", timestamp, self._user_ids[user], _SLOTS, self._movie_ids)
            for number, user in enumerate(self._users[start:stop], start)
        ]

    def rewards(self, number: int, items: Sequence[str]) -> list[float]:
        return stop_at_first([item in self._attractive[self._users[number]] for item in items])

    def score(self, number: int, items: Sequence[str], rewards: Sequence[float]) -> float:
        return sum(reward * self.discount**slot for slot, reward in enumerate(rewards))


def _lifted(vectors: Floats) -> Floats:
    """Unit vectors with one more coordinate. The processor scales features, and would lose their lengths."""
    scaled = vectors / max(np.linalg.norm(vectors, axis=1).max(), 1e-12)
    return np.column_stack([scaled, np.sqrt(np.maximum(1 - (scaled**2).sum(axis=1), 0))])


class CombCascade:
    """Kveton, Wen, Ashkan and Szepesvári (2015): a confidence bound for each item, the same for all users."""

    def __init__(self, world: World) -> None:
        self._items = world.requests(0, 1)[0].candidates or []
        self._places = {item: place for place, item in enumerate(self._items)}
        self._reads, self._clicks = np.zeros(len(self._items)), np.zeros(len(self._items))
        self._round = 1

    def decide(self, requests: Sequence[Request]) -> list[list[str]]:
        reads = np.maximum(self._reads, 1e-9)  # what was never read comes first
        bounds = self._clicks / reads + np.sqrt(1.5 * np.log(self._round + 1) / reads)
        ranking = np.argsort(-bounds, kind="stable")
        return [[self._items[place] for place in ranking[: request.k]] for request in requests]

    def learn(
        self, requests: Sequence[Request], slates: Sequence[list[str]], rewards: Sequence[list[float]]
    ) -> None:
        self._round += len(requests)
        for items, earned in zip(slates, rewards, strict=True):
            for item, reward in zip(items, earned, strict=True):
                self._reads[self._places[item]] += 1
                self._clicks[self._places[item]] += reward
                if reward:
                    break
