"""A table's cells, as spreadsheets and databases write them. What is not understood passes unchanged."""

import csv
import json
import re
from typing import Any

from stream_hucb.events.fields import EPOCH_SECONDS

_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+(?:[eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_WHOLE_NUMBER = re.compile(r"(?:0|[1-9]\d*)\.0")
_SECONDS = re.compile(r"\d{9,10}(?:\.\d+)?")
_TRUTH = dict.fromkeys(("true", "t", "yes", "y"), 1) | dict.fromkeys(("false", "f", "no", "n"), 0)
_LIST_SEPARATOR = re.compile(r"\s*[|;,]\s*")


def as_number(cell: Any) -> Any:
    """A decimal comma becomes a point. 1,000 is ambiguous, and is left to be rejected."""
    if type(cell) is str and _DECIMAL_COMMA.fullmatch(cell) and not _THOUSANDS.fullmatch(cell):
        return cell.replace(",", ".")
    return cell


def as_score(cell: Any) -> Any:
    """A number, or yes or no."""
    return _TRUTH.get(str(cell).lower(), as_number(cell))


def as_id(cell: Any) -> Any:
    """One blank in a column of integers makes a data frame write 7 as 7.0."""
    return cell[:-2] if type(cell) is str and cell.endswith(".0") and _WHOLE_NUMBER.fullmatch(cell) else cell


def as_time(cell: Any) -> Any:
    """Epoch seconds become milliseconds."""
    text = str(cell)
    return (
        round(float(text) * 1000) if _SECONDS.fullmatch(text) and int(float(text)) in EPOCH_SECONDS else cell
    )


def as_ids(cell: Any) -> Any:
    """May raise JSONDecodeError."""
    ids = _split(cell) if isinstance(cell, str) else cell
    return list(map(as_id, ids)) if isinstance(ids, list) else ids


def _split(text: str) -> Any:
    """A list as JSON, Python or PostgreSQL writes it, or joined."""
    if text.startswith("["):
        return json.loads(text if '"' in text else text.replace("'", '"'))
    if text.startswith("{") and text.endswith("}"):
        line = " ".join(text[1:-1].splitlines())
        return next(csv.reader([line], escapechar="\\", skipinitialspace=True)) or None
    parts = _LIST_SEPARATOR.split(text)
    return (parts if len(parts) > 1 else text.split()) or None
