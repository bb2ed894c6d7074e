"""What is wrong with the data that a deployment gets, and what to do about it."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from stream_hucb.experiments.report import unreported
from stream_hucb.processor.state import State

# Fewer decisions than this say nothing about whether impressions are sent.
_ENOUGH = 100

_COUNTED = {
    "orphan_click": (
        "Clicks named a request_id for which no impression came, so they taught nothing.",
        "Send an impression for each slate that you show, with the request_id that its clicks carry.",
    ),
    "late_click": (
        "Clicks came after their window had closed, so their slates were learned as not clicked.",
        "Raise feedback.window_seconds until it covers the time from an impression to its click.",
    ),
    "unshown_click": (
        "Clicks named an item that is not in the impression with their request_id.",
        "List every shown item in the impression, and spell its id as the click does.",
    ),
    "late_impression": (
        "Impressions named a request_id whose window had closed, and were not learned.",
        "Give each slate a request_id of its own, or raise feedback.window_seconds.",
    ),
    "crowded_window": (
        "One request_id had more impressions or clicks than a slate can have.",
        "Give each slate a request_id of its own.",
    ),
    "erased_user": (
        "Events named a user who was deleted, and were dropped.",
        "Stop sending that user's events, or send a later node event to bring them back.",
    ),
    "evicted_decisions": (
        "Decisions were forgotten while they waited for an impression, because too many were waiting.",
        "Raise feedback.max_open_windows, or lower feedback.decision_seconds.",
    ),
    "refused_settings": (
        "A change of settings no longer fitted when it reached the journal, and changed nothing.",
        "Run configure again to see why.",
    ),
}


class Problem(NamedTuple):
    kind: str
    count: int | None  # type: ignore[assignment]
    meaning: str
    advice: str


def problems_of(state: State) -> Iterator[Problem]:
    yield from _missing_feedback(state)
    for kind, words in _COUNTED.items():
        if state.counts[kind]:
            yield Problem(kind, state.counts[kind], *words)
    for name in unreported(state.model.experiment) if state.model.experiment else ():
        meaning = f"No impression of the variant {name} has come, so its clicks cannot be counted."
        advice = "Send an impression of what its users are shown, under the request_id of their decision."
        yield Problem("unreported_variant", None, meaning, advice)
    yield from _graph_problems(state)
    for line in state.model.ranker.rules.warnings():
        advice = "Correct the name in the settings, or send the property with the items."
        yield Problem("unknown_property", None, f"{line}{'' if line.endswith('?') else '.'}", advice)


def _missing_feedback(state: State) -> Iterator[Problem]:
    counts = state.counts
    unshown = counts["decisions"] - counts["slates"] - state.windows.open_count
    if unshown >= _ENOUGH and unshown > 0.8 * counts["decisions"]:
        yield Problem(
            "no_impressions",
            unshown,
            "Most decisions got no impression, and a decision that is not shown teaches nothing.",
            "Send an impression with the request_id of each slate that you show, or set "
            'feedback.shown_on = "decision" if every decision is shown.',
        )
    if counts["slates"] >= 10 * _ENOUGH and not counts["clicks"]:
        yield Problem(
            "no_clicks",
            counts["slates"],
            "Slates were shown, and none of them was clicked.",
            "Send a click with the slate's request_id and the item's id.",
        )
    if state.windows.open_count >= _ENOUGH and state.windows.clock.now < 0:
        yield Problem(
            "no_clock",
            state.windows.open_count,
            "Slates wait to be learned, but the clock has not started.",
            "Send tick events: only a tick closes a window.",
        )


def _graph_problems(state: State) -> Iterator[Problem]:
    graph = state.model.graph
    for path in state.model.config.policy.paths:
        empty = [pair for pair in pairwise(path.types) if not graph.edges.count(graph.edges.relations[pair])]
        if empty:
            source, target = empty[0]
            yield Problem(
                "empty_meta_path",
                None,
                f"The meta-path {path.name} adds nothing, since no edge joins {source} and {target}.",
                "Send such edges, or a property of that name, or correct the path's spelling.",
            )
    for name, count in graph.unused_edges.most_common():
        yield Problem(
            "unused_edges",
            count,
            f"Edges of the type {name} came, and no meta-path uses them.",
            "Add a path that does to policy.meta_paths with configure, or stop sending them.",
        )
