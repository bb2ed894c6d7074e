"""Export and audit on journals made by hand, with no broker."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from stream_hucb import Config, Processor, parse_event
from stream_hucb.events import Click, Edge, Impression, Interaction, Node, Outcome, Rejected, Request
from stream_hucb.feedback.ticks import with_ticks
from stream_hucb.journal.audit import Audit
from stream_hucb.journal.erasure import Erasures
from stream_hucb.journal.export import Exporter
from stream_hucb.storage.entries import Decided, Progressed
from tests.kafka.commands import command
from tests.serving.served import Served, item

START = 1_700_000_000_000
WINDOW = 60
PATHS = ["user>user>item", "user>item>tag>item"]
CONFIG = Config().changed(
    {"feedback.window_seconds": WINDOW, "policy.meta_paths": PATHS, "policy.feature_dimensions": 2}
)
WRONG_CLOCK = 4_000_000_000_000


class Journal:
    def __init__(self):
        self.processor, self.entries = Processor(CONFIG), []

    def add(self, entries):
        self.entries += entries
        self.processor.apply(entries)

    def read(self, second, *events):
        outputs, entries = self.processor.handle(events, START + second * 1000)
        self.add(entries)
        return outputs

    def complete(self, second, *partitions):
        self.add([Progressed(START + second * 1000, partitions, ("clicks",), ("impressions",))])

    def exported(self):
        exporter = Exporter(Processor(CONFIG), Erasures(lambda: self.entries))
        return [json.loads(line) for line in exporter.lines(self.entries)]


def shown(number):
    return Impression(request_id=number, timestamp=WRONG_CLOCK, items=["a", "b"])


def click(number, item_id="b"):
    return Click(request_id=number, timestamp=WRONG_CLOCK, item_id=item_id)


def piped(records):
    events = [
        parse_event(each) for each in records if each["type"] not in ("decision", "outcome", "rejected")
    ]
    processor = Processor(CONFIG)
    return processor.process(with_ticks(events, WINDOW)) + processor.flush()


@given(st.lists(st.booleans(), min_size=3, max_size=20), st.sampled_from(["clicks", "impressions", None]))
def test_a_backlog_changes_no_reward_in_the_log(clicked, lagging):
    journal, backlog = Journal(), []
    flowing = [name for name in ("clicks", "impressions") if name != lagging]
    for number, is_clicked in enumerate(clicked):
        second = number * 25
        journal.read(second, Request(request_id=number, timestamp=WRONG_CLOCK, candidates=["a", "b"]))
        for name, events in (("impressions", [shown(number)]), ("clicks", [click(number)] * is_clicked)):
            if name == lagging:
                backlog += events
            else:
                journal.read(second + 1, *events)
        journal.complete(second + 2, *flowing)
    journal.read(3600, *backlog)
    journal.complete(3700, "clicks", "impressions")

    records, expected = journal.exported(), {str(n): [0, int(each)] for n, each in enumerate(clicked)}
    assert {each["request_id"]: each["rewards"] for each in records if each["type"] == "outcome"} == expected
    assert {each.request_id: each.rewards for each in piped(records) if isinstance(each, Outcome)} == expected
    assert all(each.get("timestamp", 0) < WRONG_CLOCK for each in records)


def test_late_orphan_and_unshown_clicks_are_listed_and_stay_so():
    journal = Journal()
    journal.complete(0, "clicks", "impressions")
    journal.read(0, shown(1), click(1, "z"), click(2))
    journal.complete(WINDOW + 1, "clicks", "impressions")
    journal.read(WINDOW + 1, click(1))
    records = journal.exported()
    reasons = ["late_click", "orphan_click", "unshown_click"]
    assert sorted(each["reason"] for each in records if each["type"] == "rejected") == reasons
    assert sorted(each.reason for each in piped(records) if isinstance(each, Rejected)) == reasons


def edge(text, **more):
    ends = dict(zip(("source_type", "source_id", "target_type", "target_id"), text.split(), strict=True))
    return Edge(timestamp=START, **ends, **more)


def test_the_graph_of_a_snapshot_is_listed_once():
    kept = [
        Node(node_type="item", node_id="a", timestamp=START, features=[0, 1]),
        edge("item a tag x", weight=2),
        edge("item a user u"),
        edge("user u user v"),
        Interaction(user_id="v", item_id="a", kind="purchase", value=9.5, timestamp=START),
    ]
    processor = Processor(CONFIG)
    erased = Node(node_type="user", node_id="gone", timestamp=START, deleted=True)
    processor.process([*kept, edge("user u user gone"), erased])
    listed = [parse_event(json.loads(line)) for line in Exporter(processor).graph_lines()]
    users = [Node(node_type="user", node_id=name, timestamp=0) for name in "uv"]
    assert sorted(listed, key=repr) == sorted(kept + users, key=repr)


@pytest.fixture(scope="module")
def entries():
    """Each batch of decisions reaches the journal after another worker's feedback has changed the model."""
    journal = Journal()
    journal.read(0, *[edge(f"item {name} tag x") for name in "abcd"])
    for turn in range(10):
        second, shared = turn * 100, {"timestamp": START, "user_id": "u", "k": 2, "context": {"turn": turn}}
        requests = [
            Request(request_id=f"{turn}-listed", candidates=list("abce"), exclude=["c"], **shared),
            Request(request_id=f"{turn}-all", explain=True, **shared),
        ]
        _, delayed = journal.processor.handle(requests, START + second * 1000)
        journal.read(second, shown(turn).model_copy(update={"user_id": "u"}), click(turn))
        journal.complete(second + 90, "clicks", "impressions")
        journal.add(delayed)
    return journal.entries


