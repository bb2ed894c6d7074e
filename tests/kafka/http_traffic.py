"""Steady load over HTTP, on whichever workers answer: a session's request, its impression and a purchase."""

import http.client
import json
import random
import threading
import time
from collections import Counter

from stream_hucb.storage.entries import Interacted, unpack_entries
from tests.kafka.verifier import OVER_HTTP
from tests.serving.served import call


def api(worker, path, body=None):
    """Call a worker's HTTP API."""
    if not hasattr(worker, "api_port"):
        [line] = worker.until(lambda: worker.logged("listening"))
        worker.api_port = int(line["url"].rpartition(":")[2])
    return call(worker.api_port, path, body)


class HttpTraffic:
    """Use it in a `with` block. `workers` is a list whose members may be replaced meanwhile."""

    def __init__(self, workers, rate):
        self._workers, self._rate, self._random = workers, rate, random.Random(0)
        # By request id, the worker that answered.
        self.answered, self.purchases = {}, set()
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, failure, *_):
        self._stopped.set()
        self._thread.join(0 if failure else None)

    def _run(self):
        number = 0
        while not self._stopped.wait(1 / self._rate):
            number += 1
            name, visitor = f"{OVER_HTTP}{number}", {"session_id": f"s{self._random.randrange(2000)}"}
            if number % 10 == 0:
                visitor["user_id"] = f"u{self._random.randrange(5000)}"
            worker, decision = self._try("/v1/recommend", {"request_id": name, "k": 3} | visitor)
            if decision is None:
                continue
            self.answered[name] = worker
            items = decision["items"]
            events = [
                {"type": "impression", "request_id": name, "items": items},
                {"type": "interaction", "item_id": items[0], "kind": "purchase", "event_id": name} | visitor,
            ]
            while self._try("/v1/events", events)[1] != {"accepted": 2, "rejected": []}:
                time.sleep(0.2)
            self.purchases.add(name)

    def _try(self, path, body):
        worker = self._random.choice(self._workers)
        try:
            reply = api(worker, path, body)
        except OSError, http.client.HTTPException, AssertionError:  # it was killed
            return worker, None
        return worker, reply.body if reply.status == 200 else None

    def faults(self, deployment):
        """The workers must have stopped. Only one that was killed may have lost a decision."""
        published = Counter(json.loads(each.value())["request_id"] for each in deployment.read("decisions"))
        entries = (entry for each in deployment.read("journal") for entry in unpack_entries(each.value()))
        missing = [name for name in self.answered if not published[name]]
        found = {
            "lost without a crash": [each for each in missing if self.answered[each].process.returncode == 0],
            "published twice": [name for name in self.answered if published[name] > 1],
            "lost purchase": self.purchases - {each.event_id for each in entries if type(each) is Interacted},
            "no HTTP load": [] if self.purchases else ["no event was accepted"],
        }
        print(f"{len(self.answered):,} rounds over HTTP; killed workers lost {len(missing)} decisions")
        return {kind: (len(cases), list(cases)[:3]) for kind, cases in found.items() if cases}
