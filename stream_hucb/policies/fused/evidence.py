"""Fills the evidence table for one user and some items. It reads the state, and writes only the workspace."""

import numpy as np

from stream_hucb.graph.edges import span
from stream_hucb.graph.graph import ITEM_TO_USER, USER_TO_ITEM
from stream_hucb.kernels.arithmetic import at, log
from stream_hucb.kernels.jit import Ints, Singles, inlined, kernel
from stream_hucb.kernels.vectors import add_scaled, dot, prefetch
from stream_hucb.policies.fused.effects import EARNED, SHOWN
from stream_hucb.policies.fused.overlaps import weigh_attributes, weigh_audiences
from stream_hucb.policies.fused.shows import count_shows, read_show
from stream_hucb.policies.fused.signals import (
    AFFINITY,
    AUDIENCE,
    BIAS,
    CIRCLE_CLICKS,
    CIRCLE_COLUMNS,
    CIRCLE_FEATURES,
    CLICKED,
    FEATURE_CLICKS,
    FEATURE_SURPRISES,
    GENERAL_COLUMNS,
    NOVELTY,
    PATH_COLUMNS,
    RATE,
    SEEN_COLUMNS,
    SHOWS,
    SKIPPED,
)
from stream_hucb.policies.fused.witnesses import (
    FIRST_CIRCLE,
    MOST_NEIGHBOURS,
    OWN,
    SURPRISES,
    Moment,
    closeness,
    freshness,
    gather_witnesses,
    need_of_others,
)
from stream_hucb.policies.fused.workspace import Known, Workspace, features_of

_CLICKS_PER_NEIGHBOUR = 64


@inlined
def _place_of(work: Workspace, items: Ints, item: int) -> int:
    """-1 if the item is not in question. Holds from `_note_places` until the marks are next written."""
    mark = work.marks[at(item)]
    return int(mark) if 0 <= mark < len(items) and items[int(mark)] == item else -1


@inlined
def _note_places(work: Workspace, items: Ints) -> None:
    for place, item in enumerate(items):
        if item >= 0:
            work.marks[item] = place


@inlined
def _weigh_popularity(known: Known, work: Workspace, items: Ints) -> None:
    totals = known.effects.totals
    mean = (totals[EARNED] + 1) / (totals[SHOWN] + 10)
    for place, item in enumerate(items):
        row = work.evidence[place]
        row[BIAS], row[NOVELTY] = 1, 1
        if item >= 0:
            start, end = span(known.edges, ITEM_TO_USER, item)
            earned, shown = known.effects.items[item, EARNED], known.effects.items[item, SHOWN]
            # A count for now: `_weigh_repeats` takes the user out of it.
            row[AUDIENCE] = end - start
            if shown:
                row[SHOWS], row[NOVELTY] = log(1 + shown), 1 / (1 + shown)
                row[RATE] = log((earned + 1) / (shown * mean + 1))


@inlined
def _weigh_repeats(known: Known, work: Workspace, moment: Moment, items: Ints) -> None:
    """What the user did with these very items. Whether they come back to an item is left to be learned."""
    edges, table = known.edges, work.evidence
    _note_places(work, items)
    start, end = span(edges, USER_TO_ITEM, moment.user)
    for index in range(start, end):
        place = _place_of(work, items, edges.targets[index])
        if place >= 0:
            table[place, AUDIENCE] -= 1
            if edges.times[index] < moment.asked_at:
                table[place, CLICKED] = freshness(edges, index, moment)
    work.backgrounds[: len(items)] = 1
    for age in range(count_shows(known.shows, moment.user)):
        item, surprise, kept = read_show(known.shows, moment.user, age)
        place = _place_of(work, items, item)
        if place >= 0:
            table[place, AFFINITY] += kept * surprise
            work.backgrounds[place] += kept * abs(surprise) / 2
            if surprise > 0:
                table[place, CLICKED] = max(table[place, CLICKED], kept)
            else:
                table[place, SKIPPED] += kept
    for place in range(len(items)):
        table[place, AFFINITY] /= work.backgrounds[place]
        table[place, SKIPPED] /= table[place, SKIPPED] + 0.5


