"""A made-up music service, for the demo and for tests."""

import numpy as np
import polars as pl

from stream_hucb.config.meta_paths import ITEM, USER
from stream_hucb.simulation.dataset import Dataset, build_dataset, edge_table

_GENRES = 12
_TAGS_IN_A_GENRE = 5


def generate_dataset(users: int = 250, items: int = 1500, likes_each: int = 40, seed: int = 0) -> Dataset:
    """Each user favours two genres, and well-known items. Friends mostly share a genre; tags hint at it."""
    rng = np.random.default_rng(seed)
    genre = rng.integers(_GENRES, size=items)
    favourites = rng.integers(_GENRES, size=(users, 2))
    appeal = rng.normal(size=items) + 5.0 * (genre == favourites[:, :1]) + 3.5 * (genre == favourites[:, 1:])
    liked = _best(appeal + rng.gumbel(size=appeal.shape), likes_each)

    tags = genre[:, None] * _TAGS_IN_A_GENRE + rng.integers(_TAGS_IN_A_GENRE, size=(items, 3))
    tags = np.where(rng.random(tags.shape) < 0.2, rng.integers(tags.max() + 1, size=tags.shape), tags)
    closeness = 4.0 * (favourites[:, :1] == favourites[:, 0]) + rng.gumbel(size=(users, users))
    np.fill_diagonal(closeness, -np.inf)
    friends = _best(closeness, min(4, users - 1))

    def links(source: str, target: str, chosen: np.ndarray) -> pl.DataFrame:
        sources = [f"{source}-{row}" for row in np.arange(len(chosen)).repeat(chosen.shape[1])]
        return edge_table(source, sources, target, [f"{target}-{node}" for node in chosen.ravel()])

    ratings = links(USER, ITEM, liked).select(user="source_id", item="target_id", liked=pl.lit(True))
    return build_dataset(
        "Generated listeners", ratings, [links(ITEM, "tag", tags), links(USER, USER, friends)]
    )


def _best(scores: np.ndarray, count: int) -> np.ndarray:
    return np.argsort(-scores, axis=1)[:, :count]
