"""Worlds over real likes. A round is one user and a pool of candidates; they click what they like."""

from collections.abc import Iterator, Sequence
from math import comb
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from stream_hucb.errors import UserError
from stream_hucb.events.models import Edge, Node, Request
from stream_hucb.simulation.dataset import Dataset
from stream_hucb.simulation.world import START, World, make_request, stop_at_first

Pool = Literal["uniform", "popular", "rated", "catalogue", "everything"]
POOL_SIZE = 25
POOL_DESCRIPTIONS: dict[Pool, str] = {
    "uniform": "Each round hides one of the user's likes among 24 other items, drawn evenly.",
    "popular": "Each round hides one of the user's likes among 24 other items, drawn by their popularity.",
    "rated": "Each round offers 25 items that the user rated, high or low.",
    "catalogue": "Requests name no candidates, and a user clicks each of their likes once.",
    "everything": "Requests list every item, and a user clicks each of their likes once.",
}

Indices = NDArray[np.int64]

_BLOCK = 2000  # pools are drawn this many rounds at a time, so memory does not grow with a run
_REDRAWS = 12


class PoolWorld(World):
    """With `drift`, each user takes another's taste half-way through."""

    def __init__(
        self,
        dataset: Dataset,
        pool: Pool = "uniform",
        seed: int = 0,
        slots: int = 1,
        rounds: int | None = None,
        drift: bool = False,
    ) -> None:
        self.dataset, self.pool, self.seed, self.slots = dataset, pool, seed, slots
        self._open_ended = pool in ("catalogue", "everything")
        self.settings = dataset.settings | ({"catalogue.exclude_clicked": True} if self._open_ended else {})

        rng = np.random.default_rng([seed, 0])
        tastes, items = self._playable()
        order = rng.permutation(len(tastes))[:rounds]
        self.rounds = len(order)
        self._tastes: Indices = tastes[order].astype(np.int64)
        self._anchors: Indices = items[order].astype(np.int64)
        self._users = dataset.users[self._tastes]
        if drift:
            half = self.rounds // 2
            self._users[half:] = rng.permutation(dataset.users)[self._tastes[half:]]

        likes = dataset.likes
        self._liked = [set(ids) for ids in np.split(dataset.items[likes.indices], likes.indptr[1:-1])]
        self._everything = dataset.items.tolist() if pool == "everything" else None
        self._block: tuple[int, list[list[str]]] = (-1, [])

    def graph(self, timestamp: int = START) -> Iterator[Node | Edge]:
        return self.dataset.graph(timestamp)

    def requests(self, start: int, stop: int, timestamp: int = START, prefix: str = "") -> list[Request]:
        return [
            make_request(f"{prefix}{number}", timestamp, user, self.slots, self._candidates(number))
            for number, user in enumerate(self._users[start:stop].tolist(), start)
        ]

    def rewards(self, number: int, items: Sequence[str]) -> list[float]:
        liked = self._liked[self._tastes[number]]
        rewards = stop_at_first([item in liked for item in items])
        if self._open_ended and 1.0 in rewards:
            liked.remove(items[rewards.index(1.0)])  # or one lucky find would be clicked for ever
        return rewards

    def random_score(self) -> float:
        if self.pool in ("uniform", "popular"):
            return min(self.slots / POOL_SIZE, 1.0)
        likes = np.diff(self.dataset.likes.indptr)
        offered = np.diff(self.dataset.rated.indptr)
        if self._open_ended:
            offered = np.full_like(likes, len(self.dataset.items))
        misses = [
            _miss_chance(*pair, self.slots) for pair in zip(offered.tolist(), likes.tolist(), strict=True)
        ]
        return 1 - float(np.take(misses, self._tastes).mean())

    def _playable(self) -> tuple[np.ndarray, np.ndarray]:
        """The user and the item of each possible round: those of users for whom a pool can be filled."""
        dataset = self.dataset
        if self.pool == "rated" and dataset.rated.nnz == dataset.likes.nnz:
            raise UserError(f"{dataset.name} has likes only, so every item of a rated pool would be clicked")
        source = dataset.rated if self.pool == "rated" else dataset.likes
        users, items = source.nonzero()
        if self._open_ended:
            return users, items
        own = np.diff(source.indptr)
        others = own - 1 if self.pool == "rated" else len(np.unique(items)) - own
        fillable = others[users] >= POOL_SIZE - 1
        if not fillable.any():
            need = "that one user rated" if self.pool == "rated" else "of which some user likes only one"
            raise UserError(f"{dataset.name} is too small: a pool takes {POOL_SIZE} items {need}")
        return users[fillable], items[fillable]

    def _candidates(self, number: int) -> list[str] | None:
        if self._open_ended:
            return self._everything
        block, row = divmod(number, _BLOCK)
        if self._block[0] != block:
            self._block = block, self.dataset.items[self._draw_block(block)].tolist()
        return self._block[1][row]

    def _draw_block(self, block: int) -> Indices:
        rng = np.random.default_rng([self.seed, 1, block])
        span = slice(block * _BLOCK, (block + 1) * _BLOCK)
        tastes, anchors = self._tastes[span], self._anchors[span]
        others = self._rated(rng, tastes, anchors) if self.pool == "rated" else self._unliked(rng, tastes)
        return rng.permuted(np.column_stack([anchors, others]), axis=1)

    def _rated(self, rng: np.random.Generator, tastes: Indices, anchors: Indices) -> Indices:
        rated = self.dataset.rated
        rows = (rated.indices[rated.indptr[user] : rated.indptr[user + 1]] for user in tastes)
        pairs = zip(rows, anchors, strict=True)
        return np.array([rng.choice(row[row != item], POOL_SIZE - 1, replace=False) for row, item in pairs])

    def _unliked(self, rng: np.random.Generator, tastes: Indices) -> Indices:
        """Draw all at once, then draw again in place of each like or repeat."""
        likes = self.dataset.likes
        tickets = likes.indices if self.pool == "popular" else np.arange(likes.shape[1])
        drawn = np.zeros((len(tastes), POOL_SIZE - 1), np.int64)
        rows, unfit = np.arange(len(tastes)), np.ones(drawn.shape, bool)
        for _ in range(_REDRAWS):
            part = drawn[rows]
            part[unfit] = rng.choice(tickets, unfit.sum())
            part.sort(axis=1)
            drawn[rows] = part
            unfit = np.reshape(likes[tastes[rows].repeat(POOL_SIZE - 1), part.ravel()], (-1, POOL_SIZE - 1))
            unfit[:, 1:] |= part[:, 1:] == part[:, :-1]
            rows, unfit = rows[unfit.any(axis=1)], unfit[unfit.any(axis=1)]
            if not len(rows):
                return drawn
        weights = np.bincount(tickets, minlength=likes.shape[1])
        for row in rows:  # users who like most of the catalogue
            chances = weights * ~likes[[tastes[row]]].toarray()[0]
            drawn[row] = rng.choice(len(chances), POOL_SIZE - 1, replace=False, p=chances / chances.sum())
        return drawn


def _miss_chance(offered: int, liked: int, slots: int) -> float:
    slots = min(slots, offered)
    return comb(offered - liked, slots) / comb(offered, slots)
