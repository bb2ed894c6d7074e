"""`serve` is killed again and again under load, snapshots and all, and loses nothing that it acknowledged."""

import http.client
import random
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

from stream_hucb.journal.audit import Audit
from stream_hucb.local.history import FolderHistory, present_state
from stream_hucb.storage.entries import Clicked, Decided, Interacted, Shown
from tests.serving.served import Served, clicked, item, shown, until

KILLS, CALLERS = 20, 4


@pytest.mark.chaos
def test_twenty_kills_lose_no_accepted_event_and_no_answered_decision(tmp_path):
    answered, accepted, done = {}, [], threading.Event()

    def insist(path, body):
        while not done.is_set():
            try:
                return server.ok(path, body)
            except OSError, http.client.HTTPException:
                time.sleep(0.05)
        return None

    def visit(caller):
        for name in (f"{caller}-{number}" for number in count()):
            if not (decision := insist("/v1/recommend", {"request_id": name, "user_id": caller, "k": 3})):
                return
            answered[name] = tuple(decision["items"])
            act = {"type": "interaction", "user_id": caller, "item_id": answered[name][0], "event_id": name}
            if receipt := insist("/v1/events", [shown(decision), clicked(decision), act]):
                assert receipt == {"accepted": 3, "rejected": []}
                accepted.append(name)

    chance = random.Random(0)
    with Served(tmp_path, settings="worker.snapshot_seconds = 0.2") as server, ThreadPoolExecutor() as pool:
        server.send(*map(item, range(50)))
        callers = [pool.submit(visit, caller) for caller in range(CALLERS)]
        try:
            for _ in range(KILLS):
                enough = len(accepted) + 20
                until(lambda enough=enough: len(accepted) >= enough)
                time.sleep(chance.random() * 0.3)
                assert server.stop(signal.SIGKILL) == -signal.SIGKILL
                server.start()
        finally:
            done.set()
        for caller in callers:
            caller.result()

    history = FolderHistory(server.folder)
    entries = list(history.entries())
    decided = [entry for entry in entries if type(entry) is Decided]
    assert answered.items() <= {entry.request_id: entry.items for entry in decided}.items()
    assert max(Counter(entry.request_id for entry in decided).values()) == 1
    for kind, key in ((Shown, "request_id"), (Clicked, "request_id"), (Interacted, "event_id")):
        assert set(accepted) <= {getattr(entry, key) for entry in entries if type(entry) is kind}
    assert list(Audit(history.processor, history.entries).differences()) == []
    assert history.processor.digest() == present_state(server.folder).digest()
