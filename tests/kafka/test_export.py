"""Export and audit on journals made by hand, with no broker."""

import json

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_hucb import Config, Processor, parse_event
from stream_hucb.events import Click, Edge, Impression, Node, Outcome, Rejected, Request
from stream_hucb.feedback.ticks import with_ticks
from stream_hucb.journal.audit import Audit
from stream_hucb.journal.export import Exporter
from stream_hucb.storage.entries import Decided, Progressed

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
        return [json.loads(line) for line in Exporter(Processor(CONFIG)).lines(self.entries)]


def shown(number):
    return Impression(request_id=number, timestamp=WRONG_CLOCK, items=["a", "b"])


def click(number, item="b"):
    return Click(request_id=number, timestamp=WRONG_CLOCK, item_id=item)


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
    journal.read(0, *[edge(f"item {item} tag x") for item in "abcd"])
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
    swapped = msgspec.structs.replace(entries[-1], items=entries[-1].items[::-1])
    assert audited([*entries[:-1], swapped])[0] == [("9-all", "items")]
    assert audited(entries, config=CONFIG.changed({"policy.exploration": 0.5}))[1]["different"] > 10
