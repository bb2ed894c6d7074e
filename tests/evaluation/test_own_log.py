"""A policy that is replayed on its own log makes the same choices, so every weight is 1."""

import random

import pytest

from stream_hucb import Config, Processor
from stream_hucb.events import Click, Edge, Impression, Interaction, Node, Request, Tick
from stream_hucb.feedback.ticks import with_ticks
from stream_hucb.journal.export import Exporter
from stream_hucb.storage.entries import Progressed
from tests.evaluation.replay_logs import START, judge, write

ROUNDS = 200
ITEMS = [f"i{number}" for number in range(30)]
CASES = [(kind, k) for kind in ("fused", "hucb", "c3ucb") for k in (1, 4)]


def settings(kind, **changes):
    paths = ["user>item>tag>item", "user>item>user>item"]
    given = {"policy.kind": kind, "policy.meta_paths": paths, "feedback.window_seconds": 5}
    return Config().changed(given | {"catalogue.shortlist": 12} | changes)


def traffic(k, decisions, gaps):
    """Events in order of time. Each request's decision must be in `decisions` before the next is taken."""
    rng, time, coming = random.Random(k), START, []
    for number, item in enumerate(ITEMS):
        tag = {"target_type": "tag", "target_id": f"t{number % 4}"}
        yield Edge(source_type="item", source_id=item, timestamp=START - 1, **tag)
    for number in range(ROUNDS):
        time += rng.choice(gaps)
        coming.sort(key=lambda event: event.timestamp)
        while coming and coming[0].timestamp <= time:
            yield coming.pop(0)
        name, user = f"r{number}", rng.randrange(8)
        candidates = rng.sample(ITEMS, 10) if number % 2 else None
        yield Request(request_id=name, user_id=f"u{user}", timestamp=time, k=k, candidates=candidates)
        shown, at = decisions[name].items[: rng.choice([k, k, 2])], time + rng.randrange(1, 1500)
        coming.append(Impression(request_id=name, timestamp=at, items=shown))
        for item in shown:
            if rng.random() < (0.6 if int(item[1:]) % 4 == user % 4 else 0.1):
                coming.append(Click(request_id=name, item_id=item, timestamp=at + rng.randrange(1, 3000)))
    yield from sorted(coming, key=lambda event: event.timestamp)


def serve(config, events, decisions):
    processor = Processor(config)
    for event in events:
        outputs = processor.process([event])
        decisions.update((each.request_id, each) for each in outputs if each.type == "decision")
        yield event, outputs
    yield None, processor.flush()


def assert_every_weight_is_one(config, *paths):
    result = judge(*paths, kinds=[config.policy.kind], config=config)
    [finding] = result["policies"]
    assert finding["rounds"] == ROUNDS
    assert finding["effective_sample_size"] == pytest.approx(ROUNDS)
    assert finding["differences"]["ips"]["value"] == pytest.approx(0, abs=1e-9)
    assert result["health"]["late"] == result["health"]["orphan"] == 0


def embedded_log(path, config, k):
    def ticking(events):
        for number, event in enumerate(events):
            if number % 17 == 0 and event.type != "edge":
                yield Tick(timestamp=event.timestamp)
            yield event

    decisions = {}
    served = serve(config, ticking(traffic(k, decisions, [100, 900])), decisions)
    lines = [line for event, outputs in served for line in (event, *outputs) if line is not None]
    return write(path, [line for line in lines if line.type != "outcome" or k > 1])


@pytest.mark.parametrize(("kind", "k"), CASES)
def test_embedded_with_its_own_ticks(tmp_path, kind, k):
    assert_every_weight_is_one(settings(kind), embedded_log(tmp_path / "log.jsonl", settings(kind), k))


def test_with_users_who_tire_of_what_they_see(tmp_path):
    config = settings("fused", **{"catalogue.exclude_clicked": True, "catalogue.max_shows": 4})
    assert_every_weight_is_one(config, embedded_log(tmp_path / "log.jsonl", config, 1))


@pytest.mark.parametrize(("kind", "k"), CASES)
def test_what_pipe_read_and_wrote(tmp_path, kind, k):
    config, decisions, read = settings(kind), {}, []
    events = (read.append(event) or event for event in traffic(k, decisions, [30, 200, 2000]))
    written = [line for _, outputs in serve(config, with_ticks(events, 5), decisions) for line in outputs]
    files = [write(tmp_path / "in.jsonl", read), write(tmp_path / "out.jsonl", written)]
    assert_every_weight_is_one(config, *files)
    assert_every_weight_is_one(config, *reversed(files))


