"""Settings of a running worker. docs/operations.md explains each."""

from typing import Literal

from pydantic import Field

from stream_hucb.config.base import Section


class WorkerSettings(Section):
    partitions: int = Field(4, ge=1, le=1000)
    failover_seconds: float = Field(8, ge=2, le=300)
    snapshot_seconds: float = Field(300, ge=0.1, le=86_400)
    journal_days: float = Field(7, ge=0, le=3650)
    metrics_host: str = "127.0.0.1"
    # Unset: the first free port from 9464 on. 0: any free port.
    metrics_port: int | None = Field(None, ge=0, le=65_535)
    # Unset: text on a terminal, JSON elsewhere.
    log_format: Literal["text", "json"] | None = None
