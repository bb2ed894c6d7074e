"""Upgrading a deployment whose journal an earlier release began.

Two workers that start from different old snapshots would migrate them to different states. So one state is
saved and named in the journal by an `Upgraded` entry, and every reader that meets the entry takes that state.
Workers that start together may each add such an entry, and the first counts.
"""

import logging
import time
from collections.abc import Callable
from contextlib import closing
from typing import Any

from stream_hucb.config import Config
from stream_hucb.journal.forked import ForkedSnapshot
from stream_hucb.kafka.client.faults import when_coordinated
from stream_hucb.kafka.client.topics import RECORD_BYTES
from stream_hucb.kafka.client.transactions import Transactions
from stream_hucb.kafka.journal.records import to_records
from stream_hucb.kafka.journal.replica import Replica
from stream_hucb.kafka.journal.snapshot_topic import SnapshotTopic
from stream_hucb.kafka.worker.group import group_id
from stream_hucb.storage.entries import FORMAT_VERSION, Upgraded

log = logging.getLogger(__name__)

_LOOK_SECONDS = 0.5


def await_earlier_workers(config: Config, admin: Any, replica: Replica, catch_up: Callable[[], None]) -> None:
    """Ours join the group only after the upgrade, so until then its members are of the earlier release."""
    group = group_id(config)
    while replica.outdated and when_coordinated(lambda: admin.describe_groups([group]))[group]["members"]:
        time.sleep(_LOOK_SECONDS)
        catch_up()


def upgrade(
    config: Config, replica: Replica, transactions: Transactions, catch_up: Callable[[], None]
) -> None:
    """`catch_up` applies all that is in the journal now."""
    catch_up()
    if not replica.outdated:
        return
    with closing(ForkedSnapshot(replica.processor)) as child, SnapshotTopic(config) as store:
        manifest = store.write(child.chunks(RECORD_BYTES), replica.place, migrated=True)
    catch_up()
    if replica.outdated:
        transactions.commit(to_records(config, [Upgraded(FORMAT_VERSION, manifest.id)]), {}, None)
        catch_up()