@pytest.mark.parametrize(("kind", "k"), CASES)
def test_the_export_of_a_worker_that_lags(tmp_path, kind, k):
    config, decisions, journal = settings(kind), {}, []
    worker, progressed = Processor(config), START - 20_000
    for event in traffic(k, decisions, [100, 400]):
        entries = []
        while progressed + 250 <= event.timestamp and event.type != "edge":
            progressed += 250
            complete = ("asks", "feedback") if progressed % 1000 == 0 else ("asks",)
            entries.append(Progressed(progressed, complete, ("feedback",), ("feedback",)))
        if event.type == "request" and event.request_id.endswith("0"):
            tag = {"target_type": "tag", "target_id": event.request_id[1], "timestamp": START}
            edges = [Edge(source_type="item", source_id=f"n{len(journal)}", **tag)]
            entries += worker.handle(edges, event.timestamp)[1]
        # The answer comes from a state that lacks the entries just before it in the journal.
        outputs, own = worker.handle([event], event.timestamp)
        decisions.update((each.request_id, each) for each in outputs)
        worker.apply(entries + own)
        journal += entries + own
    (tmp_path / "log.jsonl").write_bytes(b"".join(Exporter(Processor(config)).lines(journal)))
    assert_every_weight_is_one(config, tmp_path / "log.jsonl")


SHOP = {
    "surfaces": {
        "home": {"filter": {"in_stock": True}, "at_most": {"brand": 2}, "exclude_kinds": ["purchase"]}
    }
}


def shop_traffic(decisions):
    """Sessions that log in, product pages, filters, purchases, and stock that comes and goes."""
    rng = random.Random(0)
    for number, item in enumerate(ITEMS):
        properties = {"brand": f"b{number % 5}", "price": number, "in_stock": True}
        yield Node(node_type="item", node_id=item, timestamp=START - 1, properties=properties)
    for number in range(ROUNDS):
        time, name, visitor = START + number * 500, f"r{number}", rng.randrange(12)
        who = {"session_id": f"s{visitor}", "user_id": f"u{visitor}" if number > 10 * visitor else None}
        yield Tick(timestamp=time)
        stock = {"in_stock": rng.random() < 0.8}
        yield Node(node_type="item", node_id=rng.choice(ITEMS), timestamp=time, properties=stock)
        viewed, kind = rng.choice(ITEMS), rng.choice(["view", "view", "purchase"])
        yield Interaction(session_id=who["session_id"], item_id=viewed, timestamp=time + 1, kind=kind)
        rules = rng.choice(
            [{"surface": "home"}, {"related_to": [viewed]}, {"filter": {"price": {"max": 20}}}]
        )
        yield Request(request_id=name, timestamp=time + 2, k=3, **who, **rules)
        yield Impression(request_id=name, timestamp=time + 3, items=decisions[name].items)
        for item in decisions[name].items:
            if rng.random() < 0.2:
                yield Click(request_id=name, item_id=item, timestamp=time + 4, reward=rng.choice([1, 3]))


@pytest.mark.parametrize("outcomes", [False, True])
def test_with_sessions_interactions_and_rules(tmp_path, outcomes):
    config, decisions = settings("fused", **SHOP), {}
    served = serve(config, shop_traffic(decisions), decisions)
    lines = [line for event, outputs in served for line in (event, *outputs) if line is not None]
    log = write(tmp_path / "log.jsonl", [line for line in lines if outcomes or line.type != "outcome"])
    assert_every_weight_is_one(config, log)


def test_outcomes_say_what_was_eligible_in_a_log_with_no_catalogue(tmp_path):
    config, decisions = settings("random", surfaces={"home": {"filter": {"in_stock": True}}}), {}
    served = serve(config, shop_traffic(decisions), decisions)
    lines = [line for event, outputs in served for line in (event, *outputs) if line and line.type != "node"]
    assert_every_weight_is_one(config, write(tmp_path / "log.jsonl", lines))
    bare = write(tmp_path / "bare.jsonl", [line for line in lines if line.type != "outcome"])
    assert "no item has had a property 'price'" in judge(bare, config=config)["health"]["examples"][0]
