"""What a closed loop drives: a graph, numbered rounds, and users who react to a slate."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from stream_hucb.events.models import Click, Edge, Impression, Node, Request, unchecked

START = 1_700_000_000_000  # the simulated clock's first millisecond


class World(ABC):
    """The same seed gives the same rounds, whichever policy plays them."""

    rounds: int
    feedback_every = 100
    # What a policy has to know of this world, by dotted name: `config.changed(world.settings)`.
    settings: dict[str, Any]

    @abstractmethod
    def graph(self, timestamp: int = START) -> Iterator[Node | Edge]:
        """The events to send before the first round."""

    @abstractmethod
    def requests(self, start: int, stop: int, timestamp: int = START, prefix: str = "") -> list[Request]:
        """The requests of these rounds. Each id is the prefix and the round's number."""

    @abstractmethod
    def rewards(self, number: int, items: Sequence[str]) -> list[float]:
        """What the user of this round gives each slot of the slate. Ask once a round."""

    def score(self, number: int, items: Sequence[str], rewards: Sequence[float]) -> float:
        """What the experiment records of a round."""
        return sum(rewards)

    def random_score(self) -> float | None:
        """The mean score of a random policy, where results are multiples of it."""
        return None

    def learned(self, path_weights: Callable[[str], dict[str, float]]) -> dict[str, float]:
        """Named figures on how well the weights of the meta-paths match the truth, if one is known."""
        return {}


def make_request(
    request_id: str, timestamp: int, user_id: str, k: int, candidates: list[str] | None
) -> Request:
    fields = {"request_id": request_id, "timestamp": timestamp, "user_id": user_id, "k": k}
    return unchecked(Request, _BLANK_REQUEST | fields | {"candidates": candidates})


def feedback(
    request: Request, items: list[str], rewards: Sequence[float], timestamp: int
) -> list[Impression | Click]:
    """The impression of a slate that was decided for this request, and its clicks."""
    shared = {"request_id": request.request_id, "timestamp": timestamp}
    shown = _BLANK_IMPRESSION | shared | {"user_id": request.user_id, "items": items}
    events: list[Impression | Click] = [unchecked(Impression, shown)]
    for item, reward in zip(items, rewards, strict=True):
        if reward:
            events.append(unchecked(Click, _BLANK_CLICK | shared | {"item_id": item, "reward": reward}))
    return events


def stop_at_first(attractive: Sequence[bool]) -> list[float]:
    """The rewards of a user who reads from the top and leaves with the first item they like."""
    rewards = [0.0] * len(attractive)
    if True in attractive:
        rewards[attractive.index(True)] = 1.0
    return rewards


_BLANK_REQUEST = dict(Request(request_id="0", timestamp=START))
_BLANK_IMPRESSION = dict(Impression(request_id="0", timestamp=START, items=[]))
_BLANK_CLICK = dict(Click(request_id="0", timestamp=START, item_id="0"))
