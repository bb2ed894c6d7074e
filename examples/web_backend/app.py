"""A web backend that asks for slates and reports what became of them. It imports nothing of stream-hucb.

GET  /slate?user=7&k=3                              -> {"request_id": …, "items": […], "fallback": false}
POST /impression  {"request_id": …, "items": […]}   once the slate is on screen
POST /click       {"request_id": …, "item_id": …}
"""

import argparse
import json
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from queue import Empty, SimpleQueue
from urllib.parse import parse_qsl, urlsplit

from kafka import KafkaConsumer, KafkaProducer, TopicPartition

# Shown when no decision comes in time, so that the page never waits on the recommender.
BEST_SELLERS = [str(number) for number in range(100)]
FEEDBACK_FIELDS = {"/impression": ("request_id", "items"), "/click": ("request_id", "item_id")}
MOST_BODY_BYTES = 65_536


class Recommender:
    def __init__(self, servers: str, prefix: str, timeout_seconds: float) -> None:
        self._prefix, self._timeout = prefix, timeout_seconds
        self._producer = KafkaProducer(bootstrap_servers=servers)
        self._waiting: dict[str, SimpleQueue] = {}
        # No group: each instance reads every decision, and keeps those that it asked for.
        consumer = KafkaConsumer(bootstrap_servers=servers, isolation_level="read_committed")
        topic = f"{prefix}.decisions"
        partitions = [TopicPartition(topic, number) for number in consumer.partitions_for_topic(topic)]
        consumer.assign(partitions)
        for partition, end in consumer.end_offsets(partitions).items():
            consumer.seek(partition, end)
        threading.Thread(target=self._deliver, args=(consumer,), daemon=True).start()

    def send(self, kind: str, fields: dict) -> None:
        event = fields | {"timestamp": time.time_ns() // 1_000_000}
        self._producer.send(f"{self._prefix}.{kind}s", json.dumps(event).encode())

    def slate(self, user: str | None, k: int) -> dict:
        request_id = uuid.uuid4().hex
        answer = self._waiting[request_id] = SimpleQueue()
        try:
            self.send("request", {"request_id": request_id, "user_id": user, "k": k})
            return {"request_id": request_id, "items": answer.get(timeout=self._timeout), "fallback": False}
        except Empty:
            # An id of its own, so that it is not mistaken for the decision that came too late.
            return {"request_id": uuid.uuid4().hex, "items": BEST_SELLERS[:k], "fallback": True}
        finally:
            del self._waiting[request_id]

    def _deliver(self, consumer: KafkaConsumer) -> None:
        for record in consumer:
            decision = json.loads(record.value)
            if answer := self._waiting.get(decision["request_id"]):
                answer.put(decision["items"])


class Handler(BaseHTTPRequestHandler):
    recommender: Recommender

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        k = query.get("k", "3")
        if url.path != "/slate":
            self._reply(404, {"error": "try /slate"})
        elif k not in map(str, range(1, 101)):
            self._reply(400, {"error": "k must be from 1 to 100"})
        else:
            self._reply(200, self.recommender.slate(query.get("user"), int(k)))

    def do_POST(self) -> None:
        names = FEEDBACK_FIELDS.get(self.path)
        if names is None:
            return self._reply(404, {"error": "try /impression or /click"})
        try:
            length = min(abs(int(self.headers["Content-Length"])), MOST_BODY_BYTES)
            body = json.loads(self.rfile.read(length))
            # Only these fields: a browser must not choose its own reward or probabilities.
            fields = {name: body[name] for name in names}
        except ValueError, TypeError, KeyError:
            return self._reply(400, {"error": f"send JSON with {' and '.join(names)}"})
        self.recommender.send(self.path[1:], fields)
        return self._reply(202, {})

    def _reply(self, status: int, body: dict) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--servers", default="127.0.0.1:9092")
    parser.add_argument("--prefix", default="demo")
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--timeout", type=float, default=0.5, help="seconds to wait for a decision")
    options = parser.parse_args()
    Handler.recommender = Recommender(options.servers, options.prefix, options.timeout)
    with ThreadingHTTPServer(("127.0.0.1", options.port), Handler) as server:
        print(f"Listening on http://127.0.0.1:{server.server_port}", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()
