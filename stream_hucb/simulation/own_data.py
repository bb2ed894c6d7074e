"""A person's own likes and edges."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from pydantic import TypeAdapter, ValidationError

from stream_hucb.config import Config
from stream_hucb.config.meta_paths import ITEM, USER
from stream_hucb.errors import UserError, describe
from stream_hucb.events.fields import Id
from stream_hucb.events.models import Edge, Node, Rejected
from stream_hucb.files.event_files import read_events
from stream_hucb.files.old_cells import as_id, as_score
from stream_hucb.files.old_tables import Row, TableFile
from stream_hucb.files.sources import opened
from stream_hucb.simulation.dataset import EDGE_SCHEMA, Dataset, build_dataset

_USER_COLUMNS = "user_id", "user", "userid", "customer_id", "customer"
_ITEM_COLUMNS = "item_id", "item", "itemid"
_RATING_COLUMNS = "rating", "stars", "score", "liked", "like", "clicked", "click", "reward", "label"
_NO_ITEMS = "", "timestamp", "time", "date", "weight", "count"
_ID = TypeAdapter[str](Id)


def load_own(
    likes: Path, graph: Sequence[str], min_rating: float | None, disliked_items: bool = False
) -> Dataset:
    ratings, item_type = _read_likes(likes, min_rating)
    tables = []
    features: dict[str, list[float]] = {}
    for source in graph:
        edges, given = _read_graph(source, item_type)
        if not (edges.is_empty() or _touches(edges, ratings)):
            types = ", ".join(map(repr, sorted({*edges["source_type"], *edges["target_type"]})[:6]))
            raise UserError(
                f"no edge of {source} reaches a user or an item of {likes}: the ids must be the same, "
                f"and the node types must include user or item (they are {types})"
            )
        tables.append(edges)
        features |= given
    dataset = build_dataset(likes.name, ratings, tables, disliked_items=disliked_items)
    return _with_features(dataset, features) if features else dataset


def _read_likes(path: Path, min_rating: float | None) -> tuple[pl.DataFrame, str]:
    """Rows of (user, item, liked), and what the file calls an item."""
    with opened(path) as file:
        table = TableFile(file, str(path))
        user, rating = table.find(*_USER_COLUMNS), table.find(*_RATING_COLUMNS)
        item = _item_column(table, user, rating)
        if user is None or item is None:
            raise table.error("likes need a first row that names the columns user_id and item_id")
        if rating is None and min_rating is not None:
            raise table.error("--min-rating needs a column named rating")
        rows = [_like(table, row, user, item, rating) for row in table.rows]
    ratings = pl.DataFrame(rows, {"user": pl.String, "item": pl.String, "rating": pl.Float64}, orient="row")
    if ratings.is_empty():
        raise UserError(f"{path} holds no likes")
    if min_rating is None and not ratings["rating"].is_in([0.0, 1.0]).all():
        raise UserError(f"{path} has ratings: give --min-rating, the lowest one that counts as a like")
    liked = pl.col("rating") >= (1 if min_rating is None else min_rating)
    return ratings.select("user", "item", liked=liked), table.columns[item].removesuffix("_id")


def _item_column(table: TableFile, user: int | None, rating: int | None) -> int | None:
    """The one named so; else the only other column, or the only other id, such as movie_id."""
    if (named := table.find(*_ITEM_COLUMNS)) is not None:
        return named
    others = [
        place
        for place, name in enumerate(table.columns)
        if name not in _NO_ITEMS and place not in (user, rating)
    ]
    if len(others) > 1:
        others = [place for place in others if table.columns[place].endswith("_id")]
    return others[0] if len(others) == 1 else None


def _like(table: TableFile, row: Row, user: int, item: int, rating: int | None) -> tuple[str, str, float]:
    if misfit := table.misfit(row):
        raise _refusal(misfit)
    cells = row[1]
    try:
        ids = _ID.validate_python(as_id(cells[user])), _ID.validate_python(as_id(cells[item]))
    except ValidationError as error:
        raise _refusal(table.reject(row, f"the user and the item each {describe(error)}")) from None
    value = 1.0 if rating is None else _as_rating(cells[rating])
    if not math.isfinite(value):
        raise _refusal(table.reject(row, f"the rating {cells[rating or 0]!r:.40} is not a number"))
    return *ids, value


def _as_rating(cell: Any) -> float:
    try:
        return float(as_score(cell))
    except TypeError, ValueError:
        return math.nan


def _read_graph(source: str, item_type: str) -> tuple[pl.DataFrame, dict[str, list[float]]]:
    """The edges that stand at the end of the file, and the items' features."""
    edges: list[Edge] = []
    features = {}
    for event in read_events(source, Config()):
        if isinstance(event, Rejected):
            raise _refusal(event)
        if isinstance(event, Edge):
            edges.append(event)
        elif isinstance(event, Node) and event.node_type in (ITEM, item_type) and event.features:
            features[event.node_id] = event.features
    if not (edges or features):
        raise UserError(f"{source} holds no edges")
    table = pl.DataFrame(_standing(edges), EDGE_SCHEMA, orient="row")
    return table.with_columns(pl.col("source_type", "target_type").replace(item_type, ITEM)), features


def _standing(edges: Iterable[Edge]) -> list[tuple[str, str, str, str, float]]:
    latest = {
        frozenset([(edge.source_type, edge.source_id), (edge.target_type, edge.target_id)]): edge
        for edge in sorted(edges, key=lambda edge: edge.timestamp)
    }
    kept = (edge for edge in latest.values() if not edge.deleted)
    return [
        (edge.source_type, edge.source_id, edge.target_type, edge.target_id, edge.weight) for edge in kept
    ]


def _touches(edges: pl.DataFrame, ratings: pl.DataFrame) -> bool:
    return any(
        ((edges[f"{end}_type"] == kind) & edges[f"{end}_id"].is_in(ratings[kind].implode())).any()
        for end in ("source", "target")
        for kind in (USER, ITEM)
    )


def _with_features(dataset: Dataset, features: dict[str, list[float]]) -> Dataset:
    lengths = sorted(set(map(len, features.values())))
    if len(lengths) > 1:
        raise UserError(f"the items' features differ in length: some have {lengths[0]}, some {lengths[-1]}")
    unknown = [0.0] * lengths[0]
    return replace(dataset, features=np.array([features.get(item, unknown) for item in dataset.items]))


def _refusal(rejected: Rejected) -> UserError:
    return UserError(f"{rejected.source}: {rejected.detail}")
