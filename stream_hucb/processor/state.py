"""The state, and the only code that writes it.

It is a function of the entries applied: nothing here reads a clock, the environment or a random generator.
Whatever `handle` lets through can be applied, so nothing here raises.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from stream_hucb.config import Config
from stream_hucb.config.meta_paths import ITEM, USER
from stream_hucb.feedback import Claimed, Closed, Refused
from stream_hucb.feedback.joining import OPEN, Round
from stream_hucb.feedback.seen import Seen
from stream_hucb.feedback.windows import Windows
from stream_hucb.processor.model import Model
from stream_hucb.storage.entries import (
    Clicked,
    Decided,
    EdgeChanged,
    Entry,
    Flushed,
    GraphLoaded,
    Interacted,
    NodeChanged,
    Noticed,
    Progressed,
    Restarted,
    Shown,
    Started,
    Ticked,
    Upgraded,
)

# With no clock yet, all graph work is due.
_LONG_AGO_MS = 2**40


class State:
    def __init__(self, config: Config) -> None:
        self.model = Model(config)
        self.windows = Windows(config.feedback, self.model.graph.items)
        self._feedback = config.feedback
        self.seen = Seen(config)
        self.position = 0
        self.counts: Counter[str] = Counter()
        self._appliers: dict[type, Callable[[Any], list[Closed] | None]] = {
            Started: lambda _: None,
            NodeChanged: self._change_node,
            EdgeChanged: self._change_edge,
            Decided: self._decide,
            Shown: self._show,
            Clicked: self._click,
            Ticked: self._tick,
            Progressed: self._progress,
            GraphLoaded: lambda _: self.model.graph.similarity.finish(),
            Flushed: lambda _: self.learn(self.windows.flush()),
            Interacted: self._interact,
            Noticed: self._notice,
            Closed: self._learn_from_log,
            Restarted: self._restart,
            Upgraded: lambda _: None,
        }

    def apply(self, entries: Iterable[Entry]) -> list[Closed | Refused]:
        results: list[Closed | Refused] = []
        for entry in entries:
            if found := self.apply_one(entry):
                results += found
        return results

    def apply_one(self, entry: Entry) -> list[Closed] | list[Closed | Refused] | None:
        self.position += 1
        closed = self._appliers[type(entry)](entry)
        refused = self.windows.refused
        if not refused:
            return closed
        self.counts.update(refusal.reason for refusal in refused)
        results = [*(closed or ()), *refused]
        refused.clear()
        return results

    def _change_node(self, change: NodeChanged) -> None:
        if self.model.change_node(change):
            self.windows.erase(change.node_id, ())
            self.seen.forget(change.node_id)

    def _change_edge(self, change: EdgeChanged) -> None:
        changed = self.model.change_edge(change)
        if self.seen.enabled and (changed or change.deleted):
            ends = {change.source_type: change.source_id, change.target_type: change.target_id}
            if ends.keys() == {USER, ITEM} and not self.model.is_erased(ends[USER]):
                self.seen.note_edge(ends[USER], ends[ITEM], change.deleted)

    def _interact(self, act: Interacted) -> None:
        self.counts["interactions"] += 1
        if act.user_id is not None:
            self._change_edge(EdgeChanged(USER, act.user_id, ITEM, act.item_id, act.timestamp, 1.0, False))

    def _notice(self, noticed: Noticed) -> None:
        if self.seen.enabled and noticed.user_id is not None and not self.model.is_erased(noticed.user_id):
            items, clicks = noticed.shown, noticed.clicks
            if isinstance(noticed, Claimed):  # these have counted for their items, but for no user
                items, clicks = noticed.earlier_shown + items, noticed.earlier_clicks + clicks
            self.seen.note_shown(Round(OPEN, None, (Shown("", noticed.user_id, 0, 0, items),), clicks))

    def _learn_from_log(self, slate: Closed) -> None:
        if not self.model.is_erased(slate.user_id):
            self.learn([slate])

    def _restart(self, _: Restarted) -> None:
        self.learn(self.windows.flush())
        self.model.graph.similarity.finish()
        self.windows, self.position = Windows(self._feedback, self.model.graph.items), 0
        self.counts.clear()

    def _decide(self, decided: Decided) -> None:
        self.counts["decisions"] += 1
        if self.model.is_erased(decided.user_id):
            self.windows.discard(decided.request_id)
        elif (noticed := self.windows.decide(decided)) is not None:
            self._notice(noticed)
        if self.windows.evicted_decisions:
            self.counts["evicted_decisions"] = self.windows.evicted_decisions

    def _show(self, shown: Shown) -> None:
        if self.model.is_erased(shown.user_id):
            self.windows.discard(shown.request_id)
            self.windows.refused.append(Refused("erased_user", shown))
        elif (noticed := self.windows.show(shown)) is not None:
            self._notice(noticed)

    def _click(self, click: Clicked) -> None:
        if (noticed := self.windows.click(click)) is not None:
            self._notice(noticed)

    def _tick(self, entry: Ticked) -> list[Closed]:
        clock = self.windows.clock
        before = clock.now
        if entry.time < before:
            return []
        clock.tick(entry.time)
        self.model.graph.similarity.advance(_LONG_AGO_MS if before < 0 else clock.now - before)
        return self.learn(self.windows.advance(before, clock.now))

    def _progress(self, entry: Progressed) -> list[Closed]:
        clock = self.windows.clock
        before = clock.now
        clock.progress(entry)
        self.model.graph.similarity.advance(0 if before < 0 else clock.now - before)
        # These times are the workers' own, and need no correcting.
        return self.learn(self.windows.advance(-1, math.inf))

    def learn(self, closed: list[Closed]) -> list[Closed]:
        if not closed:
            return closed
        time, learn, counts = max(self.windows.clock.now, 0), self.model.learn, self.counts
        slots = clicked_slates = clicks = 0
        for slate in closed:
            learn(slate, time)
            rewards = slate.rewards
            slots += len(rewards)
            if slate.votes is None:
                counts["other_slates"] += 1
                counts["other_clicked_slates"] += any(rewards)
            if any(rewards):
                clicked_slates += 1
                clicks += len(rewards) - rewards.count(0.0)
                counts["reward"] += sum(rewards)  # type: ignore[assignment]
        counts["slates"] += len(closed)
        counts["slots"] += slots
        counts["clicked_slates"] += clicked_slates
        counts["clicks"] += clicks
        return closed

    def state(self) -> dict[str, Any]:
        return {
            "position": self.position,
            "counts": dict(sorted(self.counts.items())),
            "model": self.model.state(),
            "windows": self.windows.state(),
            "seen": self.seen.state(),
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        self.position = state["position"]
        self.counts.update(state["counts"])
        self.model.restore(state["model"])
        self.windows.restore(state["windows"])
        self.seen.restore(state["seen"])