@inlined
def _weigh_circle(known: Known, work: Workspace, moment: Moment, items: Ints, circle: int) -> None:
    """The neighbours' clicks on these very items."""
    edges, near = known.edges, known.near
    for item in items:
        if item >= 0:
            work.marks[item] = 0
    for rank in range(min(near.users.shape[2], MOST_NEIGHBOURS)):
        weight = closeness(near.user_similarities[moment.user, circle, rank])
        if weight == 0:
            break
        start, end = span(edges, USER_TO_ITEM, near.users[moment.user, circle, rank])
        for index in range(at(max(start, end - _CLICKS_PER_NEIGHBOUR)), at(end)):
            work.marks[at(edges.targets[index])] += np.float32(weight * freshness(edges, index, moment))
    for place, item in enumerate(items):
        if item >= 0:
            work.evidence[place, GENERAL_COLUMNS + circle * CIRCLE_COLUMNS + CIRCLE_CLICKS] = np.sqrt(
                work.marks[item]
            )


@inlined
def _weigh_features(known: Known, work: Workspace, items: Ints, given: Singles) -> None:
    found, need = work.witnesses, need_of_others(work.witnesses)
    for channel, total in enumerate(found.totals):
        if channel == OWN:
            column, scale = FEATURE_CLICKS, 2 / (total + 2)
        elif channel == SURPRISES:
            column, scale = FEATURE_SURPRISES, 1 / np.sqrt(1 + 0.4 * total)
        else:
            column = GENERAL_COLUMNS + (channel - FIRST_CIRCLE) * CIRCLE_COLUMNS + CIRCLE_FEATURES
            scale = need * 2 / (total + 1)
        taste = work.tastes[channel]
        taste[:] = 0
        for witness in range(found.bounds[channel], found.bounds[channel + 1]):
            add_scaled(taste, known.item_features[found.items[witness]], found.weights[witness])
        for place, item in enumerate(items):
            work.evidence[place, column] = scale * dot(features_of(known, given, place, item).values, taste)


@inlined
def _fetch_ahead(known: Known, items: Ints) -> None:
    """Ask memory for all these items' lists at once, rather than wait for each in turn."""
    edges = known.edges
    for item in items:
        if item >= 0:
            prefetch(known.item_features[item])
            prefetch(known.attributes.scales[item])
            prefetch(edges.targets[at(max(span(edges, ITEM_TO_USER, at(item))[1] - 1, 0)) :])
            for relation in known.attributes.relations:
                if relation >= 0:
                    start = at(span(edges, relation, at(item))[0])
                    prefetch(edges.targets[start:])
                    prefetch(edges.weights[start:])


@kernel
def gather_evidence(known: Known, work: Workspace, moment: Moment, items: Ints, given: Singles) -> None:
    circles, table = known.near.users.shape[1], work.evidence
    _fetch_ahead(known, items)
    for place in range(len(items)):
        for column in range(table.shape[1]):
            table[place, column] = 0
    gather_witnesses(work.witnesses, known.edges, known.near, known.shows, moment, items)
    _fetch_ahead(known, work.witnesses.items[: work.witnesses.bounds[-1]])
    _weigh_popularity(known, work, items)
    if moment.user >= 0:
        _weigh_repeats(known, work, moment, items)
        for circle in range(circles):
            _weigh_circle(known, work, moment, items, circle)
        if work.witnesses.totals[OWN]:
            weigh_audiences(known, work, moment, items)
        if known.item_features.shape[1]:
            _weigh_features(known, work, items, given)
    for place in range(len(items)):
        if table[place, AUDIENCE]:
            table[place, AUDIENCE] = log(1 + table[place, AUDIENCE])
    first, width = GENERAL_COLUMNS + circles * CIRCLE_COLUMNS, PATH_COLUMNS + circles * SEEN_COLUMNS
    for path in range(len(known.attributes.relations)):
        weigh_attributes(known, work, moment, items, path, first + path * width)
