"""A log as a table, with a row for each shown item."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from stream_hucb.evaluation.logs.health import Health
from stream_hucb.evaluation.logs.rounds import MILLISECONDS_PER_UNTIMED_ROW, UNTIMED_START, shown_and_rewarded
from stream_hucb.events import Event, Rejected, parse_event
from stream_hucb.events.fields import MAX_CANDIDATES, MAX_REWARD, MAX_SLOTS
from stream_hucb.events.parsing import load_json
from stream_hucb.files.history import find_actors
from stream_hucb.files.tables import Table

_CONTEXT_PREFIX = "context_"
_CHANCES = {"probability": "probabilities", "marginal_probability": "marginal_probabilities"}
_OF_REQUESTS = ("request_id", "timestamp", "user_id", "session_id", "surface", "candidates")


def read_rounds(table: Table, health: Health, items: list[str] | None = None) -> Iterator[Event | Rejected]:
    """An impression for each row, and a click if it has a reward. `items` stand in for absent candidates."""
    context = _find_columns(table)
    rows = _slates(table, context)
    if "candidates" not in table.places and items is None:
        items = _all_items(table, rows)
    if "timestamp" not in table.places:
        table.remarks.append("found no time, so took the rounds to be a second apart")
    absent = [name for name in ("request_id", "user_id") if name not in table.places]
    table.remarks += [f"found no {' or '.join(absent)}"] * bool(absent)
    health.note(table.reading())
    yield from table.rejected()
    for row in rows.iter_rows(named=True):
        fields = {name: row[name] for name in _OF_REQUESTS} | {"candidates": row["candidates"] or items}
        if context:
            numbers, texts = ([row[f"{kind} {name}"] for name in context] for kind in ("number", "text"))
            values = zip(context, numbers, texts, strict=True)
            fields["context"] = {name: text if n is None else n for name, n, text in values if text} or None
        events = _events(row, fields)
        if isinstance(events, Rejected):
            events = [events.model_copy(update={"source": f"{table.name}:{row['line']}"})]  # type: ignore[list-item]
        yield from events


def _events(row: dict[str, Any], fields: dict[str, Any]) -> list[Event] | Rejected:
    slot = {"items": [row["item_id"]], "positions": [row["position"]]}
    slot |= {field: [row[name]] for name, field in _CHANCES.items() if row[name] is not None}
    events = shown_and_rewarded(fields | slot, [row["reward"]])
    if isinstance(events, Rejected) or not (row["first"] and (row["related_to"] or row["filter"])):
        return events
    try:
        conditions = row["filter"] and load_json(row["filter"])
    except ValueError:
        conditions = row["filter"]
    asked = {"type": "request", "k": row["slots"], "related_to": row["related_to"], "filter": conditions}
    request = parse_event(fields | asked)  # only a request can say these
    return request if isinstance(request, Rejected) else [request, *events]


def _find_columns(table: Table) -> dict[str, int]:
    """Returns the place of each field of the context."""
    find_actors(table)
    table.find("request_id", *_CHANCES, "position", "candidates", "surface", "related_to", "filter")
    places = table.places
    if "item_id" not in places:
        raise table.missing("item_id")
    if "reward" not in places:
        has_visitor = places.keys() & {"user_id", "session_id"}
        if "reward" in table.hints and not has_visitor:
            raise table.missing("user_id")
        as_history = table.option("reward", "none") if has_visitor else table.option("user_id", "NAME")
        raise table.error(
            f"no reward column{'' if has_visitor else ', and no user_id'}. If each row is something that a "
            f"user did, give {as_history}; if a column says which were clicked, "
            f"{table.option('reward', 'NAME')}"
        )
    if "filter" not in table.hints and not table.text("filter").str.starts_with("{").any():
        places.pop("filter", None)  # some other column of that name
    if (
        "position" in places
        and "probability" in places
        and not places.keys() & {"request_id", "marginal_probability"}
    ):
        # Nothing says what stood above a row, so its probability cannot be conditional on that.
        places["marginal_probability"] = places.pop("probability")
    prefixed = (place for place, name in enumerate(table.names) if name.startswith(_CONTEXT_PREFIX))
    context = {table.names[place].removeprefix(_CONTEXT_PREFIX): place for place in prefixed}
    context |= {name: table.named(name) for name in table.hints.get("context", "").split(",") if name}
    table.shown |= {place: "context" for place in context.values() if place in table.free()}
    table.claim_the_only_time()
    return context


def _slates(table: Table, context: dict[str, int]) -> pl.DataFrame:
    """A row for each slot. A request's rows are one slate wherever they stand; a repeat counts once."""
    columns = {name: table.ids(name) for name in ("user_id", "session_id", "surface")}
    columns |= {"request_id": table.ids("request_id", needed=True), "item_id": table.items()}
    columns |= {name: table.numbers(name) for name in (*_CHANCES, "reward")}
    for name in _CHANCES:
        table.refuse((columns[name] <= 0) | (columns[name] > 1), name, "is not above 0 and at most 1")
    table.refuse(columns["reward"].abs() > MAX_REWARD, "reward", f"is beyond ±{MAX_REWARD:,.0f}")
    columns |= {name: table.lists(name) for name in ("candidates", "related_to")}
    columns |= {"filter": table.text("filter"), "position": _positions(table), "timestamp": table.times()}
    for name, place in context.items():
        text = columns[f"text {name}"] = table.text(place)
        columns[f"number {name}"] = table.as_numbers(place).set(
            ~text.str.contains(r"\d").fill_null(False), None
        )
    # Bad rows stay for now: each leaves a gap in its slate, and moves no other row up.
    rows = pl.DataFrame(columns | {"line": table.lines})
    request, user, reward = pl.col("request_id"), pl.col("user_id"), pl.col("reward").fill_null(0)
    key = pl.format("{}:{}", pl.lit(table.name[-200:]), "line")
    if "request_id" in table.places:  # which may count each user's requests apart
        is_shared = user.drop_nulls().n_unique().over(request) > 1
        key = pl.when(is_shared).then(request + ":" + user.fill_null("")).otherwise(request)
    slot = ["request_id", "item_id", "position"]
    rows = rows.with_columns(request_id=key).with_columns(
        is_new=pl.struct(slot).is_first_distinct(), round=request.is_first_distinct().cum_sum().cast(pl.Int64)
    )
    rows = rows.with_columns(
        pl.col("round").first().over(request), order=pl.col("is_new").cum_sum().over(request)
    )
    rows = rows.with_columns(
        position=pl.coalesce("position", pl.col("order").first().over(slot)),
        timestamp=pl.coalesce("timestamp", pl.col("round") * MILLISECONDS_PER_UNTIMED_ROW + UNTIMED_START),
    ).filter(table.is_good())
    # A join with clicks repeats a row, perhaps with the click on the repeat alone.
    largest = pl.when(reward.max() > 0).then(reward.max()).otherwise(reward.min())
    slots = rows.with_columns(reward=largest.over(slot)).unique(slot, keep="first", maintain_order=True)
    if repeats := rows.height - slots.height:
        table.remarks.append(f"merged {repeats:,} repeated rows")
    slots = slots.with_columns(
        first=request.is_first_distinct(), slots=pl.col("position").max().over(request)
    )
    # Clicks count at once, so a moment's slates must follow one another, however their rows were mixed.
    return slots.sort("timestamp", "round", maintain_order=True)


def _positions(table: Table) -> pl.Series:
    positions = table.numbers("position", needed=True)
    if 0 < int((positions == 0).sum()) >= 0.9 * int((positions == 1).sum()):
        table.remarks.append("took the positions to count from 0")
        positions += 1
    is_slot = positions.is_between(1, MAX_SLOTS) & (positions == positions.round())
    table.refuse(~is_slot, "position", f"is not a whole number from 1 to {MAX_SLOTS}")
    return positions.cast(pl.Int64, strict=False)


def _all_items(table: Table, rows: pl.DataFrame) -> list[str] | None:
    items = rows["item_id"].unique().sort().to_list()
    if len(items) <= MAX_CANDIDATES:
        table.remarks.append(f"found no candidates, so took all its {len(items):,} items")
        return items
    if table.places.keys() & _CHANCES:
        raise table.error(f"over {MAX_CANDIDATES:,} items, and no candidates column")
    return None
