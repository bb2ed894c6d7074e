"""The Open Bandit Dataset: a row for each shown item, with its marginal probability at its position."""

from collections.abc import Iterator
from pathlib import Path

import xxhash

from stream_hucb.config import Config
from stream_hucb.evaluation.logs.health import Health
from stream_hucb.evaluation.logs.rounds import ITEM_FILE, Attributes
from stream_hucb.evaluation.logs.table import read_rounds
from stream_hucb.events import Event, Impression, Rejected
from stream_hucb.files.tables import Table


def is_open_bandit(table: Table) -> bool:
    return {"propensity_score", "position", "user_feature_0"} <= set(table.names)


def read_open_bandit(table: Table, config: Config, health: Health) -> Iterator[Event | Rejected]:
    """The data set names no users, so those with the same features count as one."""
    attributes, items = Attributes(config), None
    if (path := Path(table.name).with_name(ITEM_FILE)).exists():
        listed = Table(path, {"item_id": "item_id"})
        listed.find("item_id")
        features = {listed.names[place]: listed.text(place) for place in listed.free()}
        rows = listed.good(**features, item_id=listed.ids("item_id", needed=True))
        items = rows["item_id"].to_list()
        yield from listed.rejected()
        for row in rows.iter_rows(named=True):
            yield from attributes.edges("item", row["item_id"], row, 0)
    context = ",".join(name for name in table.names if name.startswith("user_feature_"))
    table.hints = {"marginal_probability": "propensity_score", "context": context, **table.hints}
    for event in read_rounds(table, health, items):
        if type(event) is Impression and event.context:
            user = xxhash.xxh3_64_hexdigest(repr(event.context).encode())
            yield from attributes.edges("user", user, event.context, event.timestamp)
            event = event.model_copy(update={"user_id": user})
        yield event
