"""Who likes what, and the graph around them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import sparse

from stream_hucb.config.meta_paths import ITEM, USER
from stream_hucb.errors import UserError
from stream_hucb.events.models import Edge, Node, unchecked
from stream_hucb.simulation.features import Floats, principal_components
from stream_hucb.simulation.world import START

EDGE_SCHEMA = pl.Schema(
    {
        "source_type": pl.String,
        "source_id": pl.String,
        "target_type": pl.String,
        "target_id": pl.String,
        "weight": pl.Float64,
    }
)


@dataclass(frozen=True)
class Dataset:
    name: str
    users: NDArray[np.object_]
    items: NDArray[np.object_]
    likes: sparse.csr_array  # users by items
    rated: sparse.csr_array  # the likes, and the items that a user rated low
    edges: pl.DataFrame  # EDGE_SCHEMA; each once, an item or else a user at its source
    features: Floats  # items by dimensions, of which there may be none

    @property
    def meta_paths(self) -> list[str]:
        """The shortest meta-path over each type of edge."""
        pairs = self.edges.select("source_type", "target_type").unique(maintain_order=True).rows()
        return list(dict.fromkeys(path for pair in pairs if (path := _shortest_path(*pair))))

    @property
    def settings(self) -> dict[str, Any]:
        return {"policy.meta_paths": self.meta_paths, "policy.feature_dimensions": self.features.shape[1]}

    def graph(self, timestamp: int = START) -> Iterator[Node | Edge]:
        yield from node_events(ITEM, self.items, self.features, timestamp)
        yield from edge_events(self.edges, timestamp)

    def history(self, timestamp: int = START) -> Iterator[Edge]:
        """The likes as user–item edges."""
        users, items = self.likes.nonzero()
        return edge_events(edge_table(USER, self.users[users], ITEM, self.items[items]), timestamp)

    def without_features(self) -> Dataset:
        return replace(self, features=self.features[:, :0])

    def with_useless_paths(self, count: int, seed: int = 0) -> Dataset:
        """More types of edge, in turn on items and on users. Each sorts them into groups at random."""
        rng = np.random.default_rng(seed)
        tables = [self.edges]
        for number in range(count):
            kind, ids = (USER, self.users) if number % 2 else (ITEM, self.items)
            groups = rng.integers(int(np.sqrt(len(ids))) + 1, size=len(ids))
            tables.append(edge_table(kind, ids, f"noise{number}", groups))
        return replace(self, edges=pl.concat(tables))


def build_dataset(
    name: str,
    ratings: pl.DataFrame,
    edges: Iterable[pl.DataFrame],
    dimensions: int = 10,
    fewest_likes: int = 1,
    disliked_items: bool = False,
) -> Dataset:
    """From rows of (user, item, liked). Items are those with a like, or with any rating if asked."""
    ratings = ratings.group_by("user", "item").agg(pl.col("liked").any())
    ratings = ratings.filter(pl.col("liked").sum().over("user") >= fewest_likes)
    if ratings.is_empty():
        raise UserError(f"{name}: no user has {f'{fewest_likes} likes' if fewest_likes > 1 else 'a like'}")
    if not disliked_items:
        ratings = ratings.filter(pl.col("liked").any().over("item"))
    users, items = (ratings[column].unique().sort() for column in ("user", "item"))
    graph = _tidy(pl.concat([pl.DataFrame(schema=EDGE_SCHEMA), *edges]), users, items)
    likes = ratings.filter("liked")
    # An edge from a user to an item they like would give the answer away.
    answers = edge_table(ITEM, likes["item"], USER, likes["user"]).drop("weight")
    graph = graph.join(answers, on=answers.columns, how="anti", maintain_order="left")
    return Dataset(
        name,
        users.to_numpy(),
        items.to_numpy(),
        incidence(likes["user"], users, likes["item"], items),
        incidence(ratings["user"], users, ratings["item"], items),
        graph,
        principal_components(attribute_matrix(graph, items), dimensions),
    )


def edge_table(source_type: str, sources: Any, target_type: str, targets: Any) -> pl.DataFrame:
    ends = {"source_id": pl.Series(sources), "target_id": pl.Series(targets)}
    table = pl.DataFrame(ends).with_columns(
        source_type=pl.lit(source_type), target_type=pl.lit(target_type), weight=1.0
    )
    return table.select(EDGE_SCHEMA.names()).cast(EDGE_SCHEMA)


def incidence(
    rows: pl.Series, row_ids: pl.Series, columns: pl.Series, column_ids: pl.Series
) -> sparse.csr_array:
    """True at each pair of ids. The lists of ids are sorted."""
    places = row_ids.search_sorted(rows).to_numpy(), column_ids.search_sorted(columns).to_numpy()
    return sparse.csr_array((np.ones(len(rows), bool), places), shape=(len(row_ids), len(column_ids)))


def attribute_matrix(edges: pl.DataFrame, items: pl.Series) -> sparse.csr_array:
    """Items by the nodes that describe them."""
    edges = edges.filter(pl.col("source_type") == ITEM, ~pl.col("target_type").is_in([USER, ITEM]))
    attributes = edges["target_type"] + ">" + edges["target_id"]
    return incidence(edges["source_id"], items, attributes, attributes.unique().sort())


def node_events(node_type: str, ids: Iterable[str], features: Floats, timestamp: int) -> Iterator[Node]:
    blank = dict(Node(node_type=node_type, node_id="0", timestamp=timestamp))
    for node_id, vector in zip(ids, features.tolist(), strict=True):
        yield unchecked(Node, blank | {"node_id": node_id, "features": vector or None})


def edge_events(edges: pl.DataFrame, timestamp: int) -> Iterator[Edge]:
    blank = dict(Edge(source_type=USER, source_id="0", target_type=USER, target_id="0", timestamp=timestamp))
    return (unchecked(Edge, blank | row) for row in edges.iter_rows(named=True))


def _tidy(edges: pl.DataFrame, users: pl.Series, items: pl.Series) -> pl.DataFrame:
    """Each edge once and one way round, in a fixed order, without users or items that play no part."""

    def rank(end: str) -> pl.Expr:
        first = pl.col(f"{end}_type").replace_strict({ITEM: "0", USER: "1"}, default="2")
        return pl.concat_str(first, f"{end}_type", f"{end}_id", separator=">")

    def plays(end: str) -> pl.Expr:
        kind, node = pl.col(f"{end}_type"), pl.col(f"{end}_id")
        return ((kind != USER) | node.is_in(users.implode())) & ((kind != ITEM) | node.is_in(items.implode()))

    ends = EDGE_SCHEMA.names()[:4]
    backwards = rank("source") > rank("target")
    turned = (
        pl.when(backwards).then(other).otherwise(own).alias(own)
        for own, other in zip(ends, ends[2:] + ends[:2], strict=True)
    )
    return (
        edges.filter(plays("source"), plays("target"))
        .with_columns(turned)
        .unique(ends, keep="last")
        .sort(ends)
    )


def _shortest_path(source: str, target: str) -> str | None:
    if source == ITEM:
        return "user>item>item" if target == ITEM else f"user>item>{target}>item"
    if source == USER:
        return "user>user>item" if target == USER else f"user>{target}>user>item"
    return None
