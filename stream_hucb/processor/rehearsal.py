"""A few events that take a blank processor through every kernel of its settings."""

from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING

from stream_hucb.config import Config
from stream_hucb.events import Click, Edge, Event, Impression, Interaction, Node, Request, Tick

if TYPE_CHECKING:
    from stream_hucb.processor.processor import Processor


def rehearse(blank: Processor) -> None:
    blank.process(rehearsal(blank.config))
    blank.path_weights()


def rehearsal(config: Config) -> Iterator[Event]:
    features = [1.0] * config.policy.feature_dimensions
    yield Node(node_type="item", node_id="a", timestamp=0, features=features)
    for path in config.policy.paths:
        for source, target in pairwise(path.types):
            yield Edge(source_type=source, source_id="a", target_type=target, target_id="b", timestamp=0)
    for number in range(max(config.catalogue.shortlist, 200) + 1):
        yield Node(node_type="item", node_id=str(number), timestamp=0)
    yield Tick(timestamp=0)
    yield Request(request_id="1", user_id="a", timestamp=0, k=2, context={"a": 1}, explain=True)
    yield Impression(
        request_id="1", user_id="a", timestamp=0, items=["a"], candidates=["a", "b"], probabilities=[0.5]
    )
    yield Click(request_id="1", item_id="a", timestamp=0)
    for item in "abc":
        yield Interaction(session_id="s", item_id=item, timestamp=1, value=-1 if item == "c" else 1)
    yield Request(request_id="2", session_id="s", timestamp=1, related_to=["a"])
    yield Impression(request_id="2", session_id="s", timestamp=1, items=["a"])
    yield Request(request_id="3", user_id="a", session_id="s", timestamp=1)
    yield Edge(
        source_type="user", source_id="a", target_type="item", target_id="b", timestamp=2, deleted=True
    )
    yield Tick(timestamp=10**13 + 1)
    yield Node(node_type="item", node_id="a", timestamp=1, deleted=True)
    yield Node(node_type="user", node_id="a", timestamp=1, deleted=True)
