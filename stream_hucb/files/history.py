"""A history: a table of who did what with which item, and when."""

import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from stream_hucb.errors import UserError
from stream_hucb.events.fields import MAX_ID_LENGTH, MAX_MAGNITUDE
from stream_hucb.events.models import Interaction, Rejected, unchecked
from stream_hucb.files.cells import TRUTH
from stream_hucb.files.names import BANDIT_ITEMS, meaning
from stream_hucb.files.sources import files_in
from stream_hucb.files.tables import Table

FIELDS = ("user_id", "session_id", "item_id", "timestamp", "kind", "value", "event_id")
_IN_ORDER = list(Interaction.model_fields)[1:]
_OF_CHOICES = {"probability", "marginal_probability", "candidates"}
_REJECTIONS = "(?i)^(disliked?|thumbs?.?down|not.?interested|hide)$"
_AMOUNTS = ("value", "rating", "reward", "weight")


@dataclass(frozen=True)
class History:
    """`frame` has the columns of `FIELDS`, in order of time. `reading` says how each file was read."""

    frame: pl.DataFrame
    reading: str
    rejected: list[Rejected]

    def interactions(self) -> Iterator[Interaction]:
        for row in self.frame.select(pl.lit("interaction").alias("type"), *_IN_ORDER).iter_rows(named=True):
            yield unchecked(Interaction, row)


def read_history(
    paths: str | Path | Iterable[str | Path], columns: Mapping[str, str] | None = None
) -> History:
    """Read files or folders as one history. Of a log of shown items, the clicked rows are the acts."""
    files = [
        file for path in ([paths] if isinstance(paths, str | Path) else paths) for file in files_in(path)
    ]
    parts = [history_of(Table(file, columns or {}, by_option=True)) for file in files]
    rejected = [row for part in parts for row in part.rejected]
    if not any(part.frame.height for part in parts):
        cause = f". The first bad row is {rejected[0].source}: {rejected[0].detail}" if rejected else ""
        raise UserError(f"{', '.join(map(str, files)) or 'the folder'} holds no interactions{cause}")
    if len(parts) == 1:
        return parts[0]
    frame = pl.concat(part.frame for part in parts).sort("timestamp", maintain_order=True)
    return History(frame, "\n".join(part.reading for part in parts), rejected)


def find_actors(table: Table) -> None:
    """Find who acted on which item, when, and with what reward, by the same rules in every kind of table."""
    table.find("item_id", "user_id", "session_id", "timestamp", "reward")
    if "reward" in table.places:
        table.claim("item_id", BANDIT_ITEMS)
    if {"user_id", "session_id", "reward"} & table.places.keys():
        table.claim_the_only_id("item_id")


def is_history(table: Table) -> bool:
    """Whether the rows are acts, and not shown items: somebody did each, and none went unclicked."""
    find_actors(table)
    meanings = {meaning(table.names[place]) for place in table.free()} | table.hints.keys()
    if meanings & _OF_CHOICES or not {"user_id", "session_id"} & table.places.keys():
        return False
    if "reward" in table.places:
        return bool((table.as_numbers("reward").fill_null(0) != 0).all())
    return "reward" in table.hints or not meanings & {"request_id", "position"}


def require_no_flag(table: Table) -> None:
    """A column of yes and no under a name that we do not know may say which rows were clicked."""
    for place in () if "reward" in (*table.places, *table.hints) else table.free():
        values = table.text(place).head(100_000).drop_nulls().unique().str.to_lowercase()
        if values.len() and values.is_in([*TRUTH, "-1", "0", "1", "0.0", "1.0"]).all():
            heading = table.headings[place]
            raise table.error(
                f"no reward column, but {heading} may be one. If it says which rows were clicked, give "
                f"{table.option('reward', heading)}; if every row counts, {table.option('reward', 'none')}"
            )


def history_of(table: Table) -> History:
    find_actors(table)
    if "item_id" not in table.places:
        raise table.missing("item_id")
    if not {"user_id", "session_id"} & table.places.keys():
        raise table.missing("user_id")
    table.find("kind", "event_id")
    for amount in sorted(_AMOUNTS, key=lambda name: name not in table.hints):
        table.find(amount)
        if amount in table.places:
            break
    require_no_flag(table)
    value, kind = table.numbers(amount), table.ids("kind")
    table.refuse(value.abs() > MAX_MAGNITUDE, amount, "is too large")
    table.refuse(kind.is_in(["impression", "Impression"]), "kind", "is not something that a user did")
    table.remark_on_spellings(kind)
    usual_kind = table.hints.get("rows", "view")
    if not 0 < len(usual_kind) <= MAX_ID_LENGTH:
        raise UserError(f"rows names a kind of act, such as purchase, in at most {MAX_ID_LENGTH} characters")
    if "kind" not in table.places and "rows" not in table.hints:
        table.remarks.append(f"took each row for a view (or give {table.option('rows', 'purchase')}, say)")
    kind = kind.fill_null(usual_kind)
    user, session = table.ids("user_id"), table.ids("session_id")
    if (nobody := user.is_null() & session.is_null()).any():
        table.remarks.append(f"took each of {nobody.sum():,} rows with no user for a visitor of its own")
        session = (f"{table.name[-200:]}:" + table.lines.cast(pl.String)).zip_with(nobody, session)
    frame = table.good(
        user_id=user,
        session_id=session,
        item_id=table.items(),
        timestamp=_times(table),
        kind=kind.replace("interaction", "view"),
        value=value.fill_null(1.0 - 2 * kind.str.contains(_REJECTIONS).cast(pl.Float64)),
        event_id=table.ids("event_id"),
        reward=table.numbers("reward").fill_null(0 if "reward" in table.places else 1),
    )
    if unclicked := (frame["reward"] == 0).sum():
        table.remarks.append(f"passed over {unclicked:,} unclicked rows")
        frame = frame.filter(pl.col("reward") != 0)
    frame = frame.select(FIELDS).sort("timestamp", maintain_order=True)
    return History(frame, table.reading(), table.rejected())


def _times(table: Table) -> pl.Series:
    table.claim_the_only_time()
    if "timestamp" in table.places:
        return table.times()
    table.remarks.append("found no time, so the rows are as old as this import, in their order")
    # A millisecond apart, since acts of one moment have no order, and equal ones are retries.
    return pl.int_range(-table.lines.len(), 0, eager=True) + time.time_ns() // 10**6
