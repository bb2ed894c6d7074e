"""Vowpal Wabbit as a peer, with the graph as features.

Namespaces: U the user, F the user and ten closest friends; I the item, A its features, T its ten
commonest attributes.
"""

import random
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl
from scipy import sparse
from vowpalwabbit import Workspace

from stream_hucb.events import Request
from stream_hucb.simulation.dataset import Dataset, attribute_matrix, incidence

COMMON = "--cb_explore_adf -b 24 --quiet"
PLAIN = "-q UA --squarecb --gamma_scale 1000"
WITH_GRAPH = "-q UA -q UT -q FA -q FI --squarecb --gamma_scale 1000"


class Lines:
    """Rounds in Vowpal Wabbit's text format. Each user's and item's line is made once."""

    def __init__(self, dataset: Dataset, graph: bool = True) -> None:
        users = [f"shared |U u{user}" for user in range(len(dataset.users))]
        items = [
            f"|I i{item} |A " + " ".join(f"{place}:{value:.4f}" for place, value in enumerate(vector))
            for item, vector in enumerate(dataset.features.tolist())
        ]
        if graph:
            for user, friends in enumerate(_ten_heaviest(_friendships(dataset))):
                users[user] += " |F " + " ".join(f"u{friend}" for friend in [user, *friends])
            attributes = attribute_matrix(dataset.edges, pl.Series(dataset.items))
            for item, held in enumerate(_ten_heaviest(attributes.multiply(attributes.sum(axis=0)).tocsr())):
                items[item] += " |T " + " ".join(f"t{attribute}" for attribute in held)
        self.users = dict(zip(dataset.users, users, strict=True))
        self.items = dict(zip(dataset.items, items, strict=True))

    def question(self, user: str, candidates: Sequence[str]) -> list[str]:
        return [self.users[user], *map(self.items.__getitem__, candidates)]

    def lesson(
        self, user: str, candidates: Sequence[str], shown: int, reward: float, chance: float
    ) -> list[str]:
        """The question, labelled at the candidate that was shown."""
        lines = self.question(user, candidates)
        lines[shown + 1] = f"0:{-reward}:{chance} {lines[shown + 1]}"
        return lines


class Vowpal:
    """Plays a world. The top slot is drawn from its distribution; further slots are its next best."""

    def __init__(self, dataset: Dataset, arguments: str = WITH_GRAPH, seed: int = 0) -> None:
        self.lines = Lines(dataset, graph="-q F" in arguments or "-q UT" in arguments)
        self.workspace = Workspace(f"{COMMON} {arguments} --random_seed {seed}")
        self._random = random.Random(seed)
        self._chances: dict[str, list[float]] = {}

    def decide(self, requests: Sequence[Request]) -> list[list[str]]:
        return [self.choose(request) for request in requests]

    def learn(
        self, requests: Sequence[Request], slates: Sequence[list[str]], rewards: Sequence[list[float]]
    ) -> None:
        for request, items, earned in zip(requests, slates, rewards, strict=True):
            self.teach(request, items, earned)

    def choose(self, request: Request) -> list[str]:
        chances = self.workspace.predict(self.lines.question(request.user_id, request.candidates))
        self._chances[request.request_id] = chances
        places = range(len(chances))
        slate = self._random.choices(places, chances)
        if request.k > 1:
            slate += sorted((place for place in places if place != slate[0]), key=lambda p: -chances[p])
        return [request.candidates[place] for place in slate[: request.k]]

    def teach(self, request: Request, items: Sequence[str], rewards: Sequence[float]) -> None:
        """Learn each slot that the user read: those down to the click."""
        chances = self._chances.pop(request.request_id)
        for item, reward in zip(items, rewards, strict=True):
            place = request.candidates.index(item)
            self.workspace.learn(
                self.lines.lesson(request.user_id, request.candidates, place, reward, chances[place])
            )
            if reward:
                break


def _friendships(dataset: Dataset) -> sparse.csr_array:
    """Users by their friends, weighted by the share of friends that they have in common."""
    edges, users = dataset.edges.filter(source_type="user", target_type="user"), pl.Series(dataset.users)
    one_way = incidence(edges["source_id"], users, edges["target_id"], users)
    friends = (one_way + one_way.T).astype(float)
    circles = friends + sparse.eye_array(len(users))
    common, sizes = (circles @ circles).multiply(friends).tocoo(), circles.sum(axis=1)
    common.data /= sizes[common.row] + sizes[common.col]
    return common.tocsr()


def _ten_heaviest(matrix: sparse.csr_array) -> Iterator[list[int]]:
    for start, stop in zip(matrix.indptr, matrix.indptr[1:], strict=False):
        yield matrix.indices[start:stop][np.argsort(-matrix.data[start:stop], kind="stable")[:10]].tolist()
