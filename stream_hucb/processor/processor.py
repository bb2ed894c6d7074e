"""The public face of the state machine. It does no I/O but `save` and `load`, and is not thread-safe."""

import io
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any, BinaryIO, Self

from stream_hucb.activity.activity import Act, Activity
from stream_hucb.config import Config, live
from stream_hucb.config.meta_paths import ITEM
from stream_hucb.errors import UserError
from stream_hucb.events import Decision, Event, Output, Rejected, Request
from stream_hucb.feedback import Closed, Refused, outcome_of
from stream_hucb.graph.graph import Graph
from stream_hucb.graph.properties import Value
from stream_hucb.processor import configuring
from stream_hucb.processor.decider import decision_of
from stream_hucb.processor.handler import Handled, Handler
from stream_hucb.processor.problems import problems_of
from stream_hucb.processor.rehearsal import warm_up
from stream_hucb.processor.state import State
from stream_hucb.ranking.draw import Slates
from stream_hucb.storage import snapshot
from stream_hucb.storage.entries import Configured, Entry, Flushed
from stream_hucb.storage.migrations.steps import upgraded
from stream_hucb.storage.snapshot import Part

_ROUNDS_IN_FLIGHT = 16_384


class Processor:
    """Takes events, and gives decisions, outcomes and rejections.

    >>> from stream_hucb import Config, parse_event
    >>> processor = Processor(Config(seed=7))
    >>> request = {"type": "request", "request_id": 1, "timestamp": "2027-01-01", "candidates": ["a", "b"]}
    >>> [decision] = processor.process([parse_event(request)])
    >>> decision.probabilities
    [0.5]
    """

    def __init__(self, config: Config | None = None) -> None:
        self._state = State(config or Config())
        self._handler = Handler(self.config, self._state)

    @property
    def config(self) -> Config:
        """The settings that are in force."""
        return self._state.model.config

    @property
    def configured(self) -> frozenset[str]:
        """The names of the settings that `configure` has set."""
        return frozenset(self._state.configured)

    @property
    def position(self) -> int:
        """How many journal entries were applied: the next decision's `model_version`."""
        return self._state.position

    @property
    def clock(self) -> int:
        """Epoch milliseconds, or -1 before the first tick."""
        return self._state.windows.clock.now

    @property
    def counts(self) -> Counter[str]:
        return self._state.counts

    @property
    def open_windows(self) -> int:
        return self._state.windows.open_count

    @property
    def graph(self) -> Graph:
        """To read, not to change."""
        return self._state.model.graph

    @property
    def activity(self) -> Activity:
        """To read, not to change."""
        return self._state.model.activity

    @property
    def unused_edges(self) -> Counter[str]:
        """How many edges came of each type that no meta-path uses."""
        return self.graph.unused_edges

    def process(self, events: Iterable[Event | Rejected]) -> list[Output]:
        """Handle each event, and apply its entry at once."""
        outputs: list[Output] = []
        handlers, state = self._handler.by_type, self._state
        for event in events:
            output, entry = handlers.get(type(event), _not_an_event)(event, None)
            if output is not None:
                outputs.append(output)
            if entry is not None and (results := state.apply_one(entry)):
                outputs += _outputs(results)
        return outputs

    def flush(self) -> list[Output]:
        """Close every open window, as at the end of a log."""
        return _outputs(self.apply([Flushed()]))

    def handle_one(self, event: Event | Rejected, now: int | None = None) -> Handled:
        return self._handler.by_type.get(type(event), _not_an_event)(event, now)

    def handle(
        self, events: Iterable[Event | Rejected], now: int | None = None
    ) -> tuple[list[Decision | Rejected], list[Entry]]:
        """Answer from the state as it is, and say how it should change. `now` is a worker's clock."""
        handled = [self.handle_one(event, now) for event in events]
        outputs = [output for output, _ in handled if output is not None]
        return outputs, [entry for _, entry in handled if entry is not None]

    def apply(self, entries: Iterable[Entry]) -> list[Closed | Refused]:
        return self._state.apply(entries)

    def configure(self, config: Config, dry_run: bool = False) -> list[live.Change]:
        """Change to these settings, and list what changes. With `dry_run`, only list it.

        Raises UserError, and changes nothing, if one of them cannot change in a running model.
        """
        changes, entry = self.plan(config)
        if entry is not None and not dry_run:
            self.apply([entry])
        return changes

    def plan(self, config: Config) -> tuple[list[live.Change], Configured | None]:
        """What `configure` would change, and the entry that does it, for a host to put into its journal."""
        entry = configuring.checked(self._state, Configured(live.differing(self.config, config)))
        return list(live.changes(self.config, config)), entry

    def reconcile(self, config: Config, deployment: str, alone: bool = False) -> Configured | None:
        """For a host at its journal's end: the entry that the file with which it started calls for, if any.

        What `configure` has set holds, with a warning. Other surfaces or another experiment make the entry.
        So do settings in which workers may differ, if this host is `alone`. Any other difference is refused.
        """
        return configuring.at_start(self._state, config, deployment, alone)

    def distribution(self, request: Request, model_version: int | None = None) -> Slates:
        """All the slates that this request could get now. Changes nothing.

        With a `model_version`, a shortlist is drawn with the randomness that a decision had there.
        """
        if type(request) is not Request:
            raise UserError(f"not a valid request: {getattr(request, 'detail', type(request).__name__)}")
        if rejected := self._handler.check(request):
            raise UserError(rejected.detail)
        decider = self._handler.decider
        key = decider.key(request, model_version) if request.candidates is None else 0
        return decider.slates(request, key)

    def notes(self, places: list[int]) -> bytes:
        """What a decision would note, if these places of the last `distribution` made up its slate."""
        return self._state.model.policy.notes(places)

    def probabilities(self, request: Request, above: Sequence[str] = ()) -> dict[str, float]:
        """Each eligible item's chance in the slot below `above`. Changes nothing."""
        slates, above = self.distribution(request), [str(item) for item in above]
        chances = zip(slates.items, slates.chances(above).tolist(), strict=True)
        return {item: chance for item, chance in chances if item not in above}

    def choose(self, request: Request, in_experiment: bool = True) -> Decision | Rejected:
        """The decision that a new request would get now, or would outside any experiment. Changes nothing."""
        policy = None if in_experiment else self._state.model.policy
        return self._handler.check(request) or decision_of(self._handler.decider.decide(request, 0, policy))

    def path_weights(self, user_id: str | None = None) -> dict[str, float]:
        """How much each meta-path counts, for one user or for everyone."""
        model = self._state.model
        return model.policy.path_weights(model.sessions.find(user_id, None)[0])

    def history(self, user_id: str | None = None, session_id: str | None = None) -> list[Act]:
        """What a user or a session did, latest first."""
        model = self._state.model
        return model.activity.history(model.sessions.find(user_id, session_id)[0])

    def properties(self, item_id: str) -> dict[str, Value]:
        """An item's properties. One that is unknown or deleted has none."""
        return self.graph.properties(ITEM, str(item_id))

    def warm_up(self) -> None:
        """Compile or load every kernel now, so that no request waits for one."""
        warm_up(self.config)

    def expect_traffic(self) -> None:
        """For a host, whose rounds wait seconds for feedback: pack them away only after that."""
        self._state.windows.keep_at_hand(_ROUNDS_IN_FLIGHT)

    def digest(self) -> str:
        """Equal for equal states."""
        return snapshot.digest(self._state.parts())

    def snapshot(self) -> bytes:
        self.write(file := io.BytesIO())
        return file.getvalue()

    def _parts(self) -> Iterator[Part]:
        yield Part(
            "settings", 1, self.config.processor_settings() | {"configured": sorted(self._state.configured)}
        )
        yield from self._state.parts()

    @classmethod
    def restore(cls, data: bytes, config: Config | None = None) -> Self:
        """From a snapshot's bytes, with its own settings or with a `config` that fits what it learned."""
        return cls.read(io.BytesIO(data), config)

    @classmethod
    def read(cls, file: BinaryIO, config: Config | None = None, as_saved: bool = False) -> Self:
        """From an open file or pipe that holds a snapshot.

        What `configure` has set holds. Otherwise the surfaces and the experiment become those of `config`,
        unless `as_saved` keeps every live setting as it was, for a host whose journal goes on from here.
        """
        parts = upgraded(snapshot.read(file))
        settings = next(parts).state
        configured = set(settings.pop("configured", ()))
        stored = Config.model_validate(settings)
        if config is None and stored.names_code:
            raise UserError(
                "the snapshot names Python code, which is never run unasked: give its settings too"
            )
        first, entry = configuring.for_snapshot(stored, configured, config or stored, as_saved)
        processor = cls(first)
        state = processor._state
        state.configured = configured
        for part in parts:
            state.restore(part)
        if configuring.checked(state, entry):
            state.configure(entry)
        return processor

    def write(self, file: BinaryIO) -> None:
        """Write a snapshot to an open file or pipe."""
        snapshot.write(file, self._parts())

    def status(self) -> dict[str, Any]:
        """How the deployment is doing, in values that JSON can hold. Times are epoch milliseconds.

        "policy", "model_version", "clock" (None until it starts) and "counts" are as their names say.

        "sizes": {"users", "sessions", "items", "open_windows"}.

        "surfaces", busiest first: [{"surface" (None for traffic that names none), COUNTS, "bucket_seconds",
        "buckets": [{"start", COUNTS}]}]. COUNTS are "decisions", "slates", "slots", "clicked_slates" and
        "clicks". Buckets come oldest first, reach back a week at most, and are left out when empty. A slate
        and its clicks count when its window closes.

        "problems": [{"kind", "count" (None where there is nothing to count), "meaning", "advice"}].

        "experiment", None when none runs: {"name", "goal", "started" (None until the clock starts),
        "split_is_off", "summary" (the verdict in words), "variants", "timeline"}.
          "variants", the control first: [{"name", "policy" (a kind, or "external"), "share", "users",
          "started_cold", "mean", "lift", "verdict" ("better", "worse" or "cannot tell"), "summary"}].
          "timeline", oldest first and ending with the present: [{"time", "variants": [{"name", "users",
          "mean", "lift"}]}].
          "mean" is the goal for each user, and "lift" is its change against the control (0.1 is 10% more).
          Each is {"value", "low", "high"}, where a number that is not known yet is None. The control's
          "lift" is None.

        "last_experiment": the same for the one that ended last, as it stood then; or None.

        "configured": the names of the settings that `configure` has set.
        """
        state, model = self._state, self._state.model
        return {
            "policy": self.config.policy.kind,
            "model_version": self.position,
            "clock": self.clock if self.clock >= 0 else None,
            "counts": dict(self.counts),
            "sizes": {
                "users": model.graph.users.count,
                "sessions": len(model.sessions),
                "items": model.graph.items.count,
                "open_windows": self.open_windows,
            },
            "surfaces": state.timeline.status(model.now),
            "problems": [problem._asdict() for problem in problems_of(state)],
            "experiment": state.experiment_report(),
            "last_experiment": deepcopy(state.last_experiment),
            "configured": sorted(state.configured),
        }

    def save(self, path: str | Path) -> None:
        snapshot.save(path, self._parts())

    @classmethod
    def load(cls, path: str | Path, config: Config | None = None, as_saved: bool = False) -> Self:
        try:
            with open(path, "rb") as file:
                return cls.read(file, config, as_saved)
        except UserError as error:
            raise type(error)(f"{path}: {error}") from None


def _outputs(results: Iterable[Closed | Refused]) -> list[Output]:
    return [outcome_of(result) if isinstance(result, Closed) else result.rejected() for result in results]


def _not_an_event(event: Any, _: int | None) -> Handled:
    raise TypeError(f"expected an event from parse_event, not {type(event).__name__}")
