"""Creating our topics, and checking those that hold the state."""

import logging
import time
from typing import Any

from kafka.admin import ConfigResource
from kafka.errors import (
    AuthorizationError,
    InvalidConfigurationError,
    InvalidReplicationFactorError,
    InvalidRequestError,
    NoError,
    PolicyViolationError,
    RetriableError,
    TopicAlreadyExistsError,
    for_code,
)

from stream_hucb.config import Config
from stream_hucb.config.kafka import ROLE_OF_EVENT, Role
from stream_hucb.errors import UserError
from stream_hucb.kafka.client.topics import SNAPSHOT_PARTITIONS, describe, first_offsets, require

log = logging.getLogger(__name__)

SAFE_REPLICAS = 3

# Workers trim these topics themselves: the broker cannot know which records a snapshot still needs.
_NO_RETENTION = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
# Trimmed records leave the disk only with their whole segment.
_PREFERRED = {"segment.ms": "86400000", "max.message.bytes": "2000000"}
_REFUSALS = (
    PolicyViolationError,
    InvalidConfigurationError,
    InvalidReplicationFactorError,
    InvalidRequestError,
)


def create_missing(admin: Any, config: Config) -> None:
    """Make our own topics. Topics named in `[[inputs]]` are never made."""
    roles: list[Role] = [*ROLE_OF_EVENT.values(), "decisions", "rejected", "journal", "snapshots"]
    wanted = {config.kafka.topic(role): role for role in roles}
    existing = describe(admin, wanted)
    if missing := sorted(wanted.keys() - existing.keys()):
        plans = {name: _plan(admin, config, name, wanted[name]) for name in missing}
        for result in admin.create_topics(plans, raise_errors=False)["topics"]:
            _check_created(result)
        _await_leaders(admin, missing)
        replicas = min((each.replicas for each in describe(admin, missing).values()), default=0)
        log.info("created topics", extra={"topics": missing, "replicas": replicas})


def replication(admin: Any, config: Config, new_topic: str) -> int:
    """How many copies a new topic gets: the setting, or the broker's default but three if there is room."""
    if config.kafka.replication_factor:
        return config.kafka.replication_factor
    default = _try(admin, new_topic, {"num_partitions": 1}).get("replication_factor") or 0
    return int(max(default, min(SAFE_REPLICAS, len(admin.describe_cluster()["brokers"]))))


def _plan(admin: Any, config: Config, name: str, role: Role) -> dict[str, Any]:
    """Managed clusters refuse some settings. Those that we only prefer are then left to the cluster."""
    sizes = {"rejected": 1, "journal": 1, "snapshots": SNAPSHOT_PARTITIONS}
    holds_state = role in ("journal", "snapshots")
    preferred = dict(_PREFERRED if holds_state else {})
    if role == "journal":
        preferred["compression.type"] = "lz4"
    plan: dict[str, Any] = {
        "num_partitions": sizes.get(role, config.worker.partitions),
        "replication_factor": replication(admin, config, name),
        "configs": dict(_NO_RETENTION if holds_state else {}),
    }
    if plan["replication_factor"] == SAFE_REPLICAS:
        preferred["min.insync.replicas"] = "2"  # or a write that one broker has counts as safe
    for key, value in preferred.items():
        result = _try(admin, name, plan | {"configs": plan["configs"] | {key: value}})
        if issubclass(for_code(result["error_code"]), _REFUSALS):
            details = {"topic": name, "setting": key, "cause": result["error_message"]}
            log.info("the cluster refuses a topic setting, so its own default holds", extra=details)
        else:
            plan["configs"][key] = value
    return plan


def _try(admin: Any, name: str, plan: dict[str, Any]) -> Any:
    return admin.create_topics({name: plan}, validate_only=True, raise_errors=False)["topics"][0]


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
        wrong = [
            key for key, value in _NO_RETENTION.items() if key in settings and settings[key]["value"] != value
        ]
        if wrong:
            changes = ",".join(f"{key}={_NO_RETENTION[key]}" for key in wrong)
            raise UserError(f"the broker would delete records of {name} that the model needs: set {changes}")
