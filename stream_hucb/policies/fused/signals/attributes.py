"""The item's attributes along each arm-centric path, and how they overlap with the visitor's taste.

The taste's items mark their attributes, and each item in question reads the marks on its own.
"""

import numpy as np

from stream_hucb.graph.edges import span
from stream_hucb.kernels.arithmetic import at, log, rough_log
from stream_hucb.kernels.jit import Ints, entry_point, inlined
from stream_hucb.kernels.vectors import clear, mix, prefetch, scatter
from stream_hucb.policies.fused.attributes import attributes_of, holders
from stream_hucb.policies.fused.columns import Column, Places, Signal
from stream_hucb.policies.fused.context import WEIGHT
from stream_hucb.policies.fused.effects import ATTRIBUTE, EARNED
from stream_hucb.policies.fused.taste import FIRST_CIRCLE, LAST, OWN, RECENT, SHOWN, SURPRISES, need_of_others
from stream_hucb.policies.fused.workspace import (
    SPARE_ROWS,
    StateArrays,
    Workspace,
    catalogue_size,
    in_question,
)

COLUMNS = {
    "degree": Column(0.1, 0.2, per="path", log=(1, 1)),
    "bare": Column(0.0, 0.35, bound=1, per="path"),
    # Their overlap with everyone's acts. Wide, so that those shown first do not keep their lead for long.
    "appeal": Column(0.0, 1.0, per="path"),
    "niche": Column(0.0, 0.35, per="path"),
    # Their overlap with the visitor's acts: by TF-IDF; over everyone's; and by inverse frequency.
    "share": Column(0.3, 0.35, per="path"),
    "lift": Column(0.3, 0.35, per="path", log=(1, 1)),
    "rare": Column(0.2, 0.35, per="path", log=(0.5, 1)),
    "share_recent": Column(per="path"),
    "rare_recent": Column(per="path", log=(0.4, 1)),
    "share_last": Column(per="path"),
    "rare_last": Column(per="path", log=(0.3, 1)),
    "surprise": Column(0.3, 0.35, network=False, per="path"),
    # How much more often the visitor took items with these attributes than others that they were shown.
    "preference": Column(0.8, 0.35, network=False, per="path"),
    "share_shown": Column(-0.3, 0.35, network=False, per="path"),
    "circle_share": Column(0.1, 0.35, per="pair"),
    "circle_rare": Column(0.1, 0.35, per="pair"),
}
_BACKGROUND, _ENTRIES_PER_LINE = 0, 16
# An item that the visitor did not take themselves speaks through this many of its attributes.
_MOST_OF_OTHERS = 24
# What a visitor passed over says little until they have been shown about this many items.
_FEW_SHOWS = np.float32(30)
_SMOOTHING = np.float32(1.0)


@inlined
def _fetch_ahead(known: StateArrays, path: int, items: Ints) -> None:
    relation = known.attributes.relations[path]
    for item in items:
        if item >= 0 and relation >= 0:
            start, end = span(known.edges, relation, at(item))
            for index in range(start, min(end, start + _MOST_OF_OTHERS), _ENTRIES_PER_LINE):
                prefetch(known.edges.targets[at(index) :])
                prefetch(known.edges.weights[at(index) :])


@inlined
def _list_attributes(known: StateArrays, work: Workspace, column: Places, path: int) -> None:
    """Weigh each item's attributes by TF-IDF and by rarity, and fill in what is the same for everyone."""
    cells, count, items = known.effects.attributes, 0, np.float32(catalogue_size(work))
    everyone = 1 / np.sqrt(known.effects.totals[EARNED] + 30)
    for place, item in enumerate(in_question(work)):
        row, first, degree = work.table[place], count, 0
        squares = appeal = effect = np.float32(0)
        if item >= 0:
            nodes, weights, scale, degree = attributes_of(
                known.attributes, known.edges, known.near, path, item
            )
            for entry in range(len(nodes)):
                node, weight = at(nodes[entry]), weights[entry] * scale
                held = holders(known.attributes, known.edges, known.near, path, node)
                rarity = np.float32(1) + items / np.float32(max(held, 1))
                common = weight * rough_log(rarity)
                work.nodes[at(count)], work.common[at(count)] = node, common
                work.rare[at(count)] = weight * rarity
                squares += common * common
                appeal += common * np.sqrt(cells[node, path, EARNED] + np.float32(0.1))
                effect += weight * cells[node, path, WEIGHT]
                count += 1
        work.ends[place + 1], work.parts[place, ATTRIBUTE + path] = count, effect
        row[column.degree[path]], row[column.bare[path]] = degree, degree == 0
        if squares > 0:
            unit = np.float32(1) / np.sqrt(squares)
            for entry in range(first, count):
                work.common[at(entry)] *= unit
            work.tallies[place, _BACKGROUND] = background = appeal * unit * everyone
            row[column.niche[path]], row[column.appeal[path]] = (
                0.3 / unit - 1,
                0.6 * log(background + 0.05) + 1,
            )
        else:
            work.ends[place + 1] = count = first


