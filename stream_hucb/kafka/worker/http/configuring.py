"""`/v1/configure` on a worker, which has the deployment's state at hand and need not rebuild it."""

import time
from contextlib import closing
from typing import Any

from kafka.errors import KafkaError, KafkaTimeoutError

from stream_hucb.config import Config
from stream_hucb.config.live import Change
from stream_hucb.config.loading import config_from
from stream_hucb.kafka.client import clients, topics
from stream_hucb.kafka.client.faults import Unreachable
from stream_hucb.kafka.journal.records import journal_partition
from stream_hucb.kafka.journal.replica import Replica
from stream_hucb.kafka.tools.configure import Configurer
from stream_hucb.kafka.worker.turns import Turns
from stream_hucb.serving.host import Unavailable
from stream_hucb.storage.entries import Configured

# The worker may have to compile a new variant's kernels before it can apply the entry.
_PATIENCE_SECONDS = 300


def configure(
    own: Config, replica: Replica, turns: Turns, settings: dict[str, Any], dry_run: bool
) -> dict[str, Any]:
    """It blocks. The change always goes to the worker's `own` deployment, whatever the settings say."""
    wanted = config_from(settings).model_copy(update={"kafka": own.kafka})
    try:
        configurer = _WorkerConfigurer(wanted, replica, turns)
        if not dry_run:
            configurer.commit()
    except KafkaError, Unreachable:
        raise Unavailable("Kafka does not answer. Try again, which shows what is left to change.") from None
    return {"changes": [change._asdict() for change in configurer.changes], "applied": not dry_run}


class _WorkerConfigurer(Configurer):
    def __init__(self, config: Config, replica: Replica, turns: Turns) -> None:
        self._turns = turns
        super().__init__(config, replica)

    def _plan(self) -> tuple[list[Change], Configured | None]:
        with self._turns:
            return super()._plan()

    def _catch_up(self) -> None:
        """The worker's loop applies the journal, so this only waits."""
        journal = journal_partition(self._config)
        with closing(clients.admin(self._config)) as admin:
            end = topics.high_watermarks(admin, [journal])[journal]
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while self._replica.place.offset < end:
            if time.monotonic() > deadline:
                raise KafkaTimeoutError("the end of the journal stays out of reach")
            time.sleep(0.02)
