"""A real `serve` process, and a plain client for it."""

import http.client
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]


class Reply(NamedTuple):
    status: int
    body: object
    headers: object


def call(port, path, body=None, method=None, **headers):
    """Bytes and iterators are sent as they are, and anything else as JSON."""
    body = json.dumps(body).encode() if isinstance(body, dict | list) else body
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request(method or ("GET" if body is None else "POST"), path, body, headers)
        reply = connection.getresponse()
        text = reply.read().decode()
    is_json = reply.headers["content-type"].startswith("application/json")
    return Reply(reply.status, json.loads(text) if is_json else text, reply.headers)


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


class Served:
    """Starts on entering. It can be stopped and started again, on another port."""

    def __init__(self, folder, *arguments, settings=None, environment=None):
        self.folder, self.log = Path(folder, "data"), Path(folder, "serve.log")
        self.arguments, self.environment = list(arguments), environment or {}
        if settings is not None:
            Path(folder, "settings.toml").write_text(settings)
            self.arguments += ["-c", Path(folder, "settings.toml")]
        self.process = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop(signal.SIGKILL)

    def _launch(self):
        command = [sys.executable, "-m", "stream_hucb", "serve", "--data", self.folder, "--port", "0"]
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                [*command, *self.arguments],
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                cwd=ROOT,
                env=os.environ | self.environment,
            )
        with self.process.stdout:
            return self.process.stdout.readline()

    def start(self):
        line = self._launch()
        assert line, self.log.read_text()
        self.url = line.split()[-1]
        self.port = int(self.url.rpartition(":")[2])
        return self

    def refusal(self):
        """The last line of a start that must fail."""
        if self._launch():
            self.stop(signal.SIGKILL)
        assert self.process.wait() == 1
        return self.log.read_text().splitlines()[-1]

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(60)

    def call(self, path, body=None, **options):
        return call(self.port, path, body, **options)

    def ok(self, path, body=None):
        reply = self.call(path, body)
        assert reply.status == 200, reply.body
        return reply.body

    def recommend(self, **fields):
        return self.ok("/v1/recommend", fields)

    def send(self, *events):
        assert self.ok("/v1/events", list(events)) == {"accepted": len(events), "rejected": []}

    def count(self, name):
        return self.ok("/v1/status")["counts"].get(name, 0)


def item(name, **fields):
    return {"type": "node", "node_type": "item", "node_id": name} | fields


def shown(decision):
    return {"type": "impression", "request_id": decision["request_id"], "items": decision["items"]}


def clicked(decision):
    return {"type": "click", "request_id": decision["request_id"], "item_id": decision["items"][0]}
