"""A person's own likes and edges."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from stream_hucb.config import Config
from stream_hucb.config.meta_paths import ITEM, USER
from stream_hucb.errors import UserError
from stream_hucb.events.models import Edge, Node, Rejected
from stream_hucb.files.event_files import read_events
from stream_hucb.files.history import find_actors, require_no_flag
from stream_hucb.files.names import meaning
from stream_hucb.files.sources import split_hints
from stream_hucb.files.tables import Table
from stream_hucb.simulation.dataset import EDGE_SCHEMA, Dataset, build_dataset

log = logging.getLogger(__name__)

_HIGHEST_RATING = 10


def load_own(
    likes: Path, graph: Sequence[str], min_rating: float | None, disliked_items: bool = False
) -> Dataset:
    ratings, aliases = _read_likes(likes, min_rating)
    tables = []
    features: dict[str, list[float]] = {}
    for source in graph:
        edges, given = _read_graph(source, aliases)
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


def _read_likes(path: Path, min_rating: float | None) -> tuple[pl.DataFrame, dict[str, str]]:
    """Rows of (user, item, liked), and what the file calls users and items."""
    table = Table(*split_hints(path))
    find_actors(table)
    for needed in ("user_id", "item_id"):
        if needed not in table.places:
            raise table.missing(needed)
    if "rating" in table.hints or "reward" not in table.hints:
        table.find("rating")
    score = "rating" if "rating" in table.places else "reward"
    if score not in table.places:
        _require_no_rating(table, min_rating)
    users, items = table.ids("user_id", needed=True), table.items()
    ratings = table.good(user=users, item=items, rating=table.numbers(score, needed=True).fill_null(1))
    if rejected := table.rejected():
        raise _refusal(rejected[0])
    if ratings.is_empty():
        raise UserError(f"{path} holds no likes")
    if min_rating is None and not ratings["rating"].is_in([0.0, 1.0]).all():
        raise UserError(f"{path} has ratings: give --min-rating, the lowest one that counts as a like")
    log.info(table.reading())
    liked = pl.col("rating") >= (1 if min_rating is None else min_rating)
    return ratings.select("user", "item", liked=liked), table.aliases()


def _require_no_rating(table: Table, min_rating: float | None) -> None:
    """Every row is about to count as a like, which is wrong if a column that we do not know rates it."""
    if min_rating is not None:
        raise table.missing("rating")
    if "rating" in table.hints:
        return
    require_no_flag(table)
    for place in table.free():
        heading = table.headings[place]
        values = table.text(place).str.replace(",", ".").cast(pl.Float64, strict=False)
        is_small = values.count() and (values.abs() <= _HIGHEST_RATING).all()
        if is_small and meaning(table.names[place]) != "weight":
            raise table.error(
                f"{heading} may be a rating. If so, give {table.option('rating', heading)} and --min-rating; "
                f"if every row is a like, {table.option('rating', 'none')}"
            )


def _read_graph(source: str, aliases: Mapping[str, str]) -> tuple[pl.DataFrame, dict[str, list[float]]]:
    """The edges that stand at the end of the file, and the items' features."""
    edges: list[Edge] = []
    features = {}
    for event in read_events(source, Config(), aliases):
        if isinstance(event, Rejected):
            raise _refusal(event)
        if isinstance(event, Edge):
            edges.append(event)
        elif (
            isinstance(event, Node)
            and event.features
            and aliases.get(event.node_type, event.node_type) == ITEM
        ):
            features[event.node_id] = event.features
    if not (edges or features):
        raise UserError(f"{source} holds no edges")
    table = pl.DataFrame(_standing(edges), EDGE_SCHEMA, orient="row")
    return table.with_columns(pl.col("source_type", "target_type").replace(aliases)), features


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
