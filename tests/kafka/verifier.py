"""Checks the guarantee from the topics alone, with another client and none of the worker's code."""

import json
from collections import Counter, defaultdict

from stream_hucb import Processor
from stream_hucb.feedback import Closed
from stream_hucb.storage.entries import unpack_entries

# Requests whose ids begin so were on no topic, and whoever sent them checks their decisions.
OVER_HTTP = "http-"


def faults(deployment, inputs=("requests", "impressions", "clicks", "graph"), start=None):
    """What went wrong, by kind: empty if nothing did. The workers must have stopped, with all windows closed.

    Records that must be rejected carry a header named `bad`.
    """
    asked, shown, clicked, bad = _read_inputs(deployment, inputs)
    names = (json.loads(message.value())["request_id"] for message in deployment.read("decisions"))
    answered = Counter(name for name in names if not name.startswith(OVER_HTTP))
    dead = Counter(letter["source"] for letter in deployment.values("rejected"))
    claims = [line for worker in deployment.workers for line in worker.logged("stopped")]
    learned, wrong, digests = _replay(deployment, start, shown, clicked, {c["model_version"] for c in claims})
    found = {
        "unanswered": asked - answered,
        "answered twice": answered - asked,
        "not learned": shown.keys() - learned.keys(),
        "learned twice, or never shown": learned - Counter(shown.keys()),
        "wrong reward": wrong,
        "no dead letter": bad - dead,
        "needless dead letter": dead - bad,
        "unequal state": [
            claim for claim in claims if digests.get(claim["model_version"]) != claim["digest"]
        ],
        "nothing to check": [] if asked and claims else ["no requests, or no worker stopped cleanly"],
    }
    return {kind: (len(cases), list(cases)[:3]) for kind, cases in found.items() if cases}


def _read_inputs(deployment, roles):
    asked, shown, clicked, bad = Counter(), {}, defaultdict(set), Counter()
    for role in roles:
        for message in deployment.read(role):
            if "bad" in dict(message.headers() or ()):
                bad[f"{message.topic()}:{message.partition()}:{message.offset()}"] += 1
                continue
            event = json.loads(message.value())
            if role == "requests":
                asked[event["request_id"]] += 1
            elif "items" in event:
                shown[event["request_id"]] = tuple(event["items"])
            elif "item_id" in event:
                clicked[event["request_id"]].add(event["item_id"])
    return asked, shown, clicked, bad


def _replay(deployment, start, shown, clicked, versions):
    processor = start or Processor(deployment.config)
    learned, wrong, digests = Counter(), [], {}
    for message in deployment.read("journal"):
        for slate in processor.apply(unpack_entries(message.value())):
            if isinstance(slate, Closed):
                name = slate.request_id
                learned[name] += 1
                right = [(item, float(item in clicked.get(name, ()))) for item in shown.get(name, ())]
                if list(zip(slate.items, slate.rewards, strict=True)) != right:
                    wrong.append(name)
        if processor.position in versions:
            digests[processor.position] = processor.digest()
    return learned, wrong, digests