def audited(entries, start=0, config=CONFIG):
    processor = Processor(config)
    processor.apply(entries[:start])
    audit = Audit(processor, lambda: entries[start:])
    return [(each.decided.request_id, *each.fields) for each in audit.differences()], audit.counts


def test_an_audit_makes_each_decision_from_its_own_state(entries):
    assert audited(entries) == ([], {"same": 20})
    assert audited(entries, start=6) == ([], {"same": 18, "before": 2})


def test_an_audit_finds_what_differs(entries):
    assert type(entries[-1]) is Decided
    swapped = replace(entries[-1], items=entries[-1].items[::-1])
    assert audited([*entries[:-1], swapped])[0] == [("9-all", "items")]
    assert audited(entries, config=CONFIG.changed({"policy.exploration": 0.5}))[1]["different"] > 10


def test_interactions_and_the_new_fields_are_exported_and_audited():
    journal, visitor = Journal(), {"session_id": "s", "timestamp": START}
    node = Node(node_type="item", node_id="a", timestamp=START, properties={"price": 2, "brand": None})
    act = Interaction(item_id="b", kind="purchase", value=9.5, event_id="e", **visitor)
    request = Request(request_id=1, related_to=["b"], filter={"price": {"max": 5}}, surface="home", **visitor)
    impression = Impression(request_id=1, items=["a"], surface="home", **visitor)
    journal.read(0, node, act)
    journal.read(0, request, impression, act.model_copy(update={"timestamp": WRONG_CLOCK}))
    events = [parse_event(each) for each in journal.exported() if each["type"] != "decision"]
    events[2] = events[2].model_copy(update={"candidates": None})
    assert events == [node, act, request, impression, act]
    assert audited(journal.entries) == ([], {"same": 1})


def test_an_export_leaves_out_an_erased_user_and_their_sessions():
    journal = Journal()
    for name in ("private", "other"):
        session, number = {"session_id": f"{name}-session", "timestamp": START}, f"{name}-round"
        journal.read(0, Interaction(item_id=f"{name}-viewed", **session), edge(f"item a user {name}"))
        journal.read(1, Request(request_id=number, candidates=["a", "b"], **session))
        journal.read(1, shown(number), click(number))
        journal.read(2, Interaction(item_id=f"{name}-bought", user_id=name, **session))
    journal.complete(100, "clicks", "impressions")
    journal.read(
        101, click("private-round"), Node(node_type="user", node_id="private", timestamp=START, deleted=True)
    )
    journal.read(102, Interaction(item_id="a", user_id="private", timestamp=START))
    records = journal.exported()
    assert [each.get("deleted") for each in records if "private" in json.dumps(each)] == [True]
    assert sum("other" in json.dumps(each) for each in records) == 8


def test_the_commands_read_the_folder_of_serve_too(tmp_path):
    with Served(tmp_path) as server:
        server.send(item(1), {"type": "interaction", "user_id": "u", "item_id": 1})
        server.recommend(user_id="u")
        folder = ("--data", server.folder)
        types = {json.loads(line)["type"] for line in command("export", *folder).splitlines()}
        assert types >= {"node", "interaction", "request", "decision"}
        assert command("audit", *folder) == "1 decisions made again: 0 differ.\n"
        command("snapshot", "pull", tmp_path / "pulled", *folder)
    assert Processor.load(tmp_path / "pulled").counts["decisions"] == 1
