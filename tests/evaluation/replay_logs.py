"""Small logs for the tests of replay."""

import json
import random

from stream_hucb import Config
from stream_hucb.evaluation.replay import Log, replay

START = 1_700_000_000_000
ITEMS = ["a", "b", "c", "d"]
APPEAL = {"a": 0.1, "b": 0.1, "c": 0.2, "d": 0.8}
CONFIG = Config.model_validate({"feedback": {"window_seconds": 5}})


def write(path, events):
    lines = (event.model_dump_json() if hasattr(event, "type") else json.dumps(event) for event in events)
    path.write_text("".join(f"{line}\n" for line in lines))
    return path


def one_round(number, item, probability, reward, candidates=ITEMS, user="u", click_after=300):
    keys = {"request_id": f"r{number}", "timestamp": START + number * 1000}
    chances = {} if probability is None else {"probabilities": [probability]}
    events = [
        {"type": "request", **keys, "user_id": user, "candidates": candidates},
        {"type": "impression", **keys, "items": [item], **chances},
    ]
    click = {"type": "click", **keys, "timestamp": keys["timestamp"] + click_after, "item_id": item}
    return [*events, click | {"reward": reward}] if reward else events


def rows(count, chances=(0.4, 0.3, 0.2, 0.1), seed=0):
    """The number, item, probability and reward of each round."""
    rng = random.Random(seed)
    for number in range(count):
        [(item, chance)] = rng.choices(list(zip(ITEMS, chances, strict=True)), chances)
        yield number, item, chance, int(rng.random() < APPEAL[item])


def events_of(rounds):
    return [event for row in rounds for event in one_round(*row)]


def judge(*paths, kinds=("popularity",), config=CONFIG, mode="logged", uniform=False, **reading):
    policies = {kind: config.changed({"policy.kind": kind}) for kind in kinds}
    return replay(Log(paths, **reading), config, policies, mode, uniform).to_json()


def estimates(*paths, **options):
    return judge(*paths, **options)["policies"][0]["estimates"]
