"""A one-node Apache Kafka on loopback, run from its jars. `python -m tests.broker [PORT]` starts one."""

import base64
import hashlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

POM = Path(__file__).with_name("kafka-jars.xml")
INSTALL_HINT = "a broker is needed: install Docker or Java 25 with Maven, or name one in HUCB_TEST_BROKER"

ONE_NODE = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "auto.create.topics.enable": "false",
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 1,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 1000,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "log.cleaner.dedupe.buffer.size": 4_000_000,
}


def can_run_jars():
    return bool(shutil.which("java") and (shutil.which("mvn") or _jar_folder().exists()))


def _jar_folder():
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return cache / "stream-hucb" / f"kafka-{hashlib.sha256(POM.read_bytes()).hexdigest()[:8]}"


def jars():
    """The folder of Kafka's jars, fetched on first use."""
    folder = _jar_folder()
    if not folder.exists():
        print(f"Fetching Apache Kafka with Maven into {folder}", file=sys.stderr)
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            shutil.copy(POM, Path(scratch, "pom.xml"))
            _check(["mvn", "-B", "-q", "dependency:copy-dependencies", "-DoutputDirectory=libs"], cwd=scratch)
            if not folder.exists():
                Path(scratch, "libs").rename(folder)
    return folder


def _check(command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    if result.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{result.stdout[-3000:]}{result.stderr[-3000:]}")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Broker:
    """Use it in a `with` block. `address` is its plain listener.

    `listeners` adds more, as name -> security protocol, and `addresses` holds theirs. `properties` go into
    server.properties, and `format_args` to the storage tool (`--add-scram`, say). `classes` is a folder
    of plugins.
    """

    def __init__(
        self,
        directory,
        *,
        port=None,
        listeners=None,
        properties=None,
        format_args=(),
        quick=True,
        classes=None,
    ):
        self.directory = Path(directory)
        self.log = self.directory / "broker.log"
        protocols = {"PLAINTEXT": "PLAINTEXT", **(listeners or {})}
        self.addresses = {name: f"127.0.0.1:{free_port()}" for name in protocols}
        if port:
            self.addresses["PLAINTEXT"] = f"127.0.0.1:{port}"
        self.address = self.addresses["PLAINTEXT"]
        self._process = None
        # The quick compiler alone starts sooner; a benchmark wants both.
        compilers = ["-XX:TieredStopAtLevel=1"] if quick else []
        path = f"{jars()}/*{os.pathsep}{classes}" if classes else f"{jars()}/*"
        self._java = ["java", "-Xmx768m", "-XX:+UseSerialGC", *compilers, "-cp", path]
        self._settings = self._configure(protocols, properties or {})
        cluster = base64.urlsafe_b64encode(b"hucb" + uuid.uuid4().bytes[:12]).decode().rstrip("=")
        storage = ["kafka.tools.StorageTool", "format", "-t", cluster, "-c", self._settings, *format_args]
        _check([*self._java, *storage])

    def _configure(self, protocols, properties):
        controller = f"127.0.0.1:{free_port()}"
        advertised = ",".join(f"{name}://{address}" for name, address in self.addresses.items())
        protocols = {**protocols, "CONTROLLER": "PLAINTEXT"}
        settings = {
            **ONE_NODE,
            "log.dirs": self.directory / "data",
            "controller.quorum.voters": f"1@{controller}",
            "listeners": f"{advertised},CONTROLLER://{controller}",
            "advertised.listeners": advertised,
            "listener.security.protocol.map": ",".join(f"{name}:{kind}" for name, kind in protocols.items()),
            **properties,
        }
        self.directory.mkdir(parents=True, exist_ok=True)
        path = self.directory / "server.properties"
        path.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
        return str(path)

    @property
    def pid(self):
        return self._process.pid

    def start(self):
        with self.log.open("w") as log:
            command = [*self._java, "kafka.Kafka", self._settings]
            self._process = subprocess.Popen(command, stdout=log, stderr=subprocess.STDOUT)
        deadline = time.monotonic() + 180
        while "Kafka Server started" not in (text := self.log.read_text(errors="replace")):
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.stop()
                raise RuntimeError(f"the broker did not start:\n{text[-4000:]}")
            time.sleep(0.1)

    def stop(self, gracefully=False):
        """Its data stays, so `start` resumes."""
        if self._process is not None:
            self._process.send_signal(signal.SIGTERM if gracefully else signal.SIGKILL)
            self._process.wait()
            self._process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()


def main():
    if not can_run_jars():
        sys.exit("Install Java 25 and Maven 3.10 to run a local broker.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    port = int(sys.argv[1]) if len(sys.argv) > 1 else 9092
    with tempfile.TemporaryDirectory(prefix="kafka-") as directory, Broker(directory, port=port) as broker:
        print(f"Kafka is listening on {broker.address}. Ctrl-C stops it and deletes its data.", flush=True)
        try:
            signal.pause()
        except KeyboardInterrupt:
            return


if __name__ == "__main__":
    main()
