"""Real worker processes on a real broker, seen from outside: by their logs, endpoints and topics."""

import json
import os
import signal
import subprocess
import sys
import time
import urllib.error
import urllib.request
from pathlib import Path

from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic
from prometheus_client.parser import text_string_to_metric_families

from stream_hucb import Config

ROOT = Path(__file__).parents[2]
PATIENCE = 180  # the first worker on a machine compiles
QUICK = {
    "policy.meta_paths": ["user>item>tag>item"],
    "feedback.window_seconds": 0.5,
    "worker.failover_seconds": 3,
    "worker.partitions": 3,
    "worker.metrics_port": 0,
}
_http = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def now():
    return time.time_ns() // 1_000_000


def eventually(check, seconds=PATIENCE):
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, f"still not so after {seconds} s"
        time.sleep(0.05)
    return result


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {_toml(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    return json.dumps(value)


class WorkerProcess:
    def __init__(self, settings_file, log_file, sabotage):
        program = f"{sabotage}\nfrom stream_hucb.cli import main\nmain()"
        self._log_file = log_file
        with log_file.open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-c", program, "run", "-c", str(settings_file)], stderr=log, cwd=ROOT
            )

    @property
    def log(self):
        return self._log_file.read_text()

    def logged(self, message):
        lines = [json.loads(line) for line in self.log.splitlines() if line[:1] + line[-1:] == "{}"]
        return [line for line in lines if line["message"].startswith(message)]

    def until(self, check, seconds=PATIENCE):
        def alive_and_checked():
            assert self.process.poll() is None, self.log
            return check()

        return eventually(alive_and_checked, seconds)

    def get(self, path):
        [serving] = self.until(lambda: self.logged("serving"))
        try:
            with _http.open(f"http://127.0.0.1:{serving['port']}{path}", timeout=60) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def metric(self, name):
        """Summed over its labels."""
        families = text_string_to_metric_families(self.get("/metrics")[1])
        names = (name, f"stream_hucb_{name}")
        return sum(sample.value for family in families for sample in family.samples if sample.name in names)

    def reaches(self, name, value):
        self.until(lambda: self.metric(name) >= value)

    def ready(self):
        self.until(lambda: self.logged("ready"))
        return self

    def signal(self, number):
        self.process.send_signal(number)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.signal(signal.SIGTERM)
        assert self.process.wait(PATIENCE) == 0, self.log

    def refusal(self):
        """Its last words, once it has stopped by itself."""
        assert self.process.wait(PATIENCE) == 1, self.log
        assert "Traceback" not in self.log
        return self.log.splitlines()[-1]


class Deployment:
    def __init__(self, address, prefix, directory, settings=QUICK):
        self.prefix, self.directory = prefix, Path(directory)
        self.settings = {"kafka.bootstrap_servers": address, "kafka.prefix": prefix, **settings}
        self.client = {"bootstrap.servers": address, "log_level": 0, "reconnect.backoff.max.ms": 500}
        self.admin = AdminClient(self.client)
        self.workers = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for worker in self.workers:
            worker.kill()

    @property
    def config(self):
        return Config().changed(self.settings)

    def topic(self, role):
        return f"{self.prefix}.{role}"

    def start(self, changes=None, sabotage=""):
        """`sabotage` is Python that runs in the worker's process first."""
        path = self.directory / f"{self.prefix}-{len(self.workers)}.toml"
        settings = {
            name: value for name, value in (self.settings | (changes or {})).items() if value is not None
        }
        path.write_text(os.linesep.join(f"{name} = {_toml(value)}" for name, value in settings.items()))
        self.workers.append(WorkerProcess(path, path.with_suffix(".log"), sabotage))
        return self.workers[-1]

    def create(self, config=None, **partitions):
        topics = [
            NewTopic(self.topic(role), count, config=config or {}) for role, count in partitions.items()
        ]
        for future in self.admin.create_topics(topics).values():
            future.result()
        eventually(lambda: {each.topic for each in topics} <= self.admin.list_topics().topics.keys())

    def delete(self, *roles):
        for future in self.admin.delete_topics([self.topic(role) for role in roles]).values():
            future.result()
        eventually(lambda: not {self.topic(role) for role in roles} & self.admin.list_topics().topics.keys())

    def empty(self, role, only=None):
        ends = [TopicPartition(each.topic, each.partition, -1) for each in self.partitions(role)]
        for future in self.admin.delete_records(ends if only is None else [ends[only]]).values():
            future.result(60)

    def partitions(self, role):
        found = self.admin.list_topics(timeout=60).topics[self.topic(role)].partitions
        return [TopicPartition(self.topic(role), number, -2) for number in sorted(found)]

    def send(self, role, events, **options):
        producer, errors = (
            Producer(self.client | {"enable.idempotence": True, "message.max.bytes": 2_000_000}),
            [],
        )
        for event in events:
            value = json.dumps({"timestamp": now()} | event) if isinstance(event, dict) else event
            producer.produce(self.topic(role), value, on_delivery=lambda e, _: errors.append(e), **options)
        assert producer.flush(60) == 0
        assert not any(errors), errors

    def consumer(self, **options):
        quiet = {"group.id": f"{self.prefix}.reader", "enable.auto.commit": False, "fetch.wait.max.ms": 20}
        return Consumer(self.client | quiet | {"isolation.level": "read_committed"} | options)

    def read(self, role):
        """The committed records that are there now."""
        consumer, partitions = self.consumer(**{"enable.partition.eof": True}), self.partitions(role)
        consumer.assign(partitions)
        unread = {each.partition for each in partitions}
        try:
            while unread:
                for message in consumer.consume(10_000, 0.02):
                    if not (error := message.error()):
                        yield message
                    elif error.name() == "_PARTITION_EOF":
                        unread.discard(message.partition())
                    elif error.fatal():
                        raise KafkaException(error)
        finally:
            consumer.close()

    def values(self, role):
        return [json.loads(message.value()) for message in self.read(role)]
