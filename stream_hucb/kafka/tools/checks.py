"""Testing settings against a cluster, without writing to any topic."""

import time
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import Any, get_args

from kafka.errors import KafkaTimeoutError, RetriableError

from stream_hucb.config import Config
from stream_hucb.config.kafka import Role
from stream_hucb.errors import UserError
from stream_hucb.kafka.client import clients, creation, topics
from stream_hucb.kafka.client.faults import discard, within
from stream_hucb.kafka.client.registry import Registry
from stream_hucb.kafka.client.wire import Decoder
from stream_hucb.kafka.journal.history import TopicHistory
from stream_hucb.kafka.journal.records import journal_partition
from stream_hucb.kafka.tools.diagnosis import CheckResult, Diagnosis
from stream_hucb.kafka.tools.sampling import sample
from stream_hucb.kafka.worker.group import committed_offsets
from stream_hucb.processor import Processor

_COORDINATOR_SECONDS = 20
_NEEDED: dict[Role, set[str]] = {
    "decisions": {"WRITE"},
    "rejected": {"WRITE"},
    "journal": {"READ", "WRITE", "DELETE", "DESCRIBE_CONFIGS"},
    "snapshots": {"READ", "WRITE", "DELETE", "DESCRIBE_CONFIGS"},
}


def check_deployment(config: Config, sample_size: int) -> Iterator[CheckResult]:
    """Raises a UserError at a fault that keeps the remaining checks from running."""
    # A worker waits in case a schema is about to appear. Here one that is missing is reported at once.
    decoder = Decoder(
        config.changed({"kafka.registry.patience_seconds": 0}) if config.kafka.registry else config
    )
    with clients.plain_errors(), closing(clients.admin(config)) as admin:
        yield CheckResult(
            "ok", f"Kafka answers at {', '.join(config.kafka.servers)} over {config.kafka.security.protocol}"
        )
        if config.kafka.registry:
            Registry(config.kafka.registry).ping()
            yield CheckResult("ok", f"the Schema Registry answers at {config.kafka.registry.url}")
        own = {config.kafka.topic(role) for role in get_args(Role)}
        found = topics.describe(admin, own | decoder.topics.keys())
        for name in sorted(decoder.topics.keys() - own - found.keys()):
            yield CheckResult("error", f"{name}: no such topic")
        if new := sorted(own - found.keys()):
            yield CheckResult("ok", f"a worker will create {', '.join(new)}")
        replicas = {name: each.replicas for name, each in found.items() if name in own}
        yield _replication(
            replicas | dict.fromkeys(new, creation.replication(admin, config, new[0]) if new else 0)
        )
        yield from _rights(admin, config, list(found))
        yield from _stored_state(admin, config, found)
    inputs = [found[name] for name in decoder.topics if name in found]
    with clients.plain_errors():
        yield from _samples(config, decoder, inputs, sample_size)


def _replication(replicas: dict[str, int]) -> CheckResult:
    fewest = min(replicas.values())
    if fewest >= creation.SAFE_REPLICAS:
        return CheckResult("ok", f"our topics have a replication factor of {fewest} or more")
    which = "our topics" if len(set(replicas.values())) == 1 else min(replicas, key=replicas.__getitem__)
    return CheckResult(
        "warning",
        f"{which}: a replication factor of {fewest}, so a failed broker can lose or stop the model. "
        f"Production needs {creation.SAFE_REPLICAS} brokers and as many copies (kafka.replication_factor)",
    )


def _rights(admin: Any, config: Config, names: list[str]) -> Iterator[CheckResult]:
    needed = {config.kafka.topic(role): operations for role, operations in _NEEDED.items()}
    for topic in admin.describe_topics(names) if names else ():
        allowed = topic.get("authorized_operations")
        if allowed and (lacking := needed.get(topic["name"], {"READ"}) - set(allowed)):
            yield CheckResult(
                "error", f"{topic['name']}: this login lacks the ACLs {', '.join(sorted(lacking))}"
            )
    _await_group(admin, config)
    # An id that no worker uses, since opening one fences its holder.
    producer = clients.producer(config, transactional_id=f"{config.kafka.prefix}.check")
    try:
        within(_COORDINATOR_SECONDS, producer.init_transactions)
    except KafkaTimeoutError:
        raise UserError(
            "transactions do not start: a cluster of under three brokers must lower "
            "transaction.state.log.replication.factor and transaction.state.log.min.isr"
        ) from None
    finally:
        discard(lambda: producer.close(timeout=0.1))
    yield CheckResult("ok", "the consumer group and transactions are available")


def _await_group(admin: Any, config: Config) -> None:
    """A new cluster makes its topic of offsets when it is first asked."""
    deadline = time.monotonic() + _COORDINATOR_SECONDS
    while time.monotonic() < deadline:
        with suppress(RetriableError):
            committed_offsets(admin, config)
            return
        time.sleep(0.2)
    raise UserError(
        "consumer groups do not start: a cluster of under three brokers must lower "
        "offsets.topic.replication.factor"
    )


def _stored_state(admin: Any, config: Config, found: dict[str, topics.Topic]) -> Iterator[CheckResult]:
    journal = journal_partition(config)
    if journal.topic not in found or config.kafka.topic("snapshots") not in found:
        return
    try:
        creation.check_state_topics(admin, config)
        if topics.high_watermarks(admin, [journal])[journal]:
            TopicHistory(config, oldest=False)
            yield CheckResult("ok", f"the model in {journal.topic} can be restored with these settings")
    except UserError as error:
        yield CheckResult("error", str(error))


def _samples(
    config: Config, decoder: Decoder, inputs: list[topics.Topic], size: int
) -> Iterator[CheckResult]:
    diagnosis = Diagnosis(Processor(config), decoder)
    with closing(clients.consumer(config, fetch_max_wait_ms=50, auto_offset_reset="earliest")) as consumer:
        for topic in inputs:
            # Edges tend to be loaded type by type, so the last few thousand would show only one.
            is_graph = not decoder.topics[topic.name].isdisjoint({"node", "edge"})
            if records := sample(consumer, topic, size, spread=is_graph):
                yield from diagnosis.topic(topic.name, records)
            else:
                yield CheckResult(
                    "warning" if topic.name in decoder.mapper.rules else "ok", f"{topic.name}: empty"
                )
    yield from diagnosis.overall()
