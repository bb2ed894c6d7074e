"""Structured logs: a fixed message, and the fields given as `extra`."""

import json
import logging
import sys
import time
from datetime import UTC, datetime
from typing import Any

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime"}


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        moment = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        head = {"time": moment, "level": record.levelname.lower(), "message": record.getMessage()}
        fields: dict[str, Any] = {
            name: value for name, value in vars(record).items() if name not in _STANDARD
        }
        if record.exc_info:
            fields["traceback"] = self.formatException(record.exc_info)
        if self._as_json:
            return json.dumps(head | fields, default=str)
        # JSON values, so that a record's text cannot break the line or drive the terminal.
        pairs = (f"{name}={json.dumps(value, default=str)}" for name, value in fields.items())
        return " ".join([*head.values(), *pairs])


class Warnings:
    """Logs each warning once in a while, so that a fault which repeats does not flood the log."""

    def __init__(self, log: logging.Logger) -> None:
        self._log = log
        self._warned_at: dict[str, float] = {}

    def warn(self, message: str, every: float = 10, **fields: Any) -> None:
        """At most once in `every` seconds for each message and, if the fields have one, each `kind`."""
        key = message + fields.get("kind", "")
        if key not in self._warned_at or time.monotonic() - self._warned_at[key] >= every:
            self._warned_at[key] = time.monotonic()
            self._log.warning(message, extra=fields)


def configure_logs(log_format: str | None) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(log_format == "json" if log_format else not sys.stderr.isatty()))
    logging.basicConfig(handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.getLogger("stream_hucb").setLevel(logging.INFO)
    # The client logs every retry as an error. What it cannot mend reaches us as an exception.
    logging.getLogger("kafka").setLevel(logging.CRITICAL)
