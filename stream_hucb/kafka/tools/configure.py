"""Changing the settings of running workers, with one entry in their journal."""

from contextlib import closing

from stream_hucb.config import Config
from stream_hucb.config.live import Change, is_live
from stream_hucb.config.root import DECISION_ONLY, by_name
from stream_hucb.errors import UserError
from stream_hucb.kafka.client import clients, topics
from stream_hucb.kafka.client.transactions import Transactions
from stream_hucb.kafka.journal.records import journal_partition, read_journal, to_records
from stream_hucb.kafka.journal.replica import Replica, restore
from stream_hucb.storage.entries import Configured

_UNKNOWN = "as each worker's file has it"


class Configurer:
    """Rebuilds the deployment's state, to say what `config` would change. `commit` then changes it."""

    def __init__(self, config: Config, replica: Replica | None = None) -> None:
        self._config, self._replica = config, replica or restore(config)
        self._catch_up()
        if not self._replica.started:
            raise UserError(
                f"no worker has run with the prefix {config.kafka.prefix}: start one with this file"
            )
        if self._replica.outdated:
            raise UserError("an earlier release wrote this journal: start a worker, which upgrades it")
        self.changes, self._entry = self._plan()

    def _plan(self) -> tuple[list[Change], Configured | None]:
        processor, wanted = self._replica.processor, self._config.named_settings()
        changes, entry = processor.plan(self._config)
        # The journal does not know these until they are in it, so those that the file names go in now.
        named = dict(by_name(self._config.model_dump(exclude_unset=True)))
        unknown = sorted(filter(is_live, named.keys() & DECISION_ONLY - processor.configured))
        changes += [Change(name, _UNKNOWN, wanted[name]) for name in unknown]
        settings = (entry.settings if entry else {}) | {name: wanted[name] for name in unknown}
        return changes, Configured(settings) if settings else None

    def commit(self) -> None:
        """Returns once the entry is in the journal, and has been seen to apply there."""
        config = self._config
        # Opening this fences any other `configure`, so none comes between the last look and the write.
        with closing(Transactions(config, f"{config.kafka.prefix}.configure")) as transactions:
            self._catch_up()
            if self._plan()[1] != self._entry:
                raise UserError("the deployment's settings have changed meanwhile, so run this again")
            if self._entry is not None:
                transactions.commit(to_records(config, [self._entry]), {}, None)
        self._catch_up()
        if self._plan()[1] is not None:
            raise UserError("another change of settings came at the same moment, so run this again")

    def _catch_up(self) -> None:
        journal = journal_partition(self._config)
        with closing(clients.admin(self._config)) as admin:
            end = topics.high_watermarks(admin, [journal])[journal]
        for batch in read_journal(self._config, self._replica.place.offset, end):
            self._replica.apply(batch)