@inlined
def _mark_attributes(known: StateArrays, work: Workspace, path: int) -> None:
    """Each attribute that is about to be read gets a row of marks, which then stands for it in `nodes`."""
    taste, count, rows = work.taste, work.ends[len(in_question(work))], SPARE_ROWS
    for entry in range(count):
        node = at(work.nodes[entry])
        row = work.mark_rows[node]
        work.marked[rows] = node
        clear(work.marks[rows])
        work.nodes[entry] = work.mark_rows[node] = row if row >= SPARE_ROWS else rows
        rows += row < SPARE_ROWS
    for member in range(taste.size[0]):
        item, channels = taste.items[member], taste.weights[member]
        nodes, weights, scale, _ = attributes_of(known.attributes, known.edges, known.near, path, item)
        if not channels[OWN] and len(nodes) > _MOST_OF_OTHERS:
            nodes, scale = nodes[:_MOST_OF_OTHERS], scale * np.float32(np.sqrt(len(nodes) / _MOST_OF_OTHERS))
        scatter(work.marks, channels, work.mark_rows, nodes, weights, scale)
    for node in work.marked[SPARE_ROWS:rows]:
        work.mark_rows[at(node)] = at(node) % SPARE_ROWS


@inlined
def _read_marks(work: Workspace, column: Places, path: int, place: int, need: float) -> None:
    first, last, row, totals = work.ends[place], work.ends[place + 1], work.table[place], work.taste.totals
    common, rare, roots = work.taste.sums[0], work.taste.sums[1], np.float32(0)
    mix(common, work.marks, work.nodes[first:last], work.common[first:])
    mix(rare, work.marks, work.nodes[first:last], work.rare[first:])
    row[column.surprise[path]] = common[SURPRISES] / np.sqrt(1 + 0.1 * totals[SURPRISES])
    trust = totals[SHOWN] / (totals[SHOWN] + _FEW_SHOWS)
    row[column.share_shown[path]] = 3 * trust * common[SHOWN] / (totals[SHOWN] + 2)
    if totals[OWN]:
        rate, preference = totals[OWN] / (max(totals[SHOWN], totals[OWN]) + np.float32(1)), np.float32(0)
        for entry in range(at(first), at(last)):
            marks = work.marks[at(work.nodes[entry])]
            roots += np.sqrt(marks[OWN]) * work.common[entry]
            expected = rate * marks[SHOWN]
            preference += work.common[entry] * (marks[OWN] - expected) / (marks[OWN] + expected + _SMOOTHING)
        row[column.preference[path]] = 2 * preference * trust
        lift = (roots / work.tallies[place, _BACKGROUND] + 2) / (np.sqrt(totals[OWN]) + 2)
        row[column.lift[path]] = lift - 1
        row[column.share[path]], row[column.rare[path]] = (
            3 * common[OWN] / (totals[OWN] + 2),
            rare[OWN] / (totals[OWN] + 1),
        )
        recent, latest = 1 / (totals[RECENT] + 1), 1 / max(totals[LAST], 1)
        row[column.share_recent[path]], row[column.rare_recent[path]] = (
            3 * common[RECENT] * recent,
            rare[RECENT] * recent,
        )
        row[column.share_last[path]], row[column.rare_last[path]] = (
            2 * common[LAST] * latest,
            rare[LAST] * latest,
        )
    for circle in range(column.circle_share.shape[1]):
        channel = FIRST_CIRCLE + circle
        row[column.circle_share[path, circle]] = need * 3 * common[channel] / (totals[channel] + 1)
        row[column.circle_rare[path, circle]] = need * 0.5 * log(1 + rare[channel] / (totals[channel] + 1))


@entry_point
def fill(known: StateArrays, work: Workspace, column: Places) -> None:
    need = need_of_others(work.taste)
    for path in range(len(known.attributes.relations)):
        _fetch_ahead(known, path, in_question(work))
        _fetch_ahead(known, path, work.taste.items[: work.taste.size[0]])
        _list_attributes(known, work, column, path)
        if work.taste.size[0]:
            _mark_attributes(known, work, path)
            for place in range(len(in_question(work))):
                if work.ends[place] < work.ends[place + 1]:
                    _read_marks(work, column, path, place, need)


SIGNAL = Signal("attributes", COLUMNS, fill)
