"""A log as a table, with a row for each shown item."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from stream_hucb.errors import UserError
from stream_hucb.evaluation.logs.health import Health
from stream_hucb.evaluation.logs.rounds import MILLISECONDS_PER_UNTIMED_ROW, UNTIMED_START, shown_and_rewarded
from stream_hucb.events import Event, Rejected
from stream_hucb.events.fields import MAX_CANDIDATES
from stream_hucb.files.old_cells import as_id, as_ids, as_number, as_score, as_time
from stream_hucb.files.old_tables import Row, TableFile, column_name
from stream_hucb.files.sources import opened

# Each column, and the names under which it is found unasked.
COLUMNS = {
    "item_id": ("item_id", "item", "product_id", "product", "sku", "action", "arm"),
    "reward": ("reward", "click", "clicked"),
    "probability": ("probability", "propensity", "propensity_score", "pscore", "prob"),
    "marginal_probability": ("marginal_probability",),
    "timestamp": ("timestamp", "time", "datetime", "date", "ts"),
    "request_id": ("request_id", "impression_id"),
    "user_id": ("user_id", "user", "customer_id"),
    "position": ("position", "slot", "rank"),
    "candidates": ("candidates",),
}
_COLUMN_OF_FIELD = {
    "items": "item_id",
    "positions": "position",
    "probabilities": "probability",
    "marginal_probabilities": "marginal_probability",
}
_CONTEXT_PREFIX = "context_"
_NOTHING = {"", "na", "n/a", "nan", "null", "none"}
_TIME_OF_DAY = re.compile(r"\d\d:")
_MOST_NAMED = 8


class RoundTable:
    """`names` says which of the table's columns is which of ours; "context" may list several."""

    def __init__(self, table: TableFile, names: Mapping[str, str], health: Health) -> None:
        self.table, self._health = table, health
        self.places = self._locate(names)
        self.context = {
            name.removeprefix(_CONTEXT_PREFIX): place
            for place, name in enumerate(table.columns)
            if name.startswith(_CONTEXT_PREFIX)
        } | {name: self._named(name) for name in names.get("context", "").split(",") if name}
        self._day = table.find("date") if "timestamp" in self.places else None
        self.candidates: list[str] | None = None
        self._rows, self._slot, self._last_request = 0, 0, None

    def note_columns(self) -> None:
        """A column that is left over may be one of ours, under a name that we do not know."""
        table, used = self.table, {*self.places.values(), *self.context.values(), self._day}
        if unused := [name for place, name in enumerate(table.header) if name and place not in used]:
            taken = [f"{table.header[p]} as {o}" for o, p in self.places.items() if table.columns[p] != o]
            absent = [name for name in ("request_id", "user_id", "position") if name not in self.places]
            parts = {"read": taken, "found no": absent, "did not use": unused[:_MOST_NAMED]}
            text = "; ".join(f"{verb} {', '.join(names)}" for verb, names in parts.items() if names)
            self._health.note(f"{table.name}: {text}. --column OURS=THEIRS names a column.")

    def events(self) -> Iterator[Event | Rejected]:
        if "timestamp" not in self.places:
            self._health.note(f"{self.table.name} has no timestamp column: rows were taken a second apart.")
        if "candidates" not in self.places and self.candidates is None:
            self.candidates = self._all_items()
        for row in self.table.rows:
            yield from self.row_events(row)

    def row_events(self, row: Row) -> Sequence[Event | Rejected]:
        if misfit := self.table.misfit(row):
            return [misfit]
        cells = {name: row[1][place] for name, place in self.places.items()}
        try:
            events = shown_and_rewarded(self.impression(row, cells), [self._reward(cells["reward"])])
        except json.JSONDecodeError:
            return [self.table.reject(row, "candidates: neither a JSON list nor ids joined by |")]
        return events if isinstance(events, list) else [self.table.reject(row, self._in_columns(events, row))]

    def _in_columns(self, rejected: Rejected, row: Row) -> str:
        """The fault, with the table's column and cell in place of the event's field."""
        faults = []
        for fault in rejected.detail.split("; "):
            field, _, cause = fault.partition(": ")
            field = field.partition(".")[0]
            place = self.places.get(_COLUMN_OF_FIELD.get(field, field))
            if place is not None:
                cell = repr(str(row[1][place])[:60])
                fault = f"{self.table.header[place]}: {cause}" + ("" if cell in cause else f" (found {cell})")
            faults.append(fault)
        return "; ".join(faults)

    def impression(self, row: Row, cells: dict[str, Any]) -> dict[str, Any]:
        request = cells.get("request_id", f"{self.table.name[-200:]}:{row[0]}")
        if request != self._last_request:
            self._rows, self._slot, self._last_request = self._rows + 1, 0, request
        self._slot += 1
        if cells.get("position") in (0, "0"):
            raise UserError(f"{self.table.name}:{row[0]}: position is 0, but positions count from 1")
        context = {name: self._context_value(row[1][place]) for name, place in self.context.items()}
        return {
            "request_id": as_id(request),
            "timestamp": self._time(row),
            "user_id": None if cells.get("user_id") == "" else as_id(cells.get("user_id")),
            "items": [as_id(cells["item_id"])],
            "positions": [cells.get("position", self._slot)],
            "candidates": as_ids(cells["candidates"]) if "candidates" in cells else self.candidates,
            "context": {name: value for name, value in context.items() if value is not None} or None,
            "probabilities": self._probability(cells.get("probability")),
            "marginal_probabilities": self._probability(cells.get("marginal_probability")),
        }

    def _time(self, row: Row) -> Any:
        if "timestamp" not in self.places:
            return UNTIMED_START + self._rows * MILLISECONDS_PER_UNTIMED_ROW
        cell = row[1][self.places["timestamp"]]
        if self._day is not None and _TIME_OF_DAY.match(str(cell)):
            return f"{row[1][self._day]} {cell}"
        return as_time(cell)

    def _locate(self, names: Mapping[str, str]) -> dict[str, int]:
        found = {
            ours: self._named(names[ours]) if ours in names else self.table.find(*usual)
            for ours, usual in COLUMNS.items()
        }
        asked = {found[ours] for ours in names if ours in found}
        places = {o: p for o, p in found.items() if p is not None and (o in names or p not in asked)}
        for needed in ("item_id", "reward"):
            if needed not in places:
                raise self.table.error(f"no {needed} column: name it with --column {needed}=NAME")
        if "position" in places and "request_id" not in places and "probability" in places:
            # Nothing says what stood above a row, so its probability cannot be conditional on that.
            places.setdefault("marginal_probability", places.pop("probability"))
        return places

    def _named(self, name: str) -> int:
        place = self.table.find(column_name(name))
        if place is None:
            raise self.table.error(f"no column is named {name!r}")
        return place

    def _all_items(self) -> list[str]:
        name, place = self.table.name, self.places["item_id"]
        items: dict[Any, None] = {}
        with opened(name) as file:
            table = TableFile(file, name)
            for row in table.rows:
                if table.misfit(row) or row[1][place] in items:
                    continue
                if RoundTable.row_events(self, row)[0].type != "rejected":
                    items[row[1][place]] = None
                if len(items) > MAX_CANDIDATES:
                    raise table.error(f"over {MAX_CANDIDATES:,} items, and no candidates column")
        self._rows, self._last_request = 0, None
        self._health.note(f"{name} has no candidates column: its {len(items):,} items were all candidates.")
        return sorted(map(as_id, items), key=str)

    def _probability(self, cell: Any) -> list[Any] | None:
        return None if cell in ("", None) else [as_number(cell)]

    def _reward(self, cell: Any) -> Any:
        """A blank is no click, as after a left join."""
        return 0 if str(cell).lower() in _NOTHING else as_score(cell)

    def _context_value(self, cell: Any) -> Any:
        if str(cell).lower() in _NOTHING:
            return None
        try:
            return float(as_number(cell))
        except TypeError, ValueError:
            return str(cell)
