"""What the readers of other systems' logs share."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from stream_hucb.config import Config
from stream_hucb.events import Event, Rejected, parse_event, reject

OTHER_POLICY = "logged"
# The Open Bandit Dataset's items, which are read with the log beside them.
ITEM_FILE = "item_context.csv"
MILLISECONDS_PER_UNTIMED_ROW = 1000
# Where made-up clocks start: far from the numbers that would be taken for seconds.
UNTIMED_START = 946_684_800_000


def shown_and_rewarded(impression: dict[str, Any], rewards: Sequence[Any]) -> list[Event] | Rejected:
    """An impression and a click for each reward but 0. If one is not valid, none of them counts."""
    shown = parse_event({"type": "impression", "policy": OTHER_POLICY} | impression)
    if shown.type != "impression":
        return shown if shown.type == "rejected" else []
    if len(rewards) != len(shown.items):
        return reject(
            "invalid", f"rewards: has {len(rewards)} values for {len(shown.items)} items", impression
        )
    events: list[Event] = [shown]
    click = {"type": "click", "request_id": shown.request_id, "timestamp": shown.timestamp}
    for item, reward in zip(shown.items, rewards, strict=True):
        if reward in (0, "0"):
            continue
        event = parse_event(click | {"item_id": item, "reward": reward})
        if event.type == "rejected":
            return event
        if event.type == "click" and event.reward:
            events.append(event)
    return events


class Attributes:
    """Turns the attributes of users and items into edges, for the node types that a meta-path names."""

    def __init__(self, config: Config) -> None:
        self._types = {name for path in config.policy.meta_paths for name in path.split(">")}
        self._types -= {"user", "item"}
        self._known: dict[tuple[str, str, str], Any] = {}

    def edges(
        self, node_type: str, node_id: str, attributes: Mapping[str, Any], timestamp: int
    ) -> Iterator[Event | Rejected]:
        for name in sorted(self._types & attributes.keys()):
            if (
                attributes[name] is not None
                and self._known.get((node_type, node_id, name)) != attributes[name]
            ):
                self._known[node_type, node_id, name] = attributes[name]
                source = {"source_type": node_type, "source_id": node_id}
                target = {"target_type": name, "target_id": str(attributes[name])}
                yield parse_event({"type": "edge", "timestamp": timestamp} | source | target)
