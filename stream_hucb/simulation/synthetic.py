"""The synthetic world of the HUCB paper's section 4. A round's score is its regret."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from stream_hucb.config.meta_paths import ITEM, USER
from stream_hucb.events.models import Edge, Node, Request
from stream_hucb.simulation.dataset import edge_events, edge_table, node_events
from stream_hucb.simulation.features import Floats, unit_rows
from stream_hucb.simulation.pools import POOL_SIZE
from stream_hucb.simulation.world import START, World, make_request

CATEGORY_PATH, FRIEND_PATH = "user>item>category>item", "user>user>item"

_USERS, _ARMS, _CATEGORIES = 100, 100, 20
_KNOWN, _HIDDEN = 20, 5
_NOISE = 0.1
_PRINTED_THRESHOLD = 0.5
_CATEGORY_QUANTILE, _FRIEND_QUANTILE = 0.9, 0.95
_IDS = np.array([str(number) for number in range(max(_USERS, _ARMS))], dtype=object)


class SyntheticWorld(World):
    """Users take turns. Each is rewarded by one meta-path's model: `category_share` of them by categories.

    As printed, all vectors are positive and so nearly parallel that both graphs are complete. Otherwise
    vectors are centred, and only the closest pairs are linked.
    """

    feedback_every = _USERS

    def __init__(
        self, beta: float, category_share: float, as_printed: bool, rounds: int, seed: int = 0
    ) -> None:
        self.rounds, self.seed = rounds, seed
        self.settings = {
            "policy.meta_paths": [CATEGORY_PATH, FRIEND_PATH],
            "policy.feature_dimensions": _KNOWN,
            "policy.exploration": 0.0,
            "policy.hucb.hidden_dimensions": _HIDDEN,
            "policy.hucb.beta": beta,
            "policy.hucb.population_eta": 0.0,
            "graph.neighbours": _ARMS,
        }
        rng = np.random.default_rng([seed, 0])
        self.arms, tastes, categories = (
            unit_rows(rng.random((count, _KNOWN + _HIDDEN)) - (0 if as_printed else 0.5))
            for count in (_ARMS, _USERS, _CATEGORIES)
        )
        self.in_category = _linked(self.arms @ categories.T, None if as_printed else _CATEGORY_QUANTILE)
        self.friends = _linked(tastes @ tastes.T, None if as_printed else _FRIEND_QUANTILE)
        self.by_category = rng.random(_USERS) < category_share

        arm_mix = beta * np.eye(_ARMS) + (1 - beta) * _shares(_path_sim(self.in_category))
        user_mix = _shares(_path_sim(self.friends) * self.friends)
        self.expected: Floats = np.where(
            self.by_category[:, None], tastes @ (arm_mix @ self.arms).T, user_mix @ tastes @ self.arms.T
        )
        self._turn: tuple[int, np.ndarray, list[float], list[float]] = (-1, np.empty(0), [], [])

    def graph(self, timestamp: int = START) -> Iterator[Node | Edge]:
        yield from node_events(ITEM, _IDS[:_ARMS], self.arms[:, :_KNOWN], timestamp)
        for source, target, links in [
            (ITEM, "category", self.in_category),
            (USER, USER, np.triu(self.friends, 1)),
        ]:
            sources, targets = links.nonzero()
            yield from edge_events(edge_table(source, sources, target, targets), timestamp)

    def requests(self, start: int, stop: int, timestamp: int = START, prefix: str = "") -> list[Request]:
        return [
            make_request(f"{prefix}{n}", timestamp, _IDS[n % _USERS], 1, _IDS[self._round(n)[0]].tolist())
            for n in range(start, min(stop, self.rounds))
        ]

    def rewards(self, number: int, items: Sequence[str]) -> list[float]:
        return [self.expected.item(number % _USERS, int(item)) + self._round(number)[2] for item in items]

    def score(self, number: int, items: Sequence[str], rewards: Sequence[float]) -> float:
        return self._round(number)[1] - self.expected.item(number % _USERS, int(items[0]))

    def learned(self, path_weights: Callable[[str], dict[str, float]]) -> dict[str, float]:
        """The paper's Table 1."""
        weights = [path_weights(user) for user in _IDS[:_USERS]]
        figures = {}
        for path, members in [(CATEGORY_PATH, self.by_category), (FRIEND_PATH, ~self.by_category)]:
            own = [weights[user].get(path, 0.0) for user in np.flatnonzero(members)]
            if own:
                figures[f"Weight on {path} among its users"] = float(np.mean(own))
                figures[f"Standard deviation of the weight on {path}"] = float(np.std(own))
        return figures

    def _round(self, number: int) -> tuple[np.ndarray, float, float]:
        """The arms on offer, the best expected reward among them, and the noise."""
        turn, user = divmod(number, _USERS)
        if self._turn[0] != turn:
            rng = np.random.default_rng([self.seed, 1, turn])
            offers = rng.random((_USERS, _ARMS)).argsort(axis=1)[:, :POOL_SIZE]
            best = np.take_along_axis(self.expected, offers, axis=1).max(axis=1)
            self._turn = turn, offers, best.tolist(), rng.normal(0, _NOISE, _USERS).tolist()
        return self._turn[1][user], self._turn[2][user], self._turn[3][user]


def _linked(closeness: Floats, quantile: float | None) -> Floats:
    threshold = _PRINTED_THRESHOLD if quantile is None else np.quantile(closeness, quantile)
    return np.asarray(closeness >= threshold, np.float64)


def _path_sim(links: Floats) -> Floats:
    paths = links @ links.T
    own = np.diag(paths)
    similarity: Floats = 2 * paths / np.maximum(own[:, None] + own, 1)
    np.fill_diagonal(similarity, 1)
    return similarity


def _shares(weights: Floats) -> Floats:
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))
