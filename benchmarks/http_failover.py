"""Two workers on a broker of their own: how fast one answers, before and after the other is killed."""

import itertools
import tempfile
import time
from contextlib import closing

import numpy as np
from msgspec.json import decode, encode

from benchmarks.http_load import Load, post

# The time for which a dead worker can hold up the group and the journal, with the default settings.
AFTERMATH_SECONDS = 20
MOST_SLOWDOWN = 3


def failover(stack, options):
    from tests.broker import Broker
    from tests.kafka.deployment import Deployment
    from tests.kafka.http_traffic import api
    from tests.kafka.traffic import Traffic, graph

    settings = {
        "policy.meta_paths": ["user>item>tag>item"],
        "feedback.window_seconds": 5,
        "worker.metrics_port": 0,
        "http.port": 0,
    }
    folder = stack.enter_context(tempfile.TemporaryDirectory())
    broker = stack.enter_context(Broker(folder))
    deployment = stack.enter_context(Deployment(broker.address, "failover", folder, settings))
    survivor = deployment.start().ready()
    deployment.send("graph", graph())
    survivor.until(lambda: api(survivor, "/v1/preview", {"k": 10}).body.get("decision", {}).get("items"))
    load = stack.enter_context(closing(Load(survivor.api_port)))
    users = itertools.cycle(range(5000))

    def visit():
        answer = yield post(b"/v1/recommend", encode({"user_id": f"u{next(users)}", "k": 10}))
        assert decode(answer)["items"]

    def p99(seconds):
        return np.quantile(load.run(iter(visit, None), seconds, options.rate), 0.99) * 1000

    print("| Kill | Usual p99 | p99 after it |\n|---|---|---|")
    ratios = []
    # Rounds through the topics keep both workers in transactions, and give them windows to close.
    with Traffic(deployment, options.rate, users=5000):
        for kill in range(1, options.kills + 1):
            doomed = deployment.start().ready()
            time.sleep(settings["feedback.window_seconds"])
            usual = p99(options.seconds)
            doomed.kill()
            ratios.append((after := p99(AFTERMATH_SECONDS)) / usual)
            print(f"| {kill} | {usual:.1f} ms | {after:.1f} ms, {ratios[-1]:.2f}× |", flush=True)
    if max(ratios) > MOST_SLOWDOWN:
        raise SystemExit(f"A kill made the other worker's p99 over {MOST_SLOWDOWN}× its usual.")
