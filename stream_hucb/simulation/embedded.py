"""The embedded processor as the player of a world."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import BaseModel

from stream_hucb.config import Config
from stream_hucb.errors import UserError
from stream_hucb.events.models import Decision, Event, Output, Rejected, Request, Tick
from stream_hucb.processor import Processor
from stream_hucb.simulation.loop import ROUND_MILLISECONDS
from stream_hucb.simulation.world import START, World, feedback

_GRAPH_LOADED = START - 3_600_000  # long enough before the first round for every edge to count

# The world decides when feedback arrives: each batch's windows close before the next batch.
_FEEDBACK = {"feedback.window_seconds": ROUND_MILLISECONDS / 2000, "feedback.shown_on": "impression"}


def configure(world: World, base: Config, changes: Mapping[str, Any]) -> Config:
    """The world's settings, under those that `base` was given, under `changes`."""
    unset = {name: value for name, value in world.settings.items() if not is_given(base, name)}
    return base.changed(unset | dict(changes) | _FEEDBACK)


def is_given(settings: BaseModel, dotted_name: str) -> bool:
    """Whether the user set this, rather than left it at its default."""
    section, _, rest = dotted_name.partition(".")
    return section in settings.model_fields_set and (not rest or is_given(getattr(settings, section), rest))


class EmbeddedAgent:
    def __init__(self, world: World, config: Config) -> None:
        self.processor = Processor(config.changed({"experiment": None}))
        self.processor.warm_up()
        self._send([Tick(timestamp=_GRAPH_LOADED), *world.graph(_GRAPH_LOADED), Tick(timestamp=START)])

    def decide(self, requests: Sequence[Request]) -> list[list[str]]:
        return [output.items for output in self._send(requests) if isinstance(output, Decision)]

    def learn(
        self, requests: Sequence[Request], slates: Sequence[list[str]], rewards: Sequence[list[float]]
    ) -> None:
        now = requests[0].timestamp
        events: list[Event] = []
        for request, items, earned in zip(requests, slates, rewards, strict=True):
            if items:
                events += feedback(request, items, earned, now)
        self._send([*events, Tick(timestamp=now + len(requests) * ROUND_MILLISECONDS)])

    def _send(self, events: Sequence[Event]) -> Sequence[Output]:
        outputs = self.processor.process(events)
        for output in outputs:
            if isinstance(output, Rejected):
                raise UserError(f"with these settings a simulated event is rejected: {output.detail}")
        return outputs
