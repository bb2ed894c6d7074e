"""The Open Bandit Dataset: a row for each shown item, with its marginal probability at its position."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import xxhash

from stream_hucb.config import Config
from stream_hucb.evaluation.logs.health import Health
from stream_hucb.evaluation.logs.rounds import Attributes
from stream_hucb.evaluation.logs.table import RoundTable
from stream_hucb.events import Event, Impression, Rejected
from stream_hucb.files.old_tables import Row, TableFile
from stream_hucb.files.sources import opened

ITEM_FILE = "item_context.csv"


def is_open_bandit(table: TableFile) -> bool:
    return {"propensity_score", "position", "user_feature_0"} <= set(table.columns)


class OpenBanditTable(RoundTable):
    """The data set names no users, so those with the same features count as one."""

    def __init__(self, table: TableFile, config: Config, health: Health) -> None:
        features = [name for name in table.columns if name.startswith("user_feature_")]
        super().__init__(
            table, {"marginal_probability": "propensity_score", "context": ",".join(features)}, health
        )
        self._attributes = Attributes(config)

    def events(self) -> Iterator[Event | Rejected]:
        path = Path(self.table.name).with_name(ITEM_FILE)
        if path.exists():
            yield from self._read_items(path)
        yield from super().events()

    def row_events(self, row: Row) -> Sequence[Event | Rejected]:
        events = super().row_events(row)
        shown = events[0]
        if not (type(shown) is Impression and shown.user_id and shown.context):
            return events
        return [*self._attributes.edges("user", shown.user_id, shown.context, shown.timestamp), *events]

    def impression(self, row: Row, cells: dict[str, Any]) -> dict[str, Any]:
        fields = super().impression(row, cells)
        return fields | {
            "user_id": fields["context"] and xxhash.xxh3_64_hexdigest(repr(fields["context"]).encode())
        }

    def _read_items(self, path: Path) -> Iterator[Event | Rejected]:
        with opened(path) as file:
            table = TableFile(file, str(path))
            if table.find("item_id") is None:
                raise table.error("no item_id column")
            self.candidates = []
            for row in table.rows:
                if misfit := table.misfit(row):
                    yield misfit
                    continue
                item = dict(zip(table.columns, row[1], strict=False))
                self.candidates.append(item["item_id"])
                yield from self._attributes.edges("item", item["item_id"], item, 0)
