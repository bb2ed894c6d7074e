"""The state, and the only code that writes it.

It is a function of the entries applied: nothing here reads a clock, the environment or a random generator.
Whatever `handle` lets through can be applied, so nothing here raises.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from stream_hucb.config import Config, live
from stream_hucb.config.experiment import CLICK_GOAL
from stream_hucb.config.meta_paths import ITEM, USER
from stream_hucb.errors import UserError
from stream_hucb.experiments.experiment import Experiment
from stream_hucb.experiments.report import report
from stream_hucb.feedback import Claimed, Closed, Refused
from stream_hucb.feedback.windows import Windows
from stream_hucb.graph.index import DELETED
from stream_hucb.processor import acts, lessons
from stream_hucb.processor.model import Model
from stream_hucb.processor.timeline import Timeline
from stream_hucb.storage.entries import (
    Clicked,
    Configured,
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
from stream_hucb.storage.snapshot import Part

# With no clock yet, all graph work is due.
_LONG_AGO_MS = 2**40
_USER_AND_ITEM = {(USER, ITEM), (ITEM, USER)}


class State:
    def __init__(self, config: Config) -> None:
        self.model = model = Model(config)
        self.windows = self._new_windows()
        self.position = 0
        self.counts: Counter[str] = Counter()
        self.timeline = Timeline(self.counts)
        # The settings that `configure` has set, and that no file overrules.
        self.configured: set[str] = set()
        self.last_experiment: dict[str, Any] | None = None
        self._begin_experiment()
        self._appliers: dict[type, Callable[[Any], list[Closed] | None]] = {
            NodeChanged: self._change_node,
            EdgeChanged: self._change_edge,
            Decided: self._decide,
            Shown: self._show,
            Clicked: self._click,
            Interacted: self._interact,
            Ticked: self._tick,
            Progressed: self._progress,
            GraphLoaded: lambda _: model.graph.similarity.finish(),
            Flushed: lambda _: self._learn(self.windows.flush()),
            Configured: self.configure,
            # From a reader of logs, which joins rounds itself.
            Noticed: self._notice_from_log,
            Closed: self._learn_from_log,
            Restarted: self._restart,
            # These mark a place in the journal.
            Started: lambda _: None,
            Upgraded: lambda _: None,
        }

    def _new_windows(self) -> Windows:
        model = self.model
        return Windows(model.config.feedback, partial(lessons.take_notes, model))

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

    def settings_after(self, entry: Configured) -> Config:
        """Raises UserError if they cannot change so."""
        running, experiment = self.model.config, self.model.experiment
        free = [name for name in entry.settings if entry.by_command or name not in self.configured]
        wanted = running.changed({name: entry.settings[name] for name in free})
        # A snapshot from `warm` has the experiment of its file, which nobody has entered yet.
        unused = not entry.by_command and experiment is not None and not any(map(any, experiment.totals))
        if refusals := list(live.refusals(running, wanted, same_name_allowed=unused)):
            raise UserError("; ".join(refusals))
        return wanted

    def configure(self, entry: Configured) -> None:
        try:
            config = self.settings_after(entry)
        except UserError:  # another change came first
            self.counts["refused_settings"] += 1
            return
        if ends := config.experiment != self.model.config.experiment:
            self.last_experiment = self.experiment_report() or self.last_experiment
        self.model.reconfigure(config)
        self.windows.reconfigure(config.feedback)
        if ends:
            self._begin_experiment()
        if entry.by_command:
            self.configured.update(entry.settings)

    def _begin_experiment(self) -> None:
        model, settings = self.model, self.model.config.experiment
        model.experiment = Experiment(settings, self.position, model.clock) if settings else None
        counts_clicks = settings is not None and settings.goal == CLICK_GOAL
        self._notice = self._notice_for_experiment if counts_clicks else partial(acts.notice, model)

    def _notice_for_experiment(self, noticed: Noticed) -> None:
        acts.notice(self.model, noticed)
        clicks = noticed.clicks + (noticed.earlier_clicks if type(noticed) is Claimed else ())
        if clicks and self.model.experiment is not None:
            self.model.experiment.count_clicks(noticed.user_id, noticed.session_id, clicks)

    def experiment_report(self) -> dict[str, Any] | None:
        model = self.model
        return report(model.experiment, model.learners.described(), model.now) if model.experiment else None

    def _change_node(self, change: NodeChanged) -> None:
        if (session_ids := self.model.change_node(change)) is not None:
            self.windows.erase(change.node_id, session_ids)
        if change.deleted:
            self.model.reuse_rows()

    def _change_edge(self, change: EdgeChanged) -> None:
        if (change.source_type, change.target_type) in _USER_AND_ITEM:
            acts.change_edge(self.model, change)
        else:
            self.model.graph.change_edge(change)
            self.model.follow_graph()

    def _admit(self, entry: Decided | Shown | Interacted | Noticed) -> bool:
        """Whether the entry's user may still be heard of. One that names a session too logs it in."""
        if entry.user_id is None:
            return True
        if self.model.graph.is_erased(entry.user_id):
            return False
        if entry.session_id is not None:
            self.model.log_in(entry.user_id, entry.session_id, entry.timestamp)
        return True

    def _decide(self, decided: Decided) -> None:
        self.counts["decisions"] += 1
        if decided.surface is not None:
            self.timeline.count_decision(decided.surface)
        if not self._admit(decided):
            self.windows.discard(decided.request_id)
            return
        if decided.variant is not None and self.model.experiment is not None:
            self.model.experiment.enrol(decided)
        if (noticed := self.windows.decide(decided)) is not None:
            self._notice(noticed)
        if self.windows.evicted_decisions:
            self.counts["evicted_decisions"] = self.windows.evicted_decisions

    def _show(self, shown: Shown) -> None:
        if not self._admit(shown):
            self.windows.discard(shown.request_id)
            self.windows.refused.append(Refused("erased_user", shown))
        elif (noticed := self.windows.show(shown)) is not None:
            self._notice(noticed)

    def _click(self, click: Clicked) -> None:
        if (noticed := self.windows.click(click)) is not None:
            self._notice(noticed)

    def _interact(self, act: Interacted) -> None:
        if self._admit(act):
            self.counts["interactions"] += 1
            is_new, experiment = acts.interact(self.model, act), self.model.experiment
            if not is_new and self.model.graph.items.index.look_up(act.item_id)[0] < 0:
                self.counts["deleted_item"] += 1
            if experiment is not None:
                # What sells out is often deleted before its last purchase is reported.
                experiment.count_act(act, is_new or self.model.graph.items.find(act.item_id) == DELETED)
        else:
            self.counts["erased_user"] += 1

    def _notice_from_log(self, noticed: Noticed) -> None:
        if (noticed.clicks and not noticed.shown) or self._admit(noticed):
            acts.notice(self.model, noticed)

    def _learn_from_log(self, slate: Closed) -> None:
        if not self.model.graph.is_erased(slate.user_id):
            self._learn([slate])

    def _restart(self, _: Restarted) -> None:
        self._learn(self.windows.flush())
        self.model.graph.similarity.finish()
        self.windows, self.position, self.model.clock = self._new_windows(), 0, -1
        self.counts.clear()
        self.configured.clear()
        self.last_experiment = None
        self._begin_experiment()
        self.timeline = Timeline(self.counts)

    def _tick(self, entry: Ticked) -> list[Closed]:
        clock = self.windows.clock
        before = clock.now
        if entry.time < before:
            return []
        clock.tick(entry.time)
        self.model.advance(clock.now, _LONG_AGO_MS if before < 0 else clock.now - before)
        return self._close(before, clock.now)

    def _progress(self, entry: Progressed) -> list[Closed]:
        clock = self.windows.clock
        before = clock.now
        clock.progress(entry)
        self.model.advance(clock.now, 0 if before < 0 else clock.now - before)
        # These times are the workers' own, and need no correcting.
        return self._close(-1, math.inf)

    def _close(self, earliest: float, latest: float) -> list[Closed]:
        if self.model.clock >= self.timeline.ends_at:
            self.timeline.advance(self.model.clock)
        closed = self._learn(self.windows.advance(earliest, latest))
        self.model.reuse_rows()
        return closed

    def _learn(self, closed: list[Closed]) -> list[Closed]:
        if not closed:
            return closed
        model, counts = self.model, self.counts
        slots = clicked_slates = clicks = 0
        for slate in closed:
            lessons.learn(model, slate)
            rewards = slate.rewards
            slots += len(rewards)
            if slate.surface is not None:
                self.timeline.count_slate(slate.surface, rewards)
            if slate.votes is None:
                counts["other_slates"] += 1
                counts["other_clicked_slates"] += any(rewards)
            if any(rewards):
                clicked_slates += 1
                clicks += len(rewards) - rewards.count(0.0)
                counts["reward"] += sum(rewards)  # type: ignore[assignment]
        if model.experiment is not None:
            for slate in closed:
                model.experiment.count_slate(slate.variant)
        counts["slates"] += len(closed)
        counts["slots"] += slots
        counts["clicked_slates"] += clicked_slates
        counts["clicks"] += clicks
        return closed

    def parts(self) -> Iterator[Part]:
        progress = {"position": self.position, "counts": dict(sorted(self.counts.items()))}
        yield Part("progress", 1, progress | {"last_experiment": self.last_experiment})
        yield Part("timeline", 1, self.timeline.state())
        yield from self.model.parts()
        yield Part("rounds", 1, self.windows.state())

    def restore(self, part: Part) -> None:
        """Take back one of `parts`."""
        if part.name == "progress":
            self.position = part.state["position"]
            self.counts.update(part.state["counts"])
            self.last_experiment = part.state.get("last_experiment")
            self.timeline = Timeline(self.counts)
        elif part.name == "timeline":
            self.timeline.restore(part.state)
        elif part.name == "rounds":
            self.windows.restore(part.state)
            self.model.clock = self.windows.clock.now
        elif part.name == "noticed":
            for noticed in part.state:
                acts.notice(self.model, noticed)
        else:
            self.model.restore(part.name, part.state)
