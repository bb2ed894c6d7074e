"""Creating the topics, and asking the cluster about them."""

import logging
import time
from collections.abc import Iterable
from typing import Any, NamedTuple

from kafka import TopicPartition
from kafka.admin import ConfigResource, OffsetSpec
from kafka.errors import (
    AuthorizationError,
    NoError,
    RetriableError,
    TopicAlreadyExistsError,
    UnknownTopicOrPartitionError,
    for_code,
)

from stream_hucb.config import Config
from stream_hucb.config.kafka import ROLE_OF_EVENT, Role
from stream_hucb.errors import UserError

log = logging.getLogger(__name__)

# What we cut journal batches and snapshots to: brokers take 1 MiB by default.
RECORD_BYTES = 900_000
SNAPSHOT_PARTITIONS = 3

# Workers trim these topics themselves: the broker cannot know which records a snapshot still needs.
_NO_RETENTION = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
# Trimmed records leave the disk only with their whole segment.
_SELF_TRIMMED = _NO_RETENTION | {"segment.ms": "86400000", "max.message.bytes": "2000000"}


class Topic(NamedTuple):
    name: str
    # Changes when a topic is deleted and made again. Empty before Kafka 2.8.
    id: str
    size: int

    @property
    def partitions(self) -> list[TopicPartition]:
        return [TopicPartition(self.name, number) for number in range(self.size)]


def name_of(partition: TopicPartition) -> str:
    return f"{partition.topic}:{partition.partition}"


def describe(admin: Any, names: Iterable[str]) -> dict[str, Topic]:
    """Fresh metadata of those of the topics that exist."""
    topics = {}
    for found in admin.describe_topics(sorted(names)):
        error = for_code(found["error_code"])
        if error is NoError:
            topics[found["name"]] = Topic(
                found["name"], str(found["topic_id"] or ""), len(found["partitions"])
            )
        elif error is not UnknownTopicOrPartitionError:
            raise error(found["name"])
    return topics


def first_offsets(admin: Any, partitions: Iterable[TopicPartition]) -> dict[TopicPartition, int]:
    return _offsets(admin, partitions, OffsetSpec.EARLIEST)


def high_watermarks(admin: Any, partitions: Iterable[TopicPartition]) -> dict[TopicPartition, int]:
    """The ends of the partitions, counting what open transactions still hide."""
    return _offsets(admin, partitions, OffsetSpec.LATEST)


def offsets_since(admin: Any, partitions: list[TopicPartition], time_ms: int) -> dict[TopicPartition, int]:
    ends = high_watermarks(admin, partitions)
    found = _offsets(admin, partitions, time_ms)
    return {each: offset if offset >= 0 else ends[each] for each, offset in found.items()}


def _offsets(admin: Any, partitions: Iterable[TopicPartition], which: int) -> dict[TopicPartition, int]:
    found = admin.list_partition_offsets(dict.fromkeys(partitions, which))
    return {partition: answer.offset for partition, answer in found.items()}


def create_missing(admin: Any, config: Config) -> None:
    """Make our own topics, with the cluster's replication. Topics named in `[[inputs]]` are never made."""
    roles: list[Role] = [*ROLE_OF_EVENT.values(), "decisions", "rejected"]
    wanted: dict[str, dict[str, Any]] = {
        config.kafka.topic(role): {"num_partitions": 1 if role == "rejected" else config.worker.partitions}
        for role in roles
    }
    compressed = _SELF_TRIMMED | {"compression.type": "lz4"}
    wanted[config.kafka.topic("journal")] = {"num_partitions": 1, "configs": compressed}
    wanted[config.kafka.topic("snapshots")] = {
        "num_partitions": SNAPSHOT_PARTITIONS,
        "configs": _SELF_TRIMMED,
    }
    existing = describe(admin, wanted)
    if missing := {name: settings for name, settings in wanted.items() if name not in existing}:
        for result in admin.create_topics(missing, raise_errors=False)["topics"]:
            _check_created(result)
        _await_leaders(admin, list(missing))
        log.info("created topics", extra={"topics": sorted(missing)})


def _check_created(result: dict[str, Any]) -> None:
    error = for_code(result["error_code"])
    if issubclass(error, RetriableError):
        raise error(result["name"])
    if error not in (NoError, TopicAlreadyExistsError):
        cause = "not allowed" if issubclass(error, AuthorizationError) else result["error_message"]
        raise UserError(f"cannot create the topic {result['name']} ({cause}): docs/operations.md lists ours")


def _await_leaders(admin: Any, names: list[str]) -> None:
    """A new topic is in the metadata a moment before its leader serves it."""
    admin.wait_for_topics(names, timeout_ms=30_000)
    for _ in range(100):
        try:
            first_offsets(
                admin, [each for topic in describe(admin, names).values() for each in topic.partitions]
            )
        except RetriableError:
            time.sleep(0.1)
        else:
            return


def check_state_topics(admin: Any, config: Config) -> None:
    """Refuse a journal or snapshot topic that has the wrong shape, or that the broker would trim."""
    journal, snapshots = config.kafka.topic("journal"), config.kafka.topic("snapshots")
    found = require(admin, [journal, snapshots])
    if found[journal].size != 1:
        raise UserError(f"the journal, {journal}, must have one partition, not {found[journal].size}")
    if found[snapshots].size < SNAPSHOT_PARTITIONS:
        raise UserError(f"{snapshots} needs {SNAPSHOT_PARTITIONS} partitions, not {found[snapshots].size}")
    resources = [ConfigResource("TOPIC", name, list(_NO_RETENTION)) for name in found]
    for name, settings in admin.describe_configs(resources, config_filter="all")["topic"].items():
        if not settings:
            raise UserError(f"cannot read the settings of {name}: allow DescribeConfigs on it")
        wrong = [key for key, value in _NO_RETENTION.items() if settings[key]["value"] != value]
        if wrong:
            changes = ",".join(f"{key}={_NO_RETENTION[key]}" for key in wrong)
            raise UserError(f"the broker would delete records of {name} that the model needs: set {changes}")


def require(admin: Any, names: Iterable[str]) -> dict[str, Topic]:
    wanted = set(names)
    found = describe(admin, wanted)
    if missing := wanted - found.keys():
        raise UserError(f"no such topic: {', '.join(sorted(missing))}")
    return found
