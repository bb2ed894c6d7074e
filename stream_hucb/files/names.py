"""The one table of column names. A name means the same in a history, a catalogue, an edge list and a log."""

import re
from collections.abc import Mapping

from stream_hucb.errors import UserError

# Each of our columns, and the names under which it is found unasked, the likeliest first.
# Letter case and punctuation do not matter, and "_id" may be added to the name of an id.
_USUAL = {
    "user_id": "user customer visitor member_id client_id account_id shopper buyer reviewer reader uid",
    "session_id": "session user_session session_key anonymous_id visit_id cookie_id",
    "item_id": "item product sku asin stock_code product_code article movie iid",
    "request_id": "request impression_id slate_id",
    "event_id": "event_id interaction_id",
    "timestamp": "timestamp time datetime date ts event_time event_timestamp unix_time created_at "
    "occurred_at event_date order_date invoice_date purchase_date",
    "kind": "kind event_type event_name event interaction_type interaction action behavior_type type",
    "reward": "reward click clicked is_click is_clicked clicks liked like label",
    "rating": "rating stars star_rating score overall",
    "value": "value event_value revenue amount price",
    "weight": "weight count plays play_count strength relevance",
    "probability": "probability propensity propensity_score pscore prob",
    "marginal_probability": "marginal_probability",
    "position": "position slot rank",
    "candidates": "candidates",
    "surface": "surface",
    "related_to": "related_to",
    "filter": "filter",
    "source_type": "source_type",
    "source_id": "source from src",
    "target_type": "target_type",
    "target_id": "target to dst",
    "deleted": "deleted is_deleted",
}
COLUMNS = tuple(_USUAL)
# What a bandit's log calls the item. Elsewhere an action is what the user did.
BANDIT_ITEMS = ("action", "action_id", "arm", "arm_id")
# What settles a file that has two readings.
HINTS = {"header": ("yes", "no"), "dates": ("dmy", "mdy"), "decimal": ("point", "comma")}

_RECBOLE_TYPE = re.compile(r":(token|float)(_seq)?$")


def column_name(heading: str) -> str:
    """One name for Item ID, itemId, item_id and RecBole's item_id:token."""
    words = re.sub(r"(?<=[a-z])(?=I[Dd]\b)", "_", _RECBOLE_TYPE.sub("", heading))
    return re.sub(r"[\W_]+", "_", words).strip("_").lower()


def check_hints(hints: Mapping[str, str]) -> None:
    for key, value in hints.items():
        if key not in (*COLUMNS, *HINTS, "context", "rows"):
            raise UserError(f"no such column, {key!r}: use {', '.join(COLUMNS)} or context")
        if value not in HINTS.get(key, (value,)):
            raise UserError(f"{key} is {' or '.join(HINTS[key])}, not {value!r}")


def usual_names(ours: str) -> list[str]:
    """The names that a table may have for one of our columns, without their underscores."""
    endings = ("id", "") if ours.endswith("_id") else ("",)
    return [name.replace("_", "") + ending for name in _USUAL[ours].split() for ending in endings]


def meaning(name: str) -> str | None:
    """Which of our columns a table's column would be taken for."""
    usual = (ours for ours in COLUMNS if name.replace("_", "") in usual_names(ours))
    return next(usual, "rating" if name.endswith(("_rating", "_stars", "review_score")) else None)
