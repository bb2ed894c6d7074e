"""The public data sets, from their files as published. docs/clicks.md says where to get them."""

from collections.abc import Callable
from pathlib import Path

import polars as pl

from stream_hucb.config.meta_paths import ITEM, USER
from stream_hucb.errors import UserError
from stream_hucb.files.tables import Table
from stream_hucb.simulation.dataset import Dataset, build_dataset, edge_table

_LOWEST_LIKED_RATING = 4


def load_dataset(name: str, folder: Path, disliked_items: bool = False) -> Dataset:
    """Read lastfm, yelp or movielens from this folder, or from its subfolder of that name."""
    found = _locate(name, folder)
    if found is None:
        raise UserError(f"neither {folder} nor {folder / name} holds {_FORMATS[name][0]}")
    return _FORMATS[name][1](found, disliked_items)


def dataset_in(folder: Path) -> str:
    """The name of the data set in this folder; of several, the first."""
    for name in _FORMATS:
        if _locate(name, folder):
            return name
    raise UserError(f"{folder} holds none of {', '.join(file for file, _ in _FORMATS.values())}")


def _locate(name: str, folder: Path) -> Path | None:
    return next((place for place in (folder, folder / name) if (place / _FORMATS[name][0]).is_file()), None)


def _lastfm(folder: Path, disliked_items: bool) -> Dataset:
    users, artists = _columns(folder / "user_artists.dat", "userID", "artistID")
    tagged, tags = _columns(folder / "user_taggedartists.dat", "artistID", "tagID")
    people, friends = _columns(folder / "user_friends.dat", "userID", "friendID")
    edges = [edge_table(ITEM, tagged, "tag", tags), edge_table(USER, people, USER, friends)]
    return build_dataset("Last.fm", pl.DataFrame({"user": users, "item": artists, "liked": True}), edges)


def _yelp(folder: Path, disliked_items: bool) -> Dataset:
    edges = []
    for file, source, target in [
        ("business_category.dat", ITEM, "category"),
        ("business_city.dat", ITEM, "city"),
        ("user_user.dat", USER, USER),
    ]:
        sources, targets = _columns(folder / file, 0, 1)
        edges.append(edge_table(source, sources, target, targets))
    ratings = _ratings(folder / "user_business.dat", 0, 1, 2)
    return build_dataset("Yelp", ratings, edges, dimensions=8, fewest_likes=51, disliked_items=disliked_items)


def _movielens(folder: Path, disliked_items: bool) -> Dataset:
    movies, genres = _columns(folder / "movies.csv", "movieId", "genres")
    listed = pl.DataFrame({"movie": movies, "genre": genres.str.split("|")}).explode("genre")
    listed = listed.filter(pl.col("genre") != "(no genres listed)")
    tagged, tags = _columns(folder / "tags.csv", "movieId", "tag")
    edges = [
        edge_table(ITEM, listed["movie"], "genre", listed["genre"]),
        edge_table(ITEM, tagged, "tag", tags.str.to_lowercase()),
    ]
    ratings = _ratings(folder / "ratings.csv", "userId", "movieId", "rating")
    return build_dataset("MovieLens", ratings, edges, disliked_items=disliked_items)


def _ratings(path: Path, *names: str | int) -> pl.DataFrame:
    users, items, ratings = _columns(path, *names)
    stars = ratings.cast(pl.Float64, strict=False)
    if stars.has_nulls():
        raise UserError(f"{path}: the rating {ratings.filter(stars.is_null())[0]!r} is not a number")
    return pl.DataFrame({"user": users, "item": items, "liked": stars >= _LOWEST_LIKED_RATING})


def _columns(path: Path, *names: str | int) -> list[pl.Series]:
    """Columns by their headings or, in a file without any, by their places."""
    try:
        table = Table(path, {"header": "yes" if isinstance(names[0], str) else "no"})
        columns = [table.as_written(table.named(name) if isinstance(name, str) else name) for name in names]
    except (UserError, pl.exceptions.ColumnNotFoundError) as error:
        raise UserError(f"{path} is not the file as published: {str(error).splitlines()[0]}") from None
    if not table.is_good().all() or any((column == "").any() for column in columns):
        raise UserError(f"{path} is not the file as published: a row lacks a value")
    return columns


# Each data set's reader, and the file that it is known by.
_FORMATS: dict[str, tuple[str, Callable[[Path, bool], Dataset]]] = {
    "lastfm": ("user_artists.dat", _lastfm),
    "yelp": ("user_business.dat", _yelp),
    "movielens": ("ratings.csv", _movielens),
}
